package sched

import (
	"slices"
	"sort"

	"github.com/quorate/quorate/rpc"
)

// setTerms is what a job asks of its nodes as a set, beyond their sum, their switches and their blocks. Most jobs have
// none, and pay only for a test of a nil pointer.
//
// Each term narrows the offers or the need, and hands on to the next: pickOnTerms, pickFewest, pickAllowedCount, and
// last pickArranged.
type setTerms struct {
	options []featureOption // if there are any, all its nodes are of one of these
	counts  []featureCount
	instead []featureOption // its preference, if that frees it of the two above

	nodeCounts []int64 // if there are any, it has one of these numbers of nodes; in order
	fewest     bool
	contiguous bool
}

// setTerms returns the terms of a shape that is being compiled, so that one can be added.
func (s *shape) setTerms() *setTerms {
	if s.terms == nil {
		s.terms = new(setTerms)
	}
	return s.terms
}

// bytes is about what the terms, which may be nil, keep in memory.
func (t *setTerms) bytes(perSet int) int {
	if t == nil {
		return 0
	}
	return perSet*(len(t.options)+len(t.counts)) + 8*cap(t.nodeCounts)
}

// readSetTerms adds the terms that are not about features, once the request is settled.
func (s *shape) readSetTerms() *rpc.Failure {
	r := s.resources
	switch {
	case r.Contiguous && r.SegmentNodes > 0:
		return contradiction("contiguous", "--contiguous cannot go with --segment")
	case s.countedNodes > 0 && (r.Contiguous || r.SegmentNodes > 0 || r.MaxSwitches > 0):
		return contradiction("constraint", "counts in a constraint cannot go with --contiguous, --segment or --switches")
	}
	if failure := s.settleNodeCounts(); failure != nil {
		return failure
	}
	if r.Contiguous && s.maxNodes > 1 {
		s.setTerms().contiguous = true
	}
	if r.FewestNodes && s.minNodes < s.maxNodes {
		s.setTerms().fewest = true
	}
	return nil
}

// settleNodeCounts keeps those of the job's numbers of nodes that the rest of its request allows, and bounds it by them.
func (s *shape) settleNodeCounts() *rpc.Failure {
	if len(s.resources.NodeCounts) == 0 {
		return nil
	}
	var allowed []int64
	for _, listed := range s.resources.NodeCounts {
		if nodes := int64(listed); s.minNodes <= nodes && nodes <= s.maxNodes && s.wholeSegments(nodes) == nodes {
			allowed = append(allowed, nodes)
		}
	}
	if allowed == nil {
		return contradiction("node_counts", "the job's other options call for %s, and none of the numbers that --nodes lists fits", s.nodeRange())
	}
	s.minNodes, s.maxNodes = allowed[0], allowed[len(allowed)-1]
	s.setTerms().nodeCounts = allowed
	return nil
}

// allowedNodes rounds a number of nodes up to one that the job may have. Past the last, it rounds only to whole segments.
func (s *shape) allowedNodes(nodes int64) int64 {
	if s.terms != nil {
		if i, _ := slices.BinarySearch(s.terms.nodeCounts, nodes); i < len(s.terms.nodeCounts) {
			return s.terms.nodeCounts[i]
		}
	}
	return s.wholeSegments(nodes)
}

// pickOnTerms is pickConnected for a job with terms. Of a matching OR, a job that starts now takes the first option that
// holds it. A reserved start or a preemption takes the one that costs others least.
func (s *shape) pickOnTerms(offers []offer, how search) []offer {
	counted := how
	counted.counts = s.terms.counts
	if s.terms.options == nil {
		return s.pickFewest(offers, counted)
	}
	if chosen := s.pickOption(s.terms.options, offers, counted); chosen != nil {
		return chosen
	}
	return s.pickOption(s.terms.instead, offers, how)
}

func (s *shape) pickOption(options []featureOption, offers []offer, how search) []offer {
	var best choice
	index := s.indexOffers(offers)
	for _, option := range options {
		within := index.within(option.set)
		if !how.metBy(sumOffers(within)) {
			continue
		}
		chosen := s.pickFewest(within, how)
		if chosen != nil && (how.compact || how.unranked) {
			return chosen
		}
		best = best.or(choice{offers: chosen, cost: sumOfKeys(chosen)})
	}
	return best.offers
}

// offerIndex finds the offers of a set of nodes in a time that grows with the set, so that many small options cost no more
// than one large one.
type offerIndex struct {
	offers []offer
	places []int32 // by node, counted from one
}

