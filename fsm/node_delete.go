package fsm

import (
	"slices"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// A node is deleted only while no live attempt, claim or kept allocation names it, so all of those stay in the layout. Two things
// outlast its record. Any later node begins at a higher epoch, since a keeper under that name may still hold a lease. And the agent
// that it had is turned away, or that would bring the node back at once.
//
// Other nodes' sets of witnesses are left alone. Only a node itself may change its set, which the leader soon suggests.

// maxDeletedAgents bounds the agents that are remembered.
const maxDeletedAgents = 10_000

// WasDeleted reports whether a node of this name has been deleted of late, and no agent has joined under it since.
func (t *headerTable) WasDeleted(node string) bool { return t.deletedAgent(node) != nil }

// IsDeletedAgent reports whether a hello comes from the agent that a node had when it was deleted.
func (t *headerTable) IsDeletedAgent(node string, hello *peer.Hello) bool {
	started := Nanos(hello.GetAgent().GetStartTime())
	return started != 0 && t.deletedAgent(node).GetStartTime() == started
}

func (t *headerTable) deletedAgent(node string) *DeletedAgent {
	for _, deleted := range t.header.DeletedAgents {
		if deleted.Node == node {
			return deleted
		}
	}
	return nil
}

// forgetDeletedAgent is for a node that joins for the first time.
func (t *headerTable) forgetDeletedAgent(node string) {
	if deleted := t.deletedAgent(node); deleted != nil {
		t.header.DeletedAgents = slices.DeleteFunc(slices.Clone(t.header.DeletedAgents), func(other *DeletedAgent) bool { return other == deleted })
	}
}

func (t *txn) deleteNodes(cmd *DeleteNodes) *Result {
	if cmd.Revision != t.header.ConfigRevision {
		return refuse(rpc.Problem_PROBLEM_CONFLICT, "", "the cluster document has changed")
	}
	doomed := make(map[string]bool, len(cmd.Nodes))
	for _, name := range cmd.Nodes {
		if t.Layout().Machine(name) == nil {
			return refuse(rpc.Problem_PROBLEM_UNKNOWN_NODE, "nodes", "there is no node %s", name)
		}
		doomed[name] = true
	}
	if failure := t.CheckUnused(doomed); failure != nil {
		return &Result{Failure: failure}
	}

	agents := slices.Clone(t.header.DeletedAgents)
	for _, name := range cmd.Nodes {
		if hello := t.Node(name).GetHello(); hello != nil {
			agents = append(agents, &DeletedAgent{Node: name, StartTime: Nanos(hello.Agent.GetStartTime())})
		}
		t.removeNode(name)
	}
	t.header.DeletedAgents = agents[max(0, len(agents)-maxDeletedAgents):]
	t.removeFromReservations(doomed)
	t.voidPlans()
	if cmd.SetConfig == nil {
		return new(Result)
	}
	return t.replaceDocument(cmd.SetConfig)
}

// CheckUnused says what keeps one of some nodes from being deleted, or returns nil.
func (s *State) CheckUnused(nodes map[string]bool) *rpc.Failure {
	const problem = rpc.Problem_PROBLEM_NODES_BUSY
	for running := range s.Running() {
		for _, allocation := range running.Job.LastAttempt().Allocations {
			switch {
			case !nodes[allocation.Node]:
			case s.Assignment(allocation.Node, running.Job.Id) != nil:
				return problem.Refuse("nodes", "node %s has job %s; drain the node, and delete it once it is idle", allocation.Node, running.Job.Label())
			default:
				return problem.Refuse("nodes", "node %s was part of job %s, which has yet to end on its other nodes", allocation.Node, running.Job.Label())
			}
		}
	}
	for name, job := range s.Promised() {
		if nodes[name] {
			return problem.Refuse("nodes", "node %s is kept for job %s; drain the node, and delete it once the job has gone elsewhere", name, job.Label())
		}
	}
	for witness, silent := range s.NeededWitnesses() {
		if nodes[witness] {
			return problem.Refuse("nodes", "node %s is a witness of %s, which has jobs and does not respond; delete it once that node is back or has been given up", witness, silent)
		}
	}
	// No program runs for a node that is deleted, so whatever resume_program has created for it would stay.
	for name := range s.OutOfService() {
		switch stage := s.Node(name).Power.GetStage(); {
		case !nodes[name]:
		case stage == poweringUp:
			return problem.Refuse("nodes", "node %s is powering up; set State=POWER_DOWN, and delete it once it is powered down", name)
		case stage == poweringDown:
			return problem.Refuse("nodes", "node %s is powering down; delete it once it is powered down", name)
		}
	}
	return nil
}

// removeNode drops a node's record, if it has one, and tells watchers and the node's session.
func (t *txn) removeNode(name string) {
	if node := t.Node(name); node != nil {
		t.header.FirstNodeEpoch = max(t.header.FirstNodeEpoch, node.Epoch+1)
		t.dropNode(node)
	}
	t.notifyNode(name)
	t.publish(&rpc.Event{Time: t.stamp, Change: &rpc.Event_Node{Node: &rpc.NodeChange{Name: name, Deleted: true}}})
}

// removeFromReservations takes nodes out of the advance reservations. One that has nothing left is deleted.
// As after any other change to a reservation, Apply then ends its period (updatePeriods).
func (t *txn) removeFromReservations(nodes map[string]bool) {
	without := func(list string) string {
		names := layout.Expand(list)
		if rest := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return nodes[name] }); len(rest) < len(names) {
			return hostlist.Compress(rest)
		}
		return list
	}
	for _, old := range slices.Collect(t.Reservations()) {
		reservation := table.Edit(old)
		reservation.Nodes, reservation.Cpus = without(old.Nodes), nil
		if reservation.Nodes == old.Nodes {
			continue
		}
		for _, part := range old.Cpus {
			if rest := without(part.Nodes); rest != "" {
				reservation.Cpus = append(reservation.Cpus, &rpc.ReservedCpus{Nodes: rest, Cpus: part.Cpus})
			}
		}
		if reservation.Nodes == "" && len(reservation.Licenses) == 0 {
			t.reservations.Delete(old.Name)
		} else {
			t.reservations.Set(old.Name, reservation)
		}
	}
}
