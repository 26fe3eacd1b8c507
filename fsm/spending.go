package fsm

import (
	"cmp"
	"slices"
	"time"

	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/fsm/usage"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// An attempt is charged once, when it is concluded, for the seconds that its node measured. Until then its whole
// time limit counts against its allocations, through the counters of limits.go. So no charge depends on when a leader
// heard of a start or an end.

const (
	second = int64(time.Second)
	// endlessHalfLife stands for no decay of spending. Fairshare needs some half-life, so a document cannot have none.
	endlessHalfLife = int64(3650 * 24 * time.Hour)
	// mostSpent keeps sums from overflowing.
	mostSpent = 1 << 61
)

// spendingTable has what finished attempts have spent, by ledger.
type spendingTable struct {
	spending table.Map[accounts.Scope, *Spending]
}

func (t *spendingTable) len() int { return t.spending.Len() }

func (t *spendingTable) save(w *snapshotWriter) { writeAll(w, t.spending.Values()) }

func (t *spendingTable) load(_ *State, encoded []byte) error {
	return decodeInto(encoded, t.storeSpending)
}

func (t *spendingTable) storeSpending(s *Spending) { t.spending.Set(accounts.Scope(s.Scope), s) }

// at returns what the spending, which may be nil, counts for at a time.
func (s *Spending) at(now int64) accounts.Amounts {
	decay := usage.Decay(s.GetTime(), now, s.GetHalfLife())
	return accounts.AmountsOf(s.GetSeconds()).Map(func(_ string, amount int64) int64 { return decay(amount) })
}

// halfLifeOf returns the half-life of a ledger's spending, or zero for none.
func (s *State) halfLifeOf(ledger accounts.Scope) int64 {
	if life := usage.HalfLife(s.Config(), "default"); life < endlessHalfLife && s.catalog.Lapses(ledger) {
		return life
	}
	return 0
}

// AllocationAt returns how a ledger stands at a time.
func (s *State) AllocationAt(ledger accounts.Scope, now int64) *accounts.Allocation {
	a := &accounts.Allocation{Ledger: ledger, Now: now}
	if ledger != "" {
		a.Spent, a.HalfLife = s.spending.Get(ledger).at(now), s.halfLifeOf(ledger)
		if s.catalog.Lapses(ledger) {
			a.ResetDue = s.header.UsageResetDue
		}
	}
	return a
}

// LimitsAt returns some limits with the allocations among them as they stand at a time. It does not change the list.
func (s *State) LimitsAt(limits []accounts.Limit, now int64) []accounts.Limit {
	if !slices.ContainsFunc(limits, func(l accounts.Limit) bool { return l.Allocation != nil }) {
		return limits
	}
	limits = slices.Clone(limits)
	for i, limit := range limits {
		if limit.Allocation == nil {
			continue
		}
		if grants := limit.Allocation.Grants; grants != nil {
			limit = limit.Under(accounts.InForce(grants, now))
		}
		standing := s.AllocationAt(limit.Allocation.Ledger, now)
		standing.Grants, standing.Grant = limit.Allocation.Grants, limit.Allocation.Grant
		limit.Allocation = standing
		limits[i] = limit
	}
	return limits
}

// typedGPUs returns what an attempt records of the types of its GPUs, which a node's later hardware may not tell.
func (s *State) typedGPUs(start *Start) []*rpc.Tres {
	if !slices.ContainsFunc(start.Allocations, func(a *rpc.Allocation) bool { return len(a.GpuIndexes)+len(a.GpuShards) > 0 }) {
		return nil
	}
	return s.RequestOf(start, nil, "").Held.TypedGPUs()
}

// chargeTerms returns the terms of an attempt that has just started.
func (s *State) chargeTerms(attempt *rpc.Attempt) *rpc.ChargeTerms {
	grants := s.catalog.GrantsAt(attempt.GetAccount(), Nanos(attempt.StartTime))
	var factor *uint32
	if qos := s.catalog.Qos(attempt.GetQos()); qos != nil {
		factor = qos.UsageFactorThousandths
	}
	if grants == nil && factor == nil {
		return nil
	}
	return &rpc.ChargeTerms{UsageFactorThousandths: factor, Grants: grants}
}

// secondsRun returns for how long an attempt's script has run, by its first node's report, to the nearest second
// but at least one. The time that a script takes
// to stop at its limit does not count, so that no allocation is overdrawn, unless that is long beside the limit itself.
func (t *txn) secondsRun(attempt *rpc.Attempt, report *peer.Report) uint64 {
	if t.AtVersion1() {
		return 0
	}
	ran, limit := Span(report.RunTime), Span(attempt.TimeLimit)
	if report.RunTime == nil && report.Ran && report.Ending != peer.Ending_ENDING_LOST {
		ran = cmp.Or(Nanos(attempt.EndTime), t.now) - Nanos(attempt.StartTime)
	}
	const slack, mostPart = 5 * second, 20
	if limit > 0 && ran > limit && ran-limit <= slack+min(Span(t.Config().KillWait), limit/mostPart) {
		ran = limit
	}
	if ran <= 0 {
		return 0
	}
	return uint64(max(1, (ran/(second/2)+1)/2))
}

// isFree reports whether the cluster took an attempt away, so that it costs nothing.
func (s *State) isFree(attempt *rpc.Attempt) bool {
	return attempt.FailedNode != "" || attempt.Outcome == nodeFailed || attempt.Outcome == preempted && !s.Config().ChargePreempted
}

// charge charges a job's edited attempt, which is being concluded.
func (t *txn) charge(job *Job, attempt *rpc.Attempt) {
	if t.isFree(attempt) {
		attempt.ChargedSeconds = 0
	}
	if attempt.ChargedSeconds == 0 {
		return
	}
	if attempt.Account == nil { // It started at cluster version 1.
		attempt.Account, attempt.Qos = new(job.Shape.Account), new(job.Shape.QOS)
	}
	t.notePartitionQos(attempt)
	t.spend(&PastAttempt{User: job.Owner.Name, Attempt: attempt, Licenses: job.Shape.Resources.GetLicenses()}, +1, 0)
}

func (s *State) notePartitionQos(attempt *rpc.Attempt) {
	if qos := s.partitionConfig(attempt.Partition).GetQos(); qos != "" {
		attempt.ChargeTerms = table.Edit(attempt.ChargeTerms)
		attempt.ChargeTerms.PartitionQos = qos
	}
}

// spendPast charges an attempt that ran under another scheduler, as if today's accounts and document had held then. It
// returns the attempt with the terms of that charge.
func (t *txn) spendPast(owner *rpc.User, attempt *rpc.Attempt, licenses []*rpc.License) *rpc.Attempt {
	if t.isFree(attempt) {
		return attempt
	}
	attempt = table.Edit(attempt)
	attempt.ChargedSeconds = uint64(max(0, Nanos(attempt.EndTime)-Nanos(attempt.StartTime)) / second)
	attempt.ChargeTerms = t.chargeTerms(attempt)
	t.notePartitionQos(attempt)
	t.spend(&PastAttempt{User: owner.Name, Attempt: attempt, Licenses: licenses}, +1, periodStart(t.Config().UsageReset, t.now, 0))
	return attempt
}

// cost returns what the last so many of the attempt's charged seconds cost.
func (p *PastAttempt) cost(seconds int64) accounts.Amounts {
	charged := int64(p.Attempt.ChargedSeconds)
	return accounts.CostOf(p.Attempt, accounts.HeldBy(p.Attempt, p.Licenses), charged-seconds, charged)
}

// spend adds what an attempt cost to each of its ledgers, or with a sign of -1 takes it off. The part that ran before a
// ledger was reset is left out, and so is that before the given time if the ledger is ever reset.
func (t *txn) spend(past *PastAttempt, sign, since int64) {
	t.resetUsageIfDue()
	end, seconds := Nanos(past.Attempt.EndTime), int64(past.Attempt.ChargedSeconds)
	whole := past.cost(seconds)
	for _, ledger := range t.catalog.Ledgers(past.User, past.Attempt) {
		spending, cost := t.editSpending(ledger), whole
		if sign < 0 && (spending.FirstEndTime == 0 || end < spending.FirstEndTime) {
			continue // Another of the same name has paid.
		}
		from := spending.ResetTime
		if t.catalog.Lapses(ledger) {
			from = max(from, since, t.header.UsageResetTime)
		}
		if after := max(0, end-from) / second; from > 0 && after < seconds {
			cost = past.cost(after)
		}
		decay := usage.Decay(end, spending.Time, spending.HalfLife)
		spending.add(cost.Map(func(_ string, amount int64) int64 { return sign * decay(amount) }))
		spending.FirstEndTime = min(cmp.Or(spending.FirstEndTime, end), end)
		t.storeSpending(spending)
	}
}

// editSpending returns a copy of a ledger's spending that is up to date.
func (t *txn) editSpending(ledger accounts.Scope) *Spending {
	old := t.spending.Get(ledger)
	now := max(t.now, old.GetTime())
	return &Spending{
		Scope: string(ledger), Seconds: old.at(now).List(), Time: now, HalfLife: t.halfLifeOf(ledger),
		ResetTime: old.GetResetTime(), FirstEndTime: old.GetFirstEndTime(),
	}
}

func (s *Spending) add(more accounts.Amounts) {
	sum := accounts.AmountsOf(s.Seconds).Plus(more)
	s.Seconds = sum.Map(func(_ string, amount int64) int64 { return min(max(0, amount), mostSpent) }).List()
}
