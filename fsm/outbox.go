package fsm

import (
	"iter"
	"math"

	"github.com/quorate/quorate/rpc"
)

// A finished job gets the next history index, and each controller copies jobs to its own history in
// that order. A job leaves the state only once a majority has it there. Ended periods (period.go) and imported
// jobs (import.go) take their indexes from the same counter, and go the same way.

func outboxEntry(job *Job) (jobAt, bool) {
	return jobAt{int64(job.HistoryIndex), job.Id}, job.HistoryIndex != 0
}

// History says how far the history has come.
type History struct {
	ID        uint64 // changes when a restore replaces the history
	Index     uint64 // the latest that was given out
	Confirmed uint64 // a majority of controllers has everything up to this
	Purged    uint64 // a controller that has less than this must get the rest from another
}

// History returns how far the history has come.
func (t *headerTable) History() History {
	return History{ID: t.header.HistoryId, Index: t.header.HistoryIndex, Confirmed: t.header.HistoryConfirmed, Purged: t.header.HistoryPurged}
}

// Outbox yields the finished jobs with a history index above the given one, in that order.
func (t *jobTable) Outbox(after uint64) iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		for entry := range t.outbox.From(jobAt{at: int64(after) + 1}) {
			if !yield(t.Job(entry.job)) {
				return
			}
		}
	}
}

// HistoryItems yields all that the state holds for the history with an index above the given one, in that order and in the
// form in which the history takes it.
func (s *State) HistoryItems(after uint64) iter.Seq[*BackupPart] {
	return func(yield func(*BackupPart) bool) {
		packer := s.NewPacker()
		for at := after; ; {
			var items []*BackupPart
			at, items = s.nextHistoryItems(at, packer)
			for _, item := range items {
				if !yield(item) {
					return
				}
			}
			if items == nil {
				return
			}
		}
	}
}

// nextHistoryItems returns the lowest history index above the given one that the state holds, and what has it.
func (s *State) nextHistoryItems(after uint64, packer *Packer) (at uint64, items []*BackupPart) {
	at = math.MaxUint64
	for index, ended := range s.endedPeriods.From(after + 1) {
		at, items = index, []*BackupPart{{Item: &BackupPart_Period{Period: ended}}}
		break
	}
	for index, job := range s.imports.From(after + 1) {
		if index < at {
			at, items = index, []*BackupPart{{Item: &BackupPart_Archive{Archive: job.Archive}}}
		}
		break
	}
	for job := range s.Outbox(after) {
		if job.HistoryIndex < at {
			at, items = job.HistoryIndex, packer.Pack(s.Archive(job))
		}
		break
	}
	return at, items
}

// Archive returns a job with everything that belongs to it. For a finished job it is the same on
// every controller, whenever that asks.
func (s *State) Archive(job *Job) *Archive {
	archive := s.ArchiveWithoutSteps(job)
	archive.Steps = s.stepsOf(job)
	return archive
}

// ArchiveWithoutSteps is Archive for a reader that does not need the steps.
func (s *State) ArchiveWithoutSteps(job *Job) *Archive {
	archive := &Archive{Job: job}
	if array := s.Array(job.ArrayId); array != nil {
		archive.Array = &Array{Id: array.Id, Throttle: job.Shape.array.GetThrottle(), Count: array.Count, Span: array.Span}
	}
	return archive
}

func (t *headerTable) confirmHistory(cmd *ConfirmHistory) {
	if cmd.HistoryId == t.header.HistoryId {
		t.header.HistoryConfirmed = max(t.header.HistoryConfirmed, min(cmd.Through, t.header.HistoryIndex))
	}
}

// archived reports whether a majority of controllers has a finished job in its history.
func (s *State) archived(id uint64) bool {
	return s.Job(id).HistoryIndex <= s.header.HistoryConfirmed
}

// purgeOldJobs forgets the finished jobs that are older than min_job_age and safe in the history.
func (t *txn) purgeOldJobs() {
	for range tickBudget {
		first, ok := t.finished.First()
		if !ok || t.spent() || first.at > t.now-Span(t.Config().MinJobAge) || !t.archived(first.job) {
			return
		}
		t.purge(t.Job(first.job))
	}
}

// purge forgets a finished job, and its array with the last of them.
func (t *txn) purge(job *Job) {
	for _, step := range t.stepsOf(job) {
		t.storeStep(step, nil)
	}
	t.work += job.storeWork() + int(job.Steps)
	t.storeJob(job, nil)
	t.header.HistoryPurged = max(t.header.HistoryPurged, job.HistoryIndex)
	if job.ArrayId != 0 && !t.knows(&rpc.JobRef{Id: job.ArrayId}) {
		t.arrays.Delete(job.ArrayId)
	}
}
