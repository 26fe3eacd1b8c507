package fsm

import (
	"fmt"
	"slices"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// An attempt ends in two steps. First its ending is decided, by a user, the scheduler or a node's
// report, and every node is told to stop. Then, when the last node has confirmed that nothing of it
// is left, or has been given up, it is concluded: the job finishes or goes back to the queue. So a
// job never has two live attempts.

// ending is how an attempt ends.
type ending struct {
	outcome rpc.JobState
	reason  rpc.JobReason    // shown on the job if it finishes
	cause   rpc.RequeueCause // set if it goes back to the queue instead
	node    string           // the node that failed
	detail  string
	grace   int64
}

// setEnding decides how an edited job's attempt ends, or changes that, and tells its nodes.
func (t *txn) setEnding(job *Job, end ending) {
	attempt := job.editAttempt()
	attempt.Outcome, attempt.Cause, attempt.FailedNode, attempt.Detail = end.outcome, end.cause, end.node, end.detail

	run := job.editRun()
	run.EndReason = end.reason
	if run.Stop == nil || run.Stop.Grace != nil {
		run.Stop = &peer.Stop{Outcome: end.outcome, Grace: Duration(end.grace)}
		run.StopBy = t.now + end.grace + Span(t.Config().KillWait)
		t.notifyNodes(attempt)
	}
	if end.grace == 0 {
		job.moveTo(completing)
	}
	t.hastenStop(job)
	t.keepNodes(job)
}

// stop is setEnding for an attempt whose script may still run.
func (t *txn) stop(job *Job, end ending) {
	t.setEnding(job, end)
	t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_STOPPING, end.detail)
}

func (t *txn) notifyNodes(attempt *rpc.Attempt) {
	for _, allocation := range attempt.Allocations {
		t.notifyNode(allocation.Node)
	}
}

func (t *txn) reportAttempts(cmd *ReportAttempts) {
	for _, step := range cmd.Steps {
		t.reportStep(cmd.Node, step)
	}
	for _, report := range cmd.Reports {
		assignment := t.Assignment(cmd.Node, report.Id.GetJobId())
		if assignment == nil || report.Phase <= assignment.Phase {
			continue
		}
		job := t.Job(assignment.JobId)
		if job.LastAttempt().Number != report.Id.Attempt || job.Run.Epoch != report.Id.ClusterEpoch {
			continue
		}
		if report.Phase == peer.Phase_PHASE_ENDED {
			t.ended(assignment, report)
		} else {
			t.advanced(assignment, report.Phase)
		}
	}
}

// advanced takes in that a node is ready for an attempt, or runs its script.
func (t *txn) advanced(assignment *Assignment, phase peer.Phase) {
	if assignment.Phase == peer.Phase_PHASE_UNSPECIFIED {
		t.launched(assignment)
		job := t.Job(assignment.JobId).edit()
		run := job.editRun()
		if assignment.First {
			run.Ran = true
		} else {
			run.Unready--
			if run.Unready == 0 { // The script may start now.
				t.notifyNode(job.LastAttempt().Allocations[0].Node)
			}
		}
		t.save(job)
	}
	assignment = table.Edit(assignment)
	assignment.Phase = phase
	t.storeAssignment(assignment)
	t.notifyNode(assignment.Allocation.Node)
}

// ended takes in that nothing of an attempt is left on a node.
func (t *txn) ended(assignment *Assignment, report *peer.Report) {
	node := assignment.Allocation.Node
	excused := t.Node(node).Drain != nil
	t.recordEvidence(assignment, report)

	job := t.Job(assignment.JobId).edit()
	switch end, decides := t.endingFor(job, node, report); {
	case job.LastAttempt().HasDropped(node):
		t.endedOnDroppedNode(job, node, report)
	case end.outcome == nodeFailed && t.goOnWithout(job, assignment, report.Detail):
	case decides:
		t.setEnding(job, end)
		job.Run.Excused = end.cause == byLaunchFailure && excused
	case assignment.First && job.State == running:
		// The script ended within its grace time, so the other nodes need not wait for the rest of it.
		attempt := job.LastAttempt()
		t.setEnding(job, ending{outcome: attempt.Outcome, cause: attempt.Cause, detail: attempt.Detail})
	}
	if report.LacksPath {
		job.noteLackingNode(node)
	}
	run := job.editRun()
	run.Ran = run.Ran || report.Ran
	run.Unkillable = run.Unkillable || report.Unkillable
	if assignment.First {
		run.Doubtful = run.Doubtful && report.Ending == peer.Ending_ENDING_LOST
		attempt := job.editAttempt()
		t.notifyNodes(attempt) // The other nodes keep their resources until they hear that the first is done.
		attempt.ExitCode, attempt.ExitSignal, attempt.Usage = report.ExitCode, report.ExitSignal, report.Usage
		if report.EndTime != nil { // the script may have ended long before a leader heard of it
			attempt.EndTime = Timestamp(min(max(Nanos(report.EndTime), Nanos(attempt.StartTime)), t.now))
		}
		attempt.ChargedSeconds = t.secondsRun(attempt, report)
	}

	t.dropAssignment(assignment)
	t.noteIdle(node)
	t.notifyNode(node)
	if attempt := job.LastAttempt(); attempt.FailedNode == node {
		t.notifyNodes(attempt) // Their steps need not wait for it any more.
	}
	run.Holding--
	t.completeResizes(job)
	t.concludeIfOver(job)
	t.save(job)
	if failedToLaunch(report) {
		t.drainIfLaunchesFail(node)
	}
}

