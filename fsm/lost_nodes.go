package fsm

import (
	"slices"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// The attempt of a job with no_kill goes on when a node other than its first fails. That node's assignment still lasts
// until the node has confirmed its end or is given up, so the attempt is concluded no sooner than any other.

// goOnWithout takes a failed node from an edited job's attempt, and reports whether the attempt can do without it. It
// cannot while it still waits for that node's prolog.
func (t *txn) goOnWithout(job *Job, assignment *Assignment, why string) bool {
	node := assignment.Allocation.Node
	if attempt := job.LastAttempt(); slices.Contains(attempt.LostNodes, node) || attempt.HasDropped(node) {
		return true
	}
	if !job.Shape.noKill || assignment.First || job.State != running || assignment.Phase == peer.Phase_PHASE_UNSPECIFIED {
		return false
	}
	t.loseNode(job, node, why)
	return true
}

// loseNode tells the nodes of an edited job's attempt that its steps should not wait for one of them.
func (t *txn) loseNode(job *Job, node, why string) {
	attempt := job.editAttempt()
	attempt.LostNodes = append(slices.Clone(attempt.LostNodes), node)
	t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_NODE_LOST, nodeFailure(job, node, why).detail)
	t.notifyNodes(attempt)
}
