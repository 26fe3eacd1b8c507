package fsm

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// A job with auto_resume goes through an ordinary requeue when a node fails. The one difference is that it keeps the
// nodes of its last attempt meanwhile, and that the scheduler serves it first.
//
// The state holds only until when the job keeps them. It begins to as soon as its attempt ends in a way that is, or may
// yet turn out to be, a node failure: its healthy nodes confirm their end long before a silent one is given up. Every
// change to a job goes through settleKept, which lets go once the job is in no state to resume, and a timer does the rest.

const (
	defaultResumeWait = 5 * time.Minute
	// resumeKillWait is how long the processes on the healthy nodes have between SIGTERM and SIGKILL. They have lost a
	// peer, and so can seldom do more than hang.
	resumeKillWait = 5 * time.Second
	// victimSlack is how long a job keeps its nodes past the time at which the jobs that it has preempted must be gone.
	victimSlack = int64(10 * time.Second)
)

// KeepsUntil returns when a job, which may be nil, lets go of the nodes that it keeps, or zero if it keeps none.
func (j *Job) KeepsUntil() int64 {
	if j == nil {
		return 0
	}
	return j.Retry.GetKeepsUntil()
}

// Kept returns what a job keeps for its next attempt. That includes its part of any node that has failed, which
// may yet return.
func (j *Job) Kept() []*rpc.Allocation {
	if j.KeepsUntil() == 0 {
		return nil
	}
	return j.LastAttempt().RemainingAllocations()
}

// HealthyKept returns those of the nodes that a job keeps which its next attempt must have.
func (s *State) HealthyKept(job *Job) []*rpc.Allocation {
	return slices.DeleteFunc(slices.Clone(job.Kept()), func(kept *rpc.Allocation) bool {
		return kept.Node == job.LastAttempt().FailedNode || !s.Node(kept.Node).InService()
	})
}

// Resumes reports whether a job waits for its next attempt on nodes that it keeps. Such a job is in no group.
func (j *Job) Resumes() bool { return j.GetState() == pending && j.KeepsUntil() != 0 }

// Keeping yields the jobs that keep nodes, the one that lets go soonest first. Some may still be ending their last attempt.
func (t *jobTable) Keeping() iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		for entry := range t.keeping.All() {
			if !yield(t.Job(entry.job)) {
				return
			}
		}
	}
}

func (t *headerTable) resumeWait() int64 {
	return cmp.Or(Span(t.Config().GetResumeWait()), int64(defaultResumeWait))
}

// mayBeForLostNode reports whether an attempt's ending would be put down to a node, if one now turned out to be lost.
func (s *State) mayBeForLostNode(job *Job) bool {
	switch attempt := job.LastAttempt(); {
	case attempt.Cause == byStall, job.Run.EndReason == rpc.JobReason_JOB_REASON_STALLED:
		return true
	case attempt.Outcome == completed:
		return s.hidesFailure(job)
	default:
		return attempt.Outcome == failed && job.Run.EndReason == rpc.JobReason_JOB_REASON_NON_ZERO_EXIT_CODE
	}
}

// mayYetRunAgain reports whether a job that seems to be ending for good waits for a node whose loss would requeue it.
func (s *State) mayYetRunAgain(job *Job) bool {
	silent := func(a *rpc.Allocation) bool { return s.Assignment(a.Node, job.Id) != nil && !s.Node(a.Node).Responding }
	return !job.Shape.NoRequeue && s.mayBeForLostNode(job) && (job.Shape.AutoResume || slices.ContainsFunc(job.LastAttempt().FinalAllocations(), silent))
}

// hidesFailure reports whether the success of a job's script says nothing about its work, as when an echo follows a
// failed srun. Only a job with auto_resume has said that it may be run again on such a doubt.
func (s *State) hidesFailure(job *Job) bool {
	if !job.Shape.AutoResume {
		return false
	}
	last := s.lastStep(job)
	return last != nil && last.State != completed
}

// endingForLostStep returns the ending of an attempt with auto_resume, one of whose steps has lost touch with a node, and whether
// the report is of such a one. A step's word comes from the job's own processes. So it makes a node failure, which is free and earns a
// whole time limit, only if the leader has lost that node too. Otherwise the attempt has stalled.
func (s *State) endingForLostStep(job *Job, report *peer.Report) (ending, bool) {
	lost, ended := report.LostNode, report.Ending
	if lost == "" || job.LastAttempt().HasDropped(lost) || ended != peer.Ending_ENDING_LOST && (ended != peer.Ending_ENDING_EXITED || !job.Shape.AutoResume) {
		return ending{}, false
	}
	if s.Assignment(lost, job.Id) != nil && !s.Node(lost).GetResponding() {
		return nodeFailure(job, lost, "a step has lost it"), true
	}
	return ending{outcome: requeued, cause: byStall, detail: "a step has lost " + lost + ", which still responds to the leader"}, true
}

