package sched

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/rpc/limits"
)

// featureCount asks for so many nodes of a set. No node counts for two.
type featureCount struct {
	set   nodeSet
	text  string
	nodes int64
}

// pickCounted picks the nodes for a job's counts, and then its other nodes as if it had named those. It keeps to one
// fabric, unless that fails and the job may span them.
func (s *shape) pickCounted(offers []offer, how search) []offer {
	w := &s.site.network
	if !w.hasSwitches() {
		return s.pickAroundCounts(offers, how)
	}
	sorted := slices.Clone(offers)
	sortOffers(sorted)
	var best choice
	for _, b := range w.branches(sorted, how.need) {
		if b.parent != noSwitch {
			continue
		}
		chosen := s.pickAroundCounts(offersOf(b.leaves), how)
		fabric := choice{offers: chosen, cost: sumOfKeys(chosen)}
		if how.wide {
			fabric.shortfall = int(how.maxNodes) - len(chosen)
		}
		best = best.or(fabric)
	}
	if best.offers == nil && s.maySpan() {
		return s.pickAroundCounts(offers, how)
	}
	return best.offers
}

// pickAroundCounts fills the counts with the best ranked offers. If the job then has too little room, it fills them with
// the largest, which leaves it the most that any choice would.
func (s *shape) pickAroundCounts(offers []offer, how search) []offer {
	sizes := []func(offer) int64{func(offer) int64 { return 0 }}
	if how.tasks > 0 {
		sizes = append(sizes, func(o offer) int64 { return int64(o.tasks)<<8 + int64(o.gpus) })
	}
	if how.gpus > 0 {
		sizes = append(sizes, func(o offer) int64 { return int64(o.gpus)<<32 + int64(o.tasks) })
	}
	for _, size := range sizes {
		trial := slices.Clone(offers)
		slices.SortStableFunc(trial, func(x, y offer) int {
			return cmp.Or(cmp.Compare(x.key&keyOptional, y.key&keyOptional), cmp.Compare(size(y), size(x)))
		})
		if !requireForCounts(trial, how.counts) {
			return nil
		}
		around := how
		around.required = sumOffers(trial).required
		around.minNodes = max(how.minNodes, around.required)
		if around.required > how.maxNodes {
			return nil
		}
		sortOffers(trial)
		if chosen := s.pickInTopology(trial, around); chosen != nil {
			return chosen
		}
	}
	return nil
}

// requireForCounts makes required the earliest offers that fill some counts, and reports whether they are filled.
func requireForCounts(offers []offer, counts []featureCount) bool {
	m := matching{room: make([]int64, len(counts)), members: make([][]kindCount, len(counts)), full: map[countSet]bool{}}
	var missing int64
	for i, counted := range counts {
		m.room[i], missing = counted.nodes, missing+counted.nodes
	}
	for i := 0; i < len(offers) && missing > 0; i++ {
		var kind countSet
		for j, counted := range counts {
			if counted.set.has(offers[i].node) {
				kind |= 1 << j
			}
		}
		if m.add(kind) {
			offers[i].key &^= keyOptional
			missing--
		}
	}
	return missing == 0
}

// countSet has a bit for each of a job's counts. The kind of a node is the counts that it could be for.
type countSet uint16

const _ countSet = 1<<limits.ConstraintCounts - 1 // Each count has a bit.

// matching assigns nodes to counts. It knows nodes only by their kinds, so that its cost does not grow with their number.
type matching struct {
	room    []int64       // by count
	members [][]kindCount // by count
	full    map[countSet]bool
	visited countSet
}

type kindCount struct {
	kind  countSet
	nodes int64
}

// add assigns one more node, and reports whether it could. It may move earlier ones to other counts, but never drops one.
func (m *matching) add(kind countSet) bool {
	if m.full[kind] {
		return false
	}
	m.visited = 0
	added := m.place(kind)
	m.full[kind] = !added
	return added
}

func (m *matching) place(kind countSet) bool {
	for i := range m.room {
		bit := countSet(1) << i
		if kind&bit == 0 || m.visited&bit != 0 {
			continue
		}
		m.visited |= bit
		if m.room[i] == 0 && !m.moveOneFrom(i) {
			continue
		}
		m.room[i]--
		if at := slices.IndexFunc(m.members[i], func(member kindCount) bool { return member.kind == kind }); at >= 0 {
			m.members[i][at].nodes++
		} else {
			m.members[i] = append(m.members[i], kindCount{kind, 1})
		}
		return true
	}
	return false
}

// moveOneFrom makes room in a count, and reports whether it could.
func (m *matching) moveOneFrom(count int) bool {
	for at, member := range m.members[count] {
		if member.nodes > 0 && m.place(member.kind) {
			m.members[count][at].nodes--
			m.room[count]++
			return true
		}
	}
	return false
}
