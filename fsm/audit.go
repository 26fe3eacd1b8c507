package fsm

import (
	"iter"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// keptAuditRecords bounds the audit records. The leader writes each to its own log file too.
const keptAuditRecords = 10_000

// auditTable has the latest audit records: which administrator made which call. The API calls one an rpc.Act.
type auditTable struct {
	auditRecords table.Map[uint64, *rpc.Act] // by number
}

func (t *auditTable) len() int { return t.auditRecords.Len() }

func (t *auditTable) save(w *snapshotWriter) { writeAll(w, t.auditRecords.Values()) }

func (t *auditTable) load(_ *State, encoded []byte) error {
	return decodeInto(encoded, func(record *rpc.Act) { t.auditRecords.Set(record.Number, record) })
}

// AuditRecords yields the kept audit records, from the one with this number on.
func (t *auditTable) AuditRecords(from uint64) iter.Seq2[uint64, *rpc.Act] {
	return t.auditRecords.From(from)
}

func (t *auditTable) recordAudit(record *rpc.Act, now int64) {
	record = table.Edit(record)
	record.Number, record.Time = t.auditRecords.Last().GetNumber()+1, Timestamp(now)
	t.auditRecords.Set(record.Number, record)
	if t.auditRecords.Len() > keptAuditRecords {
		t.auditRecords.DeleteFirst()
	}
}
