package sched

import (
	"fmt"
	"math/bits"
	"strings"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/rpc"
)

// twinBlocks is the twin's blocks, each a set of nodes. The zero value is none.
type twinBlocks struct {
	sets  []uint
	sizes []int

	limits map[twinJob]twinLimit
}

type twinJob struct {
	resources *rpc.Resources
	partition string
}

// twinLimit is the most blocks that a job may have, and the blocks of a group that they must share, or zero.
type twinLimit struct{ blocks, group int }

func drawBlocks(t *rapid.T, nodes int) twinBlocks {
	b := twinBlocks{sizes: oneOf(t, "block sizes", nil, nil, []int{2}, []int{2, 4}, []int{1, 2, 4}), limits: map[twinJob]twinLimit{}}
	var sets [5]uint
	size, scattered := rapid.IntRange(2, 4).Draw(t, "block size"), rapid.Bool().Draw(t, "scattered")
	for node := range nodes {
		block := node / size
		if scattered && node > 0 {
			block = rapid.IntRange(0, 4).Draw(t, "block")
		}
		sets[block] |= 1 << node
	}
	for _, set := range sets[:4] { // The fifth has the nodes that are in no block.
		if set != 0 {
			b.sets = append(b.sets, set)
		}
	}
	return b
}

func (w *twin) blockKeys() string {
	var blocks []string
	for i, set := range w.blocks.sets {
		blocks = append(blocks, fmt.Sprintf("{name: b%d, nodes: %q}", i, w.list(set)))
	}
	return fmt.Sprintf("blocks: [%s], block_sizes: %s", strings.Join(blocks, ", "), strings.ReplaceAll(fmt.Sprint(w.blocks.sizes), " ", ", "))
}

// around returns the nodes of the blocks that a set has nodes in.
func (b *twinBlocks) around(set uint) (all uint) {
	for _, block := range b.sets {
		if block&set != 0 {
			all |= block
		}
	}
	return all
}

// spans returns how many groups of so many blocks a set has nodes in. The nodes in no block count as one.
func (b *twinBlocks) spans(set uint, group int) int {
	var groups uint
	for i, block := range b.sets {
		if block&set != 0 {
			groups |= 1 << (i / group)
		}
	}
	return bits.OnesCount(groups) + min(1, bits.OnesCount(set&^b.around(set)))
}

func (b *twinBlocks) within(set uint, limit twinLimit) bool {
	return b.spans(set, 1) <= limit.blocks && (limit.group == 0 || b.spans(set, limit.group) == 1)
}

// suitsBlocks reports whether the blocks let a job run on exactly this set of nodes.
func (w *twin) suitsBlocks(r *rpc.Resources, partition string, set uint, rooms []room) bool {
	b := &w.blocks
	if b.sets == nil {
		return true
	}
	for node, room := range rooms {
		if set&(1<<node) != 0 && (room.blockTaken || r.ExclusiveBlocks && room.blockUsed) {
			return false
		}
	}
	if (r.ExclusiveBlocks || r.SegmentNodes > 0) && set&^b.around(set) != 0 {
		return false
	}
	if r.SegmentNodes == 0 {
		return hasCounts(r) || b.within(set, w.limitOf(r, partition))
	}
	if !b.makesSegments(r, set) {
		return false
	}
	if !r.ConsolidateSegments {
		return true
	}
	group := w.segmentGroupOf(r, partition)
	return group > 0 && b.spans(set, group) == 1
}

// makesSegments reports whether a set of nodes is whole segments of a job.
func (b *twinBlocks) makesSegments(r *rpc.Resources, set uint) bool {
	for _, block := range b.sets {
		if nodes := uint32(bits.OnesCount(set & block)); nodes%r.SegmentNodes != 0 || r.SpreadSegments && nodes > r.SegmentNodes {
			return false
		}
	}
	return set&^b.around(set) == 0
}

// limitOf works out a job's limit from every set of nodes on which it could run in the empty cluster.
func (w *twin) limitOf(r *rpc.Resources, partition string) twinLimit {
	b := &w.blocks
	if limit, known := b.limits[twinJob{r, partition}]; known {
		return limit
	}
	empty := w.with(nil)
	empty.drained = 0
	rooms, _ := empty.left(0, 1)
	var all, inBlocks []uint
	fewestNodes := len(w.nodes)
	for set := uint(1); set < 1<<len(w.nodes); set++ {
		loose := set&^b.around(set) != 0
		if loose && r.ExclusiveBlocks || !empty.hasRoom(r, partition, set, rooms) {
			continue
		}
		fewestNodes = min(fewestNodes, bits.OnesCount(set))
		if empty.connects(r, set) {
			all = append(all, set)
			if !loose {
				inBlocks = append(inBlocks, set)
			}
		}
	}
	if inBlocks != nil {
		all = inBlocks
	}
	limit := twinLimit{blocks: len(w.nodes)}
	for _, set := range all {
		limit.blocks = min(limit.blocks, b.spans(set, 1))
	}
	if b.sizes != nil {
		limit.blocks = max(limit.blocks, (fewestNodes+b.sizes[0]-1)/b.sizes[0])
	}
	for i := len(b.sizes) - 1; i > 0; i-- {
		grouped := twinLimit{limit.blocks, b.sizes[i] / b.sizes[0]}
		for _, set := range all {
			if grouped.group >= grouped.blocks && b.within(set, grouped) {
				limit = grouped
			}
		}
	}
	b.limits[twinJob{r, partition}] = limit
	return limit
}

// sharesBlock reports whether a job that takes whole blocks ever has another in one of them.
func (w *twin) sharesBlock() bool {
	for i, a := range w.occupancies {
		for j, b := range w.occupancies {
			if i != j && a.job.Shape.Resources.ExclusiveBlocks && a.from < b.to && b.from < a.to && w.blocks.around(a.nodes())&b.nodes() != 0 {
				return true
			}
		}
	}
	return false
}

// keepsTogether reports whether the nodes of each block follow one another in some holdings.
func (b *twinBlocks) keepsTogether(holdings []holding) bool {
	var seen uint
	for i, h := range holdings {
		if block := b.around(1 << h.node); block&seen != 0 && block&(1<<holdings[i-1].node) == 0 {
			return false
		}
		seen |= 1 << h.node
	}
	return true
}

// drawBlockTerms gives some jobs segments, whole blocks, or several required nodes, as a job that resumes has.
func (r *trial) drawBlockTerms(res *rpc.Resources) {
	res.SegmentNodes, res.ExclusiveBlocks = oneOf[uint32](r.t, "segment", 0, 0, 0, 1, 2, 2, 3), oneOf(r.t, "whole blocks", false, false, false, true)
	if res.MinNodes > 0 && r.rarely("more nodes") {
		res.MinNodes += 3
	}
	if res.SegmentNodes > 1 && res.MinNodes > 0 && !r.rarely("odd segments") {
		res.MinNodes = res.SegmentNodes * oneOf[uint32](r.t, "segments", 1, 2)
	}
	res.Tasks = max(res.Tasks, res.MinNodes)
	if res.MinNodes > 1 && r.rarely("kept nodes") {
		var kept uint
		for range res.MinNodes - 1 {
			kept |= 1 << r.someNode()
		}
		res.RequiredNodes = r.twin.list(kept)
	}
}
