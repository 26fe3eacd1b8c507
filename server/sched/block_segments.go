package sched

import (
	"cmp"
	"slices"
)

// segmentsIn returns how many of the job's segments so many nodes of one block make.
func (q *request) segmentsIn(nodes int64) int64 {
	if q.spreadSegments {
		return min(1, nodes/q.segment)
	}
	return nodes / q.segment
}

// chooseSegmentsInGroup returns the best choice in any one group of blocks, if the job is held to one.
func (s *shape) chooseSegmentsInGroup(divided []*blockOffers, how search) []offer {
	if s.segmentGroup == 0 {
		return s.chooseSegments(divided, how)
	}
	var best choice
	for _, group := range s.site.blocks.inGroups(divided, s.segmentGroup) {
		best = best.or(s.rate(s.chooseSegments(group, how), 0, how))
	}
	return best.offers
}

// settleSegmentGroup holds a job that consolidates its segments to the smallest group of blocks that would run it if the
// cluster were empty. The offers are the empty cluster's, and suffice in the largest.
func (s *shape) settleSegmentGroup(offers []offer) {
	for _, s.segmentGroup = range slices.Concat([]int{1}, s.site.blocks.groups) {
		if s.suffice(offers, s.lastingSwitchLimit()) {
			return
		}
	}
}

// chooseSegments cuts each block's offers into segments, and chooses among those as if each were one node.
func (s *shape) chooseSegments(divided []*blockOffers, how search) []offer {
	chosen := s.takeSegments(divided, how)
	// The best offers of a block may be too small together, where its largest are not.
	for _, size := range []struct {
		wanted int64
		of     func(offer) int32
	}{{how.tasks, func(o offer) int32 { return o.tasks }}, {how.gpus, func(o offer) int32 { return o.gpus }}} {
		if chosen != nil || size.wanted == 0 {
			continue
		}
		for _, b := range divided {
			slices.SortStableFunc(b.offers[b.required:], func(x, y offer) int { return cmp.Compare(size.of(y), size.of(x)) })
		}
		chosen = s.takeSegments(divided, how)
	}
	if chosen == nil {
		return nil
	}
	sortOffers(chosen)
	all := how.need
	all.minNodes, all.maxNodes = int64(len(chosen)), int64(len(chosen))
	return how.choose(all, chosen)
}

// takeSegments returns the offers of the best segments that meet the need, or nil. Required offers come first in their block.
func (s *shape) takeSegments(divided []*blockOffers, how search) (chosen []offer) {
	var segments [][]offer
	var sums []offer // of each segment, which they have as their node
	n := need{minNodes: ceilDiv(how.minNodes, s.segment), maxNodes: how.maxNodes / s.segment, tasks: how.tasks, gpus: how.gpus}
	var required int64
	for _, b := range divided {
		for segment := range slices.Chunk(b.offers[:s.segmentsIn(b.nodes)*s.segment], int(s.segment)) {
			sum, key := sumOffers(segment), segment[len(segment)-1].key
			switch {
			case sum.required > 0:
				key, n.required, required = 0, n.required+1, required+sum.required
			case s.exclusiveBlocks: // It fills one block before it takes another.
				key = b.offers[0].key | keyOptional
			}
			size := offerSize{tasks: int32(min(sum.tasks, unbounded)), gpus: int32(min(sum.gpus, unbounded))}
			sums, segments = append(sums, offer{key, int32(len(segments)), size}), append(segments, segment)
		}
	}
	if required < how.required || n.required > n.maxNodes || n.minNodes > n.maxNodes {
		return nil
	}
	if how.wide {
		n.minNodes = max(n.minNodes, min(n.maxNodes, int64(len(sums))))
	}
	sortOffers(sums)
	for _, sum := range n.choose(sums) {
		chosen = append(chosen, segments[sum.node]...)
	}
	return chosen
}
