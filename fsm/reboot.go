package fsm

import (
	"cmp"

	"github.com/quorate/quorate/rpc"
)

// A reboot is requested, then issued once its node is idle and responding, and ends when the node
// registers from a new boot or reboot_timeout passes. It never touches Drain while it lasts, so it can
// neither hide another reason for a drain nor lift one by accident.

// Draining returns why the node, which may be nil, takes no new jobs though it may finish those it
// has: a drain, or a reboot. Otherwise it returns nil.
func (n *Node) Draining() *rpc.NodeMark {
	if reboot := n.GetReboot(); n.GetDrain() == nil && (reboot.GetAsap() || reboot.GetIssueTime() != nil) {
		return reboot.Request
	}
	return n.GetDrain()
}

// changeReboot requests a reboot, replaces the terms of one, or cancels one.
func (t *txn) changeReboot(name string, cmd *UpdateNodes) {
	node := t.editNode(name)
	if cmd.Action == rpc.NodeAction_NODE_ACTION_CANCEL_REBOOT {
		node.Reboot = nil
	} else {
		reason := "reboot requested"
		if cmd.Asap {
			reason = "Reboot ASAP"
		}
		node.Reboot = &rpc.Reboot{
			Request: &rpc.NodeMark{Reason: cmp.Or(cmd.Reason, reason), Actor: t.actor.Name, ActorUid: t.actor.Uid, Time: Timestamp(t.now)},
			Asap:    cmd.Asap, NextState: cmd.NextState, IssueTime: node.Reboot.GetIssueTime(),
		}
	}
	t.saveNode(node)
}

// issueReboots tells the nodes that this command has left idle to reboot, if they are waiting to.
func (t *txn) issueReboots() {
	for _, name := range t.effects.Nodes {
		node := t.Node(name)
		if node.GetReboot() == nil || node.Reboot.IssueTime != nil || !node.Responding || len(t.Assignments(name)) > 0 {
			continue
		}
		node = edit(node)
		node.Reboot = edit(node.Reboot)
		node.Reboot.IssueTime, node.RebootDeadline = Timestamp(t.now), t.now+Span(t.Config().RebootTimeout)
		t.saveNode(node)
	}
}

// completeReboot gives an edited node, which is back, its next state.
func (t *txn) completeReboot(node *Node) {
	switch node.Reboot.NextState {
	case rpc.RebootNextState_REBOOT_NEXT_STATE_DOWN:
		t.endReboot(node, "reboot complete")
		return
	case rpc.RebootNextState_REBOOT_NEXT_STATE_RESUME:
		// What an operator has said since the node went down still holds.
		for _, mark := range []**rpc.NodeMark{&node.Drain, &node.Down} {
			if *mark != nil && ((*mark).Actor == "" || Nanos((*mark).Time) <= Nanos(node.Reboot.IssueTime)) {
				*mark = nil
			}
		}
		node.BackoffUntil, node.FailedLaunches, node.QuickDeaths = 0, nil, nil
	}
	node.Reboot, node.RebootDeadline = nil, 0
}

// endReboot leaves an edited node down, in the name of whoever asked for its reboot.
func (t *txn) endReboot(node *Node, outcome string) {
	mark := edit(node.Reboot.Request)
	mark.Reason, mark.Time = mark.Reason+" : "+outcome, Timestamp(t.now)
	node.Down, node.Reboot, node.RebootDeadline = cmp.Or(node.Down, mark), nil, 0
}

// stopDrainingForReboot is what resuming an edited node does to its reboot: one that is waiting no
// longer keeps jobs away, and one that was issued is given up.
func (t *txn) stopDrainingForReboot(node *Node) {
	if node.Reboot.GetIssueTime() != nil {
		node.Reboot, node.RebootDeadline = nil, 0
	} else if node.Reboot.GetAsap() {
		node.Reboot = edit(node.Reboot)
		node.Reboot.Asap = false
	}
}
