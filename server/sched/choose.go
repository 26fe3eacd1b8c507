package sched

import (
	"slices"
	"sort"
)

// tally is a sum of offers.
type tally struct{ nodes, tasks, gpus, required int64 }

func (o offer) tally() tally {
	t := tally{nodes: 1, tasks: int64(o.tasks), gpus: int64(o.gpus)}
	if o.required() {
		t.required = 1
	}
	return t
}

func (t tally) plus(u tally) tally {
	return tally{t.nodes + u.nodes, t.tasks + u.tasks, t.gpus + u.gpus, t.required + u.required}
}

func (t tally) minus(u tally) tally {
	return tally{t.nodes - u.nodes, t.tasks - u.tasks, t.gpus - u.gpus, t.required - u.required}
}

func sumOffers(offers []offer) (sum tally) {
	for _, o := range offers {
		sum = sum.plus(o.tally())
	}
	return sum
}

// sumOfKeys returns what some offers cost together.
func sumOfKeys(offers []offer) (cost float64) {
	for _, o := range offers {
		cost += float64(o.key &^ keyOptional)
	}
	return cost
}

// metBy reports whether offers add up to enough. They may still be too many nodes.
func (n need) metBy(t tally) bool {
	return t.nodes >= n.minNodes && t.tasks >= n.tasks && t.gpus >= n.gpus && t.required >= n.required
}

// choose returns the earliest offers that meet the need, or nil. The required ones must come first.
func (n need) choose(offers []offer) []offer {
	var sum tally
	for i, o := range offers {
		if int64(i) == n.maxNodes {
			return n.trade(offers)
		}
		sum = sum.plus(o.tally())
		if n.metBy(sum) {
			return offers[:i+1]
		}
	}
	return nil
}

// trade is for when the first maxNodes offers are too small. It swaps the smallest for later, larger
// ones until they are enough. With both tasks and GPUs to spread, "larger" has three meanings to try.
func (n need) trade(offers []offer) []offer {
	if n.required == n.maxNodes || !n.metBy(sumOffers(offers)) {
		return nil
	}
	var measures [][2]int64
	switch {
	case n.gpus == 0:
		measures = [][2]int64{{1, 0}}
	case n.tasks > 0:
		measures = [][2]int64{{n.gpus, n.tasks}, {unbounded, 1}, {1, unbounded}}
	default:
		measures = [][2]int64{{0, 1}}
	}
	for _, weights := range measures {
		smaller := func(a, b offer) bool {
			return int64(a.tasks-b.tasks)*weights[0]+int64(a.gpus-b.gpus)*weights[1] < 0
		}
		chosen := slices.Clone(offers[:n.maxNodes])
		sum, optional := sumOffers(chosen), newHeap(chosen[n.required:], smaller)
		for _, o := range offers[n.maxNodes:] {
			if !smaller(optional.top(), o) {
				continue
			}
			sum = sum.minus(optional.top().tally()).plus(o.tally())
			optional.replace(o)
			if n.metBy(sum) {
				sortOffers(chosen)
				return chosen
			}
		}
	}
	return nil
}

// chooseSnug is choose for a job that starts now. Its last few tasks go to the tightest node of their
// class that holds them, rather than breaking into an empty one.
func (n need) chooseSnug(offers []offer) []offer {
	chosen := n.choose(offers)
	last := len(chosen) - 1
	if last < 1 || n.tasks == 0 || n.gpus > 0 || chosen[last] != offers[last] || chosen[last].required() {
		return chosen
	}
	left, best := n.tasks-sumOffers(chosen[:last]).tasks, chosen[last]
	for _, o := range offers[last+1:] {
		if o.key>>keyClassShift != best.key>>keyClassShift || int64(o.tasks) < left {
			break
		}
		if o.tasks < best.tasks && !slices.Contains(chosen, o) {
			best = o
		}
	}
	return append(slices.Clone(chosen[:last]), best)
}

// chooseSparing is choose for a reserved start. It spreads the tasks over resources that are busy now,
// and takes idle ones only for the rest.
func (n need) chooseSparing(offers []offer) []offer {
	if n.tasks == 0 || n.gpus > 0 {
		return n.choose(offers)
	}
	short := n.tasks
	for _, o := range offers {
		short -= int64(o.spare)
	}
	trimmed := make([]offer, 0, len(offers))
	for _, o := range offers {
		more := min(max(short, 0), int64(o.tasks-o.spare))
		if o.spare == 0 && (o.required() || int64(len(trimmed)) < n.minNodes) {
			more = max(more, 1)
		}
		short -= more
		o.tasks = o.spare + int32(more)
		if o.tasks > 0 {
			trimmed = append(trimmed, o)
		}
	}
	if chosen := n.choose(trimmed); chosen != nil {
		return chosen
	}
	return n.choose(offers)
}

