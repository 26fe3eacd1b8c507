package slurmconf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/config"
)

// networkSwitch is a line of topology.conf.
type networkSwitch struct {
	head            *setting
	nodes, children []string
	mergedInto      *networkSwitch
}

// representative returns the switch that this one has been merged into, or the switch itself.
func (s *networkSwitch) representative() *networkSwitch {
	for s.mergedInto != nil {
		s.mergedInto = cmp.Or(s.mergedInto.mergedInto, s.mergedInto)
		s = s.mergedInto
	}
	return s
}

// topologyLines is the switches and the blocks of a site, as the lines of topology.conf would give them.
type topologyLines struct {
	source           *setting // what asks for them
	switches, blocks []line
	outsideTree      []scope // the partitions in which Slurm does not go by these switches
}

// readTopology returns the site's topology, and whether it has one. Like Slurm, it prefers topology.yaml.
func (m *importer) readTopology(partitions []scope) (topologyLines, bool) {
	plugin := m.global.take("TopologyPlugin")
	if m.exists(topologyYAML) {
		m.note(plugin, Unneeded, "topology.yaml says which kind each topology is")
		if m.exists("topology.conf") {
			m.note(m.file("topology.conf"), Unneeded, "topology.yaml takes its place")
		}
		return m.readTopologyYAML(partitions), true
	}
	ofBlocks := plugin.is("topology/block", "block")
	if !ofBlocks && !plugin.is("topology/tree", "tree") {
		if !plugin.is("topology/none", "topology/default", "topology/flat") {
			m.note(plugin, Dropped, "a topology can only be trees of switches, and blocks")
		}
		if m.exists("topology.conf") {
			m.note(m.file("topology.conf"), Unneeded, "it is read only with TopologyPlugin=topology/tree or topology/block")
		}
		return topologyLines{}, false
	}
	lines, found := m.readSibling("topology.conf")
	if !found {
		m.fail(plugin, "there is no topology.conf beside %s", m.main)
	}
	// Tools write both kinds of line into one file, and the plugin decides which count.
	t := topologyLines{source: plugin}
	for _, l := range lines {
		switch isBlock := slices.ContainsFunc(l, func(s *setting) bool { return s.key == "blockname" || s.key == "blocksizes" }); {
		case isBlock && ofBlocks:
			t.blocks = append(t.blocks, l)
		case !isBlock && !ofBlocks:
			t.switches = append(t.switches, l)
		case isBlock || slices.ContainsFunc(l, func(s *setting) bool { return s.key == "switchname" }):
			for _, s := range l {
				m.note(s, Unneeded, "TopologyPlugin=%s does not read such a line", plugin.value)
			}
		default:
			m.fail(l[0], "a line of topology.conf needs a BlockName or BlockSizes")
		}
	}
	return t, true
}

func (m *importer) addTopology(partitions []scope) {
	t, found := m.readTopology(partitions)
	parameters := m.global.take("TopologyParam")
	if !found {
		m.note(parameters, Unneeded, "it takes TopologyPlugin=topology/tree")
		return
	}
	switches := m.switchItems(m.coverPartitions(m.readSwitches(t.switches), t))
	blocks, sizes := m.readBlocks(t.blocks)
	for _, item := range parameters.items() {
		if strings.EqualFold(item, "BlockAsNodeRank") {
			m.note(parameters, Unneeded, "%s: a job's nodes are always listed block by block", item)
		} else if !strings.EqualFold(item, "TopoOptional") {
			m.note(parameters, Dropped, "%.40s has no counterpart", item)
		}
	}
	if len(switches)+len(blocks) == 0 {
		m.note(t.source, Dropped, "the topology puts no node under a switch or in a block")
		return
	}
	m.out.line(t.source.Place, "topology:")
	if parameters.has("TopoOptional") && len(switches) > 0 {
		m.out.line(parameters.Place, "  span_fabrics: true")
	}
	m.out.addList("  ", "switches", switches)
	m.out.addList("  ", "blocks", blocks)
	m.hasBlocks = len(blocks) > 0
	if sizes != nil && len(blocks) > 0 {
		m.out.add(sizes.Place, "  "+words("block_sizes", sizes.items()))
	}
	if parameters.has("TopoOptional") && len(switches) > 0 && m.err == nil {
		m.warnOfSpanning(parameters)
	}
}

func (m *importer) warnOfSpanning(s *setting) {
	meaning, err := m.out.check()
	m.err = err
	if err != nil {
		return
	}
	var fabrics []string
	for _, fabric := range config.Fabrics(meaning) {
		fabrics = append(fabrics, fmt.Sprintf("%s (%s)", fabric.Root, compress(fabric.Nodes)))
	}
	m.note(s, Changed, "warning: with span_fabrics, one job may as a last resort get nodes of fabrics that no switch joins; the fabrics are %s",
		strings.Join(fabrics, ", "))
}

// readSwitches returns the switches, with each known node under the first that names it.
func (m *importer) readSwitches(lines []line) []*networkSwitch {
	var switches []*networkSwitch
	wired := map[string]bool{}
	for _, l := range lines {
		record := m.scopeOf(l)
		head := record.take("SwitchName")
		if head == nil {
			m.fail(l[0], "a line of topology.conf needs a SwitchName")
			return nil
		}
		s := &networkSwitch{head: head, children: m.hosts(record.take("Switches"))}
		s.nodes = m.placeNodes(record.take("Nodes"), wired, "under one switch")
		switches = append(switches, s)
	}
	return switches
}

