package admission

import (
	"os"
	"time"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/dialect"
	"github.com/quorate/quorate/server/validate"
)

// checkAutoResume refuses auto_resume for a job that cannot have a second attempt.
func checkAutoResume(spec *rpc.JobSpec) *rpc.Failure {
	const field = "spec.auto_resume"
	switch {
	case !spec.AutoResume:
		return nil
	case spec.Allocation:
		return invalid.Refuse(field, "--auto-resume runs a batch script again, and a job of salloc or srun has none")
	case spec.Resources.GetReservationNotice() != nil:
		return invalid.Refuse(field, "--auto-resume keeps a job's nodes after a failure, and --signal=R: promises to give them up")
	case spec.NoRequeue && spec.RuleOutcome != nil && !spec.RuleOutcome.Requested.GetNoRequeue():
		return invalid.Refuse(field, "--auto-resume runs the job again, and the site's settings made this one start as if with --no-requeue")
	case spec.NoRequeue:
		return invalid.Refuse(field, "--auto-resume runs the job again, which --no-requeue forbids")
	}
	return nil
}

// checkStallTimeout refuses a stall_timeout for a job that has no output to watch.
func checkStallTimeout(spec *rpc.JobSpec) *rpc.Failure {
	const field = "spec.stall_timeout"
	if spec.StallTimeout == nil {
		return nil
	}
	if failure := validate.Duration(field, spec.StallTimeout); failure != nil {
		return failure
	}
	files := dialect.FilesOf(spec, false)
	switch {
	case spec.StallTimeout.AsDuration() < time.Second:
		return invalid.Refuse(field, "%s must be at least a second; leave it unset for none", field)
	case spec.Allocation:
		return invalid.Refuse(field, "--stall-timeout watches a batch script's output, and a job of salloc or srun has none")
	case files.Stdout == os.DevNull && files.Stderr == os.DevNull:
		return invalid.Refuse(field, "--stall-timeout watches the job's output, and all of that goes to %s", os.DevNull)
	}
	return nil
}
