package api

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/sched"
)

// listedAttempts is how many of a job's latest attempts are shown outside its history.
const listedAttempts = 64

// describeJob returns a stored job as the caller may see it. The forecast is used only if it waits.
func (c *call) describeJob(view *fsm.State, forecast *sched.Forecast, job *fsm.Job, details bool) *rpc.Job {
	return c.describeWithSpec(view, forecast, job, details, c.visibleSpec(job))
}

func (c *call) describeWithSpec(view *fsm.State, forecast *sched.Forecast, job *fsm.Job, details bool, spec *rpc.JobSpec) *rpc.Job {
	out := new(rpc.Job)
	describeProgress(out, view, forecast, job, details)
	out.Spec, out.EligibleTime = spec, fsm.Timestamp(cmp.Or(job.EligibleTime, job.NotBefore))
	out.Owner = &rpc.User{Uid: job.Owner.Uid, Name: job.Owner.Name, Group: job.Owner.Group}
	c.rights.RedactJob(view, job, out)
	return out
}

// visibleSpec returns a job's specification with the states of its dependencies, less what the caller may not read.
func (c *call) visibleSpec(job *fsm.Job) *rpc.JobSpec {
	spec := job.Spec()
	if hasDependencyStates(job) {
		setDependencyStates(spec, job)
	}
	if !c.actsAsOwner(job) {
		spec.SubmitLine, spec.Arguments = nil, nil
	}
	return spec
}

func setDependencyStates(spec *rpc.JobSpec, job *fsm.Job) {
	for i, condition := range spec.Dependencies.GetConditions() {
		condition.State = rpc.DependencyState(job.DependencyStates[i])
	}
}

func hasDependencyStates(job *fsm.Job) bool {
	return slices.ContainsFunc(job.DependencyStates, func(state byte) bool { return state != 0 })
}

// briefDescriber describes jobs for a brief listing. It reuses its messages from one job to the next.
type briefDescriber struct {
	spec  rpc.JobSpec
	owner rpc.User
	out   rpc.Job
}

// describe returns a job that its next call overwrites.
func (d *briefDescriber) describe(view *fsm.State, forecast *sched.Forecast, job *fsm.Job, details bool) *rpc.Job {
	d.spec.Name, d.spec.Partitions, d.spec.Account, d.spec.Qos = job.Name, job.Shape.Partitions, job.Shape.Account, job.Shape.QOS
	d.owner.Uid, d.owner.Name = job.Owner.Uid, job.Owner.Name
	describeProgress(&d.out, view, forecast, job, details)
	d.out.Spec, d.out.Owner, d.out.ReasonDetail = &d.spec, &d.owner, ""
	return &d.out
}

// describeProgress sets out to all but what the job asked for and who owns it.
func describeProgress(out *rpc.Job, view *fsm.State, forecast *sched.Forecast, job *fsm.Job, details bool) {
	*out = rpc.Job{
		Id:             job.Id,
		State:          job.State,
		Array:          view.Array(job.ArrayId).Info(job),
		SubmitTime:     fsm.Timestamp(job.SubmitTime),
		Attempts:       job.Attempts[max(0, len(job.Attempts)-listedAttempts):],
		CancelledByUid: job.CancelledBy,
		MayHaveRun:     job.MayHaveRun() && !job.State.Finished(),
		SpecialExit:    job.InSpecialExit(),
		Priority:       1,
	}
	if job.KeepsUntil() != 0 {
		out.KeptNodes = fsm.NodeList(view.HealthyKept(job))
	}
	if details {
		out.Requeues, out.Events = view.RequeueCounters(job), job.Events()
	}
	if details && job.State == rpc.JobState_JOB_STATE_COMPLETING {
		clean := func(a *rpc.Allocation) bool { return view.Assignment(a.Node, job.Id) == nil }
		out.CompletingNodes = fsm.NodeList(slices.DeleteFunc(slices.Clone(job.LastAttempt().Allocations), clean))
	}
	switch attempt := job.CurrentAttempt(); {
	case job.State == rpc.JobState_JOB_STATE_PENDING:
		describeWait(out, job, forecast.Outlook(job, details))
	case attempt != nil:
		describeAttempt(out, job, attempt)
		if out.ReasonDetail == "" {
			out.ReasonDetail = sched.Spread(view.Layout(), job.Shape.Resources, attempt.FinalAllocations())
		}
	default: // it finished while it waited
		size := sched.Requested(view, job)
		out.Totals = &rpc.Totals{Nodes: size.Nodes, Tasks: size.Tasks, Cpus: size.Cpus, MemoryMb: size.MemoryMb, Gpus: size.Gpus}
		out.TimeLimit, out.LeastBillingThousandths = size.TimeLimit, size.BillingThousandths
		out.Reason, out.ReasonDetail = job.EndReason, job.LastDetail(rpc.JobEventKind_JOB_EVENT_KIND_FINISHED)
		out.EndTime = fsm.Timestamp(job.EndTime)
	}
}

func describeWait(out *rpc.Job, job *fsm.Job, outlook sched.Outlook) {
	out.Reason, out.ReasonDetail, out.Priority = outlook.Reason, outlook.Detail, outlook.Priority
	if job.Hold != rpc.JobReason_JOB_REASON_UNSPECIFIED {
		out.ReasonDetail = cmp.Or(job.LastDetail(rpc.JobEventKind_JOB_EVENT_KIND_HELD), outlook.Detail)
	}
	out.Totals, out.LeastBillingThousandths, out.PlannedNodes = outlook.Totals, outlook.Billing, outlook.Nodes
	out.StartTime, out.TimeLimit = fsm.Timestamp(outlook.Start), fsm.Duration(outlook.TimeLimit)
	if out.StartTime != nil && out.TimeLimit != nil {
		out.EndTime = fsm.Timestamp(outlook.Start + outlook.TimeLimit)
	}
}

func describeAttempt(out *rpc.Job, job *fsm.Job, attempt *rpc.Attempt) {
	out.Reason, out.ReasonDetail = job.EndReason, attempt.Detail
	if job.Hold != rpc.JobReason_JOB_REASON_UNSPECIFIED && !job.State.Finished() {
		out.Reason, out.Priority = job.Hold, 0
	}
	if job.AwaitsProlog() && job.Run.Stop == nil {
		out.Reason, out.ReasonDetail = rpc.JobReason_JOB_REASON_PROLOG, "It begins once the cluster's controller_prolog has passed."
	} else if job.AwaitsEpilog() {
		out.ReasonDetail = "Nothing of it is left on its nodes, and only the cluster's controller_epilog has yet to end."
	}
	out.StartTime, out.EndTime, out.TimeLimit = attempt.StartTime, attempt.EndTime, attempt.TimeLimit
	if out.EndTime == nil && attempt.TimeLimit != nil {
		out.EndTime = fsm.Timestamp(fsm.Nanos(attempt.StartTime) + fsm.Span(attempt.TimeLimit))
	}
	allocations := attempt.FinalAllocations()
	if job.Run != nil {
		allocations = attempt.RemainingAllocations()
	}
	out.Nodes, out.Totals = fsm.NodeList(allocations), sched.SizeOf(allocations)
}
