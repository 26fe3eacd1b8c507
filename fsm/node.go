package fsm

import (
	"iter"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// InService reports whether the node, which may be nil, takes new jobs now.
func (n *Node) InService() bool {
	return n.GetResponding() && n.Draining() == nil && n.Down == nil && n.BackoffUntil == 0
}

// NodeCount returns how many nodes have a record.
func (s *State) NodeCount() int { return s.nodes.Len() }

// OutOfService yields the nodes that have a record but take no new jobs. A Machine that has no record
// takes none either.
func (s *State) OutOfService() iter.Seq[string] { return s.unavailable.all() }

func (s *State) storeNode(node *Node) {
	old, _ := s.nodes.Set(node.Name, node)
	if old.GetHello() != node.Hello && (old.GetHello() == nil || !proto.Equal(old.Hello.Hardware, node.Hello.Hardware)) {
		s.layout = new(lazyLayout)
	}
	s.reindexNode(old, node)
}

func (s *State) dropNode(node *Node) {
	s.nodes.Delete(node.Name)
	s.layout = new(lazyLayout)
	s.reindexNode(node, nil)
}

func (s *State) reindexNode(old, node *Node) {
	reindex(&s.unavailable, old, node, func(n *Node) (string, bool) { return n.GetName(), n != nil && !n.InService() })
	reindex(&s.suspects, old, node, func(n *Node) (string, bool) {
		return n.GetName(), len(n.GetQuickDeaths()) >= quickDeathsToDrain && n.Drain == nil
	})
	reindex(&s.timers, old, node, nodeTimer)
}

// editNode returns a copy of a node's record, or a new record.
func (s *State) editNode(name string) *Node {
	node := edit(s.Node(name))
	node.Name = name
	return node
}

func (t *txn) registerNode(cmd *RegisterNode) {
	node := t.editNode(cmd.Node)
	forgot := node.Hello != nil && node.Hello.SpoolId != cmd.Hello.SpoolId
	if node.Reboot.GetIssueTime() != nil && node.Hello.BootId != cmd.Hello.BootId {
		t.completeReboot(node)
	}
	if node.Hello == nil && !t.AtVersion1() {
		node.JoinTime = t.now
	}
	node.Hello, node.Responding, node.GivenUp = cmd.Hello, true, nil
	node.Lease, node.Epoch = max(node.Lease, Span(t.Config().NodeTimeout)), max(node.Epoch, cmd.Epoch)
	t.saveNode(node)
	t.notifyNode(cmd.Node)
	if forgot {
		t.loseAttempts(cmd.Node, "it came back without its records")
	}
}

func (t *txn) setResponding(cmd *SetResponding) {
	for _, name := range cmd.Nodes {
		// A node that was given up must register again, which it does after it has heard so.
		if node := t.Node(name); node.GetHello() != nil && node.GivenUp == nil {
			node = edit(node)
			node.Responding = cmd.Responding
			t.saveNode(node)
		}
	}
}

// giveUp ends a node's attempts on the strength of its lease, or of an operator's word.
func (t *txn) giveUp(name, why string) {
	node := t.editNode(name)
	node.Epoch++
	node.Responding = false
	node.GivenUp = &rpc.NodeMark{Reason: "Not responding", Time: Timestamp(t.now)}
	t.saveNode(node)
	t.notifyNode(name)
	t.loseAttempts(name, why)
}

func (t *txn) loseAttempts(node, why string) {
	for _, assignment := range t.Assignments(node) {
		t.ended(assignment, &peer.Report{Ending: peer.Ending_ENDING_LOST, Ran: assignment.First, Detail: why})
	}
}

// drainFor drains a node on the cluster's own evidence, unless it is drained already.
func (t *txn) drainFor(name, reason string) {
	if node := t.editNode(name); node.Drain == nil {
		node.Drain = &rpc.NodeMark{Reason: reason, Time: Timestamp(t.now)}
		t.saveNode(node)
	}
}

func (t *txn) updateNodes(cmd *UpdateNodes) *Result {
	for _, name := range cmd.Nodes {
		if failure := t.checkAction(name, cmd.Action); failure != nil {
			return &Result{Failure: failure}
		}
	}
	for _, name := range cmd.Nodes {
		switch {
		case t.actor == nil:
			t.drainFor(name, cmd.Reason)
		case cmd.Action == rpc.NodeAction_NODE_ACTION_REBOOT || cmd.Action == rpc.NodeAction_NODE_ACTION_CANCEL_REBOOT:
			t.changeReboot(name, cmd)
		default:
			t.applyNodeAction(name, cmd.Action, cmd.Reason)
		}
	}
	return new(Result)
}

func (t *txn) checkAction(name string, action rpc.NodeAction) *rpc.Failure {
	const problem = rpc.Problem_PROBLEM_INVALID_NODE_STATE
	node := t.Node(name)
	switch {
	case t.Layout().Machine(name) == nil:
		return rpc.Problem_PROBLEM_UNKNOWN_NODE.Refuse("nodes", "there is no node %s", name)
	case action == rpc.NodeAction_NODE_ACTION_OFF && node.GetResponding():
		return problem.Refuse("", "node %s is responding, so it is not off", name)
	case action == rpc.NodeAction_NODE_ACTION_REBOOT && t.Config().RebootProgram == "":
		return problem.Refuse("", "the cluster document names no reboot_program")
	case action == rpc.NodeAction_NODE_ACTION_CANCEL_REBOOT && node.GetReboot().GetIssueTime() != nil:
		return problem.Refuse("", "node %s has already been told to reboot", name)
	case action == rpc.NodeAction_NODE_ACTION_UNDRAIN && node.Draining() == nil:
		return problem.Refuse("", "node %s is not drained", name)
	case action != rpc.NodeAction_NODE_ACTION_RESUME || node.Draining() != nil || node.GetDown() != nil:
		return nil
	case node.GetResponding():
		return problem.Refuse("", "node %s is neither drained nor down", name)
	default:
		return problem.Refuse("", "node %s is not responding, and returns to service by itself when it does", name)
	}
}

// applyNodeAction carries out an operator's change to one node.
func (t *txn) applyNodeAction(name string, action rpc.NodeAction, reason string) {
	node := t.editNode(name)
	mark := &rpc.NodeMark{Reason: reason, Actor: t.actor.Name, ActorUid: t.actor.Uid, Time: Timestamp(t.now)}
	switch action {
	case rpc.NodeAction_NODE_ACTION_DRAIN:
		node.Drain = mark
	case rpc.NodeAction_NODE_ACTION_DOWN, rpc.NodeAction_NODE_ACTION_OFF:
		node.Down = mark
	case rpc.NodeAction_NODE_ACTION_RESUME:
		node.Down = nil
		fallthrough
	default:
		t.stopDrainingForReboot(node)
		node.Drain, node.BackoffUntil, node.FailedLaunches, node.QuickDeaths = nil, 0, nil, nil
	}
	t.saveNode(node)

	switch action {
	case rpc.NodeAction_NODE_ACTION_OFF:
		t.giveUp(name, "it was declared off: "+reason)
	case rpc.NodeAction_NODE_ACTION_DOWN:
		for _, assignment := range t.Assignments(name) {
			if job := edit(t.Job(assignment.JobId)); job.Run.Stop == nil {
				t.stop(job, nodeFailure(job, name, "it was set down: "+reason))
				t.save(job)
			}
		}
	}
}
