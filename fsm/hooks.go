package fsm

import (
	"iter"

	"github.com/quorate/quorate/rpc"
)

// The site's controller_prolog and controller_epilog run on the leader, before and after an attempt. The state says only
// which of them an attempt waits for. So a new leader runs again whatever its predecessor had not reported, and a report
// that comes twice changes nothing.
//
// No node hears of an attempt until its prolog has passed. If it fails, or the attempt is stopped meanwhile, the
// assignments are therefore dropped without a word from the nodes. The epilog runs once no node holds the attempt, which
// is concluded only after it. So one attempt's epilog never overlaps the prolog of the job's next.

// AwaitsProlog reports whether a job, which may be nil, has an attempt that waits for the controller's prolog.
func (j *Job) AwaitsProlog() bool { return j.GetRun().GetAwaitsProlog() }

// AwaitsEpilog reports whether a job, which may be nil, has an attempt that waits only for the controller's epilog.
func (j *Job) AwaitsEpilog() bool {
	run := j.GetRun()
	return run.GetAwaitsEpilog() && !run.AwaitsProlog && run.Holding == 0
}

func hookEntry(job *Job) (jobAt, bool) {
	if !job.AwaitsProlog() && !job.AwaitsEpilog() {
		return jobAt{}, false
	}
	return jobAt{Nanos(job.LastAttempt().StartTime), job.Id}, true
}

// AwaitingHooks yields the jobs for which the controller's prolog or epilog is due, in the order in which they started.
func (t *jobTable) AwaitingHooks() iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		for entry := range t.awaitingHooks.All() {
			if !yield(t.Job(entry.job)) {
				return
			}
		}
	}
}

func (t *txn) reportHooks(cmd *ReportHooks) {
	for _, report := range cmd.Reports {
		job := t.Job(report.Id.GetJobId())
		switch {
		case job.GetRun() == nil || job.LastAttempt().Number != report.Id.Attempt || job.Run.Epoch != report.Id.ClusterEpoch:
		case report.Epilog && job.AwaitsEpilog():
			t.endEpilog(job.edit(), report.Failure)
		case !report.Epilog && job.AwaitsProlog():
			t.endProlog(job.edit(), report.Failure)
		}
	}
}

func (t *txn) endProlog(job *Job, failure string) {
	job.editRun().AwaitsProlog = false
	if failure == "" && job.Run.Stop == nil {
		t.notifyNodes(job.LastAttempt())
		t.save(job)
		return
	}
	end := ending{outcome: requeued, cause: byLaunchFailure, detail: "controller_prolog failed: " + failure}
	if job.Shape.allocation { // Somebody waits at a terminal, and should hear of it now.
		end.outcome, end.cause, end.reason = failed, noCause, rpc.JobReason_JOB_REASON_JOB_LAUNCH_FAILURE
	}
	if attempt := job.LastAttempt(); job.Run.Stop != nil {
		end = ending{outcome: attempt.Outcome, reason: job.Run.EndReason, cause: attempt.Cause, node: attempt.FailedNode, detail: attempt.Detail}
	}
	t.setEnding(job, end) // This also ends any grace time.
	attempt := job.editAttempt()
	attempt.EndTime = attempt.StartTime // Nothing of the job has run, so nothing is charged.
	for _, allocation := range attempt.Allocations {
		if assignment := t.Assignment(allocation.Node, job.Id); assignment != nil {
			t.dropAssignment(assignment)
			t.noteIdle(allocation.Node)
		}
	}
	job.editRun().Holding = 0
	t.concludeIfOver(job)
	t.save(job)
}

func (t *txn) endEpilog(job *Job, failure string) {
	if failure != "" {
		t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_EPILOG_FAILED, "controller_epilog failed: "+failure)
	}
	job.editRun().AwaitsEpilog = false
	t.conclude(job)
	t.save(job)
}

// concludeIfOver concludes an edited job's attempt, unless a node or one of the controller's programs has yet to finish with it.
func (t *txn) concludeIfOver(job *Job) {
	switch run := job.Run; {
	case run.Holding > 0:
	case !run.AwaitsProlog && !run.AwaitsEpilog:
		t.conclude(job)
	default:
		if job.LastAttempt().EndTime == nil {
			job.editAttempt().EndTime = Timestamp(t.now)
		}
		job.moveTo(completing)
	}
}
