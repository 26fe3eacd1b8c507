package fsm

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strconv"

	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/taskset"
)

// Match is a job that a filter picked.
type Match struct {
	Job *Job
	// Tasks is those of the job's tasks that were picked. It is nil outside an array.
	Tasks []*rpc.TaskRange
	// named says that the filter gave the job's own id or indexes, not just its array.
	named bool
}

// Select yields the jobs that match a filter, in order of id, from the given id on. The filter's host
// list must be valid and its task ranges normal. The state must not change meanwhile.
func (s *State) Select(filter *rpc.JobFilter, from uint64) iter.Seq[Match] {
	matches := matcher(filter)
	return func(yield func(Match) bool) {
		if len(filter.GetJobs()) == 0 {
			for job := range s.jobsOfUsers(filter.GetUsers(), from) {
				if matches(job) && !yield(Match{Job: job, Tasks: job.Tasks}) {
					return
				}
			}
			return
		}
		for match := range s.resolveAll(filter.Jobs, from, leastWalked+s.jobs.Len()/walkedShare) {
			if matches(match.Job) && !yield(match) {
				return
			}
		}
	}
}

// resolve yields the jobs that a reference names. An array's id names all of the array, even though
// its last task has that id as its own.
func (s *State) resolve(ref *rpc.JobRef) iter.Seq[Match] {
	return func(yield func(Match) bool) {
		if s.Array(ref.Id) == nil {
			if job := s.Job(ref.Id); job != nil && len(ref.Tasks) == 0 {
				yield(Match{Job: job, Tasks: job.Tasks, named: true})
			}
			return
		}
		for job, tasks := range s.arrayJobs(ref.Id, ref.Tasks) {
			if !yield(Match{Job: job, Tasks: tasks, named: len(ref.Tasks) > 0}) {
				return
			}
		}
	}
}

// References to more than leastWalked jobs, and a walkedShare of all, are resolved by a walk over the jobs. To sort
// them for each page would cost a listing the square of its length.
const leastWalked, walkedShare = 2000, 64

// resolveAll yields each job that the references name once, in order of id, from an id on. It sorts no more than
// mostSorted jobs.
func (s *State) resolveAll(refs []*rpc.JobRef, from uint64, mostSorted int) iter.Seq[Match] {
	refs = mergeRefs(refs)
	found := map[uint64]Match{}
	for _, ref := range refs {
		for match := range s.resolve(ref) {
			if earlier, seen := found[match.Job.Id]; seen { // Then one of the two references is to the whole job.
				match.Tasks, match.named = match.Job.Tasks, earlier.named || match.named
			}
			found[match.Job.Id] = match
			if len(found) > mostSorted {
				return s.walkFor(refs, from)
			}
		}
	}
	maps.DeleteFunc(found, func(id uint64, _ Match) bool { return id < from })
	return slices.Values(slices.SortedFunc(maps.Values(found), func(a, b Match) int { return cmp.Compare(a.Job.Id, b.Job.Id) }))
}

// walkFor yields what resolveAll does, by testing each job against merged references.
func (s *State) walkFor(refs []*rpc.JobRef, from uint64) iter.Seq[Match] {
	whole, tasks := indexRefs(refs)
	return func(yield func(Match) bool) {
		for _, job := range s.jobs.From(from) {
			match, byOwnID := Match{Job: job, Tasks: taskset.Intersect(job.Tasks, tasks[job.ArrayId])}, whole[job.Id] && job.Id != job.ArrayId
			match.named = byOwnID || len(match.Tasks) > 0
			ofWholeArray := job.ArrayId != 0 && whole[job.ArrayId]
			if byOwnID || ofWholeArray {
				match.Tasks = job.Tasks
			}
			if (match.named || ofWholeArray) && !yield(match) {
				return
			}
		}
	}
}

// indexRefs returns the ids that merged references name, each with whether they name it whole, and the tasks that they
// name of each.
func indexRefs(refs []*rpc.JobRef) (whole map[uint64]bool, tasks map[uint64][]*rpc.TaskRange) {
	whole, tasks = make(map[uint64]bool, len(refs)), map[uint64][]*rpc.TaskRange{}
	for _, ref := range refs {
		whole[ref.Id] = whole[ref.Id] || len(ref.Tasks) == 0
		if len(ref.Tasks) > 0 {
			tasks[ref.Id] = ref.Tasks
		}
	}
	return whole, tasks
}

