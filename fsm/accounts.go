package fsm

import (
	"cmp"
	"slices"
	"strings"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

const (
	invalidAccount = rpc.Problem_PROBLEM_INVALID_ACCOUNT
	invalidQos     = rpc.Problem_PROBLEM_INVALID_QOS
)

func (t *txn) changeAccounts(cmd *ChangeAccounts) *Result {
	if cmd.Revision != nil && *cmd.Revision != t.header.AccountsRevision {
		return refuse(rpc.Problem_PROBLEM_CONFLICT, "revision",
			"the accounts have changed: they are at revision %d, not %d", t.header.AccountsRevision, *cmd.Revision)
	}
	put, remove, old := cmd.Changes.GetPut(), cmd.Changes.GetDelete(), t.catalog.All
	if failure := t.checkDeletions(remove); failure != nil {
		return &Result{Failure: failure}
	}
	catalog := newCatalog(&rpc.Accounts{
		Accounts:     merge(old.Accounts, remove.GetAccounts(), put.GetAccounts(), compareAccounts),
		Associations: merge(withoutAccounts(old.Associations, remove.GetAccounts()), remove.GetAssociations(), put.GetAssociations(), compareAssociations),
		Qos:          merge(old.Qos, remove.GetQos(), put.GetQos(), compareQos),
	})
	catalog.settleDefaults(put.GetAssociations())
	if failure := catalog.check(); failure != nil {
		return &Result{Failure: failure}
	}
	if !t.AtVersion1() {
		catalog.rememberDeleted(t.catalog, t.header.AccountsRevision+1)
	}
	t.catalog = catalog
	t.recountAccounts()
	t.takeStandings(t.now)
	t.voidPlans()
	t.header.AccountsRevision++
	return &Result{Id: t.header.AccountsRevision}
}

// merge returns a sorted list less some items, and with others added or replacing their equals.
func merge[T any](sorted, remove, put []*T, compare func(a, b *T) int) []*T {
	remove = slices.SortedFunc(slices.Values(remove), compare)
	kept := slices.DeleteFunc(slices.Clone(sorted), func(item *T) bool { return find(remove, item, compare) != nil })
	merged := slices.Concat(put, kept)
	slices.Reverse(merged[:len(put)]) // of two that are put, the later counts
	slices.SortStableFunc(merged, compare)
	return slices.CompactFunc(merged, func(a, b *T) bool { return compare(a, b) == 0 })
}

func withoutAccounts(associations []*rpc.Association, accounts []*rpc.Account) []*rpc.Association {
	gone := map[string]bool{}
	for _, account := range accounts {
		gone[account.Name] = true
	}
	return slices.DeleteFunc(slices.Clone(associations), func(a *rpc.Association) bool { return gone[a.Account] })
}

func (s *State) checkDeletions(remove *rpc.Accounts) *rpc.Failure {
	busy := func(scope Scope, what string) *rpc.Failure {
		if jobs := s.InUse(scope).SubmittedJobs; jobs > 0 {
			return rpc.Problem_PROBLEM_IN_USE.Refuse("", "%s has unfinished jobs (%d); cancel them first", what, jobs)
		}
		return nil
	}
	var failure *rpc.Failure
	for _, account := range remove.GetAccounts() {
		failure = cmp.Or(failure, busy(accountScope(account.Name), "account "+account.Name))
	}
	for _, a := range remove.GetAssociations() {
		failure = cmp.Or(failure, busy(associationScope(a.Account, a.User), "user "+a.User+" in account "+a.Account))
	}
	for _, qos := range remove.GetQos() {
		failure = cmp.Or(failure, busy(qosScope(qos.Name), "QOS "+qos.Name))
	}
	return failure
}

// settleDefaults leaves each user of a new Book one default: the one just put, or else the one that
// was, or else the first.
func (b *Catalog) settleDefaults(put []*rpc.Association) {
	chosen := map[string]string{}
	for _, associations := range [][]*rpc.Association{b.All.Associations, put} {
		for _, a := range associations {
			if a.Default && b.Association(a.User, a.Account) == a || chosen[a.User] == "" {
				chosen[a.User] = a.Account
			}
		}
	}
	for i, a := range b.All.Associations {
		if is := chosen[a.User] == a.Account; is != a.Default {
			a = edit(a)
			a.Default = is
			b.All.Associations[i] = a
		}
	}
}

// check refuses accounts that refer to what does not exist, or that form no tree.
func (b *Catalog) check() *rpc.Failure {
	all := b.All
	switch root := b.Account(RootAccount); {
	case root == nil || root.Parent != "":
		return invalidAccount.Refuse("", "account root must stay, at the top")
	case b.Qos(NormalQos) == nil:
		return invalidQos.Refuse("", "QOS normal must stay")
	case len(all.Accounts)+len(all.Associations)+len(all.Qos) > limits.Accounts:
		return rpc.Problem_PROBLEM_TOO_LARGE.Refuse("", "there may be at most %d accounts, associations and QOS together", limits.Accounts)
	}
	for _, account := range all.Accounts {
		if failure := cmp.Or(b.checkLineage(account), b.checkTerms(account.Terms, "account "+account.Name)); failure != nil {
			return failure
		}
	}
	for _, a := range all.Associations {
		if b.Account(a.Account) == nil {
			return invalidAccount.Refuse("", "user %s would be in account %s, which does not exist", a.User, a.Account)
		}
		if failure := b.checkTerms(a.Terms, "user "+a.User+" in account "+a.Account); failure != nil {
			return failure
		}
	}
	for _, qos := range all.Qos {
		if failure := cmp.Or(b.checkQosNames(qos.Preempt, "QOS "+qos.Name), b.checkPreemption(qos)); failure != nil {
			return failure
		}
	}
	return nil
}

func (b *Catalog) checkLineage(account *rpc.Account) *rpc.Failure {
	path := []string{account.Name}
	for account.Name != RootAccount {
		parent := b.Account(account.Parent)
		switch path = append(path, account.Parent); {
		case parent == nil:
			return invalidAccount.Refuse("", "account %s would be below %q, which does not exist", account.Name, account.Parent)
		case slices.Index(path, parent.Name) < len(path)-1:
			return invalidAccount.Refuse("", "the accounts would form a cycle: %s", strings.Join(path, " is below "))
		case len(path) > limits.AccountDepth:
			return invalidAccount.Refuse("", "account %s would be more than %d deep", path[0], limits.AccountDepth)
		}
		account = parent
	}
	return nil
}

func (b *Catalog) checkTerms(terms *rpc.Terms, whose string) *rpc.Failure {
	if terms.GetDefaultQos() != "" {
		return b.checkQosNames(append([]string{terms.DefaultQos}, terms.Qos...), whose)
	}
	return b.checkQosNames(terms.GetQos(), whose)
}

func (b *Catalog) checkQosNames(names []string, whose string) *rpc.Failure {
	for _, name := range names {
		if b.Qos(name) == nil {
			return invalidQos.Refuse("", "%s would name QOS %s, which does not exist", whose, name)
		}
	}
	return nil
}

// checkPreemption refuses a quality of service whose jobs could be preempted by their own victims,
// and so would take turns with them for ever.
func (b *Catalog) checkPreemption(qos *rpc.Qos) *rpc.Failure {
	reached := slices.Clone(qos.Preempt)
	seen := choose(reached)
	for i := 0; i < len(reached); i++ {
		for _, name := range b.Qos(reached[i]).GetPreempt() {
			if !seen[name] {
				seen[name], reached = true, append(reached, name)
			}
		}
	}
	if seen[qos.Name] {
		return invalidQos.Refuse("", "QOS %s would preempt itself, directly or through others", qos.Name)
	}
	return nil
}