// mayResume reports whether a job is in a state from which its next attempt could follow on the same nodes.
func (s *State) mayResume(job *Job) bool {
	attempt := job.LastAttempt()
	switch {
	case !job.Shape.AutoResume || job.Hold != notHeld || job.State.Finished() || job.State == running:
		return false
	case attempt.GetCause() == byStall && len(attempt.Resizes) > 0:
		return false // A job can stall at will, and would take back the nodes that it gave up ahead of every other job.
	case job.State == pending:
		return job.EligibleTime != 0 && attempt.Cause != byExitCode && slices.Contains(job.Shape.Partitions, attempt.Partition)
	case attempt.Cause == byLaunchFailure: // as on a replacement that is bad too
		return job.Retry.GetRan()
	default:
		return attempt.Cause == byNodeFailure || attempt.Cause != byRequest && s.mayBeForLostNode(job)
	}
}

// keepNodes makes an edited job, whose ending has just been decided, keep its nodes if it may resume and has not yet
// given any back. It allows for the time that it takes to give up a silent node, also if the leader changes.
func (t *txn) keepNodes(job *Job) {
	givenBack := func(a *rpc.Allocation) bool { return t.Assignment(a.Node, job.Id) == nil }
	if job.KeepsUntil() == 0 && t.mayResume(job) && !slices.ContainsFunc(job.LastAttempt().RemainingAllocations(), givenBack) {
		job.editRetry().KeepsUntil = t.now + 2*Span(t.Config().NodeTimeout) + t.resumeWait()
	}
}

// awaitReplacement starts the wait of an edited job that has just been requeued, if it keeps nodes.
func (t *txn) awaitReplacement(job *Job) {
	if job.KeepsUntil() == 0 {
		return
	}
	t.updateEligibility(job)
	if !t.mayResume(job) {
		job.editRetry().KeepsUntil = 0
		return
	}
	job.editRetry().KeepsUntil = t.now + t.resumeWait()
	t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_NODES_KEPT, cmp.Or(NodeList(t.HealthyKept(job)), "none is healthy"))
}

// awaitVictims lets an edited job that resumes wait for the jobs that it has just preempted, however long their grace time.
func (t *txn) awaitVictims(job *Job, victims []*peer.AttemptId) {
	retry := job.editRetry()
	for _, id := range victims {
		retry.KeepsUntil = max(retry.KeepsUntil, t.Job(id.JobId).Run.StopBy+victimSlack)
	}
}

// settleKept lets an edited job go of its nodes, unless it may still resume.
func (t *txn) settleKept(job *Job) {
	if job.KeepsUntil() != 0 && !t.mayResume(job) {
		job.editRetry().KeepsUntil = 0
	}
}

// letGo ends the wait of an edited job whose time for it is up.
func (t *txn) letGo(job *Job) {
	why := fmt.Sprintf("no replacement came within %s", time.Duration(t.resumeWait()))
	if job.Run != nil {
		why = "its attempt has not ended on every node"
	}
	job.editRetry().KeepsUntil = 0
	t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_NODES_RELEASED, why)
}

// turnOnAutoResume follows a step that asks for it.
func (t *txn) turnOnAutoResume(job *Job) {
	if job.Shape.AutoResume || job.Shape.NoRequeue {
		return
	}
	job = job.edit()
	spec := job.Spec()
	spec.AutoResume = true
	job.setSpec(spec)
	t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_UPDATED, "auto_resume")
	t.notifyNodes(job.LastAttempt())
	if job.Run.Stop != nil {
		t.hastenStop(job)
		t.keepNodes(job)
	}
	t.save(job)
}

// hastenStop cuts short the time that an edited job's processes have to end, if it is to resume without a node.
func (t *txn) hastenStop(job *Job) {
	attempt := job.LastAttempt()
	if !job.Shape.AutoResume || attempt.Cause != byNodeFailure || job.Run.Stop.KillWait != nil {
		return
	}
	run := job.editRun()
	run.Stop = &peer.Stop{Outcome: run.Stop.Outcome, KillWait: Duration(int64(resumeKillWait))}
	run.StopBy = min(run.StopBy, t.now+int64(resumeKillWait))
	t.notifyNodes(attempt)
}

// asksNoMore reports whether some resources are the same as others, but perhaps for a shorter time.
func asksNoMore(now, before *rpc.Resources) bool {
	now = table.Edit(now)
	if limit, old := Span(now.TimeLimit), Span(before.GetTimeLimit()); limit != 0 && (old == 0 || limit <= old) {
		now.TimeLimit = before.GetTimeLimit()
	}
	return proto.Equal(now, before)
}