// mergeRefs returns references to the same jobs, of which at most two share an id: one to the whole and
// one to tasks. So naming an array many times does not cost many walks through it.
func mergeRefs(refs []*rpc.JobRef) (merged []*rpc.JobRef) {
	whole, partial := map[uint64]bool{}, map[uint64]*rpc.JobRef{}
	for _, ref := range refs {
		switch {
		case len(ref.Tasks) == 0 && whole[ref.Id]:
		case len(ref.Tasks) == 0:
			whole[ref.Id], merged = true, append(merged, ref)
		case partial[ref.Id] == nil:
			partial[ref.Id] = &rpc.JobRef{Id: ref.Id, Tasks: slices.Clone(ref.Tasks)}
			merged = append(merged, partial[ref.Id])
		default:
			partial[ref.Id].Tasks = append(partial[ref.Id].Tasks, ref.Tasks...)
		}
	}
	for _, ref := range merged {
		if len(ref.Tasks) > 1 {
			ref.Tasks, _ = taskset.Normalize(ref.Tasks) // a union of valid sets is valid
		}
	}
	return merged
}

// ArchiveMatcher returns a test of a whole filter for jobs that are in no state. It gives nil for a job
// that does not match.
func ArchiveMatcher(filter *rpc.JobFilter) func(*Job) *Match {
	matches := matcher(filter)
	whole, tasks := indexRefs(mergeRefs(filter.GetJobs()))
	return func(job *Job) *Match {
		match := &Match{Job: job, Tasks: job.Tasks, named: whole[job.Id] && job.Id != job.ArrayId || taskset.Overlap(job.Tasks, tasks[job.ArrayId])}
		if len(whole) > 0 && !whole[job.Id] && !whole[job.rootID()] {
			match.Tasks = taskset.Intersect(job.Tasks, tasks[job.ArrayId])
			if len(match.Tasks) == 0 {
				return nil
			}
		}
		if !matches(job) {
			return nil
		}
		return match
	}
}

// choice is the values that one field of a filter allows. An empty one allows any.
type choice[T comparable] map[T]bool

func choose[T comparable](values []T) choice[T] {
	c := make(choice[T], len(values))
	for _, value := range values {
		c[value] = true
	}
	return c
}

func (c choice[T]) allows(value T) bool { return len(c) == 0 || c[value] }

// matcher returns a test for every field of a filter but its jobs.
func matcher(f *rpc.JobFilter) func(*Job) bool {
	users, names, states := choose(f.GetUsers()), choose(f.GetNames()), choose(f.GetStates())
	reservations, within := choose(f.GetReservations()), attemptMatcher(f)
	nodes := choose(layout.Expand(f.GetNodes()))

	return func(job *Job) bool {
		inState := states.allows(job.State) || states[rpc.JobState_JOB_STATE_SPECIAL_EXIT] && job.InSpecialExit()
		return inState && names.allows(job.Name) && reservations.allows(job.Shape.Resources.GetReservation()) &&
			(users.allows(job.Owner.Name) || users[strconv.FormatUint(uint64(job.Owner.Uid), 10)]) &&
			within(job, job.CurrentAttempt()) && (len(nodes) == 0 || !job.hasDroppedAll(nodes))
	}
}

// hasDroppedAll reports whether a running job has shrunk, and has none of some nodes left.
func (j *Job) hasDroppedAll(nodes choice[string]) bool {
	if j.Run == nil || len(j.LastAttempt().Resizes) == 0 {
		return false
	}
	return !slices.ContainsFunc(j.LastAttempt().FinalAllocations(), func(a *rpc.Allocation) bool { return nodes[a.Node] })
}

// attemptMatcher returns a test of a filter's partitions, nodes, accounts and qualities of service for one of
// a job's attempts, or with nil for the job as it waits.
func attemptMatcher(f *rpc.JobFilter) func(*Job, *rpc.Attempt) bool {
	accounts, qosNames := choose(f.GetAccounts()), choose(f.GetQos())
	partitions, nodes := choose(f.GetPartitions()), choose(layout.Expand(f.GetNodes()))
	onNode := func(allocation *rpc.Allocation) bool { return nodes[allocation.Node] }
	return func(job *Job, attempt *rpc.Attempt) bool {
		if len(accounts)+len(qosNames) > 0 {
			account, qos := attempt.ChargedTo(&rpc.JobSpec{Account: job.Shape.Account, Qos: job.Shape.QOS})
			if !accounts.allows(account) || !qosNames.allows(qos) {
				return false
			}
		}
		if attempt == nil {
			return len(nodes) == 0 && (len(partitions) == 0 || slices.ContainsFunc(job.Shape.Partitions, partitions.allows))
		}
		return partitions.allows(attempt.Partition) && (len(nodes) == 0 || slices.ContainsFunc(attempt.Allocations, onNode))
	}
}

// SplitPlaces returns a filter less its partitions, nodes, accounts and qualities of service, and a test of
// whether a job is or ever was in those.
func SplitPlaces(f *rpc.JobFilter) (*rpc.JobFilter, func(*Job) bool) {
	rest, within := table.Edit(f), attemptMatcher(f)
	rest.Partitions, rest.Nodes, rest.Accounts, rest.Qos = nil, "", nil, nil
	return rest, func(job *Job) bool {
		return within(job, job.CurrentAttempt()) || slices.ContainsFunc(job.Attempts, func(a *rpc.Attempt) bool { return within(job, a) })
	}
}
