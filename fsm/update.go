package fsm

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/taskset"
)

// The fields of an Update that do more than change the specification.
const (
	FieldTimeLimit    = "resources.time_limit"
	FieldDependencies = "dependencies"
	fieldBeginTime    = "begin_time"
	fieldAutoResume   = "auto_resume"
)

func (t *txn) updateJobs(cmd *UpdateJobs) *Result {
	if failure := t.CheckStorageOf(t.actor); failure != nil && !t.AtVersion1() {
		return &Result{Failure: failure}
	}
	var moving int64
	for _, update := range cmd.Updates {
		job := t.Job(update.JobId)
		if job.GetState() != update.State || !proto.Equal(job.Spec(), update.Was) {
			return refuse(rpc.Problem_PROBLEM_CONFLICT, "", "job %d has changed meanwhile", update.JobId)
		}
		tasks := update.Tasks
		if len(tasks) == 0 {
			tasks = job.Tasks
		}
		moving += int64(max(1, taskset.Count(tasks)))
		var failure *rpc.Failure
		if job.Run == nil { // A running job stays in its account, whatever its other partitions would give it.
			failure = t.checkQuotas(job.Owner, ShapeOf(update.Spec), t.Scopes(job), moving)
		}
		if failure == nil && slices.Contains(update.Fields, FieldDependencies) {
			failure = t.checkDependencies(update.Spec, tasks)
		}
		if failure == nil {
			failure = t.checkSplit(job, tasks)
		}
		if failure != nil {
			return &Result{Failure: failure}
		}
	}

	results := &rpc.JobResults{Changed: cmd.ChangedBefore, Failures: cmd.Failures}
	if array := t.Array(cmd.ArrayId); array != nil {
		array = table.Edit(array)
		array.Throttle = cmd.Throttle
		t.storeArray(array)
		results.Changed++
	}
	type change struct {
		old, job   *Job
		conditions []*rpc.Dependency
	}
	var changes []change
	for _, update := range cmd.Updates {
		old := t.Job(update.JobId)
		if tasks := taskset.Intersect(old.Tasks, update.Tasks); len(tasks) > 0 || len(update.Tasks) == 0 {
			for _, part := range t.update(t.split(old, tasks), update) {
				changes = append(changes, change{old, part, update.Spec.GetDependencies().GetConditions()})
			}
			results.Changed++
		}
	}
	for _, c := range changes {
		t.startWaitingFor(c.job, c.conditions)
		t.withoutActor(func() { t.wakeSingletons(c.old) }) // The next job of its old name may now be the first.
	}
	t.voidPlansV1()
	return &Result{Jobs: results}
}

// update gives an edited job its new specification, and saves it. It returns the records that the job has become.
func (t *txn) update(job *Job, update *Update) []*Job {
	job.setSpec(withoutRecalledTasks(update.Spec))
	job.Claim = nil
	if old := t.Job(job.Id); old.Resumes() && !asksNoMore(job.Shape.Resources, old.Shape.Resources) {
		job.editRetry().KeepsUntil = 0 // It is first in line only for what it had.
	}
	t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_UPDATED, strings.Join(update.Fields, ", "))
	for _, field := range update.Fields {
		switch {
		case field == fieldAutoResume && job.Run != nil:
			t.notifyNodes(job.LastAttempt())
		case field == FieldTimeLimit && job.Run != nil:
			attempt := job.editAttempt()
			t.noteLowering(job, attempt)
			attempt.TimeLimit = Duration(Span(job.Shape.Resources.TimeLimit))
			t.notifyNodes(attempt)
		case field == fieldBeginTime:
			job.NotBefore = max(Nanos(update.Spec.BeginTime), job.DelayedUntil)
		case field == FieldDependencies:
			if job.DelayedUntil != 0 {
				job.NotBefore, job.DelayedUntil = Nanos(update.Spec.BeginTime), 0
			}
			job.DependencyStates = presetStates(job.Dependencies())
			t.cancelIfNever(job)
		}
	}
	return t.saveInParts(job)
}
