package sched

import (
	"cmp"
	"slices"
)

// A contiguous job's nodes follow one another in the site's order, which is the natural order of their names. So its
// choices are windows on the offers in that order, and one pass over those sees them all.

// pickContiguous returns the best window that lies in one fabric, unless there is none and the job may span them.
func (s *shape) pickContiguous(offers []offer, how search) []offer {
	line := lineUp(offers)
	bounds := s.spreadBounds(how)
	var window []offer
	if w := &s.site.network; w.hasSwitches() {
		window = line.bestWindow(how, append(bounds, newSpreadBound(1, w.fabricOf)))
	}
	if window == nil && (!s.site.network.hasSwitches() || s.maySpan()) {
		window = line.bestWindow(how, bounds)
	}
	if window == nil {
		return nil
	}
	sortOffers(window)
	all := how.need
	all.minNodes, all.maxNodes = int64(len(window)), int64(len(window))
	return how.choose(all, window)
}

// spreadBound limits how many leaves, blocks or the like the nodes of a window may be in.
type spreadBound struct {
	most   int
	partOf func(node int32) int32
	nodes  map[int32]int // of the window, by part
}

func newSpreadBound(most int, partOf func(node int32) int32) spreadBound {
	return spreadBound{most: most, partOf: partOf, nodes: map[int32]int{}}
}

func (b spreadBound) admits(node int32) bool {
	return len(b.nodes) < b.most || b.nodes[b.partOf(node)] > 0
}

func (b spreadBound) remove(node int32) {
	part := b.partOf(node)
	b.nodes[part]--
	if b.nodes[part] == 0 {
		delete(b.nodes, part)
	}
}

// spreadBounds returns a job's limits on leaves and blocks.
func (s *shape) spreadBounds(how search) (bounds []spreadBound) {
	if w := &s.site.network; w.hasSwitches() && how.switches > 0 {
		bounds = append(bounds, newSpreadBound(how.switches, func(node int32) int32 { return w.leafOf[node] }))
	}
	if b, limit := s.site.blocks, s.blockLimit; s.boundToBlocks() {
		bounds = append(bounds,
			newSpreadBound(limit.blocks, func(node int32) int32 { return b.blockOf[node] }),
			newSpreadBound(1, func(node int32) int32 { return b.groupOf(b.blockOf[node], limit.group) }))
	}
	return bounds
}

// offerLine is offers in order of node, with sums from which that of any window follows.
type offerLine struct {
	offers []offer
	sums   []tally // of the first so many offers
	costs  []int64 // likewise; an offer costs one more than the one that ranks just before it, unless they rank the same
}

// lineUp takes offers in order of rank.
func lineUp(ranked []offer) offerLine {
	type costed struct {
		offer
		cost int64
	}
	byNode := make([]costed, len(ranked))
	var cost int64
	for i, o := range ranked {
		if i == 0 || o.key != ranked[i-1].key {
			cost++
		}
		byNode[i] = costed{o, cost}
	}
	slices.SortFunc(byNode, func(x, y costed) int { return cmp.Compare(x.node, y.node) })
	l := offerLine{offers: make([]offer, len(ranked)), sums: make([]tally, len(ranked)+1), costs: make([]int64, len(ranked)+1)}
	for i, c := range byNode {
		l.offers[i], l.sums[i+1], l.costs[i+1] = c.offer, l.sums[i].plus(c.tally()), l.costs[i]+c.cost
	}
	return l
}

// runs returns the bounds of each stretch of offers without a gap, as indexes.
func (l offerLine) runs() (runs [][2]int) {
	start := 0
	for i := range l.offers {
		if i+1 == len(l.offers) || l.offers[i+1].node != l.offers[i].node+1 {
			runs, start = append(runs, [2]int{start, i + 1}), i+1
		}
	}
	return runs
}

// bestWindow returns the widest window for a wide job, then the cheapest, then the one in the shortest run, which leaves
// longer runs to larger jobs. It returns nil if none meets the need.
func (l offerLine) bestWindow(how search, bounds []spreadBound) (best []offer) {
	var bestRank [3]int64
	for _, run := range l.runs() {
		// Both ends only move on: enough is the least that meets the need, and reach the most that the bounds allow.
		enough, reach := run[0], run[0]
		for start := run[0]; start < run[1]; start++ {
			for ; reach < run[1] && int64(reach-start) < how.maxNodes && admitted(bounds, l.offers[reach].node); reach++ {
				for _, b := range bounds {
					b.nodes[b.partOf(l.offers[reach].node)]++
				}
			}
			for enough <= run[1] && !how.metBy(l.sums[enough].minus(l.sums[start])) {
				enough++
			}
			if enough <= reach {
				end, width := enough, 0
				if how.wide {
					end, width = reach, reach-start
				}
				rank := [3]int64{-int64(width), l.costs[end] - l.costs[start], int64(run[1] - run[0])}
				if best == nil || slices.Compare(rank[:], bestRank[:]) < 0 {
					best, bestRank = l.offers[start:end], rank
				}
			}
			for _, b := range bounds {
				b.remove(l.offers[start].node)
			}
		}
	}
	return slices.Clone(best)
}

func admitted(bounds []spreadBound, node int32) bool {
	return !slices.ContainsFunc(bounds, func(b spreadBound) bool { return !b.admits(node) })
}

// hasRun reports whether the sweep's offers of some nodes in a row add up to a need.
func (s *sweep) hasRun(n need) bool {
	var run tally
	for i := range s.nodes {
		if here := s.nodes[i].tally; here.nodes == 0 {
			run = tally{}
		} else {
			run = run.plus(here)
		}
		if n.metBy(run) {
			return true
		}
	}
	return false
}
