package fsm

import (
	"cmp"
	"iter"
	"slices"
	"sync/atomic"

	"github.com/quorate/quorate/rpc"
)

// Running is a job whose attempt holds resources.
type Running struct {
	Job *Job
	// End is when the attempt should have ended: at its time limit, or sooner once it was told to
	// stop. It is Never without either, and may lie in the past.
	End int64

	start  int64
	places *atomic.Pointer[places] // shared by every Running of one attempt
}

// Holding is an allocation in the compact form that a scheduling pass reads.
type Holding struct {
	Machine int32 // the node's Machine.Index
	Tasks   uint32
	Load
}

// places caches an attempt's allocations for one Layout.
type places struct {
	layout   *Layout
	holdings []Holding
}

func (r *Running) compare(other *Running) int {
	if r.End != other.End {
		return cmp.Compare(r.End, other.End)
	}
	return cmp.Or(cmp.Compare(r.start, other.start), cmp.Compare(r.Job.Id, other.Job.Id))
}

func runningEntry(job *Job, cache *atomic.Pointer[places]) *Running {
	return &Running{Job: job, End: job.ExpectedEnd(), start: Nanos(job.LastAttempt().StartTime), places: cache}
}

// Holdings converts allocations on nodes that have joined. Such a node never leaves the Layout.
func (l *Layout) Holdings(allocations []*rpc.Allocation) []Holding {
	holdings := make([]Holding, len(allocations))
	for i, allocation := range allocations {
		load := Load{CPUs: allocation.Cpus, MemoryMB: allocation.MemoryMb}
		for _, gpu := range allocation.GpuIndexes {
			load.GPUs |= 1 << gpu
		}
		holdings[i] = Holding{Machine: int32(l.Machine(allocation.Node).Index), Tasks: allocation.Tasks, Load: load}
	}
	return holdings
}

// Holdings returns what an attempt holds on each node that has not confirmed its end.
func (s *State) Holdings(r *Running) []Holding {
	layout := s.Layout()
	cached := r.places.Load()
	if cached == nil || cached.layout != layout {
		cached = &places{layout: layout, holdings: layout.Holdings(r.Job.LastAttempt().Allocations)}
		r.places.Store(cached)
	}
	if len(cached.holdings) == 1 || int(r.Job.Run.Holding) == len(cached.holdings) {
		return cached.holdings
	}
	return slices.DeleteFunc(slices.Clone(cached.holdings), func(h Holding) bool {
		return s.Assignment(layout.Machines[h.Machine].Name, r.Job.Id) == nil
	})
}

// Running yields the jobs that hold resources, in order of End and then of their starts.
func (s *State) Running() iter.Seq[*Running] { return s.running.all() }

// LicensesInUse returns how many seats of a licence running jobs hold.
func (s *State) LicensesInUse(name string) uint32 { return lookup(&s.licenses, name) }

// ExpectedEnd returns Running.End for a job that holds resources.
func (j *Job) ExpectedEnd() int64 {
	end := int64(Never)
	if attempt := j.LastAttempt(); attempt.TimeLimit != nil {
		start := Nanos(attempt.StartTime)
		end = start + min(Span(attempt.TimeLimit), Never-start)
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
		entry, _ := s.running.tree.Delete(runningEntry(old, nil))
		cache = entry.places
	} else if is {
		cache = new(atomic.Pointer[places])
	}
	if is {
		s.running.set(runningEntry(job, cache), true)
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
