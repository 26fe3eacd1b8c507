package scontrol

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
)

// topologyPlugin returns the plugin with which Slurm would come nearest to a topology.
func topologyPlugin(topology *rpc.TopologyConfig) string {
	switch {
	case len(topology.GetBlocks()) > 0:
		return "topology/block"
	case len(topology.GetSwitches()) > 0:
		return "topology/tree"
	}
	return "topology/none"
}

// A topologyLine describes a switch, a block or a group of blocks.
type topologyLine struct {
	names []string // its own and its nodes', by which it can be asked for
	text  string
}

func (s *command) showTopology(ctx context.Context, name string) error {
	if kind, rest, keyed := strings.Cut(name, "="); keyed && slices.Contains([]string{"unit", "switch", "block", "node"}, strings.ToLower(kind)) {
		name = rest
	}
	reply, err := view.Config(ctx, s.Console)
	if err != nil {
		return err
	}
	topology := reply.GetConfig().GetTopology()
	lines := append(switchLines(topology.GetSwitches()), blockLines(topology)...)
	if len(lines) == 0 {
		s.Notef("error: No topology information available")
		return nil
	}
	lines = slices.DeleteFunc(lines, func(l topologyLine) bool { return name != "" && !slices.Contains(l.names, name) })
	if len(lines) == 0 {
		return fmt.Errorf("the topology has no switch, block or node named %s", name)
	}
	for _, l := range lines {
		fmt.Fprintln(s.Out, l.text)
	}
	return nil
}

func switchLines(switches []*rpc.SwitchConfig) (lines []topologyLine) {
	trees := subtrees(switches)
	for _, sw := range switches {
		tree := trees[sw.GetName()]
		var r record
		r.addf("SwitchName=%s Level=%d LinkSpeed=1 Nodes=%s", sw.GetName(), tree.level, hostlist.Compress(tree.nodes))
		r.addIf("Switches", sw.GetSwitches())
		lines = append(lines, topologyLine{append([]string{sw.GetName()}, tree.nodes...), strings.Join(r, " ")})
	}
	return lines
}

// blockLines describes the blocks, and then their groups of each size.
func blockLines(topology *rpc.TopologyConfig) (lines []topologyLine) {
	sizes := topology.GetBlockSizes()
	add := func(key string, blocks []*rpc.BlockConfig, level int) {
		var names, nodes []string
		for _, block := range blocks {
			own, _ := hostlist.Expand(block.GetNodes()) // The cluster has checked it.
			names, nodes = append(names, block.GetName()), append(nodes, own...)
		}
		slices.SortFunc(nodes, hostlist.Compare)
		nodes = slices.Compact(nodes)
		size := len(nodes)
		if len(sizes) > 0 {
			size = int(sizes[level])
		}
		text := fmt.Sprintf("%s=%s BlockIndex=%d Nodes=%s BlockSize=%d", key, hostlist.Compress(names), len(lines), hostlist.Compress(nodes), size)
		lines = append(lines, topologyLine{append(names, nodes...), text})
	}
	for block := range slices.Chunk(topology.GetBlocks(), 1) {
		add("BlockName", block, 0)
	}
	for level := 1; level < len(sizes); level++ {
		for group := range slices.Chunk(topology.GetBlocks(), int(sizes[level]/sizes[0])) {
			add("AggregatedBlock", group, level)
		}
	}
	return lines
}

// A subtree is what lies under a switch.
type subtree struct {
	level int
	nodes []string
}

// subtrees works out what lies under each switch. The cluster has checked that they form a forest.
func subtrees(switches []*rpc.SwitchConfig) map[string]subtree {
	byName := map[string]*rpc.SwitchConfig{}
	for _, sw := range switches {
		byName[sw.GetName()] = sw
	}
	trees := map[string]subtree{}
	var under func(name string) subtree
	under = func(name string) subtree {
		tree, done := trees[name]
		if done {
			return tree
		}
		tree.nodes, _ = hostlist.Expand(byName[name].GetNodes())
		children, _ := hostlist.Expand(byName[name].GetSwitches())
		for _, child := range children {
			below := under(child)
			tree.level, tree.nodes = max(tree.level, below.level+1), append(tree.nodes, below.nodes...)
		}
		slices.SortFunc(tree.nodes, hostlist.Compare)
		tree.nodes = slices.Compact(tree.nodes)
		trees[name] = tree
		return tree
	}
	for name := range byName {
		under(name)
	}
	return trees
}
