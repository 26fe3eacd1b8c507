package sched

import (
	"cmp"
	"slices"
	"sort"
)

// blockOffers is the offers of one block, in their order.
type blockOffers struct {
	branch
	block int32
}

// divide sorts offers into their blocks, and returns those that have any, in order.
func (b *blocks) divide(offers []offer) (divided []*blockOffers) {
	ends := make([]int32, b.count()+2)
	for _, o := range offers {
		ends[b.blockOf[o.node]+1]++
	}
	for block := 1; block < len(ends); block++ {
		ends[block] += ends[block-1]
	}
	sorted := make([]offer, len(offers))
	for _, o := range offers {
		end := &ends[b.blockOf[o.node]]
		sorted[*end] = o
		*end++
	}
	var start int32
	for block, end := range ends[:len(ends)-1] {
		if own := sorted[start:end:end]; len(own) > 0 {
			divided = append(divided, &blockOffers{branch{tally: sumOffers(own), offers: own}, int32(block)})
		}
		start = end
	}
	return divided
}

// pickInBlocks is pickInTopology for a job that is bound to blocks.
func (s *shape) pickInBlocks(offers []offer, how search) []offer {
	if !how.wide && how.minNodes == 1 && how.compact && len(offers) > 0 && how.metBy(offers[0].tally()) {
		return offers[:1]
	}
	w := &s.site.network
	if !w.hasSwitches() {
		return s.chooseInBlocks(offers, how)
	}
	var best choice
	for _, b := range w.branches(offers, how.need) {
		if how.compact || b.parent == noSwitch {
			best = best.or(s.rate(s.chooseInBlocks(offersOf(b.leaves), how), b.level, how))
		}
	}
	switch {
	case best.offers == nil && s.maySpan():
		return s.chooseInBlocks(offers, how)
	case how.switches > 0 && w.leavesOf(best.offers) > how.switches:
		return s.pickUnderFewLeaves(offers, how)
	}
	return best.offers
}

// leavesOf returns how many leaves some offers lie under.
func (w *network) leavesOf(offers []offer) int {
	leaves := map[int32]bool{}
	for _, o := range offers {
		leaves[w.leafOf[o.node]] = true
	}
	return len(leaves)
}

// pickUnderFewLeaves has the network search among leaves, and keeps to the blocks within each set that it tries. Far more
// sets fail for their blocks than would for their room, so that search has a budget.
func (s *shape) pickUnderFewLeaves(offers []offer, how search) []offer {
	outer := how
	outer.wide, outer.leafBudget = false, new(leastBlockBudget+blockBudgetPerNode*len(offers))
	outer.choose = func(n need, offers []offer) []offer {
		return s.chooseInBlocks(offers, search{need: n, choose: how.choose, compact: how.compact})
	}
	chosen := s.site.network.pick(offers, outer)
	if chosen == nil || !how.wide {
		return chosen
	}
	outer.wide, outer.leafBudget = true, new(leastBlockBudget+blockBudgetPerNode*len(offers))
	if wider := s.site.network.pick(offers, outer); wider != nil {
		return wider
	}
	return chosen
}

// choice is offers on which a job could run, and how good they are. The zero value is no choice.
type choice struct {
	offers []offer
	// Less is better in each. All but the last are zero unless the search is compact.
	shortfall int    // the nodes that a wide job could do with besides
	class     uint64 // of the worst offer
	broken    int    // blocks that were wholly free
	level     int    // of the switch that they are under
	cost      float64
}

func (s *shape) rate(offers []offer, level int, how search) choice {
	c := choice{offers: offers, cost: sumOfKeys(offers)}
	if !how.compact || offers == nil {
		return c
	}
	broken := map[int32]bool{}
	for _, o := range offers {
		c.class = max(c.class, o.key&^keyOptional>>keyClassShift)
		if o.key&keyWholeBlock == keyWholeBlock {
			broken[s.site.blocks.blockOf[o.node]] = true
		}
	}
	if how.wide {
		c.shortfall = int(how.maxNodes) - len(offers)
	}
	c.broken, c.level, c.cost = len(broken), level, c.cost/float64(len(offers))
	return c
}

