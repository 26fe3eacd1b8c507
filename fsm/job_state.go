package fsm

import (
	"fmt"
	"slices"

	"github.com/quorate/quorate/rpc"
)

// Short names for the states.
const (
	pending     = rpc.JobState_JOB_STATE_PENDING
	running     = rpc.JobState_JOB_STATE_RUNNING
	completing  = rpc.JobState_JOB_STATE_COMPLETING
	completed   = rpc.JobState_JOB_STATE_COMPLETED
	failed      = rpc.JobState_JOB_STATE_FAILED
	cancelled   = rpc.JobState_JOB_STATE_CANCELLED
	timedOut    = rpc.JobState_JOB_STATE_TIMEOUT
	nodeFailed  = rpc.JobState_JOB_STATE_NODE_FAIL
	preempted   = rpc.JobState_JOB_STATE_PREEMPTED
	tooLate     = rpc.JobState_JOB_STATE_DEADLINE
	outOfMemory = rpc.JobState_JOB_STATE_OUT_OF_MEMORY
	requeued    = rpc.JobState_JOB_STATE_REQUEUED
	undecided   = rpc.JobState_JOB_STATE_UNSPECIFIED
)

// jobMoves holds every legal change of a job's state.
var jobMoves = map[rpc.JobState][]rpc.JobState{
	pending:     {running, cancelled, tooLate},
	running:     {completing},
	completing:  {pending, completed, failed, cancelled, timedOut, nodeFailed, preempted, outOfMemory},
	completed:   {pending},
	failed:      {pending},
	cancelled:   {pending},
	timedOut:    {pending},
	nodeFailed:  {pending},
	preempted:   {pending},
	tooLate:     {pending},
	outOfMemory: {pending},
}

// moveTo changes the state of an edited job.
func (j *Job) moveTo(state rpc.JobState) {
	if j.State != state && !slices.Contains(jobMoves[j.State], state) {
		panic(fmt.Sprintf("fsm: job %d may not go from %s to %s", j.Id, j.State.Name(), state.Name()))
	}
	j.State = state
}

// save stores an edited job, and does what follows from the change. The job must not be changed afterwards.
func (t *txn) save(job *Job) {
	if t.hasTooManyRanges(job) {
		t.saveInParts(job)
		return
	}
	t.notice(t.saveRecord(job), job)
}

// saveRecord is save for one record, and sends no mail. It returns the version that it replaces, or nil.
func (t *txn) saveRecord(job *Job) (old *Job) {
	if job.State == pending {
		t.updateEligibility(job)
	}
	if job.State != pending || job.EligibleTime == 0 {
		job.Claim = nil
	}
	if job.Hold == notHeld || job.State.Finished() {
		job.specialExit = false
	}
	t.settleKept(job)
	job.HistoryIndex = 0
	if job.State.Finished() {
		t.header.HistoryIndex++
		job.HistoryIndex = t.header.HistoryIndex
		t.noteCronRunEnd(job)
	}
	old = t.Job(job.Id)
	waiters := t.waiters.Len()
	t.storeJob(old, job)
	t.work += job.storeWork() + waiterWork*max(waiters-t.waiters.Len(), t.waiters.Len()-waiters)
	if job.ArrayId != 0 {
		t.updateArrayCounts(old, job, t.now)
	}
	t.publishRecorded(job)
	if job.State != old.GetState() && (job.State == running || job.State.Finished()) {
		t.moved = append(t.moved, job)
	}
	return old
}

func (t *txn) updateEligibility(job *Job) {
	if job.NotBefore <= t.now {
		job.NotBefore = 0
	}
	if job.DelayedUntil <= t.now {
		job.DelayedUntil = 0
	}
	switch {
	case job.WaitReason() != rpc.JobReason_JOB_REASON_UNSPECIFIED:
		job.EligibleTime = 0
	case job.EligibleTime == 0:
		job.EligibleTime = t.now
	}
}

// WaitReason says what keeps a pending job from the scheduler: a hold, its dependencies or its begin
// time. It is unspecified for a job that waits only for resources.
func (j *Job) WaitReason() rpc.JobReason {
	if j.Hold != rpc.JobReason_JOB_REASON_UNSPECIFIED {
		return j.Hold
	}
	switch j.dependencyState() {
	case unmet:
		return rpc.JobReason_JOB_REASON_DEPENDENCY
	case neverMet:
		return rpc.JobReason_JOB_REASON_DEPENDENCY_NEVER_SATISFIED
	}
	if j.NotBefore != 0 {
		return rpc.JobReason_JOB_REASON_BEGIN_TIME
	}
	return rpc.JobReason_JOB_REASON_UNSPECIFIED
}

// finish gives an edited job its final state.
func (t *txn) finish(job *Job, state rpc.JobState, reason rpc.JobReason, detail string) {
	job.moveTo(state)
	t.header.FinishTotals = counted(t.header.FinishTotals, int(state), uint64(job.TaskCount()))
	job.EndReason = reason
	job.EndTime = t.now
	if job.Hold == heldByUser {
		job.Hold, job.InDoubt = notHeld, false
	}
	if detail != "" {
		detail = ": " + detail
	}
	t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_FINISHED, state.Name()+detail)
}
