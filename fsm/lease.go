package fsm

import (
	"iter"
	"slices"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// WitnessSet returns the node's witnesses.
func (n *Node) WitnessSet() *peer.WitnessSet {
	return &peer.WitnessSet{Names: n.Witnesses, Addresses: n.WitnessAddresses}
}

// SilentWitnesses returns those of a node's witnesses that the leader cannot ask about it: they do not
// respond, or another host has taken their name.
func (t *nodeTable) SilentWitnesses(node *Node) (silent []string) {
	set := node.WitnessSet()
	for _, name := range node.Witnesses {
		witness := t.Node(name)
		if !witness.GetResponding() || !set.Has(peer.Witness{Name: name, Address: witness.Hello.GetGossipAddress()}) {
			silent = append(silent, name)
		}
	}
	return silent
}

// NeededWitnesses yields the responding witnesses of each silent node that has jobs, with that node. It cannot replace them
// while it is silent, and its jobs are stranded if too few are left to give it up.
func (s *State) NeededWitnesses() iter.Seq2[string, string] {
	return func(yield func(witness, silent string) bool) {
		for name := range s.OutOfService() {
			node := s.Node(name)
			if node.Responding || len(s.Assignments(name)) == 0 {
				continue
			}
			for _, witness := range node.Witnesses {
				if s.Node(witness).GetResponding() && !yield(witness, name) {
					return
				}
			}
		}
	}
}

// NodesAtRisk returns the responding nodes that would kill their jobs in an outage of the controllers,
// since too few of their witnesses would answer them.
func (t *nodeTable) NodesAtRisk() (names []string) {
	for node := range t.Nodes() {
		if !node.Responding || node.Sleeping() || len(node.Witnesses) == 0 {
			continue
		}
		silent, answering := t.SilentWitnesses(node), 0
		for _, name := range node.Witnesses {
			if !slices.Contains(silent, name) && !slices.Contains(node.UnreachedWitnesses, name) {
				answering++
			}
		}
		if 2*answering <= len(node.Witnesses) {
			names = append(names, node.Name)
		}
	}
	return names
}

func (t *txn) setWitnesses(cmd *SetWitnesses) {
	if t.Node(cmd.Node) == nil && t.WasDeleted(cmd.Node) {
		return
	}
	node := t.editNode(cmd.Node)
	node.Witnesses, node.WitnessAddresses = cmd.Witnesses, cmd.Addresses
	t.saveNode(node)
	t.notifyNode(cmd.Node)
}

func (t *txn) setUnreachedWitnesses(cmd *SetUnreachedWitnesses) {
	if t.Node(cmd.Node) == nil {
		return
	}
	node := t.editNode(cmd.Node)
	node.UnreachedWitnesses = cmd.Witnesses
	t.saveNode(node)
}

func (t *txn) shortenLease(cmd *ShortenLease) {
	if node := t.Node(cmd.Node); node != nil && cmd.Held == Span(t.Config().NodeTimeout) && cmd.Revision == t.header.ConfigRevision {
		node = table.Edit(node)
		node.Lease = cmd.Held
		t.saveNode(node)
	}
}

func (t *txn) giveUpNode(cmd *GiveUpNode) *Result {
	node, asked := t.Node(cmd.Node), &peer.WitnessSet{Names: cmd.Witnesses, Addresses: cmd.WitnessAddresses}
	if node == nil || node.Epoch != cmd.Epoch || len(node.Witnesses) == 0 || !node.WitnessSet().Equal(asked) {
		return refuse(rpc.Problem_PROBLEM_CONFLICT, "", "the epoch or the witnesses of node %s have changed", cmd.Node)
	}
	t.giveUp(cmd.Node, "its lease ran out")
	return new(Result)
}
