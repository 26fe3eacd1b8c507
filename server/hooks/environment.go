package hooks

import (
	"fmt"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc/names"
)

// environment returns all that the program which is due for a job gets. It may run as root, so nothing here is text that
// a user chose, such as the job's name, comment or directory.
func environment(view *fsm.State, job *fsm.Job, socket string) (variables []string) {
	set := func(name string, value any) {
		if text := fmt.Sprint(value); text != "" {
			variables = append(variables, name+"="+text)
		}
	}
	// Where associations are not enforced, a user may give any text for an account.
	attempt, plainName := job.LastAttempt(), names.Account()
	set("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
	set("QUORATE_SOCKET", socket)
	set("SLURM_CLUSTER_NAME", view.Config().Name)
	set("SLURM_JOB_ID", job.Id)
	set("SLURM_JOBID", job.Id)
	set("SLURM_JOB_USER", job.Owner.Name)
	set("SLURM_JOB_UID", job.Owner.Uid)
	set("SLURM_JOB_GROUP", job.Owner.Group.GetName())
	set("SLURM_JOB_GID", job.Owner.Group.GetGid())
	set("SLURM_JOB_ACCOUNT", plainName.FindString(job.Shape.Account))
	set("SLURM_JOB_QOS", plainName.FindString(job.Shape.QOS))
	set("SLURM_JOB_RESERVATION", plainName.FindString(job.Shape.Resources.GetReservation()))
	set("SLURM_JOB_PARTITION", attempt.Partition)
	set("SLURM_JOB_NODELIST", fsm.NodeList(attempt.Allocations))
	set("SLURM_JOB_NUM_NODES", len(attempt.Allocations))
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
	set("SLURM_JOB_EXIT_CODE", attempt.ExitCode<<8|attempt.ExitSignal) // as wait(2) gives it
	set("SLURM_JOB_EXIT_CODE2", fmt.Sprintf("%d:%d", attempt.ExitCode, attempt.ExitSignal))
	return variables
}
