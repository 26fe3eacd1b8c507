package fsm

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/taskset"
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

// moves holds every legal change of a job's state.
var moves = map[rpc.JobState][]rpc.JobState{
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

// How much of its past a job keeps. One that is preempted for ever must not grow for ever.
const (
	maxAttempts = 10_000
	maxEvents   = 256
)

// TaskCount returns how many jobs the record stands for: one, or the number of its array indexes.
func (j *Job) TaskCount() uint32 {
	if j.ArrayId == 0 {
		return 1
	}
	return taskset.Count(j.Tasks)
}

// LastAttempt returns the job's live or latest attempt, or nil.
func (j *Job) LastAttempt() *rpc.Attempt {
	if len(j.GetAttempts()) == 0 {
		return nil
	}
	return j.Attempts[len(j.Attempts)-1]
}

// AttemptID returns the id by which nodes know the job's live attempt.
func (j *Job) AttemptID() *peer.AttemptId {
	return &peer.AttemptId{JobId: j.Id, Attempt: j.LastAttempt().Number, ClusterEpoch: j.Run.Epoch}
}

// Label returns the id as users see it: 7, 7_3 or 7_[1-5].
func (j *Job) Label() string {
	switch {
	case j.ArrayId == 0:
		return fmt.Sprint(j.Id)
	case j.TaskCount() == 1:
		return fmt.Sprintf("%d_%d", j.ArrayId, j.Tasks[0].First)
	default:
		return fmt.Sprintf("%d_[%s]", j.ArrayId, taskset.Format(j.Tasks))
	}
}

// The methods below change a job, so they are only for a copy from edit that is not stored yet.

func (j *Job) moveTo(state rpc.JobState) {
	if j.State != state && !slices.Contains(moves[j.State], state) {
		panic(fmt.Sprintf("fsm: job %d may not go from %s to %s", j.Id, j.State.Name(), state.Name()))
	}
	j.State = state
}

// editAttempt replaces the last attempt with a copy, and returns that.
func (j *Job) editAttempt() *rpc.Attempt {
	attempt := edit(j.LastAttempt())
	j.Attempts = slices.Clone(j.Attempts)
	j.Attempts[len(j.Attempts)-1] = attempt
	return attempt
}

// editRun replaces the live attempt's progress with a copy, and returns that.
func (j *Job) editRun() *Run {
	j.Run = edit(j.Run)
	return j.Run
}

// record appends an event to an edited job, naming the user who gave the command, if any.
func (t *txn) record(job *Job, kind rpc.JobEventKind, detail string) {
	event := &rpc.JobEvent{Time: t.stamp, Kind: kind, Actor: t.actor.GetName(), Detail: strings.ToValidUTF8(detail, "\uFFFD")} // or it could not be encoded
	events := appendLatest(job.Events, event, maxEvents)
	if len(job.Events) == maxEvents {
		events[0] = job.Events[0] // the submission stays
	}
	job.Events = events
	t.recorded = append(t.recorded, event)
}

// save stores an edited job, and does what follows from the change.
func (t *txn) save(job *Job) {
	if job.State == pending {
		t.updateEligibility(job)
	}
	if job.State != pending || job.EligibleTime == 0 {
		job.Claim = nil
	}
	if job.HistoryIndex = 0; job.State.Finished() {
		t.header.HistoryIndex++
		job.HistoryIndex = t.header.HistoryIndex
	}
	old := t.Job(job.Id)
	t.storeJob(old, job)
	if job.ArrayId != 0 {
		t.updateArrayCounts(old, job)
	}
	t.notice(old, job)
	t.publishRecorded(job)
	if job.State != old.GetState() && (job.State == running || job.State.Finished()) {
		t.moved = append(t.moved, job)
	}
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

// storeJob replaces one version of a job with another, in its table and in every index. Either may
// be nil.
func (s *State) storeJob(old, job *Job) {
	switch {
	case job == nil:
		s.jobs.Delete(old.Id)
		s.countBlobs(old, -1)
	case old == nil:
		s.jobs.Set(job.Id, job)
		s.countBlobs(job, +1)
	default:
		s.jobs.Set(job.Id, job)
	}
	if old.GetState() == pending {
		s.pendingTasks -= uint64(old.TaskCount())
	}
	if job.GetState() == pending {
		s.pendingTasks += uint64(job.TaskCount())
	}
	s.recountUse(old, job)
	s.reindexQueue(old, job)
	s.reindexRunning(old, job)
	s.reindexWaiters(old, job)
	reindex(&s.claims, old, job, func(j *Job) (uint64, bool) { return j.GetId(), j.GetClaim() != nil })
	reindex(&s.members, old, job, memberOf)
	reindex(&s.byName, old, job, nameEntryOf)
	reindex(&s.timers, old, job, jobTimer)
	reindex(&s.finished, old, job, finishedAt)
	reindex(&s.outbox, old, job, outboxEntry)
}
