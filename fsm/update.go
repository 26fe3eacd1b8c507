package fsm

import (
	"cmp"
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
)

func (t *txn) updateJobs(cmd *UpdateJobs) *Result {
	var moving int64
	for _, update := range cmd.Updates {
		job := t.Job(update.JobId)
		if job.GetState() != update.State || !proto.Equal(job.Spec(), update.Was) {
			return refuse(rpc.Problem_PROBLEM_CONFLICT, "", "job %d has changed meanwhile", update.JobId)
		}
		moving += int64(cmp.Or(taskset.Count(update.Tasks), job.TaskCount()))
		var failure *rpc.Failure
		if job.Run == nil { // A running job stays in its account, whatever its other partitions would give it.
			failure = t.checkQuotas(job.Owner, ShapeOf(update.Spec), t.Scopes(job), moving)
		}
		if failure == nil && slices.Contains(update.Fields, FieldDependencies) {
			failure = t.checkDependencies(update.Spec)
		}
		if failure != nil {
			return &Result{Failure: failure}
		}
	}

	results := &rpc.JobResults{Failures: cmd.Failures}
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
			changes = append(changes, change{old, t.update(t.split(old, tasks), update), update.Spec.GetDependencies().GetConditions()})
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

// update gives an edited job its new specification, and saves it.
func (t *txn) update(job *Job, update *Update) *Job {
	job.setSpec(withoutRecalledTasks(update.Spec))
	job.Claim = nil
	t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_UPDATED, strings.Join(update.Fields, ", "))
	for _, field := range update.Fields {
		switch {
		case field == FieldTimeLimit && job.Run != nil:
			attempt := job.editAttempt()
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
	t.save(job)
	return job
}
