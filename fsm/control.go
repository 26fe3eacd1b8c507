package fsm

import (
	"fmt"
	"slices"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

const (
	notHeld     = rpc.JobReason_JOB_REASON_UNSPECIFIED
	heldByUser  = rpc.JobReason_JOB_REASON_JOB_HELD_USER
	heldByAdmin = rpc.JobReason_JOB_REASON_JOB_HELD_ADMIN
)

func (t *txn) controlJobs(cmd *ControlJobs) *Result {
	results := new(rpc.JobResults)
	fail := func(ref *rpc.JobRef, failure *rpc.Failure) {
		if len(results.Failures) < limits.Failures {
			results.Failures = append(results.Failures, &rpc.JobFailure{Job: ref, Failure: failure})
		}
	}
	for _, ref := range cmd.Filter.Jobs {
		if !t.knows(ref) {
			fail(ref, rpc.Problem_PROBLEM_UNKNOWN_JOB.Refuse("", "there is no such job"))
		}
	}

	namesJobsOrUsers := len(cmd.Filter.Jobs) > 0 || len(cmd.Filter.Users) > 0
	verdicts := readmissionsOf(cmd)
	var requeuedJobs []*Job
	for _, match := range slices.Collect(t.Select(cmd.Filter, 0)) {
		job := match.Job
		failure := t.checkVerb(job, cmd.Verb)
		switch {
		case failure.GetProblem() == rpc.Problem_PROBLEM_NOT_PERMITTED:
			if match.named || namesJobsOrUsers && !job.State.Finished() {
				fail(match.ref(), failure)
			}
		case failure != nil:
			if match.named {
				fail(match.ref(), failure)
			}
		case t.changes(job, cmd.Verb):
			if refusal := t.checkReadmission(match, verdicts); refusal != nil {
				fail(match.ref(), refusal)
				continue
			}
			job = t.split(job, match.Tasks)
			t.control(job, cmd)
			if match.Job.State.Finished() {
				if spec := verdicts[match.Job.Id].GetSpec(); spec != nil {
					job.setSpec(spec)
				}
				t.cancelIfNever(job)
				requeuedJobs = append(requeuedJobs, job)
			}
			t.save(job)
			results.Changed++
		}
	}
	for _, job := range requeuedJobs {
		t.startWaiting(job) // While it was finished, it was not told what its dependencies did.
	}
	return &Result{Jobs: results}
}

func (s *State) knows(ref *rpc.JobRef) bool {
	for range s.resolve(ref) {
		return true
	}
	return false
}

func (m Match) ref() *rpc.JobRef { return &rpc.JobRef{Id: m.Job.rootID(), Tasks: m.Tasks} }

// checkVerb says why the actor may not do this to the job, if so.
func (t *txn) checkVerb(job *Job, verb Verb) *rpc.Failure {
	requeue := verb.Requeues()
	switch {
	case !t.actor.Admin && t.actor.Uid != job.Owner.Uid:
		return rpc.Problem_PROBLEM_NOT_PERMITTED.Refuse("", "the job belongs to %s", job.Owner.Name)
	case job.State.Finished() && !requeue:
		return rpc.Problem_PROBLEM_JOB_FINISHED.Refuse("", "the job has finished")
	case job.State == pending && (requeue || verb == Verb_VERB_SIGNAL):
		return rpc.Problem_PROBLEM_JOB_PENDING.Refuse("", "the job has not started")
	case requeue && job.Shape.NoRequeue:
		return rpc.Problem_PROBLEM_NOT_REQUEUEABLE.Refuse("", "the job was submitted with --no-requeue")
	case verb == Verb_VERB_SIGNAL && len(job.Run.Signals) >= limits.Signals:
		return rpc.Problem_PROBLEM_TOO_LARGE.Refuse("", "an attempt takes at most %d signals", limits.Signals)
	case verb == Verb_VERB_RELEASE && job.Hold != notHeld && job.Hold != heldByUser && !t.actor.Admin:
		return rpc.Problem_PROBLEM_NOT_PERMITTED.Refuse("", "only an administrator may lift the hold %s", job.Hold.Name())
	default:
		return nil
	}
}

// changes reports whether a permitted verb has anything left to do.
func (t *txn) changes(job *Job, verb Verb) bool {
	switch verb {
	case Verb_VERB_CANCEL:
		// An attempt that is ending for good already keeps its outcome.
		return job.State != completing || job.LastAttempt().Cause != noCause
	case Verb_VERB_HOLD, Verb_VERB_HOLD_FOR_OWNER:
		hold := t.holdAfter(job, verb)
		return job.Hold != hold || job.InDoubt && t.holdsAsAdmin(hold)
	case Verb_VERB_RELEASE:
		return job.Hold != notHeld
	default:
		return true
	}
}

// holdAfter returns the hold that the job has once the actor has held it. A user cannot swap a hold
// that they may not lift for one that they may.
func (t *txn) holdAfter(job *Job, verb Verb) rpc.JobReason {
	switch {
	case !t.actor.Admin && job.Hold != notHeld:
		return job.Hold
	case t.actor.Admin && t.actor.Uid != job.Owner.Uid && verb != Verb_VERB_HOLD_FOR_OWNER:
		return heldByAdmin
	default:
		return heldByUser
	}
}

// holdsAsAdmin reports whether the actor, in giving a job this hold, makes it an administrator's own. It then
// takes the place of a restore's.
func (t *txn) holdsAsAdmin(hold rpc.JobReason) bool { return t.actor.Admin && hold == heldByAdmin }

// control does one thing to an edited job.
func (t *txn) control(job *Job, cmd *ControlJobs) {
	switch cmd.Verb {
	case Verb_VERB_CANCEL:
		job.CancelledBy = &t.actor.Uid
		detail := "cancelled by " + t.actor.Name
		if job.State == pending {
			t.finish(job, cancelled, rpc.JobReason_JOB_REASON_UNSPECIFIED, detail)
		} else {
			t.stop(job, ending{outcome: cancelled, detail: detail})
		}
	case Verb_VERB_SIGNAL:
		run := job.editRun()
		run.Signals = table.AppendLatest(run.Signals, cmd.Signal, limits.Signals)
		t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_SIGNALLED, fmt.Sprint("signal ", cmd.Signal.Number))
		t.notifyNodes(job.LastAttempt())
	case Verb_VERB_RELEASE:
		job.Hold, job.InDoubt = notHeld, false
		if job.Retry != nil {
			retry := job.editRetry()
			retry.Counts, retry.LackingNodes = nil, nil
		}
		t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_RELEASED, "")
	case Verb_VERB_REQUEUE:
		t.requeueOnRequest(job)
	case Verb_VERB_REQUEUE_HOLD:
		t.requeueOnRequest(job)
		fallthrough
	default:
		job.Hold = t.holdAfter(job, cmd.Verb)
		job.InDoubt = job.InDoubt && !t.holdsAsAdmin(job.Hold)
		t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_HELD, "")
	}
}

func (t *txn) requeueOnRequest(job *Job) {
	detail := "requeued by " + t.actor.Name
	job.CancelledBy = nil
	switch attempt := job.LastAttempt(); {
	case job.State == running:
		t.stop(job, ending{outcome: requeued, cause: byRequest, detail: detail})
	case job.State == completing && attempt.Cause == noCause:
		t.stop(job, ending{outcome: attempt.Outcome, cause: byRequest, detail: detail})
	case job.State.Finished():
		if attempt != nil && attempt.Cause == noCause {
			job.editAttempt().Cause = byRequest
		}
		retry := job.editRetry()
		retry.Counts[byRequest]++
		retry.Ran = retry.Ran || attempt != nil
		job.moveTo(pending)
		job.EndReason, job.EndTime, job.EligibleTime = rpc.JobReason_JOB_REASON_UNSPECIFIED, 0, 0
		t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_REQUEUED, byRequest.Name()+": "+detail)
	}
}
