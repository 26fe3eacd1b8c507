package fsm

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// This file has the commands that change a node. node_state.go says which changes are legal.

// saveNode stores an edited node, and publishes an event if watchers would see a change.
func (t *txn) saveNode(node *Node) {
	old := t.Node(node.Name)
	t.storeNode(node)
	t.updateNodePeriod(node.Name)
	if node.Reboot != nil || old.GetReboot() != nil {
		t.notifyNode(node.Name)
	}
	down := cmp.Or(node.Down, node.GivenUp)
	if old.GetResponding() != node.Responding || old.Draining() != node.Draining() || cmp.Or(old.GetDown(), old.GetGivenUp()) != down ||
		old.GetPower().GetStage() != node.Power.GetStage() {
		change := &rpc.NodeChange{Name: node.Name, Responding: node.Responding, Drain: node.Draining(), Down: down, PowerStage: node.Power.GetStage()}
		t.publish(&rpc.Event{Time: Timestamp(t.now), Change: &rpc.Event_Node{Node: change}})
	}
}

func (t *txn) registerNode(cmd *RegisterNode) *Result {
	node := t.editNode(cmd.Node)
	if node.Hello == nil && t.IsDeletedAgent(cmd.Node, cmd.Hello) {
		return refuse(rpc.Problem_PROBLEM_UNKNOWN_NODE, "", "node %s has been deleted", cmd.Node)
	}
	lostRecords := node.Hello != nil && node.Hello.SpoolId != cmd.Hello.SpoolId
	if node.Hello.GetBootId() != cmd.Hello.BootId {
		node.move(completeReboot, func() { node.applyRebootNextState(t.now) })
	}
	if node.Hello == nil && !t.AtVersion1() {
		node.JoinTime, node.Epoch = t.now, max(node.Epoch, t.header.FirstNodeEpoch)
		t.forgetDeletedAgent(cmd.Node)
	}
	node.move(join, func() { node.Hello, node.Responding, node.GivenUp = cmd.Hello, true, nil })
	node.heardFrom()
	if power := t.Config().Power; power != nil && power.Nodes == "" {
		node.beginPowerSaving(t.now)
	}
	node.wake(completePowerUp, t.now)
	node.Lease, node.Epoch = max(node.Lease, Span(t.Config().NodeTimeout)), max(node.Epoch, cmd.Epoch)
	t.saveNode(node)
	t.notifyNode(cmd.Node)
	if lostRecords {
		t.loseAttempts(cmd.Node, "it came back without its records")
	}
	return new(Result)
}

func (t *txn) setResponding(cmd *SetResponding) {
	move := loseContact
	if cmd.Responding {
		move = regainContact
	}
	for _, name := range cmd.Nodes {
		node := t.editNode(name)
		if !node.move(move, func() { node.Responding = cmd.Responding }) {
			continue
		}
		switch {
		case cmd.Responding:
			node.heardFrom()
		case node.Sleeping():
			t.hastenPowerDown(node)
		case cmd.Unannounced:
			node.LostTime = cmp.Or(node.LostTime, t.now)
		}
		t.saveNode(node)
	}
}

// giveUp ends a node's attempts without its word. Either its lease has run out, or an operator has declared it off.
func (t *txn) giveUp(name, why string) {
	node := t.editNode(name)
	node.Epoch++
	node.move(giveUp, func() {
		node.Responding, node.GivenUp = false, &rpc.NodeMark{Reason: "Not responding", Time: Timestamp(t.now)}
	})
	t.saveNode(node)
	t.notifyNode(name)
	t.loseAttempts(name, why)
}

func (t *txn) loseAttempts(node, why string) {
	for _, assignment := range t.Assignments(node) {
		t.ended(assignment, &peer.Report{Ending: peer.Ending_ENDING_LOST, Ran: assignment.First, Detail: why})
	}
}

