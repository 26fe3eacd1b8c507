package accounts

import (
	"slices"
	"strings"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

const (
	invalidAccount = rpc.Problem_PROBLEM_INVALID_ACCOUNT
	invalidQos     = rpc.Problem_PROBLEM_INVALID_QOS
)

// Change returns a new catalog with some changes made, or says why they would not fit together.
func (c *Catalog) Change(changes *rpc.AccountChanges) (*Catalog, *rpc.Failure) {
	put, remove, old := changes.GetPut(), changes.GetDelete(), c.All
	associations := withoutAccounts(old.Associations, remove.GetAccounts())
	changed := &Catalog{All: &rpc.Accounts{
		Accounts:     merge(old.Accounts, remove.GetAccounts(), put.GetAccounts(), compareAccounts),
		Associations: merge(associations, remove.GetAssociations(), put.GetAssociations(), compareAssociations),
		Qos:          merge(old.Qos, remove.GetQos(), put.GetQos(), compareQos),
		Grants:       merge(withoutAccounts(old.Grants, remove.GetAccounts()), remove.GetGrants(), put.GetGrants(), compareGrants),
	}}
	changed.All.UserLevels = merge(old.UserLevels, remove.GetUserLevels(), put.GetUserLevels(), compareLevels)
	if failure := changed.checkDelegates(); failure != nil {
		return nil, failure
	}
	changed.settleDefaults(put.GetAssociations())
	if failure := changed.check(); failure != nil {
		return nil, failure
	}
	return changed, nil
}

// merge returns a sorted list less some items, and with others added or replacing their equals.
func merge[T any](sorted, remove, put []*T, compare func(a, b *T) int) []*T {
	remove = slices.SortedFunc(slices.Values(remove), compare)
	kept := slices.DeleteFunc(slices.Clone(sorted), func(item *T) bool { return find(remove, item, compare) != nil })
	merged := slices.Concat(put, kept)
	slices.Reverse(merged[:len(put)]) // If the same item is put twice, the later one counts.
	slices.SortStableFunc(merged, compare)
	return slices.CompactFunc(merged, func(a, b *T) bool { return compare(a, b) == 0 })
}

func withoutAccounts[T interface{ GetAccount() string }](items []T, accounts []*rpc.Account) []T {
	gone := map[string]bool{}
	for _, account := range accounts {
		gone[account.Name] = true
	}
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return gone[item.GetAccount()] })
}

// settleDefaults leaves each user of a new catalog with one default account. It is the one that was just
// put as the default, or else the old default, or else the first.
func (c *Catalog) settleDefaults(put []*rpc.Association) {
	chosen := map[string]string{}
	for _, associations := range [][]*rpc.Association{c.All.Associations, put} {
		for _, a := range associations {
			if a.Default && c.association(a.User, a.Account, a.Partition) == a || chosen[a.User] == "" {
				chosen[a.User] = a.Account
			}
		}
	}
	for i, a := range c.All.Associations {
		if is := chosen[a.User] == a.Account; is != a.Default {
			a = table.Edit(a)
			a.Default = is
			c.All.Associations[i] = a
		}
	}
}

// check refuses accounts that refer to what does not exist, or that form no tree.
func (c *Catalog) check() *rpc.Failure {
	all := c.All
	switch root := c.Account(RootAccount); {
	case root == nil || root.Parent != "":
		return invalidAccount.Refuse("", "account root must stay, at the top")
	case c.Qos(NormalQos) == nil:
		return invalidQos.Refuse("", "QOS normal must stay")
	case len(all.Accounts)+len(all.Associations)+len(all.Qos)+len(all.Grants) > limits.Accounts:
		return rpc.Problem_PROBLEM_TOO_LARGE.Refuse("", "there may be at most %d accounts, associations and QOS together", limits.Accounts)
	}
	for _, account := range all.Accounts {
		if failure := c.checkLineage(account); failure != nil {
			return failure
		}
		if failure := c.checkTerms(account.Terms, "account "+account.Name); failure != nil {
			return failure
		}
	}
	for _, a := range all.Associations {
		if c.Account(a.Account) == nil {
			return invalidAccount.Refuse("", "user %s would be in account %s, which does not exist", a.User, a.Account)
		}
		if failure := c.checkTerms(a.Terms, DescribeAssociation(a)); failure != nil {
			return failure
		}
	}
	for _, qos := range all.Qos {
		if failure := c.checkQosNames(qos.Preempt, "QOS "+qos.Name); failure != nil {
			return failure
		}
		if failure := c.checkPreemption(qos); failure != nil {
			return failure
		}
	}
	return c.checkGrants()
}

func (c *Catalog) checkLineage(account *rpc.Account) *rpc.Failure {
	path := []string{account.Name}
	for account.Name != RootAccount {
		parent := c.Account(account.Parent)
		path = append(path, account.Parent)
		switch {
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

func (c *Catalog) checkTerms(terms *rpc.Terms, whose string) *rpc.Failure {
	if terms.GetDefaultQos() != "" {
		return c.checkQosNames(append([]string{terms.DefaultQos}, terms.Qos...), whose)
	}
	return c.checkQosNames(terms.GetQos(), whose)
}

func (c *Catalog) checkQosNames(names []string, whose string) *rpc.Failure {
	for _, name := range names {
		if c.Qos(name) == nil {
			return invalidQos.Refuse("", "%s would name QOS %s, which does not exist", whose, name)
		}
	}
	return nil
}

// checkPreemption refuses a quality of service whose jobs could be preempted by their own victims,
// and so would take turns with them for ever.
func (c *Catalog) checkPreemption(qos *rpc.Qos) *rpc.Failure {
	reached := slices.Clone(qos.Preempt)
	seen := map[string]bool{}
	for _, name := range reached {
		seen[name] = true
	}
	for i := 0; i < len(reached); i++ {
		for _, name := range c.Qos(reached[i]).GetPreempt() {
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
