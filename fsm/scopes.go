package fsm

import (
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/rpc"
)

// Scope names a set of jobs that a quota can apply to.
type Scope string

// An account's scope includes the accounts below it.
func accountScope(account string) Scope         { return Scope("a" + account) }
func qosScope(qos string) Scope                 { return Scope("q" + qos) }
func qosAccountScope(qos, account string) Scope { return Scope("s" + qos + "\x00" + account) }

// associationScope goes by the user's name, as an association does.
func associationScope(account, user string) Scope { return Scope("u" + account + "\x00" + user) }

// overlapScope is the waiting jobs that count in the associations of all of these accounts.
func overlapScope(accounts []string) Scope { return Scope("m" + strings.Join(accounts, "\x00")) }

// userScopes are the scopes of the quotas on one user.
type userScopes struct{ all, inAccount, underQos Scope }

// userScopesOf goes by uid, so a user's jobs count together whatever name each was submitted under.
func userScopesOf(owner *rpc.User, account, qos string) userScopes {
	uid := strconv.FormatUint(uint64(owner.GetUid()), 10)
	return userScopes{Scope("O" + uid), Scope("U" + account + "\x00" + uid), Scope("R" + qos + "\x00" + uid)}
}

// limitedUserScopes returns the scopes by which a user's quotas are checked.
func (s *State) limitedUserScopes(owner *rpc.User, account, qos string) userScopes {
	if s.AtVersion1() {
		return userScopesV1(owner, account, qos)
	}
	return userScopesOf(owner, account, qos)
}

// Scopes returns the scopes that a job counts in. While it waits, it counts under every account and
// quality of service with which it may start, but only once in any one scope.
func (b *Catalog) Scopes(job *Job) []Scope {
	if job.Run != nil || !variesByPartition(job.Spec) {
		return b.scopesOf(job.Owner, job.Spec.Account, job.Spec.Qos)
	}
	var scopes []Scope
	var accounts []string
	for _, settings := range possibleSettings(job.Spec) {
		scopes = append(scopes, b.scopesOf(job.Owner, settings.Account, settings.Qos)...)
		accounts = append(accounts, settings.Account)
	}
	slices.Sort(accounts)
	scopes = append(scopes, overlapScope(slices.Compact(accounts)))
	slices.Sort(scopes)
	return slices.Compact(scopes)
}

func (b *Catalog) scopesOf(owner *rpc.User, account, qos string) []Scope {
	user, byName := userScopesOf(owner, account, qos), userScopesV1(owner, account, qos)
	scopes := []Scope{
		user.all, user.inAccount, user.underQos, byName.all, byName.underQos,
		associationScope(account, owner.Name), qosScope(qos), qosAccountScope(qos, account),
	}
	for name := range b.Lineage(account) {
		scopes = append(scopes, accountScope(name))
	}
	return scopes
}

// recountAccounts sums the accounts' scopes afresh from the associations', since the tree has changed.
func (s *State) recountAccounts() {
	scopes, uses := s.inUse.KeyValues()
	for _, scope := range scopes {
		if strings.HasPrefix(string(scope), string(accountScope(""))) {
			s.inUse.Delete(scope)
		}
	}
	for i, scope := range scopes {
		kind, rest := scope[0], string(scope[1:])
		switch kind {
		case 'u':
			account, _, _ := strings.Cut(rest, "\x00")
			for name := range s.catalog.Lineage(account) {
				s.addUse(accountScope(name), uses[i])
			}
		case 'm':
			s.discountOverlap(strings.Split(rest, "\x00"), uses[i])
		}
	}
}

// discountOverlap leaves jobs that count in several accounts counted once in the accounts above those.
func (s *State) discountOverlap(accounts []string, use Use) {
	counted := map[string]bool{}
	for _, account := range accounts {
		for name := range s.catalog.Lineage(account) {
			if counted[name] {
				s.addUse(accountScope(name), Use{}.add(use, -1))
			}
			counted[name] = true
		}
	}
}
