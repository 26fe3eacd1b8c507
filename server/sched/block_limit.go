package sched

import (
	"iter"
	"slices"
	"sort"

	"github.com/quorate/quorate/rpc"
)

// blockLimit is how few blocks a job without segments must lie in. The zero value is no limit.
type blockLimit struct {
	blocks int // the most that it may have nodes in
	group  int // they are all of one group of so many blocks; zero for any
	// If it takes more than its least nodes, it may have a block for every so many.
	least, size int64
	ranges      bool // it names a range of nodes, and so may take more than it needs in order to have another block
}

// limitOn returns the job's limit for when it has at least so many nodes.
func (s *shape) limitOn(nodes int64) blockLimit {
	limit := s.blockLimit
	if nodes <= limit.least {
		return limit
	}
	limit.blocks = max(limit.blocks, int(ceilDiv(nodes, limit.size)))
	if limit.group != 0 && limit.group < limit.blocks {
		limit.group = s.site.blocks.groupsHolding(limit.blocks)[0]
	}
	return limit
}

// nextBlockAt returns the least number of nodes above some at which a job with a range may have another block.
func (s *shape) nextBlockAt(nodes int64) int64 {
	if !s.blockLimit.ranges {
		return unbounded + 1
	}
	return max(nodes, s.blockLimit.least, int64(s.limitOn(nodes).blocks)*s.blockLimit.size) + 1
}

// largerCounts yields each number of nodes within a need at which the job may have another block, and which so many of
// some blocks have. The blocks of required nodes are always among those.
func largerCounts[B any](s *shape, n need, blocks []B, tallyOf func(B) tally) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		if s.nextBlockAt(n.minNodes) > n.maxNodes {
			return
		}
		var taken int
		var nodes, all int64
		others := make([]int64, 0, len(blocks))
		for _, b := range blocks {
			t := tallyOf(b)
			all += t.nodes
			if t.required > 0 {
				taken, nodes = taken+1, nodes+t.nodes
			} else if t.nodes > 0 {
				others = append(others, t.nodes)
			}
		}
		slices.Sort(others)
		for wanted := s.nextBlockAt(n.minNodes); wanted <= min(n.maxNodes, all); wanted = s.nextBlockAt(wanted) {
			for most := s.limitOn(wanted).blocks; taken < most && len(others) > 0; taken++ {
				nodes, others = nodes+others[len(others)-1], others[:len(others)-1]
			}
			if nodes >= wanted && !yield(wanted) {
				return
			}
		}
	}
}

// groupsHolding returns the sizes of group that have at least so many blocks, in order, and last the zero that stands for any.
func (b *blocks) groupsHolding(count int) []int {
	first, _ := slices.BinarySearch(b.groups, count)
	return append(slices.Clone(b.groups[first:]), 0)
}

// boundToBlocks reports whether it matters to the job which of its nodes share a block.
func (s *shape) boundToBlocks() bool {
	return s.maxNodes > 1 && (s.segment > 0 || s.blockLimit.blocks > 0)
}

// readBlocks refuses what no state of the cluster's blocks would allow.
func (s *shape) readBlocks() *rpc.Failure {
	const never = rpc.Problem_PROBLEM_UNSATISFIABLE
	b := s.site.blocks
	switch {
	case b == nil && (s.resources.SegmentNodes > 0 || s.resources.SpreadSegments || s.resources.ConsolidateSegments):
		return never.Refuse(segmentField, "the job asks for segments, and the cluster has no blocks")
	case b == nil && s.resources.ExclusiveBlocks:
		return never.Refuse("spec.resources.exclusive_blocks", "the job asks for whole blocks, and the cluster has none")
	case s.resources.SegmentNodes == 0:
		return nil
	}
	if s.resources.ConsolidateSegments {
		s.segmentGroup = b.largestGroup()
	}
	largest := 0
	for block, members := range b.members {
		if len(members) > len(b.members[largest]) {
			largest = block
		}
	}
	if nodes := len(b.members[largest]); int64(s.resources.SegmentNodes) > int64(nodes) {
		return never.Refuse(segmentField, "a segment of %s is larger than any block: the largest, %s, has %d",
			count(s.resources.SegmentNodes, "node"), b.names[largest], nodes)
	}
	return nil
}

const segmentField = "spec.resources.segment_nodes"

// settleSegments leaves only numbers of nodes that make whole segments.
func (q *request) settleSegments() *rpc.Failure {
	if q.segment == 0 {
		return nil
	}
	least, most := q.wholeSegments(q.minNodes), q.maxNodes-q.maxNodes%q.segment
	switch {
	case least <= most:
		q.minNodes, q.maxNodes = least, most
		return nil
	case q.minNodes == q.maxNodes:
		return contradiction("segment_nodes", "the job has %s, which is not a multiple of its segment of %d", count(q.minNodes, "node"), q.segment)
	}
	return contradiction("segment_nodes", "the job can have from %d to %d nodes, and none of those is a multiple of its segment of %d", q.minNodes, q.maxNodes, q.segment)
}

// wholeSegments rounds a number of nodes up to whole segments, if the job has any.
func (q *request) wholeSegments(nodes int64) int64 {
	if q.segment == 0 {
		return nodes
	}
	return ceilDiv(nodes, q.segment) * q.segment
}

// settleBlockLimit holds the job to the fewest blocks, in the smallest group, that would run it if the cluster were empty.
// The offers are the empty cluster's, and suffice.
func (s *shape) settleBlockLimit(offers []offer) {
	b := s.site.blocks
	if s.segmentGroup > 0 {
		s.settleSegmentGroup(offers)
	}
	// The nodes that fill a job's counts are picked first, whatever their blocks.
	if b == nil || s.segment > 0 || s.maxNodes == 1 || s.countedNodes > 0 {
		return
	}
	inBlocks := slices.DeleteFunc(slices.Clone(offers), func(o offer) bool { return !b.has(o.node) })
	if len(inBlocks) == 0 {
		return
	}
	// That the nodes in no block could hold it all must not keep it out of the blocks.
	if s.suffice(inBlocks, s.lastingSwitchLimit()) {
		offers = inBlocks
	}
	least, size, blocks := int64(s.totals.Nodes), b.planned, 1
	if size > 0 {
		blocks = int(ceilDiv(least, size))
	} else {
		for _, block := range b.divide(inBlocks) {
			size = max(size, block.nodes)
		}
	}
	allows := func(blocks, group int) bool {
		s.blockLimit = blockLimit{blocks: blocks, group: group, least: least, size: size}
		return s.suffice(offers, s.lastingSwitchLimit())
	}
	if !allows(blocks, 0) {
		blocks += 1 + sort.Search(b.count()+1-blocks, func(more int) bool { return allows(blocks+1+more, 0) })
	}
	if !slices.ContainsFunc(b.groupsHolding(blocks), func(group int) bool { return allows(blocks, group) }) {
		s.blockLimit = blockLimit{} // The search is not complete, and it is known to fit without a limit.
		return
	}
	s.blockLimit.ranges = !s.resources.Contiguous && (s.wide || s.resources.MinNodes > 0 && s.resources.MaxNodes > s.resources.MinNodes)
}
