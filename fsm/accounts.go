package fsm

import (
	"slices"

	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/rpc"
)

// accountTable has the accounts, associations and qualities of service, as one record.
type accountTable struct {
	catalog *accounts.Catalog
}

func (t *accountTable) len() int { return 1 }

func (t *accountTable) save(w *snapshotWriter) { w.write(t.catalog.All) }

func (t *accountTable) load(_ *State, encoded []byte) error {
	return decodeInto(encoded, func(all *rpc.Accounts) { t.catalog = &accounts.Catalog{All: all} })
}

// Accounts returns the accounts, associations and qualities of service.
func (t *accountTable) Accounts() *accounts.Catalog { return t.catalog }

func (t *txn) changeAccounts(cmd *ChangeAccounts) *Result {
	if cmd.Revision != nil && *cmd.Revision != t.header.AccountsRevision {
		return refuse(rpc.Problem_PROBLEM_CONFLICT, "revision",
			"the accounts have changed: they are at revision %d, not %d", t.header.AccountsRevision, *cmd.Revision)
	}
	if failure := t.counters.CheckDeletions(t.catalog, cmd.Changes.GetDelete()); failure != nil {
		return &Result{Failure: failure}
	}
	changed, failure := t.catalog.Change(cmd.Changes)
	if failure != nil {
		return &Result{Failure: failure}
	}
	if failure := changed.CheckExists(cmd.Changes.GetResetUsage()); failure != nil {
		return &Result{Failure: failure}
	}
	t.header.AccountsRevision++
	if !t.AtVersion1() {
		changed.RememberDeleted(t.catalog, t.header.AccountsRevision)
	}
	var regrouped []*Job
	if users := t.counters.Regrouped(cmd.Changes, t.catalog, changed); users != nil {
		regrouped = slices.Collect(t.jobsOfUsers(users, 0))
	}
	t.resetUsageIfDue()
	t.countJobs(slices.Values(regrouped), accounts.Use.Minus)
	before := t.catalog
	t.catalog = changed
	t.counters.RecountAccounts(changed)
	t.countJobs(slices.Values(regrouped), accounts.Use.Plus)
	t.moveSpending(before, cmd.Changes.GetPut().GetAccounts())
	t.reviseSpending()
	t.resetUsageOf(cmd.Changes.GetResetUsage())
	t.sampleUsage(t.now)
	t.voidPlans()
	return &Result{Id: t.header.AccountsRevision}
}
