package step

import (
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/agent/wire"
)

// autoResumeVersion is the cluster version from which a step may turn on its job's auto_resume, and a report may name a lost node.
const autoResumeVersion = 2

// checkAutoResume refuses a step that would turn on auto_resume for a job that cannot have it.
func checkAutoResume(plan *wire.Plan) error {
	var why string
	switch spec := plan.GetLaunch().GetSpec(); {
	case spec.GetAllocation():
		why = "--auto-resume runs a batch script again, and a job of salloc or srun has none"
	case spec.GetNoRequeue():
		why = "--auto-resume runs the job again, which its --no-requeue forbids; the site may make that the default, unless sbatch has --requeue or --auto-resume"
	case plan.GetClusterVersion() < autoResumeVersion:
		why = "--auto-resume needs cluster version 2, and the job began at 1, before quorate upgrade finalize was run"
	default:
		return nil
	}
	return status.Error(codes.FailedPrecondition, why)
}

// followAutoResume takes in a change of the job's auto_resume. An assignment that says the same as the last changes nothing, since
// it may be older than a step that has turned the option on.
func (rs *reservations) followAutoResume(on bool) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if on != rs.assignedResume {
		rs.autoResume, rs.assignedResume = on, on
	}
}

// noteLoss takes in a node, which may be "", that a step says it has lost. The caller holds rs.mu.
func (rs *reservations) noteLoss(r *reservation, node string) {
	plan := rs.set.attempt.Plan
	if r.layout == nil || !rs.runsOn(node) || slices.Contains(rs.dropped, node) || plan.GetLaunch().GetSpec().GetNoKill() || plan.GetClusterVersion() < autoResumeVersion {
		return
	}
	if rs.lostByStep == "" {
		rs.lostByStep = node
	}
	// A job that is being stopped already sends no further SIGTERM for the client to wait for.
	r.stopsJob = rs.autoResume && !isClosed(rs.set.closed) && !slices.Contains(rs.lost, node)
	rs.set.attempt.Wake()
}

// LostNode returns, on the first node of a job without no_kill, a node that a step has lost, or "". It also reports whether
// the job has auto_resume. Such a job must be stopped now: its script would go on as if the step had merely failed, and
// might end with status 0.
func (s *Set) LostNode() (node string, resumes bool) {
	rs := s.reservations
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.lostByStep, rs.autoResume
}
