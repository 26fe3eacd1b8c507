package fsm

import (
	"iter"

	"github.com/quorate/quorate/rpc"
)

// keptAuditRecords bounds the record of administrative acts. The leader's log has each of them too.
const keptAuditRecords = 10_000

// AuditRecords yields the kept administrative acts from the one with this number on.
func (s *State) AuditRecords(from uint64) iter.Seq2[uint64, *rpc.Act] {
	return func(yield func(uint64, *rpc.Act) bool) { s.auditRecords.Ascend(from, yield) }
}

func (t *txn) recordAudit(act *rpc.Act) {
	last, _, _ := t.auditRecords.Max()
	act = edit(act)
	act.Number, act.Time = last+1, Timestamp(t.now)
	t.auditRecords.Set(act.Number, act)
	if t.auditRecords.Len() > keptAuditRecords {
		t.auditRecords.PopMin()
	}
}
