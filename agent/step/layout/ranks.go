package layout

import (
	"github.com/quorate/quorate/rpc/peer"
)

// spread gives the chosen nodes so many tasks, in turn: one at a time, a plane at a time, or all that they hold if the
// step fills nodes. Every node gets at least one.
func spread(shape *peer.StepShape, chosen []candidate, tasks int) {
	atOnce := int(max(1, shape.GetPlaneSize()))
	if shape.GetFillNodes() && !shape.GetCyclic() && shape.GetPlaneSize() == 0 && !shape.GetOvercommit() {
		atOnce = tasks
	}
	for empty := len(chosen); tasks > 0; {
		for i := range chosen {
			empty = max(0, empty-1)
			more := min(atOnce, chosen[i].most-chosen[i].tasks, tasks-empty)
			chosen[i].tasks, tasks = chosen[i].tasks+more, tasks-more
		}
	}
}

// dealRanks numbers the tasks of the chosen nodes. The nodes get ranks in turn: one at a time, a plane at a time, or all
// of theirs at once.
func dealRanks(shape *peer.StepShape, chosen []candidate, placements []*peer.Placement, tasks int) {
	atOnce := tasks
	if shape.GetPlaneSize() > 0 {
		atOnce = int(shape.GetPlaneSize())
	} else if shape.GetCyclic() {
		atOnce = 1
	}
	for rank := 0; rank < tasks; {
		for i, c := range chosen {
			for range min(atOnce, c.tasks-len(placements[i].Ranks)) {
				placements[i].Ranks = append(placements[i].Ranks, uint32(rank))
				rank++
			}
		}
	}
}

// listedRanks returns the ranks of each node, for a step that names the node of every rank.
func listedRanks(shape *peer.StepShape) (map[string][]uint32, error) {
	names, err := expand(shape.GetRankNodes())
	ranks := map[string][]uint32{}
	for rank, name := range names {
		ranks[name] = append(ranks[name], uint32(rank))
	}
	return ranks, err
}

// chooseListed returns the nodes of such a step.
func chooseListed(ranks map[string][]uint32, candidates []candidate, whole []nodeResources, lack RefusalError) (chosen []candidate, err error) {
	inJob := 0
	for _, r := range whole {
		inJob += min(1, len(ranks[r.name]))
	}
	if inJob < len(ranks) {
		return nil, errNoNodes
	}
	for _, c := range candidates {
		if c.tasks = len(ranks[c.name]); c.tasks > 0 && c.tasks <= c.most {
			chosen = append(chosen, c)
		}
	}
	if len(chosen) < len(ranks) {
		return nil, lack
	}
	return chosen, nil
}
