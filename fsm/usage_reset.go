package fsm

import (
	"slices"
	"time"

	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/fsm/usage"
	"github.com/quorate/quorate/rpc"
)

// periodStart returns when the period that holds a time began, or when one of the later periods begins. It is zero if there
// are no periods.
func periodStart(period rpc.UsageReset, now int64, later int) int64 {
	at := time.Unix(0, now).UTC()
	year, month, day := at.Date()
	switch period {
	case rpc.UsageReset_USAGE_RESET_DAILY:
		day += later
	case rpc.UsageReset_USAGE_RESET_WEEKLY:
		day += 7*later - int(at.Weekday())
	case rpc.UsageReset_USAGE_RESET_MONTHLY:
		month, day = month+time.Month(later), 1
	case rpc.UsageReset_USAGE_RESET_QUARTERLY:
		month, day = month-(month-1)%3+time.Month(3*later), 1
	case rpc.UsageReset_USAGE_RESET_YEARLY:
		year, month, day = year+later, time.January, 1
	default:
		return 0
	}
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC).UnixNano()
}

// resetUsageIfDue carries out usage_reset. It comes before any change of spending, so that the result is the same however
// late the Tick is.
func (t *txn) resetUsageIfDue() {
	if due := t.header.UsageResetDue; due == 0 || t.now < due {
		return
	}
	period := t.Config().UsageReset
	t.header.UsageResetTime, t.header.UsageResetDue = periodStart(period, t.now, 0), periodStart(period, t.now, 1)
	for _, ledger := range slices.Collect(t.spending.Keys()) {
		if t.catalog.Lapses(ledger) {
			t.spending.Delete(ledger)
		}
	}
	t.charges.Reset(t.Config(), t.now, func(*usage.Charge) bool { return true })
	t.sampleUsage(t.now)
}

// resetUsageOf sets the spending of some accounts, associations and qualities of service to zero, and the fairshare
// usage of the first two.
func (t *txn) resetUsageOf(named *rpc.Accounts) {
	if named == nil {
		return
	}
	tops, members := map[string]bool{}, map[accounts.Scope]bool{}
	for _, account := range named.Accounts {
		tops[account.Name] = true
	}
	ledgers := slices.Collect(t.catalog.LedgersWithin(tops))
	for _, association := range named.Associations {
		ledger := accounts.AssociationLedger(association)
		ledgers, members[ledger] = append(ledgers, ledger), true
	}
	for _, qos := range named.Qos {
		ledgers = append(ledgers, accounts.QosLedger(qos.Name))
	}
	for _, ledger := range ledgers {
		t.storeSpending(&Spending{Scope: string(ledger), Time: t.now, HalfLife: t.halfLifeOf(ledger), ResetTime: t.now})
	}
	t.charges.Reset(t.Config(), t.now, func(c *usage.Charge) bool {
		association := t.catalog.AssociationIn(c.User, c.Account, c.Partition)
		return t.catalog.IsAtOrBelow(c.Account, tops) || association != nil && members[accounts.AssociationLedger(association)]
	})
}