// or returns the better of two choices, or the first of two equal ones.
func (c choice) or(d choice) choice {
	order := cmp.Or(cmp.Compare(d.shortfall, c.shortfall), cmp.Compare(d.class, c.class), cmp.Compare(d.broken, c.broken),
		cmp.Compare(d.level, c.level), cmp.Compare(d.cost, c.cost))
	if c.offers == nil || d.offers != nil && order < 0 {
		return d
	}
	return c
}

// chooseInBlocks is search.choose within the job's segments or its limit on blocks, whatever the switches.
func (s *shape) chooseInBlocks(offers []offer, how search) []offer {
	if !how.metBy(sumOffers(offers)) {
		return nil
	}
	divided := s.site.blocks.divide(offers)
	if s.segment > 0 {
		return s.chooseSegmentsInGroup(divided, how)
	}
	chosen := s.chooseWithinLimit(divided, how)
	if chosen == nil {
		chosen = s.chooseMoreBlocks(divided, how)
	}
	if chosen == nil || !how.wide {
		return chosen
	}
	return s.widenWithinLimit(divided, how, chosen)
}

// chooseMoreBlocks is for a job whose fewest nodes are not free within their limit. Within its range it may take more, in more blocks.
func (s *shape) chooseMoreBlocks(divided []*blockOffers, how search) []offer {
	for nodes := range largerCounts(s, how.need, divided, func(b *blockOffers) tally { return b.tally }) {
		how.minNodes = nodes
		if chosen := s.chooseWithinLimit(divided, how); chosen != nil {
			return chosen
		}
	}
	return nil
}

// widenWithinLimit returns the choice with the most nodes, given one with the fewest. More nodes are harder to find, until
// they are so many that the job may have another block.
func (s *shape) widenWithinLimit(divided []*blockOffers, how search, chosen []offer) []offer {
	inLargest := []int64{0} // the nodes in so many of the largest blocks
	for i, b := range slices.SortedFunc(slices.Values(divided), func(x, y *blockOffers) int { return cmp.Compare(y.nodes, x.nodes) }) {
		inLargest = append(inLargest, inLargest[i]+b.nodes)
	}
	with := func(nodes int64) []offer {
		if inLargest[min(len(divided), s.limitOn(nodes).blocks)] < nodes {
			return nil
		}
		how.minNodes = nodes
		return s.chooseWithinLimit(divided, how)
	}
	size := s.blockLimit.size
	for most := min(how.maxNodes, inLargest[len(divided)]); most > int64(len(chosen)); {
		least := max(int64(len(chosen)), (most-1)/size*size) + 1
		if with(least) != nil {
			return with(least + int64(sort.Search(int(most-least), func(more int) bool { return with(least+int64(more)+1) == nil })))
		}
		most = least - 1
	}
	return chosen
}

// chooseWithinLimit returns the best choice in any group of blocks.
func (s *shape) chooseWithinLimit(divided []*blockOffers, how search) []offer {
	limit, b := s.limitOn(how.minNodes), s.site.blocks
	if limit.blocks == 1 {
		return newBlockSearch(how).among(divided, 1)
	}
	var best choice
	for _, group := range b.inGroups(divided, limit.group) {
		if how.compact {
			begun := slices.DeleteFunc(slices.Clone(group), func(b *blockOffers) bool { return b.offers[0].key&keyWholeBlock == keyWholeBlock })
			best = best.or(s.rate(newBlockSearch(how).among(begun, limit.blocks), 0, how))
		}
		best = best.or(s.rate(newBlockSearch(how).among(group, limit.blocks), 0, how))
	}
	return best.offers
}

// inGroups cuts the offers of some blocks into the groups of a size.
func (b *blocks) inGroups(divided []*blockOffers, size int) (groups [][]*blockOffers) {
	for len(divided) > 0 {
		end := 1
		for end < len(divided) && b.groupOf(divided[end].block, size) == b.groupOf(divided[0].block, size) {
			end++
		}
		groups, divided = append(groups, divided[:end]), divided[end:]
	}
	return groups
}

// blockSearch looks for a few blocks that hold a job. It takes the blocks of required nodes, then the largest, the best
// of equal ones first, and last the best that completes the job.
// It goes back on those only if they have their room in too many small parts.
type blockSearch struct {
	search
	budget int // offers and blocks that it may still look at in vain
}

// A blockSearch has a budget of the first, and the second for each node that it may choose from.
const leastBlockBudget, blockBudgetPerNode = 4096, 16

