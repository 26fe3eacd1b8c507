package fsm

import (
	"cmp"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// A reboot is first requested. It is issued once its node is idle and responding. It ends when the node joins from
// a new boot, or when reboot_timeout passes. While it lasts it leaves Node.Drain alone, so it can neither hide
// another reason for a drain nor lift one by accident.

// Draining returns why the node, which may be nil, takes no new jobs though it may finish those it
// has: a drain, a reboot, or a request to power it down. Otherwise it returns nil.
func (n *Node) Draining() *rpc.NodeMark {
	switch state := n.State(); {
	case state.Has(NodeDrained):
		return n.Drain
	case state.Has(NodeDrainingForReboot):
		return n.Reboot.Request
	case state.Has(NodeDrainingToPowerDown):
		return n.Power.RequestedBy
	}
	return nil
}

// requestReboot asks for a reboot of an edited node, or replaces the terms of one that was asked for.
func (n *Node) requestReboot(request *rpc.NodeMark, cmd *UpdateNodes) {
	defaultReason := "reboot requested"
	if cmd.Asap {
		defaultReason = "Reboot ASAP"
	}
	request.Reason = cmp.Or(request.Reason, defaultReason)
	n.Reboot = &rpc.Reboot{Request: request, Asap: cmd.Asap, NextState: cmd.NextState, IssueTime: n.Reboot.GetIssueTime()}
}

// issueReboots tells the nodes that this command has left idle to reboot, if they are waiting to.
func (t *txn) issueReboots() {
	for _, name := range t.effects.Nodes {
		if !t.Node(name).may(issueReboot) || len(t.Assignments(name)) > 0 {
			continue
		}
		node := t.editNode(name)
		node.move(issueReboot, func() {
			node.Reboot = table.Edit(node.Reboot)
			node.Reboot.IssueTime, node.RebootDeadline = Timestamp(t.now), t.now+Span(t.Config().RebootTimeout)
		})
		t.saveNode(node)
	}
}

// applyRebootNextState gives an edited node, which is back from its reboot, the state that was asked for.
func (n *Node) applyRebootNextState(now int64) {
	switch n.Reboot.NextState {
	case rpc.RebootNextState_REBOOT_NEXT_STATE_DOWN:
		n.setDownAfterReboot("reboot complete", now)
		return
	case rpc.RebootNextState_REBOOT_NEXT_STATE_RESUME:
		// A mark that an operator has set since the node began to reboot stays.
		for _, mark := range []**rpc.NodeMark{&n.Drain, &n.Down} {
			if *mark != nil && ((*mark).Actor == "" || Nanos((*mark).Time) <= Nanos(n.Reboot.IssueTime)) {
				*mark = nil
			}
		}
		n.BackoffUntil, n.FailedLaunches, n.QuickDeaths = 0, nil, nil
	}
	n.Reboot, n.RebootDeadline = nil, 0
}

// setDownAfterReboot ends an edited node's reboot and leaves it down, in the name of whoever asked for the reboot.
func (n *Node) setDownAfterReboot(outcome string, now int64) {
	mark := table.Edit(n.Reboot.Request)
	mark.Reason, mark.Time = mark.Reason+" : "+outcome, Timestamp(now)
	n.Down, n.Reboot, n.RebootDeadline = cmp.Or(n.Down, mark), nil, 0
}

// stopDrainingForReboot is what resuming an edited node does to its reboot. A reboot that is waiting no
// longer keeps jobs away, and one that was issued is forgotten.
func (n *Node) stopDrainingForReboot() {
	if n.Reboot.GetIssueTime() != nil {
		n.Reboot, n.RebootDeadline = nil, 0
	} else if n.Reboot.GetAsap() {
		n.Reboot = table.Edit(n.Reboot)
		n.Reboot.Asap = false
	}
}
