package fsm

import (
	"bytes"
	"cmp"
	"iter"
	"slices"

	"github.com/quorate/quorate/rpc"
)

const (
	unmet    = rpc.DependencyState_DEPENDENCY_STATE_UNSPECIFIED
	met      = rpc.DependencyState_DEPENDENCY_STATE_MET
	neverMet = rpc.DependencyState_DEPENDENCY_STATE_FAILED

	after         = rpc.DependencyKind_DEPENDENCY_KIND_AFTER
	afterAny      = rpc.DependencyKind_DEPENDENCY_KIND_AFTER_ANY
	afterNotOK    = rpc.DependencyKind_DEPENDENCY_KIND_AFTER_NOT_OK
	corresponding = rpc.DependencyKind_DEPENDENCY_KIND_AFTER_CORRESPONDING
	singleton     = rpc.DependencyKind_DEPENDENCY_KIND_SINGLETON
)

// dependencyState combines the states of the job's conditions.
func (j *Job) dependencyState() rpc.DependencyState {
	if len(j.DependencyStates) == 0 {
		return met
	}
	decisive, otherwise := neverMet, met
	if j.Dependencies().Any {
		decisive, otherwise = met, neverMet
	}
	switch {
	case bytes.IndexByte(j.DependencyStates, byte(decisive)) >= 0:
		return decisive
	case bytes.IndexByte(j.DependencyStates, byte(unmet)) >= 0:
		return unmet
	default:
		return otherwise
	}
}

// waits reports whether the job, which may be nil, has dependencies that are still open. Where one will do, the
// others stay open during its delay.
func (j *Job) waits() bool {
	return j.GetState() == pending && (j.dependencyState() == unmet || j.DelayedUntil != 0 && j.Dependencies().GetAny())
}

func (j *Job) conditions() []*rpc.Dependency { return j.Dependencies().GetConditions() }

// progress is how far the target of a dependency has come.
type progress struct {
	started, ended, completed bool
	startTime, endTime        int64
}

func progressOf(job *Job) progress {
	return progress{
		started:   job.State != pending || len(job.Attempts) > 0,
		ended:     job.State.Finished(),
		completed: job.State == completed,
		startTime: Nanos(job.LastAttempt().GetStartTime()),
		endTime:   job.EndTime,
	}
}

// target finds what a condition names. It reports false for a job that is no longer listed.
func (s *State) target(condition *rpc.Dependency) (progress, bool) {
	job := s.Job(condition.JobId)
	if condition.Task != nil {
		job = s.task(condition.JobId, *condition.Task)
	} else if array := s.Array(condition.JobId); array != nil {
		return progress{
			started:   array.Pending == 0,
			ended:     array.Finished(),
			completed: array.Unsuccessful == 0,
			startTime: array.LastStartTime,
		}, true
	}
	if job == nil {
		return progress{started: true, ended: true}, false
	}
	return progressOf(job), true
}

func (p progress) decides(kind rpc.DependencyKind) rpc.DependencyState {
	switch {
	case kind == after && p.started, kind == afterAny && p.ended:
		return met
	case !p.ended:
		return unmet
	case p.completed != (kind == afterNotOK):
		return met
	default:
		return neverMet
	}
}

// presetStates returns the states that a job's conditions come with in a command.
func presetStates(dependencies *rpc.Dependencies) (states []byte) {
	for _, condition := range dependencies.GetConditions() {
		states = append(states, byte(condition.State))
	}
	return states
}

// Lists reports whether the state still has what a condition names.
func (s *State) Lists(condition *rpc.Dependency) bool {
	_, listed := s.target(condition)
	return listed || condition.Kind == singleton
}

func (s *State) checkDependencies(spec *rpc.JobSpec, tasks []*rpc.TaskRange) *rpc.Failure {
	if failure := s.CheckDependencyWork(spec.GetDependencies().GetConditions(), tasks); failure != nil {
		return failure
	}
	for _, condition := range spec.GetDependencies().GetConditions() {
		if failure := s.checkDependency(condition); failure != nil {
			return failure
		}
	}
	return nil
}

// checkDependency refuses a condition that could only be decided by guessing.
func (s *State) checkDependency(condition *rpc.Dependency) *rpc.Failure {
	if condition.State != unmet || recallsTasks(condition) || s.Lists(condition) {
		return nil
	}
	const problem, field = rpc.Problem_PROBLEM_INVALID_DEPENDENCY, "spec.dependencies"
	id, array := condition.JobId, s.Array(condition.JobId)
	switch {
	case id < s.Config().FirstJobId || id >= s.NextJobID():
		return problem.Refuse(field, "there has never been a job %d", id)
	case condition.Task != nil && array == nil && s.Job(id) != nil:
		return problem.Refuse(field, "job %d is not an array", id)
	case condition.Task != nil && array != nil && !array.spans(*condition.Task):
		return problem.Refuse(field, "array %d has no task %d", id, *condition.Task)
	case condition.Kind != after && condition.Kind != afterAny:
		return problem.Refuse(field, "job %d has been forgotten, so its outcome is not known", id)
	default:
		return nil
	}
}

func (a *Array) spans(task uint32) bool {
	return task >= a.Span.First && task <= a.Span.Last && (task-a.Span.First)%a.Span.Step == 0
}

