package fsm

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

const (
	// refundLife is how long after its end an attempt can be refunded, and how long the record of a refund is kept. So a
	// record lasts for as long as it must keep a second refund off.
	refundLife = int64(730 * 24 * time.Hour)
	// mostRefunds is how many records there may be.
	mostRefunds = 100_000
)

// refundTable has the refunds, in order of job and attempt.
type refundTable struct {
	refunds table.Map[string, *rpc.Refund]
}

func refundKey(job uint64, attempt uint32) string { return fmt.Sprintf("%016x%08x", job, attempt) }

func (t *refundTable) len() int { return t.refunds.Len() }

func (t *refundTable) save(w *snapshotWriter) { writeAll(w, t.refunds.Values()) }

func (t *refundTable) load(_ *State, encoded []byte) error { return decodeInto(encoded, t.storeRefund) }

func (t *refundTable) storeRefund(r *rpc.Refund) { t.refunds.Set(refundKey(r.JobId, r.Attempt), r) }

// Refunds yields the refunds in order of job and attempt.
func (t *refundTable) Refunds() iter.Seq[*rpc.Refund] { return t.refunds.Values() }

// Refunded reports whether an attempt has been refunded.
func (t *refundTable) Refunded(job uint64, attempt uint32) bool {
	return t.refunds.Get(refundKey(job, attempt)) != nil
}

func (t *txn) refundAttempts(cmd *RefundAttempts) *Result {
	named := map[string]bool{}
	for _, past := range cmd.Attempts {
		key := refundKey(past.JobId, past.Attempt.GetNumber())
		switch {
		case named[key] || t.refunds.Get(key) != nil:
			return refuse(rpc.Problem_PROBLEM_CONFLICT, "jobs", "job %d has been refunded already", past.JobId)
		case Nanos(past.Attempt.GetEndTime()) < t.now-refundLife:
			return refuse(rpc.Problem_PROBLEM_INVALID_VALUE, "jobs", "job %d ended more than two years ago", past.JobId)
		}
		named[key] = true
	}
	expired := slices.DeleteFunc(slices.Collect(t.Refunds()), func(r *rpc.Refund) bool { return Nanos(r.Time) >= t.now-refundLife })
	if t.refunds.Len()-len(expired)+len(cmd.Attempts) > mostRefunds {
		return refuse(rpc.Problem_PROBLEM_TOO_LARGE, "jobs", "at most %d attempts can be refunded in two years; add hours to the grant instead", mostRefunds)
	}
	for _, refund := range expired {
		t.refunds.Delete(refundKey(refund.JobId, refund.Attempt))
	}

	result := new(Result)
	for _, past := range cmd.Attempts {
		t.spend(past, -1, 0)
		refund := &rpc.Refund{
			JobId: past.JobId, Attempt: past.Attempt.Number, Account: past.Attempt.GetAccount(), User: past.User,
			BillingSeconds: uint64(past.cost(int64(past.Attempt.ChargedSeconds)).Billing), Reason: cmd.Reason, Actor: t.actor.GetName(), Time: t.stamp,
		}
		t.storeRefund(refund)
		result.Refunds = append(result.Refunds, refund)
	}
	return result
}
