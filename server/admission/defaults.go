package admission

import (
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// forbidsRequeue reports whether the site's job_requeue keeps a job from being requeued. To ask for auto_resume is to
// ask for requeues. The effect is recorded as a rule's is, so it ends when the job is changed to ask for either.
func forbidsRequeue(config *rpc.Config, asked *rpc.JobSpec) bool {
	return config.JobRequeue != nil && !*config.JobRequeue && !asked.NoRequeue && !asked.Requeue && !asked.AutoResume
}

// fillInDependencies makes a job follow the site's kill_invalid_depend, unless it says otherwise.
func fillInDependencies(config *rpc.Config, spec *rpc.JobSpec) {
	if config.KillInvalidDepend && len(spec.Dependencies.GetConditions()) > 0 && !spec.Dependencies.KeepIfNever {
		spec.Dependencies = table.Edit(spec.Dependencies)
		spec.Dependencies.CancelIfNever = true
	}
}
