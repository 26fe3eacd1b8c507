package fsm

import (
	"fmt"
	"slices"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/taskset"
)

const (
	notHeld     = rpc.JobReason_JOB_REASON_UNSPECIFIED
	heldByUser  = rpc.JobReason_JOB_REASON_JOB_HELD_USER
	heldByAdmin = rpc.JobReason_JOB_REASON_JOB_HELD_ADMIN
)

var unknownJob = rpc.Problem_PROBLEM_UNKNOWN_JOB.Refuse("", "there is no such job")

// fail lists a job as not acted on. A full list still takes the first failure of each further kind, so that a thousand
// unknown ids hide no refusal.
func (t *txn) fail(c *control, ref *rpc.JobRef, failure *rpc.Failure) {
	sameKind := func(other *rpc.JobFailure) bool { return other.Failure.Problem == failure.Problem }
	if listed := c.Results.Failures; len(listed) < limits.Failures || !t.AtVersion1() && !slices.ContainsFunc(listed, sameKind) {
		c.Results.Failures = append(c.Results.Failures, &rpc.JobFailure{Job: ref, Failure: failure})
	}
}

// failUnknown notes the references that name no job.
func (t *txn) failUnknown(c *control) {
	refs := c.Command.Filter.Jobs
	listed := map[uint64][]*rpc.TaskRange{} // by array, so that many references to its tasks take one walk through it
	for _, ref := range mergeRefs(refs) {
		if len(ref.Tasks) > 0 {
			var tasks []*rpc.TaskRange
			for job, some := range t.arrayJobs(ref.Id, ref.Tasks) {
				if !t.hidden(job) {
					tasks = append(tasks, some...)
				}
			}
			listed[ref.Id] = union(tasks)
		}
	}
	for _, ref := range refs {
		if len(ref.Tasks) == 0 && !t.actorKnows(ref) || len(ref.Tasks) > 0 && !taskset.Overlap(ref.Tasks, listed[ref.Id]) {
			t.fail(c, ref, unknownJob)
		}
	}
	t.work += len(refs)
}

// controlMatch does a command's verb to one job that it has picked, or notes why not.
func (t *txn) controlMatch(c *control, match Match) {
	if t.controlCronRun(c, match) {
		return
	}
	job, cmd := match.Job, c.Command
	switch failure := t.checkVerb(job, cmd.Verb); {
	case t.hidden(job): // failUnknown has said that there is none
		return
	case failure.GetProblem() == rpc.Problem_PROBLEM_NOT_PERMITTED:
		if match.named || len(cmd.Filter.Jobs)+len(cmd.Filter.Users) > 0 && !job.State.Finished() {
			t.fail(c, match.ref(), failure)
		}
		return
	case failure != nil:
		if match.named {
			t.fail(c, match.ref(), failure)
		}
		return
	case !t.changes(job, cmd.Verb):
		return
	}
	if failure := t.checkReadmission(match, c.verdicts); failure != nil {
		t.fail(c, match.ref(), failure)
		return
	}
	if failure := t.checkSplit(job, match.Tasks); failure != nil {
		t.fail(c, match.ref(), failure)
		return
	}
	c.Results.Changed++
	job = t.split(job, match.Tasks)
	t.control(job, cmd)
	if !match.Job.State.Finished() {
		t.save(job)
		return
	}
	if spec := c.verdicts[match.Job.Id].GetSpec(); spec != nil {
		job.setSpec(spec)
		t.work += job.specWork()
	}
	t.cancelIfNever(job)
	t.work += t.dependencyWork(job.conditions(), job.Tasks)
	t.requeued = append(t.requeued, t.saveInParts(job)...)
}

// startRequeuedWaiting has the jobs that a step has requeued look at their dependencies. While they were finished, they
// were not told what those did.
func (t *txn) startRequeuedWaiting() {
	for _, job := range t.requeued {
		t.startWaitingFor(job, job.conditions())
	}
	t.requeued = nil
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
	lifts := verb == Verb_VERB_RELEASE || verb == Verb_VERB_HOLD_FOR_OWNER && !t.AtVersion1() // The owner could release it next.
	switch {
	case !t.MayControl(t.actor, job):
		return rpc.Problem_PROBLEM_NOT_PERMITTED.Refuse("", "the job belongs to %s", job.Owner.Name)
	case job.State.Finished() && !requeue:
		return rpc.Problem_PROBLEM_JOB_FINISHED.Refuse("", "the job has finished")
	case job.State == pending && (requeue || verb == Verb_VERB_SIGNAL):
		return rpc.Problem_PROBLEM_JOB_PENDING.Refuse("", "the job has not started")
	case requeue && job.Shape.NoRequeue:
		return rpc.Problem_PROBLEM_NOT_REQUEUEABLE.Refuse("", "the job was submitted with --no-requeue")
	case verb == Verb_VERB_SIGNAL && len(job.Run.Signals) >= limits.Signals:
		return rpc.Problem_PROBLEM_TOO_LARGE.Refuse("", "an attempt takes at most %d signals", limits.Signals)
	case lifts && !t.mayLift(job) && job.Hold == heldByCoordinator:
		return rpc.Problem_PROBLEM_NOT_PERMITTED.Refuse("", "only a coordinator of account %s or an operator may lift its hold", job.ChargedAccount())
	case lifts && !t.mayLift(job) && !t.AtVersion1():
		return rpc.Problem_PROBLEM_NOT_PERMITTED.Refuse("", "only an administrator or an operator may lift the hold %s", job.Hold.Name())
	case lifts && !t.mayLift(job):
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
		return job.State != completing || job.LastAttempt().Cause != noCause || !t.AtVersion1() && t.mayYetRunAgain(job)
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
	case !t.mayLift(job):
		return job.Hold
	case t.actor.Uid == job.Owner.Uid || verb == Verb_VERB_HOLD_FOR_OWNER:
		return heldByUser
	case t.actor.Admin:
		return heldByAdmin
	default:
		return heldByCoordinator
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
			counts := retry.Counts
			retry.Counts, retry.LackingNodes = nil, nil
			if len(counts) > int(byStall) && !t.actor.Admin { // A job can stall at will, and keeps its place in the queue each time.
				retry.Counts = counted(retry.Counts, int(byStall), counts[byStall])
			}
		}
		t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_RELEASED, "")
	case Verb_VERB_REQUEUE:
		t.requeueOnRequest(job)
	case Verb_VERB_REQUEUE_HOLD:
		t.requeueOnRequest(job)
		job.specialExit = cmd.SpecialExit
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
	if !t.actor.Admin {
		t.dropSetPriority(job)
	}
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
		job.leaveMagneticReservation()
		job.EndReason, job.EndTime, job.EligibleTime = rpc.JobReason_JOB_REASON_UNSPECIFIED, 0, 0
		t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_REQUEUED, byRequest.Name()+": "+detail)
	}
}
