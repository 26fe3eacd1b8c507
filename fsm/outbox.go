package fsm

import (
	"iter"

	"github.com/quorate/quorate/rpc"
)

// A finished job gets the next history index, and each controller copies jobs to its own history in
// that order. A job leaves the state only once a majority has it there.

func outboxEntry(job *Job) (timer, bool) {
	return timer{at: int64(job.GetHistoryIndex()), job: job.GetId()}, job.GetHistoryIndex() != 0
}

// History says how far the history has come.
type History struct {
	ID        uint64 // changes when a restore replaces the history
	Index     uint64 // the latest that was given to a job
	Confirmed uint64 // a majority of controllers has everything up to this
	Purged    uint64 // a controller that has less than this must get the rest from another
}

// History returns how far the history has come.
func (s *State) History() History {
	return History{ID: s.header.HistoryId, Index: s.header.HistoryIndex, Confirmed: s.header.HistoryConfirmed, Purged: s.header.HistoryPurged}
}

// Outbox yields the finished jobs with a history index above the given one, in that order.
func (s *State) Outbox(after uint64) iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		for entry := range s.outbox.from(timer{at: int64(after) + 1}) {
			if !yield(s.Job(entry.job)) {
				return
			}
		}
	}
}

// Archive returns a job with everything that belongs to it. For a finished job it is the same on
// every controller, whenever that asks.
func (s *State) Archive(job *Job) *Archive {
	archive := &Archive{Job: job, Steps: s.stepsOf(job)}
	if array := s.Array(job.ArrayId); array != nil {
		archive.Array = &Array{Id: array.Id, Throttle: job.Spec.Array.GetThrottle(), Count: array.Count, Span: array.Span}
	}
	return archive
}

func (t *txn) confirmHistory(cmd *ConfirmHistory) {
	if cmd.HistoryId == t.header.HistoryId {
		t.header.HistoryConfirmed = max(t.header.HistoryConfirmed, min(cmd.Through, t.header.HistoryIndex))
	}
}

func (s *State) archived(finished timer) bool {
	return s.Job(finished.job).HistoryIndex <= s.header.HistoryConfirmed
}

// purge forgets a finished job, and its array with the last of them.
func (t *txn) purge(job *Job) {
	for _, step := range t.stepsOf(job) {
		t.steps.set(step, false)
	}
	t.storeJob(job, nil)
	t.header.HistoryPurged = max(t.header.HistoryPurged, job.HistoryIndex)
	if job.ArrayId != 0 && !t.knows(&rpc.JobRef{Id: job.ArrayId}) {
		t.arrays.Delete(job.ArrayId)
	}
}
