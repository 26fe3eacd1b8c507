package fsm

import (
	"cmp"
	"iter"
	"sync/atomic"
)

// Running is a job whose attempt holds resources.
type Running struct {
	Job *Job
	// End is when the attempt should have ended: at its time limit, or sooner once it was told to
	// stop. It is Never without either, and may lie in the past.
	End int64

	places *atomic.Pointer[places] // shared by every Running of one attempt
}

// places caches where an attempt's nodes are in one Layout.
type places struct {
	layout  *Layout
	indexes []int
}

func (r *Running) compare(other *Running) int {
	return cmp.Or(cmp.Compare(r.End, other.End), cmp.Compare(r.Job.Id, other.Job.Id))
}

// Places returns the Machine.Index of each of the attempt's allocations. While Job.Run.Holding is
// less than their number, ask State.Share which of them are still held.
func (r *Running) Places(layout *Layout) []int {
	cached := r.places.Load()
	if cached == nil || cached.layout != layout {
		allocations := r.Job.LastAttempt().Allocations
		cached = &places{layout: layout, indexes: make([]int, len(allocations))}
		for i, allocation := range allocations {
			cached.indexes[i] = layout.Machine(allocation.Node).Index // a node that has joined never leaves
		}
		r.places.Store(cached)
	}
	return cached.indexes
}

// Running yields the jobs that hold resources, in order of End.
func (s *State) Running() iter.Seq[*Running] { return s.running.all() }

// LicensesInUse returns how many seats of a licence running jobs hold.
func (s *State) LicensesInUse(name string) uint32 { return lookup(&s.licenses, name) }

// ExpectedEnd returns Running.End for a job that holds resources.
func (j *Job) ExpectedEnd() int64 {
	end := int64(Never)
	if attempt := j.LastAttempt(); attempt.TimeLimit != nil {
		end = Nanos(attempt.StartTime) + Span(attempt.TimeLimit)
	}
	if j.Run.Stop != nil {
		end = min(end, j.Run.StopBy)
	}
	return end
}

func (s *State) reindexRunning(old, job *Job) {
	was, is := old.GetRun() != nil, job.GetRun() != nil
	var cache *atomic.Pointer[places]
	if was {
		entry, _ := s.running.tree.Delete(&Running{Job: old, End: old.ExpectedEnd()})
		cache = entry.places
	} else if is {
		cache = new(atomic.Pointer[places])
	}
	if is {
		s.running.set(&Running{Job: job, End: job.ExpectedEnd(), places: cache}, true)
	}
	if was == is {
		return
	}
	for _, license := range cmp.Or(job, old).Spec.GetResources().GetLicenses() {
		used := s.LicensesInUse(license.Name)
		switch {
		case is:
			s.licenses.Set(license.Name, used+license.Count)
		case used > license.Count:
			s.licenses.Set(license.Name, used-license.Count)
		default:
			s.licenses.Delete(license.Name)
		}
	}
}
