package fsm

import (
	"fmt"
	"slices"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/peer"
)

// A running attempt shrinks by dropping nodes. It goes on without them as it would without lost ones (lost_nodes.go):
// each is told to stop, and keeps its assignment until it has confirmed that or is given up. The attempt is charged at the
// lower rate from the resize on, but the nodes count against its quotas until all that the resize dropped are clean.

// CheckShrinkable says why a job cannot give up nodes now, or returns nil.
func (j *Job) CheckShrinkable() *rpc.Failure {
	switch attempt := j.LastAttempt(); {
	case j.State == pending:
		return rpc.Problem_PROBLEM_JOB_PENDING.Refuse("", "the job has not started, and so has no nodes to give up")
	case j.State != running || j.Run.Stop != nil:
		return rpc.Problem_PROBLEM_JOB_FINISHED.Refuse("", "the job has ended, or has been told to stop")
	case !j.Ready():
		return rpc.Problem_PROBLEM_NODES_BUSY.Refuse("", "the job's prologs have yet to pass; scontrol wait_job waits for them")
	case attempt.Account == nil: // Its keeper may be of the release before, which would go on giving steps the dropped nodes.
		return rpc.Problem_PROBLEM_CLUSTER_NOT_READY.Refuse("", "shrinking needs cluster version 2, and the job began at 1, before quorate upgrade finalize was run")
	case len(attempt.Resizes) >= limits.Resizes:
		return rpc.Problem_PROBLEM_TOO_LARGE.Refuse("", "an attempt may shrink at most %d times", limits.Resizes)
	default:
		return nil
	}
}

// Ready reports whether a job holds resources, and its prologs have passed on the leader and on every node but its first.
func (j *Job) Ready() bool { return j.Run != nil && j.Run.Unready == 0 && !j.Run.AwaitsProlog }

func (t *txn) shrinkAttempt(cmd *ShrinkAttempt) *Result {
	job := t.Job(cmd.JobId)
	before := job.LastAttempt()
	if before.GetNumber() != cmd.Attempt || len(before.GetResizes()) != int(cmd.Resizes) || job.GetRun() == nil {
		return refuse(rpc.Problem_PROBLEM_CONFLICT, "", "job %d has changed meanwhile", cmd.JobId)
	}
	if failure := job.CheckShrinkable(); failure != nil {
		return &Result{Failure: failure}
	}
	held := before.FinalAllocations()
	kept := rpc.Without(held, cmd.Nodes)
	if len(cmd.Nodes) == 0 || len(kept) != len(held)-len(cmd.Nodes) || slices.Contains(cmd.Nodes, held[0].Node) {
		return refuse(rpc.Problem_PROBLEM_UNKNOWN_NODE, "", "job %d cannot give up %s", job.Id, hostlist.Compress(cmd.Nodes))
	}

	job = job.edit()
	attempt := job.editAttempt()
	attempt.Resizes = append(slices.Clip(attempt.Resizes), &rpc.Resize{
		Time: t.stamp, Nodes: cmd.Nodes, BillingThousandths: min(cmd.BillingThousandths, before.FinalBilling()),
		TypedGpus: t.typedGPUs(&Start{Allocations: kept}),
	})
	t.charges.Stop(t.Config(), job.payer(), fairshareRate(before), t.now, t.now)
	t.charges.Start(t.Config(), job.payer(), fairshareRate(attempt), t.now)
	t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_RESIZED, fmt.Sprintf("gave up %s, and keeps %s", hostlist.Compress(cmd.Nodes), NodeList(kept)))
	t.completeResizes(job)
	t.notifyNodes(attempt)
	t.save(job)
	return &Result{Id: job.Id}
}

// endedOnDroppedNode takes in the end of an edited job's attempt on a node that it has dropped. That decides nothing about the job.
func (t *txn) endedOnDroppedNode(job *Job, node string, report *peer.Report) {
	if report.Ending != peer.Ending_ENDING_STOPPED && !slices.Contains(job.LastAttempt().LostNodes, node) {
		t.loseNode(job, node, report.Detail)
	}
}

// completeResizes counts, in order, the resizes of an edited job's attempt whose dropped nodes are all clean.
func (t *txn) completeResizes(job *Job) {
	holds := func(node string) bool { return t.Assignment(node, job.Id) != nil }
	for _, resize := range job.LastAttempt().Resizes[job.Run.CompletedResizes:] {
		if slices.ContainsFunc(resize.Nodes, holds) {
			return
		}
		job.editRun().CompletedResizes++
	}
}