// noteIdle starts a node's idle time, if the last of its attempts has just ended.
func (t *txn) noteIdle(name string) {
	if t.AtVersion1() || t.Node(name) == nil || len(t.Assignments(name)) > 0 {
		return
	}
	node := t.editNode(name)
	node.LastBusyTime = t.now
	if node.Power != nil {
		node.editPower().Time = t.stamp
	}
	t.storeNode(node) // Nothing has changed that watchers or periods show.
}

// drainFor drains a node on the cluster's own evidence, unless it is drained already.
func (t *txn) drainFor(name, reason string) {
	node := t.editNode(name)
	if node.move(drainOnEvidence, func() { node.Drain = &rpc.NodeMark{Reason: reason, Time: Timestamp(t.now)} }) {
		t.saveNode(node)
	}
}

// moveOfAction has the move that each of an operator's actions makes.
var moveOfAction = map[rpc.NodeAction]nodeMove{
	rpc.NodeAction_NODE_ACTION_DRAIN:         drain,
	rpc.NodeAction_NODE_ACTION_UNDRAIN:       undrain,
	rpc.NodeAction_NODE_ACTION_DOWN:          setDown,
	rpc.NodeAction_NODE_ACTION_OFF:           declareOff,
	rpc.NodeAction_NODE_ACTION_RESUME:        resume,
	rpc.NodeAction_NODE_ACTION_REBOOT:        requestReboot,
	rpc.NodeAction_NODE_ACTION_CANCEL_REBOOT: cancelReboot,

	rpc.NodeAction_NODE_ACTION_POWER_DOWN:       requestPower,
	rpc.NodeAction_NODE_ACTION_POWER_DOWN_ASAP:  requestPower,
	rpc.NodeAction_NODE_ACTION_POWER_DOWN_FORCE: requestPower,
	rpc.NodeAction_NODE_ACTION_POWER_UP:         requestPower,
}

func (t *txn) updateNodes(cmd *UpdateNodes) *Result {
	if cmd.Notes == nil {
		return t.moveNodes(cmd)
	}
	for _, name := range cmd.Nodes {
		if t.Layout().Machine(name) == nil {
			return refuse(rpc.Problem_PROBLEM_UNKNOWN_NODE, "nodes", "there is no node %s", name)
		}
	}
	result := new(Result)
	if cmd.Action != rpc.NodeAction_NODE_ACTION_UNSPECIFIED {
		result = t.moveNodes(cmd)
	}
	if result.Failure == nil {
		for _, name := range cmd.Nodes {
			t.writeNotes(name, cmd.Notes)
		}
	}
	return result
}

// writeNotes replaces those of a node's notes that are set.
func (t *txn) writeNotes(name string, notes *rpc.NodeNotes) {
	node := t.editNode(name)
	merged := new(rpc.NodeNotes)
	proto.Merge(merged, node.Notes)
	proto.Merge(merged, notes)
	node.Notes = merged
	t.saveNode(node)
}

func (t *txn) moveNodes(cmd *UpdateNodes) *Result {
	move, known := moveOfAction[cmd.Action]
	if !known {
		return refuse(rpc.Problem_PROBLEM_INVALID_VALUE, "action", "no action is given")
	}
	// A move that takes something back passes over the nodes that have nothing to take back.
	maySkip := !t.AtVersion1() && (move == resume || move == undrain || move == cancelReboot)
	var changed, skipped []string
	for _, name := range cmd.Nodes {
		switch failure := t.checkNodeMove(name, move); {
		case failure == nil:
			changed = append(changed, name)
		case maySkip && failure.Problem == rpc.Problem_PROBLEM_INVALID_NODE_STATE:
			skipped = append(skipped, name)
		default:
			return &Result{Failure: failure}
		}
	}
	if len(changed) == 0 && len(skipped) > 0 {
		return &Result{Failure: t.checkNodeMove(skipped[0], move)}
	}
	for _, name := range changed {
		if t.actor != nil {
			t.applyNodeAction(name, move, cmd)
			continue
		}
		t.drainFor(name, cmd.Reason) // A node can only ask to be drained, with or without its jobs.
		if cmd.Evict {
			t.stopJobsOn(name, cmd.Reason)
		}
	}
	return &Result{SkippedNodes: hostlist.Compress(skipped)}
}

