package fsm

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/rpc"
)

// moveSpending has the accounts that a change has moved take their spending along, from the accounts that were above them
// to those that now are.
func (t *txn) moveSpending(before *accounts.Catalog, put []*rpc.Account) {
	var moved []string
	for _, account := range put {
		old, now := before.Account(account.Name), t.catalog.Account(account.Name)
		if old != nil && now != nil && old.Parent != now.Parent {
			moved = append(moved, old.Name)
		}
	}
	slices.Sort(moved)
	moved = slices.Compact(moved)
	loose := map[string]bool{} // those that have left their old parent, and not yet reached the new
	carry := func(catalog *accounts.Catalog, name string, sign int64) {
		own := t.editSpending(accounts.AccountLedger(name))
		amounts := accounts.AmountsOf(own.Seconds).Map(func(_ string, amount int64) int64 { return sign * amount })
		for above := range catalog.Lineage(catalog.Account(name).Parent) {
			if above != accounts.RootAccount && !amounts.IsZero() {
				spending := t.editSpending(accounts.AccountLedger(above))
				spending.add(amounts)
				spending.FirstEndTime = min(cmp.Or(spending.FirstEndTime, own.FirstEndTime), cmp.Or(own.FirstEndTime, spending.FirstEndTime))
				t.storeSpending(spending)
			}
			if loose[above] {
				break
			}
		}
	}
	for _, name := range moved {
		carry(before, name, -1)
		loose[name] = true
	}
	for _, name := range moved {
		carry(t.catalog, name, +1)
		loose[name] = false
	}
}

// reviseSpending follows a change of the accounts or of the document. It drops the spending of what is gone, and where
// a half-life has changed, lets what was spent so far decay by the old one.
func (t *txn) reviseSpending() {
	for _, old := range slices.Collect(t.spending.Values()) {
		if ledger := accounts.Scope(old.Scope); !t.catalog.Has(ledger) {
			t.spending.Delete(ledger)
		} else if t.halfLifeOf(ledger) != old.HalfLife {
			t.storeSpending(t.editSpending(ledger))
		}
	}
}