func failedToLaunch(report *peer.Report) bool {
	return report.Ending == peer.Ending_ENDING_PROLOG_FAILED || report.Ending == peer.Ending_ENDING_LAUNCH_FAILED
}

// endingFor returns the ending that a node's report calls for, and whether that replaces the one
// that was decided before. What a user asked for always stands.
func (s *State) endingFor(job *Job, node string, report *peer.Report) (ending, bool) {
	before := job.LastAttempt().Outcome
	if job.LastAttempt().Cause == byRequest {
		return ending{}, false
	}
	if end, blamed := s.endingForLostStep(job, report); blamed {
		return end, before == undecided
	}
	switch report.Ending {
	case peer.Ending_ENDING_EXITED:
		// A script that ended by itself before it could be stopped must not run again. But one that
		// failed together with a node most likely failed because of it.
		if job.LastAttempt().Allocations[0].Node != node {
			return nodeFailure(job, node, "it reported the end of a script that it did not run"), before == undecided
		}
		end := s.exitEnding(job, report)
		return end, before == undecided || before == preempted || before == nodeFailed && end.outcome == completed && !s.hidesFailure(job)
	case peer.Ending_ENDING_TIME_LIMIT:
		return ending{outcome: timedOut, reason: rpc.JobReason_JOB_REASON_TIME_LIMIT}, before == undecided || before == preempted
	case peer.Ending_ENDING_OUT_OF_MEMORY:
		end := ending{outcome: outOfMemory, reason: rpc.JobReason_JOB_REASON_OUT_OF_MEMORY, detail: report.Detail}
		return end, before == undecided || before == preempted
	case peer.Ending_ENDING_REJECTED:
		return ending{outcome: failed, reason: rpc.JobReason_JOB_REASON_JOB_LAUNCH_FAILURE, detail: report.Detail}, before == undecided
	case peer.Ending_ENDING_LAUNCH_FAILED, peer.Ending_ENDING_PROLOG_FAILED:
		// The script has not run, so even a job with no_requeue may try again.
		detail := fmt.Sprintf("launch failed on %s: %s", node, report.Detail)
		return ending{outcome: requeued, cause: byLaunchFailure, node: node, detail: detail}, before == undecided
	case peer.Ending_ENDING_STALLED:
		if job.Shape.NoRequeue {
			return ending{outcome: failed, reason: rpc.JobReason_JOB_REASON_STALLED, detail: report.Detail}, before == undecided
		}
		return ending{outcome: requeued, cause: byStall, detail: report.Detail}, before == undecided
	case peer.Ending_ENDING_STOPPED:
		return nodeFailure(job, node, "it stopped the job unasked"), before == undecided
	default:
		return nodeFailure(job, node, report.Detail), before == undecided || s.mayBeForLostNode(job)
	}
}

func (s *State) exitEnding(job *Job, report *peer.Report) ending {
	end := ending{outcome: failed, reason: rpc.JobReason_JOB_REASON_NON_ZERO_EXIT_CODE}
	switch {
	case report.ExitSignal != 0:
		end.detail = fmt.Sprintf("killed by signal %d", report.ExitSignal)
	case report.ExitCode != 0:
		end.detail = fmt.Sprintf("exit status %d", report.ExitCode)
		if !job.Shape.NoRequeue && slices.Contains(s.Config().Requeue.GetExitCodes(), report.ExitCode) {
			end.cause = byExitCode
		}
	default:
		return ending{outcome: completed}
	}
	return end
}

func nodeFailure(job *Job, node, why string) ending {
	end := ending{outcome: nodeFailed, reason: rpc.JobReason_JOB_REASON_NODE_DOWN, node: node, detail: "node " + node + " failed"}
	if why != "" {
		end.detail += ": " + why
	}
	if job.mayRequeue() {
		end.cause = byNodeFailure
	}
	return end
}

// conclude ends an edited job's attempt, of which no node holds anything any more.
func (t *txn) conclude(job *Job) {
	attempt, run := job.editAttempt(), job.Run
	if attempt.EndTime == nil {
		attempt.EndTime = Timestamp(t.now)
	}
	t.stopCharging(job)
	t.charge(job, attempt)
	t.endGuardedAttempt(job)
	job.moveTo(completing)
	job.Run = nil
	if attempt.Cause == noCause {
		t.finish(job, attempt.Outcome, run.EndReason, attempt.Detail)
		return
	}
	t.requeueAfter(job, run)
}
