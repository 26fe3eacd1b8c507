package simulation

import (
	"slices"
	"strings"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/sched"
)

// checkRest checks a state in which the scheduler has found nothing to do.
func (w *world) checkRest(state *fsm.State, now int64) {
	var waiting []*fsm.Job
	for job := range state.Select(&rpc.JobFilter{States: []rpc.JobState{pending}}, 0) {
		waiting = append(waiting, job.Job)
	}
	if len(waiting) == 0 {
		return
	}
	forecast := sched.NewForecast(state, now)
	for _, job := range waiting {
		if job.WaitReason() == rpc.JobReason_JOB_REASON_UNSPECIFIED && job.Claim == nil && !job.Resumes() && state.Array(job.ArrayId).Room() > 0 {
			w.checkCannotStart(state, forecast, job, now)
		}
	}
	if w.chance(0.1) { // an explanation costs many passes
		job, n := pick(w, waiting...), pick(w, w.nodes...)
		e := forecast.ExplainJob(job)
		blocked := e.Reason == rpc.JobReason_JOB_REASON_RESOURCES || e.Reason == rpc.JobReason_JOB_REASON_PRIORITY
		if text := strings.Join(e.Sentences, " "); !readable(text) || blocked && !strings.ContainsAny(text, "0123456789") {
			w.fail(explained, "job %d waits, and says %v", job.Id, e)
		}
		if state.Layout().Machine(n.name) != nil {
			if e := forecast.ExplainNode(n.name); !readable(strings.Join(e.Sentences, " ")) {
				w.fail(explained, "%s says %v", n.name, e)
			}
		}
		w.note("waiting job explained", "")
	}
}

func readable(text string) bool { return text != "" && !strings.Contains(text, "%!") }

// checkCannotStart looks for enough nodes that have room for the job now, and would still have if all
// that is reserved there within its time limit started at once.
func (w *world) checkCannotStart(state *fsm.State, forecast *sched.Forecast, job *fsm.Job, now int64) {
	wanted := job.Shape.Resources
	room := func(n *node, others []*rpc.Allocation) bool {
		cpus, memory, gpus := wanted.CpusPerTask, wanted.GetMemoryPerNodeMb(), int(wanted.GpusPerNode)
		for _, a := range append(held(state, n), others...) {
			if a.Node == n.name {
				cpus, memory, gpus = cpus+a.Cpus, memory+a.MemoryMb, gpus+len(a.GpuIndexes)
			}
		}
		return cpus <= n.hardware.Cpus && memory <= n.hardware.MemoryMb && gpus <= len(n.hardware.GpuTypes)
	}
	var free []*node
	for _, n := range w.nodes {
		// A job keeps off a node where it has failed while launches go on failing there.
		avoided := slices.Contains(job.Retry.GetFailedNodes(), n.name) && len(state.Node(n.name).GetFailedLaunches()) > 0
		if state.Node(n.name).InService() && !avoided && room(n, nil) {
			free = append(free, n)
		}
	}
	if len(free) < int(wanted.MinNodes) {
		return
	}
	var kept []*rpc.Allocation
	for _, reserved := range forecast.ReservedStarts() {
		// A preempting job starts as soon as its victims are gone, which may be long before they must be.
		preempts := reserved.Partition == "high" && slices.ContainsFunc(reserved.Allocations, func(a *rpc.Allocation) bool {
			return slices.ContainsFunc(state.Assignments(a.Node), func(assignment *fsm.Assignment) bool { return state.Job(assignment.JobId).Run.Stop != nil })
		})
		if preempts || state.Job(reserved.JobId).Resumes() || reserved.StartTime == nil || fsm.Nanos(reserved.StartTime) <= now+fsm.Span(wanted.TimeLimit) {
			kept = append(kept, reserved.Allocations...)
		}
	}
	for claimant := range state.Claims() {
		kept = append(kept, claimant.Claim.Allocations...)
	}
	for other := range state.Select(new(rpc.JobFilter), 0) {
		kept = append(kept, slices.DeleteFunc(slices.Clone(other.Job.Kept()), func(a *rpc.Allocation) bool { return state.Assignment(a.Node, other.Job.Id) != nil })...)
	}
	free = slices.DeleteFunc(free, func(n *node) bool {
		if !room(n, kept) {
			return true
		}
		e := forecast.ExplainNode(n.name)
		return job.Shape.Partitions[0] == "high" && e.SpareOf != "" || strings.Contains(strings.Join(e.Sentences, " "), "set aside for job")
	})
	if len(free) >= int(wanted.MinNodes) && !throttledBySiblings(state, forecast, job) {
		w.fail(noneLeftWaiting, "job %d (%v) waits, though it fits on %s: %v", job.Id, wanted, free[0].name, forecast.ExplainJob(job))
	}
}

// throttledBySiblings reports whether the room under an array's throttle is taken by other tasks, which resume or wait for
// jobs that are ending.
func throttledBySiblings(state *fsm.State, forecast *sched.Forecast, job *fsm.Job) bool {
	if forecast.Outlook(job, false).Reason != rpc.JobReason_JOB_REASON_JOB_ARRAY_TASK_LIMIT {
		return false
	}
	var siblings uint32
	for _, reserved := range forecast.ReservedStarts() {
		if state.Job(reserved.JobId).ArrayId == job.ArrayId {
			siblings++
		}
	}
	return siblings >= state.Array(job.ArrayId).Room()
}

// explainAll returns what each waiting job says, a line each.
func (w *world) explainAll() (text string) {
	forecast := sched.NewForecast(w.audit.state, w.audit.time)
	for _, expected := range w.audit.jobs {
		if expected.job.State == pending {
			text += "\njob " + expected.job.Label() + ": " + strings.Join(forecast.ExplainJob(expected.job).Sentences, " ")
		}
	}
	return text
}
