package fsm

import (
	"encoding/binary"

	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/fsm/table"
)

// guardTable has the last attempt that the guard against long waits started for each user in each partition. The
// scheduler reads from it when the guard may act for that user again.
type guardTable struct {
	guardedAttempts table.Map[string, *GuardedAttempt] // by guardKey
}

func guardKey(uid uint32, partition string) string {
	return string(binary.BigEndian.AppendUint32(nil, uid)) + partition
}

func (t *guardTable) len() int { return t.guardedAttempts.Len() }

func (t *guardTable) save(w *snapshotWriter) { writeAll(w, t.guardedAttempts.Values()) }

func (t *guardTable) load(_ *State, encoded []byte) error {
	return decodeInto(encoded, t.storeGuardedAttempt)
}

func (t *guardTable) storeGuardedAttempt(a *GuardedAttempt) {
	t.guardedAttempts.Set(guardKey(a.Uid, a.Partition), a)
}

// GuardedAttempt returns the last attempt that the guard started for a user in a partition, or nil.
func (t *guardTable) GuardedAttempt(uid uint32, partition string) *GuardedAttempt {
	return t.guardedAttempts.Get(guardKey(uid, partition))
}

func (t *txn) beginGuardedAttempt(job *Job, start *Start) {
	if start.Guarded {
		t.storeGuardedAttempt(&GuardedAttempt{
			Uid: job.Owner.Uid, Partition: start.Partition, JobId: job.Id, Cpus: uint64(resource.Sum(start.Allocations).CPUs), StartTime: t.now,
		})
	}
}

// endGuardedAttempt notes the end of a job's last attempt, if the guard started that.
func (t *txn) endGuardedAttempt(job *Job) {
	if a := t.GuardedAttempt(job.Owner.Uid, job.LastAttempt().Partition); a.GetJobId() == job.Id && a.EndTime == 0 {
		a = table.Edit(a)
		a.EndTime = t.now
		t.storeGuardedAttempt(a)
	}
}
