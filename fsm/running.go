package fsm

import (
	"cmp"
	"iter"

	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// runningIndex has the jobs that hold resources.
type runningIndex struct {
	running table.Set[Running]
	// shrinking has those of them that wait for dropped nodes to be clean. Each entry's End is the time of its last resize.
	shrinking table.Set[Running]
	// clusterLoad is what those jobs hold that is on no node: the seats of licences.
	clusterLoad resource.Vector
	// exclusiveUsers is how many of them have exclusive_user.
	exclusiveUsers int
}

// Running is a job whose attempt holds resources.
type Running struct {
	Job *Job
	// End is when the attempt should have ended: at its time limit, or sooner once it was told to
	// stop. It is Never without either, and may lie in the past.
	End int64
	// Holding repeats Job.Run.Holding. Fetching every job from memory for it would double the time of a pass.
	Holding uint32
	// Dropped says that the entry is only for the nodes that the attempt has dropped; see [State.Shrinking].
	Dropped bool

	start int64
	id    uint64
	first *rpc.Allocation // It identifies the attempt.
}

// SameAttempt reports whether two entries are of the same attempt, in whichever states. It does not read Job.
func (r Running) SameAttempt(other Running) bool {
	return r.first == other.first && r.id == other.id
}

// Compare orders by End, then by start, and then by id. It does not read Job.
func (r Running) Compare(other Running) int {
	if r.End != other.End {
		return cmp.Compare(r.End, other.End)
	}
	return cmp.Or(cmp.Compare(r.start, other.start), cmp.Compare(r.id, other.id))
}

func runningEntry(job *Job) Running {
	attempt := job.LastAttempt()
	return Running{Job: job, End: job.ExpectedEnd(), Holding: job.Run.Holding, start: Nanos(attempt.StartTime), id: job.Id, first: attempt.Allocations[0]}
}

// Running yields the jobs that hold resources, in the order of [Running.Compare].
func (x *runningIndex) Running() iter.Seq[Running] { return x.running.All() }

// isShrinking reports whether a job, which may be nil, has dropped nodes that are not all clean.
func (j *Job) isShrinking() bool {
	return j.GetRun() != nil && int(j.Run.CompletedResizes) < len(j.LastAttempt().Resizes)
}

func shrinkingEntry(job *Job) Running {
	entry, resizes := runningEntry(job), job.LastAttempt().Resizes
	entry.End, entry.Dropped = Nanos(resizes[len(resizes)-1].Time), true
	return entry
}

// Shrinking yields an entry for the dropped nodes of each job that should be clean before the job ends, the soonest first. A job
// that has been told to stop has none.
func (s *State) Shrinking() iter.Seq[Running] {
	return func(yield func(Running) bool) {
		for entry := range s.shrinking.All() {
			entry.End += Span(s.Config().KillWait)
			if entry.Job.Run.Stop == nil && entry.End < entry.Job.ExpectedEnd() && !yield(entry) {
				return
			}
		}
	}
}

// LicensesInUse returns how many seats of a licence running jobs hold.
func (x *runningIndex) LicensesInUse(name string) uint32 {
	return uint32(x.clusterLoad.Counts.Of(resource.License(name)))
}

// RunsExclusiveUser reports whether some job that holds resources has asked to share its nodes with no other user.
func (x *runningIndex) RunsExclusiveUser() bool { return x.exclusiveUsers > 0 }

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

func (x *runningIndex) reindexRunning(old, job *Job) {
	was, is := old.GetRun() != nil, job.GetRun() != nil
	if was {
		x.running.Delete(runningEntry(old))
	}
	if is {
		x.running.Add(runningEntry(job))
	}
	if old.isShrinking() {
		x.shrinking.Delete(shrinkingEntry(old))
	}
	if job.isShrinking() {
		x.shrinking.Add(shrinkingEntry(job))
	}
	if was && old.Shape.Resources.GetExclusiveUser() {
		x.exclusiveUsers--
	}
	if is && job.Shape.Resources.GetExclusiveUser() {
		x.exclusiveUsers++
	}
	switch {
	case is && !was:
		x.clusterLoad = x.clusterLoad.Plus(resource.OfLicenses(job.Shape.Resources.GetLicenses()))
	case was && !is:
		x.clusterLoad = x.clusterLoad.Minus(resource.OfLicenses(old.Shape.Resources.GetLicenses()))
	}
}
