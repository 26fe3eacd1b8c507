package sched

import (
	"slices"

	"github.com/quorate/quorate/fsm"
)

// NodesInstead returns the other nodes that a job could run on, or none if it cannot do without this one.
// It counts those that are eligible, however busy. A node that has never joined is given as nil.
func NodesInstead(view *fsm.State, job *fsm.Job, node string, eligible func(*fsm.Node) bool) []string {
	var names []string
	for _, partition := range job.Shape.Partitions {
		d := siteOf(view.Layout()).newDemand(view, sourceOf(partition, job.Shape.Resources))
		if d.refusal != nil {
			continue
		}
		others := slices.DeleteFunc(slices.Clone(d.pool.nodes), func(index int32) bool {
			name := d.site.Machines[index].Name
			return name == node || !eligible(view.Node(name))
		})
		if !d.suffice(d.emptyOffers(others), d.lastingSwitchLimit()) {
			continue
		}
		for _, index := range others {
			names = append(names, d.site.Machines[index].Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