// checkNodeMove says why an operator cannot make a move with a node, or returns nil.
func (s *State) checkNodeMove(name string, move nodeMove) *rpc.Failure {
	const problem = rpc.Problem_PROBLEM_INVALID_NODE_STATE
	node := s.Node(name)
	switch {
	case s.Layout().Machine(name) == nil:
		return rpc.Problem_PROBLEM_UNKNOWN_NODE.Refuse("nodes", "there is no node %s", name)
	case move == requestReboot && s.Config().RebootProgram == "":
		return problem.Refuse("", "the cluster document names no reboot_program")
	case node.may(move):
		return nil
	case move == declareOff:
		return problem.Refuse("", "node %s is responding, so it is not off", name)
	case move == cancelReboot:
		return problem.Refuse("", "node %s has already been told to reboot", name)
	case move == requestPower:
		return problem.Refuse("", "node %s is not among the nodes of power in the cluster document", name)
	case move == undrain:
		return problem.Refuse("", "node %s is not drained", name)
	case node.GetResponding(), node.Sleeping():
		return problem.Refuse("", "node %s is neither drained nor down", name)
	default:
		return problem.Refuse("", "node %s is not responding, and returns to service by itself when it does", name)
	}
}

// applyNodeAction carries out an operator's change to one node.
func (t *txn) applyNodeAction(name string, move nodeMove, cmd *UpdateNodes) {
	node := t.editNode(name)
	mark := &rpc.NodeMark{Reason: cmd.Reason, Actor: t.actor.Name, ActorUid: t.actor.Uid, Time: Timestamp(t.now)}
	node.move(move, func() {
		switch move {
		case drain:
			node.Drain = mark
		case setDown, declareOff:
			node.Down = mark
		case requestReboot:
			node.requestReboot(mark, cmd)
		case cancelReboot:
			node.Reboot = nil
		case resume:
			node.Down = nil
			node.undrain()
			node.resumePower(t.now)
		case undrain:
			node.undrain()
		case requestPower:
			node.applyPowerAction(cmd.Action, mark)
		}
	})
	node.rebootBySleeping(t.now)
	t.saveNode(node)

	switch {
	case move == declareOff:
		t.giveUp(name, "it was declared off: "+cmd.Reason)
	case move == setDown:
		t.stopJobsOn(name, "it was set down: "+cmd.Reason)
	case cmd.Action == rpc.NodeAction_NODE_ACTION_POWER_DOWN_FORCE:
		t.stopJobsOn(name, "it was powered down by force")
	}
}

// undrain lets an edited node take jobs again, and forgets the evidence against it.
func (n *Node) undrain() {
	n.stopDrainingForReboot()
	if n.State().Has(NodeDrainingToPowerDown) {
		n.requestPower(noRequest, nil)
	}
	n.Drain, n.BackoffUntil, n.FailedLaunches, n.QuickDeaths = nil, 0, nil, nil
}

// stopJobsOn ends the attempts on a node as a failure of that node. Unlike loseAttempts, it waits for the node's word.
func (t *txn) stopJobsOn(node, why string) {
	for _, assignment := range t.Assignments(node) {
		job := t.Job(assignment.JobId).edit()
		switch {
		case t.goOnWithout(job, assignment, why):
		case job.Run.Stop == nil:
			t.stop(job, nodeFailure(job, node, why))
		case job.Shape.AutoResume && job.LastAttempt().Cause != byRequest && t.mayBeForLostNode(job):
			t.setEnding(job, nodeFailure(job, node, why))
		default:
			continue
		}
		t.save(job)
	}
}