// coverPartitions adds a switch over those nodes of the partitions outside the tree that are under none. Without it, no job
// could have nodes in two of their blocks, or two that are in none.
func (m *importer) coverPartitions(switches []*networkSwitch, t topologyLines) []*networkSwitch {
	wired, names := map[string]bool{}, map[string]bool{}
	for _, s := range switches {
		names[s.head.value] = true
		for _, node := range s.nodes {
			wired[node] = true
		}
	}
	if len(wired) == 0 {
		return switches
	}
	added := &networkSwitch{head: &setting{Place: t.source.Place, value: "other"}}
	for i := 2; names[added.head.value]; i++ {
		added.head.value = fmt.Sprint("other", i)
	}
	covered := map[string]bool{}
	for _, partition := range t.outsideTree {
		members := m.members(partition.take("Nodes"))
		var uncovered []string
		for _, node := range members {
			if !wired[node] {
				uncovered, covered[node] = append(uncovered, node), true
			}
		}
		if len(uncovered) == 0 {
			continue
		}
		head := partition.take("PartitionName")
		m.note(head, Changed, "the tree leaves out %.200s, so a switch named %s is made up to let a job have several of them", compress(uncovered), added.head.value)
		if len(uncovered) < len(members) {
			m.note(head, Changed, "warning: no job gets nodes both of the tree and of switch %s, unless you put a switch above the two", added.head.value)
		}
	}
	if len(covered) == 0 {
		return switches
	}
	added.nodes = slices.DeleteFunc(slices.Clone(m.nodeNames), func(node string) bool { return !covered[node] })
	return append(switches, added)
}

// placeNodes returns those of a list of nodes that are defined and not yet placed, and marks them as placed.
func (m *importer) placeNodes(list *setting, placed map[string]bool, where string) (nodes []string) {
	var unknown, repeated []string
	for _, name := range m.hosts(list) {
		switch {
		case m.nodes[name] == nil:
			unknown = append(unknown, name)
		case placed[name]:
			repeated = append(repeated, name)
		default:
			nodes, placed[name] = append(nodes, name), true
		}
	}
	if len(unknown) > 0 {
		m.note(list, Dropped, "no NodeName line defines %.200s", compress(unknown))
	}
	if len(repeated) > 0 {
		m.note(list, Changed, "a node is %s, so the first to name %.200s holds", where, compress(repeated))
	}
	return nodes
}

// switchItems makes a forest of Slurm's switches, which may have several parents or nothing below them.
func (m *importer) switchItems(switches []*networkSwitch) []item {
	byName := map[string]*networkSwitch{}
	for _, s := range switches {
		if first := byName[s.head.value]; first != nil {
			m.fail(s.head, "it is already defined, at %s", first.head.Place)
		}
		byName[s.head.value] = s
	}
	for _, s := range switches {
		if i := slices.IndexFunc(s.children, func(name string) bool { return byName[name] == nil }); i >= 0 {
			m.fail(s.head, "there is no switch %.80q", s.children[i])
		}
	}
	if m.err != nil {
		return nil
	}
	parentOf := m.mergeSpines(switches, byName)

	// A switch is kept if some node is below it.
	kept, below := map[*networkSwitch]bool{}, map[*networkSwitch][]string{}
	for _, leaf := range switches {
		for s := leaf.representative(); len(leaf.nodes) > 0 && s != nil && !kept[s]; s = parentOf[s] {
			kept[s], below[parentOf[s]] = true, append(below[parentOf[s]], s.head.value)
		}
	}
	var items []item
	for _, s := range switches {
		switch {
		case s.mergedInto != nil && len(s.nodes) > 0:
			m.fail(s.head, "it has both nodes and switches below it")
		case kept[s]:
			items = append(items, item{s.head.Place, entry(text("name", s.head.value), text("nodes", compress(s.nodes)), text("switches", compress(below[s])))})
		case s.mergedInto == nil:
			m.note(s.head, Dropped, "no node is below it")
		}
	}
	return items
}

// mergeSpines merges the switches that share a child, and returns the parent of each switch that remains.
func (m *importer) mergeSpines(switches []*networkSwitch, byName map[string]*networkSwitch) map[*networkSwitch]*networkSwitch {
	for merged := true; merged && m.err == nil; {
		merged = false
		parentOf := map[*networkSwitch]*networkSwitch{}
		for _, s := range switches {
			m.spend(s.head, 1+len(s.children))
			for _, name := range s.children {
				parent, child := s.representative(), byName[name].representative()
				if parent == child && s.head.value != name {
					continue
				}
				first := parentOf[child]
				if first == nil {
					parentOf[child] = parent
					continue
				}
				first = first.representative()
				if first != parent {
					parent.mergedInto, merged = first, true
					m.note(parent.head, Changed, "it shares a child with %s, and a switch has one parent, so the two become one", first.head.value)
				}
			}
		}
		if !merged {
			return parentOf
		}
	}
	return nil
}
