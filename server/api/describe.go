package api

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/sched"
)

// listedAttempts is how many of a job's latest attempts are shown outside its history.
const listedAttempts = 64

// describeJob returns a stored job as the caller may see it. The forecast is used only if it waits.
func (c *call) describeJob(view *fsm.State, forecast *sched.Forecast, job *fsm.Job, details bool) *rpc.Job {
	out := new(rpc.Job)
	describeProgress(out, view, forecast, job, details)
	out.Spec, out.EligibleTime = withDependencyStates(job), fsm.Timestamp(cmp.Or(job.EligibleTime, job.NotBefore))
	out.Owner = &rpc.User{Uid: job.Owner.Uid, Name: job.Owner.Name, Group: job.Owner.Group}
	if len(job.Spec.SubmitLine)+len(job.Spec.Arguments) > 0 && !c.mayReadScript(job) {
		out.Spec = proto.CloneOf(out.Spec)
		out.Spec.SubmitLine, out.Spec.Arguments = nil, nil
	}
	return out
}

// briefDescriber describes jobs for a brief listing. Neighbours that share their spec or owner share the short form.
type briefDescriber struct {
	last  *fsm.Job
	spec  *rpc.JobSpec
	owner *rpc.User
	out   rpc.Job
}

// describe returns a job that its next call overwrites.
func (a *briefDescriber) describe(view *fsm.State, forecast *sched.Forecast, job *fsm.Job, details bool) *rpc.Job {
	if spec := job.Spec; spec != a.last.GetSpec() {
		a.spec = &rpc.JobSpec{Name: spec.Name, Partitions: spec.Partitions, Account: spec.Account, Qos: spec.Qos}
	}
	if job.Owner != a.last.GetOwner() {
		a.owner = &rpc.User{Uid: job.Owner.Uid, Name: job.Owner.Name}
	}
	out := &a.out
	describeProgress(out, view, forecast, job, details)
	a.last, out.Spec, out.Owner, out.ReasonDetail = job, a.spec, a.owner, ""
	return out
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
		Priority:       1,
	}
	if details {
		out.Requeues, out.Events = view.RequeueCounters(job), job.Events
	}
	switch attempt := job.CurrentAttempt(); {
	case job.State == rpc.JobState_JOB_STATE_PENDING:
		describeWait(out, job, forecast.Outlook(job, details))
	case attempt != nil:
		describeAttempt(out, job, attempt)
		if out.ReasonDetail == "" {
			out.ReasonDetail = sched.Spread(view.Layout(), job.Spec.Resources, attempt.Allocations)
		}
	default: // it finished while it waited
		size := sched.Requested(view, job)
		out.Totals = &rpc.Totals{Nodes: size.Nodes, Tasks: size.Tasks, Cpus: size.Cpus, MemoryMb: size.MemoryMb, Gpus: size.Gpus}
		out.TimeLimit = size.TimeLimit
		out.Reason, out.ReasonDetail = job.EndReason, lastDetail(job, rpc.JobEventKind_JOB_EVENT_KIND_FINISHED)
		out.EndTime = fsm.Timestamp(job.EndTime)
	}
}

func describeWait(out *rpc.Job, job *fsm.Job, outlook sched.Outlook) {
	out.Reason, out.ReasonDetail, out.Priority = outlook.Reason, outlook.Detail, outlook.Priority
	if job.Hold != rpc.JobReason_JOB_REASON_UNSPECIFIED {
		out.ReasonDetail = cmp.Or(lastDetail(job, rpc.JobEventKind_JOB_EVENT_KIND_HELD), outlook.Detail)
	}
	out.Totals, out.PlannedNodes = outlook.Totals, outlook.Nodes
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
	out.StartTime, out.EndTime, out.TimeLimit = attempt.StartTime, attempt.EndTime, attempt.TimeLimit
	if out.EndTime == nil && attempt.TimeLimit != nil {
		out.EndTime = fsm.Timestamp(fsm.Nanos(attempt.StartTime) + fsm.Span(attempt.TimeLimit))
	}
	out.Nodes = fsm.NodeList(attempt.Allocations)
	out.Totals = &rpc.Totals{Nodes: uint32(len(attempt.Allocations))}
	for _, allocation := range attempt.Allocations {
		out.Totals.Tasks += allocation.Tasks
		out.Totals.Cpus += allocation.Cpus
		out.Totals.MemoryMb += allocation.MemoryMb
		out.Totals.Gpus += uint32(len(allocation.GpuIndexes))
	}
}

// lastDetail returns the particulars of the job's latest event of a kind.
func lastDetail(job *fsm.Job, kind rpc.JobEventKind) string {
	for _, event := range slices.Backward(job.Events) {
		if event.Kind == kind {
			return event.Detail
		}
	}
	return ""
}

func withDependencyStates(job *fsm.Job) *rpc.JobSpec {
	if !slices.ContainsFunc(job.DependencyStates, func(state byte) bool { return state != 0 }) {
		return job.Spec
	}
	spec := proto.CloneOf(job.Spec)
	for i, condition := range spec.Dependencies.Conditions {
		condition.State = rpc.DependencyState(job.DependencyStates[i])
	}
	return spec
}