// startWaitingFor decides those conditions of a new, updated or requeued job that can be decided already. It takes the
// conditions as the job's command has them.
func (t *txn) startWaitingFor(job *Job, conditions []*rpc.Dependency) {
	t.withoutActor(func() {
		t.reviewEach(job.Id, func(yield func(int) bool) {
			for position, condition := range conditions {
				if !recallsTasks(condition) && !yield(position) {
					return
				}
			}
		})
		for position, condition := range conditions {
			switch {
			case condition.Kind != corresponding || job.ArrayId == 0:
			case t.AtVersion1():
				t.followFinishedTasksV1(job.ArrayId, position, condition.JobId)
			default:
				t.followFinishedTasks(job, position, condition)
			}
		}
	})
}

// review decides one condition of a job, if the job still waits for it and it can be decided.
func (t *txn) review(id uint64, position int) { t.reviewEach(id, slices.Values([]int{position})) }

// reviewEach is review for several conditions, and saves the job once.
func (t *txn) reviewEach(id uint64, positions iter.Seq[int]) {
	stored := t.Job(id)
	job := stored
	for position := range positions {
		if !job.waitsFor(position) {
			continue
		}
		state, until := t.verdict(job, job.conditions()[position])
		if state == unmet {
			continue
		}
		if job == stored {
			job = stored.edit().ownStates()
		}
		t.decide(job, position, state, until)
	}
	if job != stored {
		t.save(job)
	}
}

// verdict returns the state of an open condition, and the time from which it counts as met if it has a delay.
func (t *txn) verdict(job *Job, condition *rpc.Dependency) (state rpc.DependencyState, until int64) {
	t.work += t.lookupWork(condition)
	if condition.Kind == singleton {
		if t.oldestOfName(job) == job.rootID() {
			return met, 0
		}
		return unmet, 0
	}

	target, listed := t.target(condition)
	if !listed && condition.Kind != after && condition.Kind != afterAny {
		return neverMet, 0 // Only a requeued job gets here, and the outcome must not be guessed.
	}
	if condition.Kind == corresponding && job.ArrayId != 0 && t.Array(condition.JobId) != nil {
		if job.onlyTask() == severalTasks && t.hasCounterpart(job, condition.JobId) {
			return unmet, 0 // The function follow decides these, task by task.
		}
		// A task without a counterpart waits for the whole array to complete.
		if counterpart := t.task(condition.JobId, job.Tasks[0].First); counterpart != nil {
			target = progressOf(counterpart)
		}
	}
	return target.decides(condition.Kind), t.delayEnd(condition, target)
}

// delayEnd returns when the delay of a condition that has been met is over, or zero if there is none.
func (s *State) delayEnd(condition *rpc.Dependency, target progress) int64 {
	start := target.startTime
	if !s.AtVersion1() {
		start = cmp.Or(start, target.endTime, Nanos(condition.DelayStartTime))
	}
	if start == 0 || condition.Delay == nil {
		return 0
	}
	return start + Span(condition.Delay)
}

// delay makes an edited job wait until a time, for a condition that is about to be met.
func (t *txn) delay(job *Job, until int64) {
	switch {
	case t.AtVersion1():
		job.NotBefore = max(job.NotBefore, until)
	case job.dependencyState() == met: // One condition is enough, so the soonest delay counts.
		job.DelayedUntil = min(job.DelayedUntil, until)
		job.NotBefore = max(job.beginTime(), job.DelayedUntil)
	default:
		job.NotBefore, job.DelayedUntil = max(job.NotBefore, until), max(job.DelayedUntil, until)
	}
}

func (t *jobTable) hasCounterpart(job *Job, array uint64) bool {
	for range t.arrayJobs(array, job.Tasks) {
		return true
	}
	return false
}

func (j *Job) waitsFor(position int) bool {
	return j.waits() && j.DependencyStates[position] == byte(unmet)
}

// ownStates gives an edited job a copy of its conditions' states, which may then be set.
func (j *Job) ownStates() *Job {
	j.DependencyStates = bytes.Clone(j.DependencyStates)
	return j
}

// decide sets the state of one condition of an edited job that has its own states. If it is met, it counts only from a time.
func (t *txn) decide(job *Job, position int, state rpc.DependencyState, until int64) {
	if state == met {
		t.delay(job, until)
	}
	job.DependencyStates[position] = byte(state)
	switch job.dependencyState() {
	case met:
		if state == met {
			t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_WAIT_OVER, "its dependencies are met")
		}
	case neverMet:
		t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_WAIT_OVER, neverMetDetail)
		t.cancelIfNever(job)
	}
	if job.State == pending {
		t.updateEligibility(job) // which ends a delay that is over, before the next condition is looked at
	}
}

const neverMetDetail = "its dependencies can never be met"

// cancelIfNever cancels an edited job whose dependencies have failed, if it asked for that.
func (t *txn) cancelIfNever(job *Job) {
	if job.dependencyState() == neverMet && job.Dependencies().CancelIfNever {
		t.finish(job, cancelled, rpc.JobReason_JOB_REASON_DEPENDENCY_NEVER_SATISFIED, neverMetDetail)
	}
}

// withoutActor runs consequences that the user who gave the command did not ask for, so that their
// events do not name that user.
func (t *txn) withoutActor(consequences func()) {
	actor := t.actor
	t.actor = nil
	consequences()
	t.actor = actor
}