func (s *shape) indexOffers(offers []offer) offerIndex {
	index := offerIndex{offers, make([]int32, len(s.site.nodes))}
	for i, o := range offers {
		index.places[o.node] = int32(i + 1)
	}
	return index
}

// within returns a copy of the offers of some nodes, in their order.
func (x offerIndex) within(nodes nodeSet) []offer {
	var places []int32
	for node := range nodes.all() {
		if place := x.places[node]; place > 0 {
			places = append(places, place)
		}
	}
	slices.Sort(places)
	offers := make([]offer, len(places))
	for i, place := range places {
		offers[i] = x.offers[place-1]
	}
	return offers
}

// sumWithin returns the sum of the offers of some nodes.
func sumWithin(offers []offer, nodes nodeSet) (sum tally) {
	for _, o := range offers {
		if nodes.has(o.node) {
			sum = sum.plus(o.tally())
		}
	}
	return sum
}

// pickFewest bisects for the fewest nodes that hold a job which asks for that, even if better ranked ones are left out.
func (s *shape) pickFewest(offers []offer, how search) []offer {
	chosen := s.pickAllowedCount(offers, how)
	if !s.terms.fewest || how.unranked {
		return chosen
	}
	for least := how.minNodes; least < int64(len(chosen)); {
		how.maxNodes = max(how.required, (least+int64(len(chosen))-1)/2)
		if fewer := s.pickAllowedCount(offers, how); fewer != nil && len(fewer) < len(chosen) {
			chosen = fewer
		} else {
			least = how.maxNodes + 1
		}
	}
	return chosen
}

// pickAllowedCount keeps a job to the numbers of nodes that it lists. It asks what the job would get of the whole range,
// and tries the listed numbers beside that.
func (s *shape) pickAllowedCount(offers []offer, how search) []offer {
	allowed := s.terms.nodeCounts
	if allowed == nil {
		return s.pickArranged(offers, how)
	}
	above := func(nodes int64) int {
		return sort.Search(len(allowed), func(i int) bool { return allowed[i] > nodes })
	}
	allowed = allowed[:above(min(how.maxNodes, int64(len(offers))))]
	allowed = allowed[above(max(how.minNodes, how.required)-1):]
	for len(allowed) > 0 {
		how.minNodes, how.maxNodes = allowed[0], allowed[len(allowed)-1]
		chosen := s.pickArranged(offers, how)
		if chosen == nil {
			return nil
		}
		next, listed := slices.BinarySearch(allowed, int64(len(chosen)))
		if listed {
			return chosen
		}
		if how.wide {
			allowed = allowed[:next]
			continue
		}
		below := how
		below.minNodes, below.maxNodes = allowed[next-1], allowed[next-1]
		if chosen := s.pickArranged(offers, below); chosen != nil {
			return chosen
		}
		allowed = allowed[next:]
	}
	return nil
}

func (s *shape) pickArranged(offers []offer, how search) []offer {
	switch {
	case !how.metBy(sumOffers(offers)):
		return nil
	case how.counts != nil:
		return s.pickCounted(offers, how)
	case s.terms.contiguous:
		return s.pickContiguous(offers, how)
	}
	return s.pickInTopology(offers, how)
}

// termSums is what a sweep knows of a job's terms: the sum of the offers in each of their sets of nodes.
type termSums struct{ options, counts, instead []tally }

func (t *termSums) begin(terms *setTerms) {
	t.options, t.counts, t.instead = make([]tally, len(terms.options)), make([]tally, len(terms.counts)), make([]tally, len(terms.instead))
}

// add notes by how much a node's offer has changed.
func (t *termSums) add(terms *setTerms, node int32, change tally) {
	addTo := func(sum *tally, set nodeSet) {
		if set.has(node) {
			*sum = sum.plus(change)
		}
	}
	for i, option := range terms.options {
		addTo(&t.options[i], option.set)
	}
	for i, counted := range terms.counts {
		addTo(&t.counts[i], counted.set)
	}
	for i, option := range terms.instead {
		addTo(&t.instead[i], option.set)
	}
}

// haveFeatures reports whether the sums leave room for a job's options and counts.
func (t *termSums) haveFeatures(d *demand) bool {
	if slices.ContainsFunc(t.instead, d.metBy) {
		return true
	}
	for i, sum := range t.counts {
		if sum.nodes < d.terms.counts[i].nodes {
			return false
		}
	}
	return len(t.options) == 0 || slices.ContainsFunc(t.options, d.metBy)
}
