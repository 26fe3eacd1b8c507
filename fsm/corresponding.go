package fsm

import (
	"slices"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/taskset"
)

// An aftercorr condition is decided task by task. Tasks that finish later come through follow. This file
// is about those that had finished when the condition was made: the state lists some, and the leader
// recalls the others from the history, in the condition's completed_tasks and failed_tasks.

// finishedTasks is some tasks of an array that have finished in one state.
type finishedTasks struct {
	tasks []*rpc.TaskRange
	state rpc.JobState
}

// recallsTasks reports whether a condition comes with outcomes from the history.
func recallsTasks(condition *rpc.Dependency) bool {
	return len(condition.CompletedTasks)+len(condition.FailedTasks) > 0
}

// withoutRecalledTasks returns a specification as a job keeps it. The recalled outcomes may be large,
// and are of no more use once the command has been applied.
func withoutRecalledTasks(spec *rpc.JobSpec) *rpc.JobSpec {
	if !slices.ContainsFunc(spec.GetDependencies().GetConditions(), recallsTasks) {
		return spec
	}
	spec = table.Edit(spec)
	spec.Dependencies = table.Edit(spec.Dependencies)
	spec.Dependencies.Conditions = slices.Clone(spec.Dependencies.Conditions)
	for position, condition := range spec.Dependencies.Conditions {
		condition = table.Edit(condition)
		condition.CompletedTasks, condition.FailedTasks = nil, nil
		spec.Dependencies.Conditions[position] = condition
	}
	return spec
}

// followFinishedTasks decides an aftercorr condition for each of a job's tasks whose counterpart has
// finished already, and for those that have no counterpart in an array that is over.
func (t *txn) followFinishedTasks(job *Job, position int, condition *rpc.Dependency) {
	var listed, listedCompleted, listedFailed []*rpc.TaskRange
	for counterpart, tasks := range t.arrayJobs(condition.JobId, job.Tasks) {
		listed = append(listed, tasks...)
		if counterpart.State == completed {
			listedCompleted = append(listedCompleted, tasks...)
		} else if counterpart.State.Finished() {
			listedFailed = append(listedFailed, tasks...)
		}
	}
	t.work += len(listed) + t.lookupWork(condition)
	listed = union(listed)
	with := func(recalled, present []*rpc.TaskRange) []*rpc.TaskRange {
		return union(slices.Concat(taskset.Subtract(taskset.Intersect(job.Tasks, recalled), listed), present))
	}
	// The completed come first. Once they are split off, what is left may be decided as a whole.
	for _, finished := range []finishedTasks{{with(condition.CompletedTasks, listedCompleted), completed}, {with(condition.FailedTasks, listedFailed), failed}} {
		for _, id := range t.recordsOf(job.ArrayId, finished.tasks) {
			t.follow(id, position, finished)
		}
	}
	for _, id := range t.recordsOf(job.ArrayId, job.Tasks) {
		t.review(id, position)
	}
}

// recordsOf returns the ids of the records that hold any of these tasks of an array.
func (t *jobTable) recordsOf(array uint64, tasks []*rpc.TaskRange) []uint64 {
	if len(tasks) == 0 {
		return nil
	}
	var ids []uint64
	for job := range t.arrayJobs(array, tasks) {
		ids = append(ids, job.Id)
	}
	return ids
}
