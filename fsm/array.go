package fsm

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/taskset"
)

// arrayTable has what the tasks of each array have in common. The tasks themselves are jobs: those that wait
// together share one record, or a few if their indexes are scattered. A task gets its own when it starts or is
// acted on alone.
type arrayTable struct {
	arrays table.Map[uint64, *Array]
}

func (t *arrayTable) len() int { return t.arrays.Len() }

func (t *arrayTable) save(w *snapshotWriter) { writeAll(w, t.arrays.Values()) }

func (t *arrayTable) load(_ *State, encoded []byte) error { return decodeInto(encoded, t.storeArray) }

func (t *arrayTable) storeArray(array *Array) { t.arrays.Set(array.Id, array) }

// Array returns the array with this id, or nil.
func (t *arrayTable) Array(id uint64) *Array { return t.arrays.Get(id) }

// memberIndex finds the jobs of an array.
type memberIndex struct {
	members    table.Set[member]
	arraySizes table.Map[uint64, arraySize]
}

// arraySize counts an array's records, and those of them that have several tasks.
type arraySize struct{ records, several int }

func (x *memberIndex) reindexMembers(old, job *Job) {
	id := cmp.Or(job, old).ArrayId
	if id == 0 {
		return
	}
	table.Reindex(&x.members, old, job, memberOf)
	if before, after := old.arraySize(), job.arraySize(); before != after {
		size := x.arraySizes.Get(id)
		table.SetOrDelete(&x.arraySizes, id, arraySize{size.records + after.records - before.records, size.several + after.several - before.several})
	}
}

func (j *Job) arraySize() arraySize {
	switch {
	case j == nil:
		return arraySize{}
	case j.onlyTask() == severalTasks:
		return arraySize{1, 1}
	default:
		return arraySize{1, 0}
	}
}

// member finds a record of an array by index. Records of several tasks, which are few, sort first.
type member struct {
	array uint64
	task  int64 // the record's only index, or severalTasks
	job   uint64
}

const severalTasks = -1

func (a member) Compare(b member) int {
	return cmp.Or(cmp.Compare(a.array, b.array), cmp.Compare(a.task, b.task), cmp.Compare(a.job, b.job))
}

func memberOf(job *Job) (member, bool) {
	return member{array: job.ArrayId, task: job.onlyTask(), job: job.Id}, true
}

// onlyTask returns the index of a record of one task, or else severalTasks.
func (j *Job) onlyTask() int64 {
	if len(j.Tasks) == 1 && j.Tasks[0].First == j.Tasks[0].Last {
		return int64(j.Tasks[0].First)
	}
	return severalTasks
}

// membersWithin yields the members of an array that may hold any of these tasks, or all for nil.
func (x *memberIndex) membersWithin(array uint64, tasks []*rpc.TaskRange) iter.Seq[member] {
	first, last := int64(0), int64(math.MaxUint32)
	if len(tasks) > 0 {
		first, last = int64(tasks[0].First), int64(tasks[len(tasks)-1].Last)
	}
	return func(yield func(member) bool) {
		for _, span := range [...][2]int64{{severalTasks, severalTasks}, {first, last}} {
			for m := range x.members.From(member{array: array, task: span[0]}) {
				if m.array != array || m.task > span[1] {
					break
				}
				wanted := m.task == severalTasks || len(tasks) == 0 || taskset.Contains(tasks, uint32(m.task))
				if wanted && !yield(m) {
					return
				}
			}
		}
	}
}

// arrayJobs yields the records of an array that hold any of these tasks, or all its records for nil,
// each with those of its tasks that were asked for. The state must not change meanwhile.
func (t *jobTable) arrayJobs(array uint64, tasks []*rpc.TaskRange) iter.Seq2[*Job, []*rpc.TaskRange] {
	return func(yield func(*Job, []*rpc.TaskRange) bool) {
		for m := range t.membersWithin(array, tasks) {
			job := t.Job(m.job)
			common := job.Tasks
			if len(tasks) > 0 && m.task == severalTasks {
				common = taskset.Intersect(common, tasks)
			}
			if len(common) > 0 && !yield(job, common) {
				return
			}
		}
	}
}

// union returns the set of some tasks that are in the state.
func union(tasks []*rpc.TaskRange) []*rpc.TaskRange {
	set, err := taskset.Normalize(tasks)
	must(err)
	return set
}