func newBlockSearch(how search) *blockSearch { return &blockSearch{how, leastBlockBudget} }

// among returns offers in at most so many of some blocks, or nil.
func (q *blockSearch) among(divided []*blockOffers, most int) []offer {
	var taken, others []*branch
	var sum tally
	meanKeys := map[*branch]float64{} // They matter only if it takes a block before its last.
	for _, b := range divided {
		q.budget += blockBudgetPerNode * int(b.nodes)
		if b.required > 0 {
			taken, sum = append(taken, &b.branch), sum.plus(b.tally)
		} else {
			others = append(others, &b.branch)
		}
		if most > 1 {
			meanKeys[&b.branch] = meanKey(b.offers)
		}
	}
	if len(taken) > most || sum.required < q.required {
		return nil
	}
	if q.metBy(sum) {
		if chosen := q.choose(q.need, offersOf(taken)); chosen != nil {
			return chosen
		}
	}
	slices.SortStableFunc(others, func(x, y *branch) int {
		return cmp.Or(cmp.Compare(q.partUnder(y), q.partUnder(x)), cmp.Compare(meanKeys[x], meanKeys[y]), cmp.Compare(x.offers[0].key, y.offers[0].key))
	})
	// Most searches never go back, so a job of many blocks is spared the checks of all but its last steps.
	greedy, largest := sum, 0
	for ; largest < min(len(others), most-len(taken))-1 && !q.metBy(greedy.plus(others[largest].tally)); largest++ {
		greedy = greedy.plus(others[largest].tally)
	}
	if largest > 1 {
		if chosen := q.extend(slices.Concat(taken, others[:largest]), greedy, others[largest:], 1); chosen != nil {
			return chosen
		}
	}
	return q.extend(taken, sum, others, most-len(taken))
}

func meanKey(offers []offer) float64 { return sumOfKeys(offers) / float64(len(offers)) }

// extend adds at most so many of the other blocks to those that are taken, which have this sum and are not enough.
func (q *blockSearch) extend(taken []*branch, sum tally, others []*branch, more int) []offer {
	if more == 0 || !q.metBy(sum.plus(largestSum(others, more, func(b *branch) tally { return b.tally }))) {
		return nil
	}
	for _, last := range q.completing(sum, others) {
		offers := offersOf(append(slices.Clip(taken), last))
		if chosen := q.choose(q.need, offers); chosen != nil {
			return chosen
		}
		q.budget -= len(offers)
		if q.budget < 0 {
			return nil
		}
	}
	for i := 0; more > 1 && i < len(others) && q.budget >= 0; i++ {
		if chosen := q.extend(append(slices.Clip(taken), others[i]), sum.plus(others[i].tally), others[i+1:], more-1); chosen != nil {
			return chosen
		}
		q.budget -= len(others)
	}
	return nil
}

// completing returns the blocks that bring a sum up to the need, by the mean key of the offers that this takes.
func (q *blockSearch) completing(sum tally, others []*branch) (completing []*branch) {
	costs := map[*branch]float64{}
	for _, b := range others {
		if !q.metBy(sum.plus(b.tally)) {
			continue
		}
		cost, taken := 0.0, 0
		for with := sum; taken == 0 || !q.metBy(with); taken++ {
			with, cost = with.plus(b.offers[taken].tally()), cost+float64(b.offers[taken].key&^keyOptional)
		}
		completing, costs[b] = append(completing, b), cost/float64(taken)
	}
	slices.SortStableFunc(completing, func(x, y *branch) int { return cmp.Compare(costs[x], costs[y]) })
	return completing
}

// largestSum returns, in each respect, the most that so many of some blocks add up to.
func largestSum[B any](blocks []B, count int, tallyOf func(B) tally) tally {
	memory := make([]int64, min(count, len(blocks)))
	largest := func(measure func(tally) int64) (sum int64) {
		clear(memory)
		top := newHeap(memory, func(a, b int64) bool { return a < b })
		for _, b := range blocks {
			if value := measure(tallyOf(b)); value > top.top() {
				sum += value - top.top()
				top.replace(value)
			}
		}
		return sum
	}
	return tally{
		largest(func(t tally) int64 { return t.nodes }), largest(func(t tally) int64 { return t.tasks }),
		largest(func(t tally) int64 { return t.gpus }), largest(func(t tally) int64 { return t.required }),
	}
}
