package sinfo

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/cmd/internal/table"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/config/hostlist"
)

// A group is the nodes of one line.
type group struct {
	partition view.Partition
	position  int // of the partition, in the configuration
	nodes     []view.Node
	style     *view.Style

	// probe marks a group of one node that is formatted only to find the line that the node belongs to: nodes with
	// equal text are merged. A field that must not separate nodes is therefore empty in a probe.
	probe, exact bool
}

// first returns a node of the group, or a blank one for a partition that has none.
func (g *group) first() view.Node {
	if len(g.nodes) == 0 {
		return view.Node{}
	}
	return g.nodes[0]
}

// merge puts the nodes that the layout cannot tell apart into one group.
func (s *command) merge(partitions []view.Partition, layout table.Layout[*group]) []*group {
	var groups []*group
	byKey := map[string]*group{}
	style := view.NewStyle(s.Console)
	for position, partition := range partitions {
		if len(partition.Members) == 0 && layout.Has("PR") && !s.byNode && !s.reasons {
			groups = append(groups, &group{partition: partition, position: position, style: style})
		}
		probe := group{partition: partition, style: style, probe: true, exact: s.exact}
		for i, node := range partition.Members {
			probe.nodes = partition.Members[i : i+1]
			var key strings.Builder
			for field := range layout.Fields() {
				key.WriteString(field.Get(&probe) + "\x00")
			}
			g := byKey[key.String()]
			if g == nil || s.byNode {
				g = &group{partition: partition, position: position, style: style}
				byKey[key.String()], groups = g, append(groups, g)
			}
			g.nodes = append(g.nodes, node)
		}
	}
	for _, g := range groups {
		// A node appears once for each of its partitions.
		slices.SortFunc(g.nodes, func(a, b view.Node) int { return hostlist.Compare(a.GetName(), b.GetName()) })
		g.nodes = slices.Compact(g.nodes)
	}
	return groups
}

// stateFilter is the value of --states.
type stateFilter struct {
	states []string // as view.Node.States names them, or DRAINING or DRAINED
	all    bool
}

// stateWords holds the words for each state. No node here is ever in those of the last row.
var stateWords = [...]string{
	"IDLE idle", "MIXED mix mixed", "ALLOCATED alloc allocated", "COMPLETING comp completing", "DOWN down",
	"DRAIN drain", "DRAINING drng draining", "DRAINED drained", "MAINTENANCE maint", "RESERVED resv reserved",
	"UNKNOWN unk unknown", "NOT_RESPONDING no_respond", "REBOOT_REQUESTED reboot reboot_requested", "REBOOT_ISSUED reboot_issued",
	"POWER_DOWN power_down", "POWER_UP power_up", "POWERING_DOWN powering_down", "POWERED_DOWN powered_down", "POWERING_UP powering_up",
	"NEVER cloud fail future futr npc perfctrs planned plnd",
}

// stateNames lists the words for the states that a node can be in.
func stateNames() (names []string) {
	for _, row := range stateWords[:len(stateWords)-1] {
		names = append(names, strings.Fields(row)[1:]...)
	}
	return names
}

func parseStates(list string) (stateFilter, error) {
	filter := stateFilter{all: strings.Contains(list, "&")}
	for word := range strings.FieldsFuncSeq(strings.ToLower(list), func(r rune) bool { return r == ',' || r == '&' }) {
		if word == "all" {
			return stateFilter{}, nil
		}
		i := slices.IndexFunc(stateWords[:], func(row string) bool { return slices.Contains(strings.Fields(row), word) })
		if i < 0 {
			return filter, fmt.Errorf("%.40q is not one of %s", word, strings.Join(stateNames(), ", "))
		}
		filter.states = append(filter.states, strings.Fields(stateWords[i])[0])
	}
	return filter, nil
}

func (f stateFilter) matches(n view.Node) bool {
	if f.states == nil {
		return true
	}
	states := n.States()
	switch {
	case n.GetDrain() != nil && n.Busy():
		states = append(states, "DRAINING")
	case n.GetDrain() != nil:
		states = append(states, "DRAINED")
	}
	if f.all {
		return !slices.ContainsFunc(f.states, func(state string) bool { return !slices.Contains(states, state) })
	}
	return slices.ContainsFunc(f.states, func(state string) bool { return slices.Contains(states, state) })
}
