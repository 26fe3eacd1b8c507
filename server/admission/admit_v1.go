package admission

import (
	"cmp"
	"slices"
	"strings"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// dropPlacementV1 is for cluster version 1, whose log cannot say how a job lies on cores and nodes. That version took
// jobs with these terms and did without them, so they go on being taken until the upgrade is finalized.
func dropPlacementV1(r *rpc.Resources) {
	r.ThreadsPerCore, r.TasksPerCore, r.TasksPerGpu, r.PreferredFeatures = 0, 0, 0, ""
	r.CpusNearGpus, r.SpreadOverSockets, r.SpreadOverNodes, r.FewestNodes = false, false, false, false
}

// dropRequeueLimitsV1 is for cluster version 1, which has four causes of a requeue. It keeps --max-requeue=N working,
// although that now limits the later causes too. A job that limits one of those by name is refused.
func dropRequeueLimitsV1(spec *rpc.JobSpec) {
	if l := spec.RequeueLimits; l != nil && l.LaunchFailure != nil && l.NodeFailure != nil && l.ExitCode != nil && l.Preemption != nil {
		spec.RequeueLimits = &rpc.RequeueLimits{LaunchFailure: l.LaunchFailure, NodeFailure: l.NodeFailure, ExitCode: l.ExitCode, Preemption: l.Preemption}
	}
}

// dropOverridesV1 is for cluster version 1, whose document has neither job_requeue nor kill_invalid_depend. A job gets what
// --requeue and --kill-on-invalid-dep=no ask for anyway.
func dropOverridesV1(spec *rpc.JobSpec) {
	spec.Requeue = false
	if spec.Dependencies.GetKeepIfNever() {
		spec.Dependencies = table.Edit(spec.Dependencies)
		spec.Dependencies.KeepIfNever = false
	}
}

// dropMailEventsV1 is for cluster version 1, which took jobs that asked for mail at parts of their time limits, and sent none.
func dropMailEventsV1(spec *rpc.JobSpec) {
	spec.MailEvents = slices.DeleteFunc(slices.Clone(spec.MailEvents), func(event rpc.MailEvent) bool {
		return rpc.MailEvent_MAIL_EVENT_TIME_LIMIT_50 <= event && event <= rpc.MailEvent_MAIL_EVENT_TIME_LIMIT_90
	})
}

// checkConstraintV1 is for cluster version 1. Its log takes any text as a constraint, but its controllers cannot read
// brackets or counts, and would never start the job.
func checkConstraintV1(constraint string) *rpc.Failure {
	if !strings.ContainsAny(constraint, "[]*") {
		return nil
	}
	return rpc.Problem_PROBLEM_CLUSTER_NOT_READY.Refuse("spec.resources.constraint",
		"brackets and counts in a constraint need cluster version 2, and the cluster is at 1 until quorate upgrade finalize is run")
}

// firstVariantV1 is for cluster version 1, at which a job has the same settings in all of its partitions.
// It gets the first with which it could run, and only those partitions in which they hold.
func firstVariantV1(view *fsm.State, r Request, asked *rpc.JobSpec, variants []variant, now int64) (*rpc.JobSpec, *rpc.Failure) {
	var first *rpc.Failure
	for _, settings := range distinctSettings(variants) {
		spec := fsm.WithSettings(asked, settings)
		failure := checkConstraintV1(spec.Resources.GetConstraint())
		if failure == nil {
			failure = checkFit(view, r, spec, now)
		}
		if failure == nil {
			return spec, nil
		}
		first = cmp.Or(first, failure)
	}
	return nil, first
}
