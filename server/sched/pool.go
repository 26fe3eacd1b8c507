package sched

import (
	"iter"
	"math/bits"
	"slices"

	"github.com/quorate/quorate/config/hostlist"
)

// nodeSet has a bit for each node of a site. A nil one is empty.
type nodeSet []uint64

func newNodeSet(nodes int) nodeSet { return make(nodeSet, (nodes+63)/64) }

func (s nodeSet) add(node int32)      { s[node>>6] |= 1 << (node & 63) }
func (s nodeSet) remove(node int32)   { s[node>>6] &^= 1 << (node & 63) }
func (s nodeSet) has(node int32) bool { return s != nil && s[node>>6]&(1<<(node&63)) != 0 }

// all yields the nodes in order.
func (s nodeSet) all() iter.Seq[int32] {
	return func(yield func(int32) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(int32(i<<6 + bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}

func (s nodeSet) addAll(other nodeSet) {
	for i, word := range other {
		s[i] |= word
	}
}

func (s nodeSet) keepOnly(other nodeSet) {
	for i, word := range other {
		s[i] &= word
	}
}

func (s nodeSet) overlaps(other nodeSet) bool {
	for i, word := range other {
		if s[i]&word != 0 {
			return true
		}
	}
	return false
}

func (s nodeSet) hasAll(other nodeSet) bool {
	for i, word := range other {
		if word&^s[i] != 0 {
			return false
		}
	}
	return true
}

// pool is the nodes of a partition that could each hold a part of some shape if they were empty.
// Shapes with the same nodes share a pool, and so what a pass learns about it.
type pool struct {
	queue queueID
	nodes []int32
	set   nodeSet

	key   string // in the shapeCache
	users int    // shapes there
}

// queueID is a set of jobs that share the partition's number of reserved starts. Jobs that wait for
// an advance reservation have their own.
type queueID struct{ partition, reservation string }

func (s *site) setOf(nodes []int32) nodeSet {
	set := newNodeSet(len(s.nodes))
	for _, node := range nodes {
		set.add(node)
	}
	return set
}

// find returns the nodes of these names in order, and the first name that is not a node's.
func (s *site) find(names []string) (nodes []int32, unknown string) {
	for _, name := range names {
		if machine := s.Machine(name); machine != nil {
			nodes = append(nodes, int32(machine.Index))
		} else if unknown == "" {
			unknown = name
		}
	}
	slices.Sort(nodes)
	return slices.Clone(slices.Compact(nodes)), unknown
}

// findList is find for a host list that was checked before it was stored.
func (s *site) findList(list string) (nodes []int32, unknown string) {
	names, err := hostlist.Expand(list)
	if err != nil {
		return nil, list
	}
	return s.find(names)
}

func (s *site) hostList(nodes []int32) string {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = s.Machines[node].Name
	}
	return hostlist.Compress(names)
}
