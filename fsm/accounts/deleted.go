package accounts

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// DeletedAccount returns where a deleted account of this name was, or nil.
func (c *Catalog) DeletedAccount(name string) *rpc.DeletedAccount {
	return find(c.All.DeletedAccounts, name, func(a *rpc.DeletedAccount, name string) int { return cmp.Compare(a.Name, name) })
}

// RememberDeleted completes a catalog that Change has just returned. It lists the accounts that this change or an
// earlier one deleted, so that their past usage still counts against the accounts that were above them. An account
// that is created again leaves the list, and takes over its past usage. The list holds at most limits.Accounts. The
// oldest deletions are forgotten first, so a listed account's parent is always listed too, or still exists.
func (c *Catalog) RememberDeleted(before *Catalog, revision uint64) {
	deleted := slices.Clone(before.All.DeletedAccounts)
	deleted = slices.DeleteFunc(deleted, func(a *rpc.DeletedAccount) bool { return c.Account(a.Name) != nil })
	for _, account := range before.All.Accounts {
		if c.Account(account.Name) == nil {
			deleted = append(deleted, &rpc.DeletedAccount{Name: account.Name, Parent: account.Parent, Revision: revision})
		}
	}
	if len(deleted) > limits.Accounts {
		slices.SortFunc(deleted, func(a, b *rpc.DeletedAccount) int { return cmp.Compare(b.Revision, a.Revision) })
		forgotten := deleted[limits.Accounts].Revision
		deleted = slices.DeleteFunc(deleted, func(a *rpc.DeletedAccount) bool { return a.Revision <= forgotten })
	}
	slices.SortFunc(deleted, func(a, b *rpc.DeletedAccount) int { return cmp.Compare(a.Name, b.Name) })
	c.All.DeletedAccounts = deleted
}
