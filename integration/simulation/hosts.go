package simulation

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// fewestNodes is how far a cluster shrinks. No job asks for more.
const fewestNodes = 3

// planNodes makes the nodes. Some join late, and in a cluster that grows, all but the first four do.
func (w *world) planNodes() {
	growth := pick(w, 0, w.upTo(w.faultPeriod()/2))
	for i := range pick(w, 2, 3, 4, 4, 5, 7, 9, 12) {
		hardware := &rpc.Hardware{Cpus: pick[uint32](w, 2, 4), MemoryMb: 4000, GpuTypes: pick(w, []string{"g"}, []string{"g", "g"})}
		n := w.newNode(fmt.Sprint("node", i+1), hardware)
		w.nodes = append(w.nodes, n)
		delay := pick(w, 0, 0, 0, 0, w.upTo(w.faultPeriod()/2))
		if i >= 4 && growth > 0 {
			delay = growth
			w.note("node joined late", n.name)
		}
		w.after(delay, nil, n.boot)
	}
}

func (w *world) newNode(name string, hardware *rpc.Hardware) *node {
	n := &node{host: w.newHost(name), address: fmt.Sprint("host", len(w.machines)), spool: w.newSpool(), hardware: hardware, power: &process{dead: true}}
	w.machines = append(w.machines, n)
	return n
}

func (w *world) newSpool() int {
	w.spools++
	return w.spools
}

// present returns the nodes that have not been taken away.
func (w *world) present() []*node {
	return slices.DeleteFunc(slices.Clone(w.nodes), func(n *node) bool { return n.removed })
}

func (n *node) remove() {
	n.removed = true
	n.cutPower()
}

// replaceHost gives a node's name to a new host, while the old one runs on with its jobs and as a witness.
// The old one's certificate may be revoked, which the controllers know and the other nodes may not.
func (w *world) replaceHost() func() {
	old := w.someNode()
	if old.power.dead || w.firstVersion == 1 { // that version knows witnesses by name alone
		return nil
	}
	successor := w.newNode(old.name, old.hardware)
	w.nodes[slices.Index(w.nodes, old)] = successor
	if w.chance(0.3) {
		successor.spool = old.spool // it boots from an image of the old one
	}
	old.revoked = w.chance(0.7)
	if old.revoked && old.agent != nil && old.agent.stream != nil {
		old.agent.stream.End(nil)
	}
	successor.boot()
	return old.remove
}

// shared reports whether another host with the node's name is still there.
func (n *node) shared() bool {
	return slices.ContainsFunc(n.world.machines, func(other *node) bool { return other != n && other.name == n.name && !other.removed })
}

// shrink takes away for good some nodes that joined one after another, or all but a few.
func (w *world) shrink() func() {
	nodes, state := w.presentByJoining(), w.audit.state
	if len(nodes) <= fewestNodes || slices.ContainsFunc(nodes, func(n *node) bool { return n.shared() || state.Node(n.name).GetHello() == nil }) {
		return nil
	}
	count := min(len(nodes)-fewestNodes, pick(w, len(nodes)/2, len(nodes)))
	first := w.random.IntN(len(nodes) - count + 1)
	for _, n := range nodes[first : first+count] {
		n.remove()
	}
	return func() {}
}

func (w *world) presentByJoining() []*node {
	return slices.SortedStableFunc(slices.Values(w.present()), func(a, b *node) int {
		return cmp.Compare(w.audit.state.Node(a.name).GetJoinTime(), w.audit.state.Node(b.name).GetJoinTime())
	})
}

// couldBeStranded returns a node that the leader could not give up if it were lost with a minority of nodes
// that joined one after another, or nil.
func (w *world) couldBeStranded() *node {
	nodes := w.presentByJoining()
	minority := (len(nodes) - 1) / 2
	for first := range len(nodes) - minority + 1 {
		lost := nodes[first : first+minority]
		for _, n := range lost {
			witnesses := w.audit.state.Node(n.name).Witnesses
			left := slices.DeleteFunc(slices.Clone(witnesses), func(name string) bool { return slices.Contains(lost, w.node(name)) })
			if 2*len(left) <= len(witnesses) {
				return n
			}
		}
	}
	return nil
}

// releaseStranded is an operator who declares a host off, but only where the cluster says that it cannot tell.
func (w *world) releaseStranded(n *node) {
	stranded := func(state *fsm.State) bool {
		record := state.Node(n.name)
		hello := record.GetHello()
		gone := n.removed || hello.GetSpoolId() != n.spoolID() || cmp.Or(hello.GetGossipAddress(), n.address) != n.address
		return gone && len(state.Assignments(n.name)) > 0 && 2*len(state.SilentWitnesses(record)) >= len(record.Witnesses)
	}
	// Hosts that have all lost their records speak for each other, which takes them a lease.
	if w.now < (faultLeases+6)*w.lease || !stranded(w.audit.state) {
		return
	}
	w.call(root, func(t *term) *fsm.Command {
		if !stranded(t.state) {
			return nil
		}
		w.note("stranded jobs released", n.name)
		w.troubled = w.now + w.lease
		return update(n, rpc.NodeAction_NODE_ACTION_OFF)
	}, func(*fsm.Result) bool { return true })
}
