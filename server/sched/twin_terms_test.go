package sched

import (
	"cmp"
	"maps"
	"math/bits"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/testseed"
)

// TestTermsAgainstTwin holds jobs with terms on their nodes as a set to the twin, with and without blocks.
func TestTermsAgainstTwin(t *testing.T) {
	for name, withBlocks := range map[string]bool{"plain": false, "blocks": true} {
		t.Run(name, func(t *testing.T) {
			seen := againstTwin(t, withBlocks, func(r *trial) { r.withTerms, r.events = true, 12 })
			if min(seen.matching, seen.counted, seen.contiguous, seen.overcommitted) == 0 || !withBlocks && seen.listedCounts == 0 {
				t.Error("some kind of job was never placed")
			}
		})
	}
}

// twinConstraints says of some constraints whether they hold for so many nodes with the feature x, and so many with y.
var twinConstraints = map[string]func(x, y int) bool{
	"":              func(int, int) bool { return true },
	"x":             func(_, y int) bool { return y == 0 },
	"y":             func(x, _ int) bool { return x == 0 },
	"[x|y]":         func(x, y int) bool { return x == 0 || y == 0 },
	"[y|x]":         func(x, y int) bool { return x == 0 || y == 0 },
	"y*2":           func(_, y int) bool { return y >= 2 },
	"[x*1&y*1]":     func(x, y int) bool { return x >= 1 && y >= 1 },
	"[(x|y)*2&x*1]": func(x, y int) bool { return x >= 1 && x+y >= 3 },
}

func hasCounts(r *rpc.Resources) bool { return strings.Contains(r.Constraint, "*") }

// mayHave reports whether a node's feature leaves it to a job at all.
func (n twinNode) mayHave(r *rpc.Resources) bool {
	return len(r.Constraint) != 1 || r.Constraint == n.feature || r.PreferredFeatures == n.feature
}

// meetsTerms reports whether exactly this set of nodes has the features that a job needs, and is contiguous if it must be.
func (w *twin) meetsTerms(r *rpc.Resources, set uint) bool {
	with := map[string]int{}
	for node, n := range w.nodes {
		if set&(1<<node) != 0 {
			with[n.feature]++
		}
	}
	if row := set >> bits.TrailingZeros(set); r.Contiguous && row&(row+1) != 0 {
		return false
	}
	return twinConstraints[r.Constraint](with["x"], with["y"]) || twinConstraints[cmp.Or(r.PreferredFeatures, r.Constraint)](with["x"], with["y"])
}

// allowsSize reports whether a job may have so many nodes.
func allowsSize(r *rpc.Resources, size uint32) bool {
	if r.NodeCounts != nil {
		return slices.Contains(r.NodeCounts, size)
	}
	return r.MinNodes == 0 || size == r.MinNodes
}

// drawTerms gives most jobs some term, in the combinations that the product takes.
func (r *trial) drawTerms(res *rpc.Resources) {
	t, blocks := r.t, r.twin.blocks.sets != nil
	res.Overcommit = r.rarely("overcommit")
	res.Contiguous = res.SegmentNodes == 0 && oneOf(t, "contiguous", false, false, true)
	if slices.ContainsFunc(r.twin.nodes, func(n twinNode) bool { return n.feature != r.twin.nodes[0].feature }) {
		res.Constraint = oneOf(t, "constraint", append(slices.Sorted(maps.Keys(twinConstraints)), "", "")...)
		if hasCounts(res) {
			res.Contiguous, res.SegmentNodes, res.MaxSwitches = false, 0, 0
		} else {
			res.PreferredFeatures = oneOf(t, "preference", "", "", "", "x", "y")
		}
	}
	if !blocks && oneOf(t, "node counts", false, false, true) {
		res.NodeCounts = oneOf(t, "list", []uint32{1, 3}, []uint32{2, 4}, []uint32{1, 2, 5})
		res.MinNodes, res.MaxNodes, res.FewestNodes = res.NodeCounts[0], slices.Max(res.NodeCounts), rapid.Bool().Draw(t, "fewest")
		res.Tasks = max(res.Tasks, res.MinNodes)
	}
	if res.SegmentNodes > 0 {
		res.SpreadSegments, res.ConsolidateSegments = rapid.Bool().Draw(t, "spread"), r.rarely("consolidate")
	}
}

// segmentGroupOf returns how many blocks make the smallest group in which a job could run in the empty cluster, or zero.
func (w *twin) segmentGroupOf(r *rpc.Resources, partition string) int {
	empty := w.with(nil)
	empty.drained = 0
	rooms, _ := empty.left(0, 1)
	sizes := w.blocks.sizes
	if sizes == nil {
		sizes = []int{1}
	}
	for _, size := range sizes {
		group := size / sizes[0]
		for set := uint(1); set < 1<<len(w.nodes); set++ {
			if w.blocks.spans(set, group) == 1 && w.blocks.makesSegments(r, set) && empty.connects(r, set) && empty.hasRoom(r, partition, set, rooms) {
				return group
			}
		}
	}
	return 0
}

// A matching fills counts just when Hall's condition holds: every set of counts has enough nodes that could be for them.
func TestCountsAreFilledWheneverTheyCanBe(t *testing.T) {
	testseed.Rapid(t)
	rapid.Check(t, func(t *rapid.T) {
		const nodes = 12
		counts := make([]featureCount, rapid.IntRange(1, 5).Draw(t, "counts"))
		for i := range counts {
			counts[i] = featureCount{set: nodeSet{rapid.Uint64Range(0, 1<<nodes-1).Draw(t, "set")}, nodes: rapid.Int64Range(1, 3).Draw(t, "nodes")}
		}
		fillable := func(among uint64) bool {
			for some := range 1 << len(counts) {
				var union uint64
				var wanted int64
				for i, counted := range counts {
					if some&(1<<i) != 0 {
						union, wanted = union|counted.set[0], wanted+counted.nodes
					}
				}
				if int64(bits.OnesCount64(union&among)) < wanted {
					return false
				}
			}
			return true
		}
		offers := make([]offer, nodes)
		for i := range offers {
			offers[i] = offer{key: keyOptional, node: int32(i)}
		}
		filled, taken := requireForCounts(offers, counts), uint64(0)
		for _, o := range offers {
			if o.required() {
				taken |= 1 << o.node
			}
		}
		if filled != fillable(1<<nodes-1) || filled != fillable(taken) {
			t.Fatalf("filled is %t with the nodes %b", filled, taken)
		}
	})
}
