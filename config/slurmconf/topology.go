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

func (m *importer) addTopology() {
	plugin, parameters := m.global.take("TopologyPlugin"), m.global.take("TopologyParam")
	if !plugin.is("topology/tree", "tree") {
		if !plugin.is("topology/none", "topology/default", "topology/flat") {
			m.note(plugin, Dropped, "a topology can only be trees of switches")
		}
		m.note(parameters, Unneeded, "it takes TopologyPlugin=topology/tree")
		if m.exists("topology.conf") {
			m.note(m.file("topology.conf"), Dropped, "it is read only with TopologyPlugin=topology/tree")
		}
		return
	}
	lines, found := m.readSibling("topology.conf")
	if !found {
		m.fail(plugin, "there is no topology.conf beside %s", m.main)
	}
	items := m.switchItems(m.readSwitches(lines))
	for _, item := range parameters.items() {
		if !strings.EqualFold(item, "TopoOptional") {
			m.note(parameters, Dropped, "%.40s has no counterpart", item)
		}
	}
	if len(items) == 0 {
		m.note(plugin, Dropped, "topology.conf puts no node under a switch")
		return
	}
	m.out.line(plugin.Place, "topology:")
	if parameters.has("TopoOptional") {
		m.out.line(parameters.Place, "  span_fabrics: true")
	}
	m.out.addList("  ", "switches", items)
	if parameters.has("TopoOptional") && m.err == nil {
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
		var unknown, repeated []string
		nodes := record.take("Nodes")
		for _, name := range m.hosts(nodes) {
			switch {
			case m.nodes[name] == nil:
				unknown = append(unknown, name)
			case wired[name]:
				repeated = append(repeated, name)
			default:
				s.nodes, wired[name] = append(s.nodes, name), true
			}
		}
		if len(unknown) > 0 {
			m.note(nodes, Dropped, "no NodeName line defines %.200s", compress(unknown))
		}
		if len(repeated) > 0 {
			m.note(nodes, Changed, "a node is under one switch, so the first to name %.200s holds", compress(repeated))
		}
		switches = append(switches, s)
	}
	return switches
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
