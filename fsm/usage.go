package fsm

import (
	"github.com/quorate/quorate/fsm/accounts"
	usage "github.com/quorate/quorate/fsm/usage"
	"github.com/quorate/quorate/rpc"
)

// usageTable has the fairshare usage.
type usageTable struct {
	charges usage.Table
	sample  *usage.Sample // Nothing that Apply does depends on it.
}

func (t *usageTable) len() int { return t.charges.Len() }

func (t *usageTable) save(w *snapshotWriter) { writeAll(w, t.charges.All()) }

func (t *usageTable) load(_ *State, encoded []byte) error {
	return decodeInto(encoded, t.charges.Store)
}

// UsageSample returns recent usage. It is at most a minute older than the last command, and far less in a
// small cluster. States share it until it is taken anew, so its address can key a cache.
func (t *usageTable) UsageSample() *usage.Sample { return t.sample }

// UsageSampleDue returns when a command should come, if only a Tick, so that waiting jobs are not ranked by a
// stale sample while others add to their usage. It is Never unless jobs both wait and run.
func (s *State) UsageSampleDue() int64 {
	if s.groups.Len() == 0 || s.running.Len() == 0 {
		return Never
	}
	return s.sample.Time + usage.MaxSampleAge
}

// UsageAt returns the usage at a time no earlier than the last command. It is good until another is applied to s.
func (s *State) UsageAt(now int64) *usage.Sample { return s.charges.At(now, s.Config(), s.catalog) }

func (s *State) sampleUsage(now int64) { s.sample = s.charges.Freeze(now, s.Config(), s.catalog) }

// payer returns whom a job's live attempt is charged to.
func (j *Job) payer() usage.Payer {
	return usage.Payer{
		Tree: j.Run.Tree, Account: j.Shape.Account, Group: j.Owner.Group.GetName(),
		Partition: j.LastAttempt().Partition, QOS: j.Shape.QOS, User: j.Owner.Name,
	}
}

// fairshareRate returns what an attempt adds to fairshare usage each second, in thousandths.
func fairshareRate(attempt *rpc.Attempt) uint64 {
	return rateAtBilling(attempt, attempt.FinalBilling())
}

func rateAtBilling(attempt *rpc.Attempt, billing uint64) uint64 {
	return uint64(accounts.FactorOfAttempt(attempt).Rate(rpc.TresBilling, int64(billing)))
}

// stopCharging ends the charge for a concluded attempt. The script may have ended long before a leader heard of
// it, so the time since then is refunded. If a node was at fault, the whole attempt is.
func (t *txn) stopCharging(job *Job) {
	attempt := job.LastAttempt()
	refundFrom := attempt.EndTime
	if attempt.FailedNode != "" {
		refundFrom = attempt.StartTime
	}
	t.charges.Stop(t.Config(), job.payer(), fairshareRate(attempt), Nanos(refundFrom), t.now)

	// Before each resize, the rate was higher by what that resize dropped.
	before := rateAtBilling(attempt, attempt.BillingThousandths)
	for _, resize := range attempt.Resizes {
		after := rateAtBilling(attempt, resize.BillingThousandths)
		t.charges.Refund(t.Config(), job.payer(), before-after, Nanos(refundFrom), Nanos(resize.Time), t.now)
		before = after
	}
}
