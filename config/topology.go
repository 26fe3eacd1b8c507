package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/config/suggest"
	"github.com/quorate/quorate/rpc"
)

// topology checks that the switches form a forest, and that only its leaves have nodes.
func (c *checker) topology(topology *rpc.TopologyConfig) {
	switches := byName(c, "switch", topology.Switches, "")
	parentOf := map[string]*rpc.SwitchConfig{}
	leafOf := map[string]*rpc.SwitchConfig{}
	for _, s := range topology.Switches {
		if s.Nodes != "" && s.Switches != "" {
			c.fail(s, "nodes", "switch %s has both nodes and switches below it; give its nodes a switch of their own", s.Name)
		} else if s.Nodes == "" && s.Switches == "" {
			c.fail(s, "name", "switch %s has neither nodes nor switches below it", s.Name)
		}
		for _, node := range c.nodeList(s, "nodes", s.Nodes) {
			if other := leafOf[node]; other != nil && other != s {
				c.fail(s, "nodes", "node %s is already below switch %s, on line %d", node, other.Name, c.line(other, "nodes"))
			}
			leafOf[node] = s
		}
		for _, child := range c.expand(s, "switches", s.Switches) {
			if switches[child] == nil {
				c.fail(s, "switches", "there is no switch %q%s", child, didYouMean(child, switches))
				return
			}
			if other := parentOf[child]; other != nil && other != s {
				c.fail(s, "switches", "switch %s is already below %s, on line %d", child, other.Name, c.line(other, "switches"))
			}
			parentOf[child] = s
		}
	}
	c.refuseCycles(topology.Switches, parentOf)
}

func didYouMean(name string, switches map[string]*rpc.SwitchConfig) string {
	if nearest := suggest.Nearest(name, slices.Sorted(maps.Keys(switches))); nearest != "" {
		return "; did you mean " + nearest + "?"
	}
	return ""
}

// refuseCycles follows each switch's parents upwards, and stops at a switch that an earlier walk has visited.
func (c *checker) refuseCycles(switches []*rpc.SwitchConfig, parentOf map[string]*rpc.SwitchConfig) {
	climbOf := map[*rpc.SwitchConfig]*rpc.SwitchConfig{}
	for _, start := range switches {
		s := start
		for ; s != nil && climbOf[s] == nil; s = parentOf[s.Name] {
			climbOf[s] = start
		}
		if s == nil || climbOf[s] != start {
			continue
		}
		cycle := []string{s.Name}
		for above := parentOf[s.Name]; above != s; above = parentOf[above.Name] {
			cycle = append(cycle, above.Name)
		}
		cycle = append(cycle, s.Name)
		slices.Reverse(cycle)
		c.fail(s, "switches", "the switches form a cycle: %.200s", strings.Join(cycle, " > "))
		return
	}
}

// Fabric is one tree of switches.
type Fabric struct {
	Root     string
	Switches int
	Nodes    []string
}

// Fabrics returns the trees of a configuration that Parse made, in the order of their roots.
func Fabrics(config *rpc.Config) []Fabric {
	switches := map[string]*rpc.SwitchConfig{}
	isChild := map[string]bool{}
	for _, s := range config.GetTopology().GetSwitches() {
		switches[s.Name] = s
		for _, child := range distinct(s.Switches) {
			isChild[child] = true
		}
	}
	var fabrics []Fabric
	for _, root := range config.GetTopology().GetSwitches() {
		if isChild[root.Name] {
			continue
		}
		fabric := Fabric{Root: root.Name}
		for queue := []string{root.Name}; len(queue) > 0; queue = queue[1:] {
			s := switches[queue[0]]
			fabric.Switches++
			fabric.Nodes = append(fabric.Nodes, distinct(s.Nodes)...)
			queue = append(queue, distinct(s.Switches)...)
		}
		slices.SortFunc(fabric.Nodes, hostlist.Compare)
		fabrics = append(fabrics, fabric)
	}
	return fabrics
}

// Unwired returns the nodes that a configuration names but puts under no switch. Without a topology
// there are none.
func Unwired(config *rpc.Config) []string {
	if len(config.GetTopology().GetSwitches()) == 0 {
		return nil
	}
	unwired := map[string]bool{}
	note := func(list string) {
		for _, name := range distinct(list) {
			unwired[name] = true
		}
	}
	for _, node := range config.GetNodes() {
		note(node.Names)
	}
	for _, partition := range config.GetPartitions() {
		note(partition.Nodes)
	}
	for _, s := range config.GetTopology().GetSwitches() {
		for _, name := range distinct(s.Nodes) {
			delete(unwired, name)
		}
	}
	return slices.SortedFunc(maps.Keys(unwired), hostlist.Compare)
}

// distinct returns the names in a host list that Parse has checked, each once.
func distinct(list string) []string {
	names, _ := hostlist.Expand(list)
	slices.Sort(names)
	return slices.Compact(names)
}
