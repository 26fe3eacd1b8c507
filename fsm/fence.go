package fsm

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// The site's fence program cuts the power of a lost node, which proves in seconds what a lease proves in minutes. The
// leader commits a BeginFence before each run, so a leader that has been replaced runs nothing, and an EndFence after it.
//
// Exit status 0 says that the node was off at some moment of the run. Whatever the node starts after that, it starts from
// a new boot, which it must first register. That closes the run, so a late success ends no attempt that is alive.

const (
	defaultFenceTimeout  = time.Minute
	defaultFenceMaxNodes = 3
)

// FenceTimeout returns how long the fence program may run.
func (t *headerTable) FenceTimeout() time.Duration {
	return cmp.Or(time.Duration(Span(t.Config().GetFenceTimeout())), defaultFenceTimeout)
}

// WantsFence reports whether a job with auto_resume waits for a node, which may be nil, that was lost without notice, and for
// which the fence program has given no result since.
func (s *State) WantsFence(node *Node) bool {
	if s.Config().GetFenceProgram() == "" || node.GetLostTime() == 0 || node.GivenUp != nil || node.FenceFailure() != "" {
		return false
	}
	return s.RunsResumingJob(node.Name)
}

// RunsResumingJob reports whether a node holds an attempt of a job with auto_resume.
func (s *State) RunsResumingJob(node string) bool {
	return slices.ContainsFunc(s.Assignments(node), func(a *Assignment) bool { return s.Job(a.JobId).Shape.AutoResume })
}

// FenceFailure returns how the fence program has failed since the node was lost, or "".
func (n *Node) FenceFailure() string {
	if n.LostTime == 0 || n.Fence.GetTime() < n.LostTime {
		return ""
	}
	return n.Fence.Failure
}

// FenceObstacle says why a lost node may not be fenced, or returns "". Many nodes that are lost together point to the
// network, and cutting their power would end jobs that might have come through. The mere passing of time does not change that.
func (s *State) FenceObstacle(of *Node) string {
	since := of.LostTime - Span(s.Config().NodeTimeout)
	var lost, responding, silent int
	for node := range s.Nodes() {
		if max(node.LostTime, node.Fence.GetTime()) > since {
			lost++
		}
		if node.Responding {
			responding++
		} else if node.Hello != nil && node.GivenUp == nil && node.Down == nil && !node.Sleeping() {
			silent++
		}
	}
	if most := cmp.Or(s.Config().GetFenceMaxNodes(), defaultFenceMaxNodes); uint64(lost) > uint64(most) {
		return fmt.Sprintf("%d nodes have been lost within node_timeout, and fence_max_nodes is %d", lost, most)
	}
	if responding < silent { // The node itself is one of the silent, so most of the others must respond.
		return fmt.Sprintf("only %d of %d nodes respond, so the leader may be the one that is cut off", responding, responding+silent)
	}
	return ""
}

func (t *txn) beginFence(cmd *BeginFence) *Result {
	if !t.WantsFence(t.Node(cmd.Node)) {
		return refuse(rpc.Problem_PROBLEM_CONFLICT, "", "node %s need not be fenced", cmd.Node)
	}
	if obstacle := t.FenceObstacle(t.Node(cmd.Node)); obstacle != "" {
		return refuse(rpc.Problem_PROBLEM_CLUSTER_NOT_READY, "", "%s", obstacle)
	}
	node := t.editNode(cmd.Node)
	node.Fence = &Fence{Run: node.Fence.GetRun() + 1, Time: max(t.now, node.LostTime), Open: true}
	t.backOff(node, t.FenceTimeout()) // If it returns meanwhile, its power may still be cut.
	t.saveNode(node)
	return &Result{Id: node.Fence.Run}
}

func (t *txn) endFence(cmd *EndFence) {
	if t.Node(cmd.Node).GetFence().GetRun() != cmd.Run || cmd.Run == 0 {
		return
	}
	node := t.editNode(cmd.Node)
	open := node.Fence.Open
	node.Fence = &Fence{Run: cmd.Run, Time: node.Fence.Time, Failure: cmd.Failure}
	node.move(endBackoff, func() { node.BackoffUntil = 0 })
	mark := &rpc.NodeMark{Reason: "Not responding, and powered off", Actor: "fence_program", Time: Timestamp(t.now)}
	off := open && cmd.Failure == "" && node.move(declareOff, func() { node.Down = cmp.Or(node.Down, mark) })
	t.saveNode(node)
	if off {
		t.giveUp(cmd.Node, "it stopped responding, and fence_program cut its power")
	}
}

// heardFrom notes that an edited node responds, so that it is not lost, and that no fence under way proves anything.
func (n *Node) heardFrom() {
	n.LostTime = 0
	if n.Fence.GetOpen() {
		n.Fence = table.Edit(n.Fence)
		n.Fence.Open = false
	}
}
