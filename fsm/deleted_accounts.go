package fsm

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// DeletedAccount returns where a deleted account of this name was, or nil.
func (b *Catalog) DeletedAccount(name string) *rpc.DeletedAccount {
	return find(b.All.DeletedAccounts, name, func(a *rpc.DeletedAccount, name string) int { return cmp.Compare(a.Name, name) })
}

// rememberDeleted gives a new Book the deleted accounts of the one before, and those that it has lost
// since. An account that exists again is not among them, and takes over its past use. Beyond
// limits.Accounts, the longest deleted are forgotten; none of those was above one that stays.
func (b *Catalog) rememberDeleted(before *Catalog, revision uint64) {
	deleted := slices.Clone(before.All.DeletedAccounts)
	deleted = slices.DeleteFunc(deleted, func(a *rpc.DeletedAccount) bool { return b.Account(a.Name) != nil })
	for _, account := range before.All.Accounts {
		if b.Account(account.Name) == nil {
			deleted = append(deleted, &rpc.DeletedAccount{Name: account.Name, Parent: account.Parent, Revision: revision})
		}
	}
	if len(deleted) > limits.Accounts {
		slices.SortFunc(deleted, func(a, b *rpc.DeletedAccount) int { return cmp.Compare(b.Revision, a.Revision) })
		forgotten := deleted[limits.Accounts].Revision
		deleted = slices.DeleteFunc(deleted, func(a *rpc.DeletedAccount) bool { return a.Revision <= forgotten })
	}
	slices.SortFunc(deleted, func(a, b *rpc.DeletedAccount) int { return cmp.Compare(a.Name, b.Name) })
	b.All.DeletedAccounts = deleted
}
