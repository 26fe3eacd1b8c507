package fsm

import (
	"cmp"
	"iter"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// nodeTable has a record for each node that has joined, that an operator has acted on, or that power saving applies to.
type nodeTable struct {
	nodes table.Map[string, *Node]

	unavailable table.Set[nodeAt] // those that are not in service
	suspects    table.Set[nodeAt] // those on which many jobs in a row have died at once
	nodeTimers  table.Set[nodeAt] // by when a back-off, a reboot's time or the wait for a node to power down runs out
	layout      *lazyLayout
}

// nodeAt places a node in an index that is ordered by a time, or else by name alone.
type nodeAt struct {
	at   int64
	name string
}

func (a nodeAt) Compare(b nodeAt) int {
	return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.name, b.name))
}

// lazyLayout is built at its first use, so that ten thousand nodes that join together cost a few
// builds rather than one each.
type lazyLayout struct {
	once  sync.Once
	built *layout.Layout
}

func (t *nodeTable) len() int { return t.nodes.Len() }

func (t *nodeTable) save(w *snapshotWriter) { writeAll(w, t.Nodes()) }

func (t *nodeTable) load(_ *State, encoded []byte) error { return decodeInto(encoded, t.storeNode) }

// Node returns the node's record, or nil if it has neither joined nor been acted on.
func (t *nodeTable) Node(name string) *Node { return t.nodes.Get(name) }

// Nodes yields every node that has a record.
func (t *nodeTable) Nodes() iter.Seq[*Node] { return t.nodes.Values() }

// NodeCount returns how many nodes have a record.
func (t *nodeTable) NodeCount() int { return t.nodes.Len() }

// OutOfService yields the nodes that have a record but take no new jobs. A node that has no record takes none either.
func (t *nodeTable) OutOfService() iter.Seq[string] {
	return func(yield func(string) bool) {
		for entry := range t.unavailable.All() {
			if !yield(entry.name) {
				return
			}
		}
	}
}

// Layout returns the nodes and partitions, as jobs see them.
func (s *State) Layout() *layout.Layout {
	s.layout.once.Do(func() { s.layout.built = layout.Build(s.Config(), s.detectedHardware) })
	return s.layout.built
}

func (t *nodeTable) detectedHardware(yield func(string, *rpc.Hardware) bool) {
	for node := range t.Nodes() {
		if node.Hello != nil && !yield(node.Name, node.Hello.Hardware) {
			return
		}
	}
}

// editNode returns a copy of a node's record, or a new record.
func (t *nodeTable) editNode(name string) *Node {
	node := table.Edit(t.Node(name))
	node.Name = name
	return node
}

func (t *nodeTable) storeNode(node *Node) {
	old := t.nodes.Set(node.Name, node)
	if old.GetHello() != node.Hello && (old.GetHello() == nil || !proto.Equal(old.Hello.Hardware, node.Hello.Hardware)) {
		t.layout = new(lazyLayout)
	}
	t.reindexNode(old, node)
}

func (t *nodeTable) dropNode(node *Node) {
	t.nodes.Delete(node.Name)
	t.layout = new(lazyLayout)
	t.reindexNode(node, nil)
}

func (t *nodeTable) reindexNode(old, node *Node) {
	table.Reindex(&t.unavailable, old, node, func(n *Node) (nodeAt, bool) { return nodeAt{name: n.Name}, !n.InService() })
	table.Reindex(&t.suspects, old, node, func(n *Node) (nodeAt, bool) {
		return nodeAt{name: n.Name}, len(n.QuickDeaths) >= quickDeathsToDrain && n.Drain == nil
	})
	table.Reindex(&t.nodeTimers, old, node, nodeTimer)
}
