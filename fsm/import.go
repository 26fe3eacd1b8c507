package fsm

import (
	"slices"
	"time"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/fsm/usage"
	"github.com/quorate/quorate/rpc"
)

// A job that ran under another scheduler never becomes a Job. It is charged, and then only passes through the state on its
// way to the history. One command does both, so a job is charged exactly if the history gets it.

// importStay is how long an imported job stays in the state at least, so that a slower controller need not copy it from another.
const importStay = int64(2 * time.Second)

// importTable has the imported jobs until a majority of controllers has them in its history.
type importTable struct {
	imports     table.Map[uint64, *ImportedJob] // by history index
	importsByID table.Map[uint64, *ImportedJob] // the latest of each job
	importBytes int
}

func (t *importTable) len() int { return t.imports.Len() }

func (t *importTable) save(w *snapshotWriter) { writeAll(w, t.imports.Values()) }

func (t *importTable) load(_ *State, encoded []byte) error { return decodeInto(encoded, t.storeImport) }

func (t *importTable) storeImport(job *ImportedJob) {
	t.imports.Append(job.HistoryIndex, job)
	t.importsByID.Set(job.JobId, job)
	t.importBytes += len(job.Archive)
}

// Imported returns the imported job of this id if the state still holds it, or else nil.
func (t *importTable) Imported(id uint64) *ImportedJob { return t.importsByID.Get(id) }

// ImportBytes returns the size of the imported jobs that the state still holds. The leader imports no more while that is large.
func (t *importTable) ImportBytes() int { return t.importBytes }

// ImportsArchived reports whether a majority of controllers has every imported job in its history.
func (s *State) ImportsArchived() bool {
	return s.imports.Last().GetHistoryIndex() <= s.header.HistoryConfirmed
}

// importJobs answers with the index of the command, which a next one of the same batch is checked at.
func (t *txn) importJobs(cmd *ImportJobs) *Result {
	if cmd.CheckedAt < t.header.ImportIndex || cmd.Epoch != t.Epoch() {
		return refuse(rpc.Problem_PROBLEM_CONFLICT, "", "another import or a restore came between")
	}
	for _, job := range cmd.Jobs {
		if id := job.Archive.GetJob().GetId(); id == 0 || id >= t.NextJobID() || t.Job(id) != nil {
			return refuse(rpc.Problem_PROBLEM_CONFLICT, "", "job id %d is not free for an imported job", id)
		}
	}
	t.header.NextJobId = max(t.header.NextJobId, cmd.HighestJobId+1)
	for _, job := range cmd.Jobs {
		archive := table.Edit(job.Archive)
		record := table.Edit(archive.Job)
		t.header.HistoryIndex++
		t.header.ImportIndex = t.Index()
		archive.Job, record.HistoryIndex = record, t.header.HistoryIndex
		record.Attempts = slices.Clone(record.Attempts)
		for i, attempt := range record.Attempts {
			if !slices.Contains(job.Charged, attempt.Number) {
				t.chargePast(record, attempt)
				record.Attempts[i] = t.spendPast(record.Owner, attempt, record.Spec.GetResources().GetLicenses())
			}
		}
		t.storeImport(&ImportedJob{HistoryIndex: record.HistoryIndex, JobId: record.Id, Time: t.now, Archive: mustEncode(nil, archive)})
	}
	return &Result{Id: t.Index()}
}

// chargePast charges an imported attempt to fairshare as if it had run here. So one that was lost with a node costs nothing, and
// neither does the time before the last periodic reset.
func (t *txn) chargePast(job *JobRecord, attempt *rpc.Attempt) {
	t.resetUsageIfDue()
	lastReset := max(periodStart(t.Config().UsageReset, t.now, 0), t.header.UsageResetTime)
	start, end := max(Nanos(attempt.StartTime), lastReset), Nanos(attempt.EndTime)
	if attempt.Outcome == nodeFailed || end <= start {
		return
	}
	payer := usage.Payer{
		Tree: t.PastPartition(attempt.Partition).GetFairshare(), Account: attempt.GetAccount(), Group: job.Owner.GetGroup().GetName(),
		Partition: attempt.Partition, QOS: attempt.GetQos(), User: job.Owner.GetName(),
	}
	attempt = table.Edit(attempt)
	attempt.ChargeTerms = t.chargeTerms(attempt)
	t.charges.AddPast(t.Config(), payer, fairshareRate(attempt), start, end, t.now)
}

// PastPartition returns the partition whose terms hold for an imported attempt: the one of its name, or else the default one.
func (t *headerTable) PastPartition(name string) *rpc.PartitionConfig {
	var byDefault *rpc.PartitionConfig
	for _, partition := range t.Config().GetPartitions() {
		if partition.Name == name {
			return partition
		}
		if partition.Default {
			byDefault = partition
		}
	}
	return byDefault
}

// nextImportPurge returns when the oldest imported job may leave the state, or Never.
func (s *State) nextImportPurge() int64 {
	if first := s.imports.First(); first != nil && first.HistoryIndex <= s.header.HistoryConfirmed {
		return first.Time + importStay
	}
	return Never
}

func (t *txn) purgeImports() {
	for i := 0; i < tickBudget && t.nextImportPurge() <= t.now; i++ {
		first := t.imports.First()
		t.imports.DeleteFirst()
		if t.Imported(first.JobId).HistoryIndex == first.HistoryIndex {
			t.importsByID.Delete(first.JobId)
		}
		t.importBytes -= len(first.Archive)
		t.header.HistoryPurged = max(t.header.HistoryPurged, first.HistoryIndex)
	}
}
