package ui

import (
	"fmt"
	"html"
	"html/template"
	"net/url"
	"strings"

	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
)

// nodeState is what a node's colour stands for.
type nodeState struct{ Class, Words string }

var (
	nodeFull    = nodeState{"full", "full"}
	nodePartial = nodeState{"partial", "partly used"}
	nodeIdle    = nodeState{"idle", "idle"}
	nodePlanned = nodeState{"planned", "kept for a job"}
	nodeAside   = nodeState{"aside", "in a reservation"}
	nodeAsleep  = nodeState{"asleep", "asleep"}
	nodeDrained = nodeState{"drained", "drained"}
	nodeSilent  = nodeState{"silent", "not responding"}
	nodeDown    = nodeState{"down", "down"}
)

// stateOf returns the state that colours a node. planned says that some job has a reserved start on it.
func stateOf(node *rpc.Node, planned bool) nodeState {
	switch {
	case node.Down != nil:
		return nodeDown
	case view.Node{Node: node}.Silent():
		return nodeSilent
	case node.Drain != nil:
		return nodeDrained
	case view.Node{Node: node}.Sleeping():
		return nodeAsleep
	case node.AllocatedCpus >= max(node.Hardware.GetCpus(), 1):
		return nodeFull
	case node.AllocatedCpus > 0:
		return nodePartial
	case node.Reservation != "":
		return nodeAside
	case planned:
		return nodePlanned
	}
	return nodeIdle
}

// nodeMap is every node, by fabric and leaf switch.
type nodeMap struct {
	Fabrics []*fabric
	Legend  []legendEntry
	Scale   string // the class that sizes the cells
}

type fabric struct {
	Name   string // that of its top switch; empty for the nodes under no switch
	Leaves []*leaf
	Nodes  int
}

type leaf struct {
	Name  string
	cells strings.Builder
}

type legendEntry struct {
	nodeState
	Nodes int
}

func newNodeMap(topology *rpc.TopologyConfig, nodes []*rpc.Node, starts []*rpc.ReservedStart) *nodeMap {
	planned := map[string]bool{}
	for _, start := range starts {
		for _, allocation := range start.Allocations {
			planned[allocation.Node] = true
		}
	}
	m, counts := &nodeMap{Scale: "small"}, map[nodeState]int{}
	placeOf := m.addFabrics(topology)
	for _, node := range nodes {
		state := stateOf(node, planned[node.Name])
		fabric, leaf := placeOf(node.Name)
		leaf.add(node, state)
		fabric.Nodes++
		counts[state]++
	}
	for _, state := range []nodeState{nodeFull, nodePartial, nodeIdle, nodePlanned, nodeAside, nodeAsleep, nodeDrained, nodeSilent, nodeDown} {
		if counts[state] > 0 {
			m.Legend = append(m.Legend, legendEntry{state, counts[state]})
		}
	}
	if len(nodes) <= 200 {
		m.Scale = "large"
	} else if len(nodes) <= 1500 {
		m.Scale = "medium"
	}
	return m
}

// addFabrics adds the fabrics and their leaf switches, and returns a function that finds a node's fabric and leaf. The
// cluster has checked that the topology's host lists are valid and that it has no loops.
func (m *nodeMap) addFabrics(topology *rpc.TopologyConfig) func(node string) (*fabric, *leaf) {
	parents, fabrics, leafOf, fabricOf := map[string]string{}, map[string]*fabric{}, map[string]*leaf{}, map[*leaf]*fabric{}
	for _, s := range topology.GetSwitches() {
		children, _ := hostlist.Expand(s.Switches)
		for _, child := range children {
			parents[child] = s.Name
		}
	}
	addLeaf := func(name string) *leaf {
		top, l := name, &leaf{Name: name}
		for parents[top] != "" {
			top = parents[top]
		}
		if fabrics[top] == nil {
			fabrics[top] = &fabric{Name: top}
			m.Fabrics = append(m.Fabrics, fabrics[top])
		}
		fabrics[top].Leaves, fabricOf[l] = append(fabrics[top].Leaves, l), fabrics[top]
		return l
	}
	for _, s := range topology.GetSwitches() {
		if names, _ := hostlist.Expand(s.Nodes); len(names) > 0 {
			l := addLeaf(s.Name)
			for _, name := range names {
				leafOf[name] = l
			}
		}
	}
	var loose *leaf
	return func(node string) (*fabric, *leaf) {
		if l := leafOf[node]; l != nil {
			return fabricOf[l], l
		}
		if loose == nil {
			loose = addLeaf("")
		}
		return fabricOf[loose], loose
	}
}

// add writes a node's cell. Cells bypass the template, which would take most of the page's time over
// thousands of them.
func (l *leaf) add(node *rpc.Node, state nodeState) {
	cpus := node.Hardware.GetCpus()
	fmt.Fprintf(&l.cells, `<a class="cell %s" href="node?name=%s" tabindex="-1" title="%s: %s, %d of %d CPUs in use"`,
		state.Class, url.QueryEscape(node.Name), html.EscapeString(node.Name), state.Words, node.AllocatedCpus, cpus)
	if state == nodePartial {
		fmt.Fprintf(&l.cells, ` style="--fill:%d%%"`, min(max(100*node.AllocatedCpus/max(cpus, 1), 15), 85))
	}
	l.cells.WriteString("></a>")
}

// Cells returns what add wrote.
func (l *leaf) Cells() template.HTML { return template.HTML(l.cells.String()) }