// task returns the record that holds one task of an array, or nil.
func (t *jobTable) task(array uint64, index uint32) *Job {
	for job := range t.arrayJobs(array, taskset.One(index)) {
		return job
	}
	return nil
}

// Room returns how many more of the array's tasks may run now. A job outside any array, for which a
// is nil, has no such limit.
func (a *Array) Room() uint32 {
	if a.GetThrottle() == 0 {
		return math.MaxUint32
	}
	return a.Throttle - min(a.Running, a.Throttle)
}

// Finished reports whether every task of the array has reached a final state.
func (a *Array) Finished() bool { return a.Pending == 0 && a.Running == 0 }

// addArray makes a new job, which has its tasks, the first record of an array.
func (t *arrayTable) addArray(job *Job) {
	job.ArrayId = job.Id
	span := &rpc.TaskRange{First: job.Tasks[0].First, Last: job.Tasks[len(job.Tasks)-1].Last, Step: 1}
	if len(job.Tasks) == 1 {
		span.Step = job.Tasks[0].Step
	}
	t.storeArray(&Array{Id: job.Id, Throttle: job.Shape.array.GetThrottle(), Count: job.TaskCount(), Span: span})
}

// split returns a job to edit and save that stands for just these tasks of the given one. If they are
// not all of its tasks, they get a new id and the rest are saved under the old one. No tasks means all.
func (t *txn) split(job *Job, tasks []*rpc.TaskRange) *Job {
	part := job.edit()
	if len(tasks) == 0 {
		return part
	}
	rest := job.edit()
	rest.Tasks = taskset.Subtract(job.Tasks, tasks)
	if len(rest.Tasks) == 0 {
		return part
	}
	t.save(rest)
	part.Id, part.Tasks = t.newJobID(), tasks
	return part
}

// recordsFor returns how many records it takes to hold so many ranges of tasks.
func recordsFor(ranges int) int { return max(1, (ranges+limits.TaskRanges-1)/limits.TaskRanges) }

// saveInParts is save, and returns the records that the job has become. A record with many ranges would make every
// change, event and listing of it large, so it is cut. The lowest tasks keep its id, and so start first.
func (t *txn) saveInParts(job *Job) (parts []*Job) {
	if !t.hasTooManyRanges(job) {
		t.save(job)
		return []*Job{job}
	}
	old, recorded := t.Job(job.Id), slices.Clone(t.recorded)
	for tasks := range slices.Chunk(job.Tasks, limits.TaskRanges) {
		part := job.edit()
		part.Tasks = slices.Clone(tasks)
		if len(parts) > 0 {
			part.Id = t.newJobID()
		}
		t.recorded = append(t.recorded[:0], recorded...)
		t.saveRecord(part)
		parts = append(parts, part)
	}
	t.notice(old, parts[0])
	return parts
}

func (s *State) hasTooManyRanges(job *Job) bool {
	return len(job.Tasks) > limits.TaskRanges && !s.AtVersion1()
}

// splitFirst is split for the task with the lowest index.
func (t *txn) splitFirst(job *Job) *Job {
	if job.ArrayId == 0 {
		return job.edit()
	}
	return t.split(job, taskset.One(job.Tasks[0].First))
}

// updateArrayCounts keeps an array's counts in step with a change to one of its records.
func (t *arrayTable) updateArrayCounts(old, job *Job, now int64) {
	array := table.Edit(t.Array(job.ArrayId))
	if count := array.counter(old.GetState()); count != nil {
		*count -= old.TaskCount()
	}
	if count := array.counter(job.State); count != nil {
		*count += job.TaskCount()
	}
	if job.State != old.GetState() && job.State == running {
		array.LastStartTime = now
	}
	if job.State.Finished() {
		array.ExitCode = max(array.ExitCode, job.LastAttempt().GetExitCode())
		array.ExitSignal = max(array.ExitSignal, job.LastAttempt().GetExitSignal())
	}
	t.storeArray(array)
}

func (a *Array) counter(state rpc.JobState) *uint32 {
	switch state {
	case undecided, completed:
		return nil
	case pending:
		return &a.Pending
	case running, completing:
		return &a.Running
	default:
		return &a.Unsuccessful
	}
}

// Info places one of its jobs in the array. It returns nil for a nil array.
func (a *Array) Info(job *Job) *rpc.ArrayInfo {
	if a == nil {
		return nil
	}
	return &rpc.ArrayInfo{JobId: a.Id, Tasks: job.Tasks, Throttle: a.Throttle, Count: a.Count, Span: a.Span}
}
