package fsm

import (
	"cmp"
	"iter"
	"math"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// The site's controller_prolog and controller_epilog run on the leader, before and after an attempt. The state says only
// which of them an attempt waits for. So a new leader runs again whatever its predecessor had not reported, and a report
// that comes twice changes nothing.
//
// No node hears of an attempt until its prolog has passed. If it fails, or the attempt is stopped meanwhile, the
// assignments are therefore dropped without a word from the nodes. The epilog runs once no node holds the attempt, which
// is concluded only after it. So one attempt's epilog never overlaps the prolog of the job's next.

const (
	// MostHooks bounds the prologs that run at one time, and likewise the epilogs.
	MostHooks = 128
	// MostHooksOfOneUser bounds those for one user's jobs, so that a large array does not keep the others' jobs waiting.
	MostHooksOfOneUser = 32
)

// AwaitsProlog reports whether a job, which may be nil, has an attempt that waits for the controller's prolog.
func (j *Job) AwaitsProlog() bool { return j.GetRun().GetAwaitsProlog() }

// AwaitsEpilog reports whether a job, which may be nil, has an attempt that waits only for the controller's epilog.
func (j *Job) AwaitsEpilog() bool {
	run := j.GetRun()
	return run.GetAwaitsEpilog() && !run.AwaitsProlog && run.Holding == 0
}

// mayRequeue reports whether a job goes back to the queue if its attempt is taken away. Before the prolog has passed the script
// cannot have run, so even a batch job with no_requeue does.
func (j *Job) mayRequeue() bool { return !j.Shape.NoRequeue || j.AwaitsProlog() && !j.Shape.allocation }

// dueHook is an entry of an index of the attempts that wait for a program.
type dueHook struct {
	uid   uint32
	start int64
	job   uint64
}

func (a dueHook) Compare(b dueHook) int {
	return cmp.Or(cmp.Compare(a.uid, b.uid), cmp.Compare(a.start, b.start), cmp.Compare(a.job, b.job))
}

func hookEntry(job *Job, due bool) (dueHook, bool) {
	if !due {
		return dueHook{}, false
	}
	return dueHook{job.Owner.GetUid(), Nanos(job.LastAttempt().StartTime), job.Id}, true
}

func prologEntry(job *Job) (dueHook, bool) { return hookEntry(job, job.AwaitsProlog()) }

func epilogEntry(job *Job) (dueHook, bool) { return hookEntry(job, job.AwaitsEpilog()) }

// DuePrologs yields the jobs for which the controller's prolog is due: of each user, the MostHooksOfOneUser that started first.
func (t *jobTable) DuePrologs() iter.Seq[*Job] { return t.firstOfEachUser(&t.duePrologs) }

// DueEpilogs is DuePrologs for the epilog.
func (t *jobTable) DueEpilogs() iter.Seq[*Job] { return t.firstOfEachUser(&t.dueEpilogs) }

func (t *jobTable) firstOfEachUser(index *table.Set[dueHook]) iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		for first, found := index.First(); found; first, found = index.Ceiling(dueHook{first.uid, math.MaxInt64, math.MaxUint64}) {
			left := MostHooksOfOneUser
			for entry := range index.From(first) {
				if entry.uid != first.uid || left == 0 {
					break
				}
				if !yield(t.Job(entry.job)) {
					return
				}
				left--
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
	run := job.editRun()
	run.Holding, run.Ran = 0, run.Doubtful // A lost node was taken to have run the script.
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
