package accounts

import (
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/rpc"
)

// Scope names a set of jobs that a quota can apply to. Its first letter is its kind.
type Scope string

const (
	accountKind     = "a"
	associationKind = "u"
	overlapKind     = "m"
)

// accountScope includes the accounts below this one.
func accountScope(account string) Scope         { return Scope(accountKind + account) }
func qosScope(qos string) Scope                 { return Scope("q" + qos) }
func qosAccountScope(qos, account string) Scope { return Scope("s" + qos + "\x00" + account) }

// associationScope goes by the user's name, as an association does.
func associationScope(account, user string) Scope {
	return Scope(associationKind + account + "\x00" + user)
}

// overlapScope is the waiting jobs that count in the associations of all of these accounts. No quota is on it.
// It tells [Counters.RecountAccounts] which jobs it would otherwise count twice.
func overlapScope(accounts []string) Scope {
	return Scope(overlapKind + strings.Join(accounts, "\x00"))
}

// Subject is all that decides which limits apply to a job.
type Subject struct {
	Owner        *rpc.User
	Account, QOS string
}

// UserScopes are the scopes of the quotas on one user.
type UserScopes struct{ All, InAccount, UnderQOS Scope }

// UserScopes goes by uid, so a user's jobs count together whatever name each was submitted under.
func (s Subject) UserScopes() UserScopes {
	uid := strconv.FormatUint(uint64(s.Owner.GetUid()), 10)
	return UserScopes{Scope("O" + uid), Scope("U" + s.Account + "\x00" + uid), Scope("R" + s.QOS + "\x00" + uid)}
}

// Scopes returns the scopes that a job of one subject counts in. The caller must not change them.
func (c *Catalog) Scopes(s Subject) []Scope {
	if last := c.lastScopes.Load(); last != nil && last.Subject == s {
		return last.scopes
	}
	byUID, byName := s.UserScopes(), s.UserScopesV1()
	scopes := []Scope{
		byUID.All, byUID.InAccount, byUID.UnderQOS, byName.All, byName.UnderQOS,
		associationScope(s.Account, s.Owner.Name), qosScope(s.QOS), qosAccountScope(s.QOS, s.Account),
	}
	for name := range c.Lineage(s.Account) {
		scopes = append(scopes, accountScope(name))
	}
	c.lastScopes.Store(&subjectScopes{s, scopes})
	return scopes
}

type subjectScopes struct {
	Subject
	scopes []Scope
}

// ScopesOfAny returns the scopes of a waiting job that may start as any of several subjects. It counts in the
// scopes of them all, but only once in each.
func (c *Catalog) ScopesOfAny(subjects []Subject) []Scope {
	var scopes []Scope
	var accounts []string
	for _, subject := range subjects {
		scopes = append(scopes, c.Scopes(subject)...)
		accounts = append(accounts, subject.Account)
	}
	slices.Sort(accounts)
	scopes = append(scopes, overlapScope(slices.Compact(accounts)))
	slices.Sort(scopes)
	return slices.Compact(scopes)
}