// spread lowers chosen offers to what each node gets. The first nodes are filled, as in Slurm, and
// every node keeps one task and one of the GPUs.
func (n need) spread(chosen []offer) {
	if n.even && n.tasks > 0 {
		levelTasks(chosen, n.tasks)
	}
	tasks, gpus := n.tasks, n.gpus
	for i := range chosen {
		o, later := &chosen[i], int64(len(chosen)-i-1)
		if n.tasks > 0 {
			o.tasks = int32(min(int64(o.tasks), tasks-later))
			tasks -= int64(o.tasks)
		}
		o.gpus = int32(max(0, min(int64(o.gpus), gpus-later)))
		gpus -= int64(o.gpus)
	}
}

// levelTasks lowers offers that hold so many tasks until they hold just those, as evenly as they can.
func levelTasks(offers []offer, tasks int64) {
	upTo := func(level int32) (sum int64) {
		for _, o := range offers {
			sum += int64(min(o.tasks, level))
		}
		return sum
	}
	level := int32(sort.Search(int(tasks), func(level int) bool { return upTo(int32(level)+1) > tasks }))
	above := tasks - upTo(level)
	for i := range offers {
		if o := &offers[i]; o.tasks > level {
			o.tasks = level + int32(min(above, 1))
			above = max(0, above-1)
		}
	}
}

// search says how to pick among offers.
type search struct {
	need
	choose   func(need, []offer) []offer
	switches int  // the most leaves, or zero for any number
	compact  bool // look for the lowest switch and the fewest leaves, rather than the lowest keys
	wide     bool
	unranked bool // any choice will do

	counts []featureCount // that the job's nodes must fill

	leafBudget *int // if set, how many offers the search among leaves may still try in vain
}

// pick returns the offers that the job takes, or nil. They must be sorted.
func (s *shape) pick(offers []offer, how search) []offer {
	if s.preference != nil {
		if chosen := s.pickPreferred(offers, how); chosen != nil {
			return chosen
		}
	}
	if untried := slices.IndexFunc(offers, func(o offer) bool { return o.key&keyFailed != 0 }); untried > 0 {
		if chosen := s.pickConnected(offers[:untried], how); chosen != nil {
			return chosen
		}
	}
	if chosen := s.pickConnected(offers, how); chosen != nil || s.tasks == 0 || s.gpus == 0 || !s.metBy(sumOffers(offers)) {
		return chosen
	}
	// Whether trade finds room for both tasks and GPUs depends on the order of the offers. Admission saw them by node.
	byNode := slices.Clone(offers)
	for i := range byNode {
		byNode[i].key &= keyOptional
	}
	sortOffers(byNode)
	return s.pickAny(byNode, how.switches)
}

// pickConnected returns offers that meet all that the job needs of its nodes together, or nil.
func (s *shape) pickConnected(offers []offer, how search) []offer {
	if s.terms != nil {
		return s.pickOnTerms(offers, how)
	}
	return s.pickInTopology(offers, how)
}

// pickInTopology keeps to the job's blocks, and to one fabric unless that fails and the job may span them.
func (s *shape) pickInTopology(offers []offer, how search) []offer {
	if s.boundToBlocks() {
		return s.pickInBlocks(offers, how)
	}
	if s.site.network.hasSwitches() && s.maxNodes > 1 {
		if chosen := s.site.network.pick(offers, how); chosen != nil || !s.maySpan() {
			return chosen
		}
	}
	if how.wide {
		how.minNodes = max(how.minNodes, min(how.maxNodes, int64(len(offers))))
	}
	return how.choose(how.need, offers)
}

func (s *shape) maySpan() bool {
	return s.site.Config.GetTopology().GetSpanFabrics() && s.resources.MaxSwitches == 0
}

// suffice reports whether the job could run on some of these offers, which it may reorder.
func (s *shape) suffice(offers []offer, switches int) bool { return s.pickAny(offers, switches) != nil }

// pickAny returns some offers on which the job could run, or nil. They need not be ranked, and it may reorder them.
func (s *shape) pickAny(offers []offer, switches int) []offer {
	if !s.metBy(sumOffers(offers)) {
		return nil
	}
	if s.required > 0 {
		sortOffers(offers)
	}
	return s.pickConnected(offers, search{need: s.need, choose: need.choose, switches: switches, unranked: true})
}
