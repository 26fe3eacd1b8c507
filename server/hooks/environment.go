package hooks

import (
	"cmp"
	"fmt"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// environment returns all that the program which is due for a job gets. It may run as root, so nothing here is text that
// a user chose, such as the job's name, comment or directory.
func environment(view *fsm.State, job *fsm.Job, socket string) (variables []string) {
	set := func(name string, value any) {
		if text := fmt.Sprint(value); text != "" {
			variables = append(variables, name+"="+text)
		}
	}
	attempt := job.LastAttempt()
	set("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
	set("QUORATE_SOCKET", socket)
	set("SLURM_CLUSTER_NAME", view.Config().Name)
	set("SLURM_JOB_ID", job.Id)
	set("SLURM_JOBID", job.Id)
	set("SLURM_JOB_USER", job.Owner.Name)
	set("SLURM_JOB_UID", job.Owner.Uid)
	set("SLURM_JOB_GROUP", job.Owner.Group.GetName())
	set("SLURM_JOB_GID", job.Owner.Group.GetGid())
	// Where associations are not enforced, a user may give any text for an account.
	set("SLURM_JOB_ACCOUNT", view.Accounts().Account(job.Shape.Account).GetName())
	set("SLURM_JOB_QOS", view.Accounts().Qos(job.Shape.QOS).GetName())
	set("SLURM_JOB_RESERVATION", cmp.Or(attempt.GetMagneticReservation(), job.Shape.Resources.GetReservation()))
	set("SLURM_JOB_PARTITION", attempt.Partition)
	set("SLURM_JOB_NODELIST", fsm.NodeList(attempt.FinalAllocations()))
	set("SLURM_JOB_NUM_NODES", len(attempt.FinalAllocations()))
	set("SLURM_JOB_RESTART_COUNT", attempt.Number-1)
	set("SLURM_JOB_START_TIME", attempt.StartTime.GetSeconds())
	if array := view.Array(job.ArrayId).Info(job); len(array.GetTasks()) > 0 {
		set("SLURM_ARRAY_JOB_ID", array.JobId)
		set("SLURM_ARRAY_TASK_ID", array.Tasks[0].First)
		set("SLURM_ARRAY_TASK_COUNT", array.Count)
		set("SLURM_ARRAY_TASK_MIN", array.Span.GetFirst())
		set("SLURM_ARRAY_TASK_MAX", array.Span.GetLast())
		set("SLURM_ARRAY_TASK_STEP", max(array.Span.GetStep(), 1))
	}
	if !job.AwaitsEpilog() {
		set("SLURM_SCRIPT_CONTEXT", "prolog_slurmctld")
		return variables
	}
	set("SLURM_SCRIPT_CONTEXT", "epilog_slurmctld")
	set("SLURM_JOB_END_TIME", attempt.EndTime.GetSeconds())
	code := attempt.ExitCode
	if code == 0 && attempt.ExitSignal == 0 && attempt.Outcome != rpc.JobState_JOB_STATE_COMPLETED {
		code = 1 // The script may never have run, and an epilog must not take that for success.
	}
	set("SLURM_JOB_EXIT_CODE", code<<8|attempt.ExitSignal) // as wait(2) gives it
	set("SLURM_JOB_EXIT_CODE2", fmt.Sprintf("%d:%d", code, attempt.ExitSignal))
	set("QUORATE_ATTEMPT_STATE", attempt.Outcome.Name())
	if attempt.Cause != rpc.RequeueCause_REQUEUE_CAUSE_UNSPECIFIED {
		set("QUORATE_REQUEUE_CAUSE", attempt.Cause.Name())
	}
	return variables
}
