package sched

import (
	"cmp"
	"math/bits"
	"slices"
	"sync"
)

// fewOffers is how many are sorted faster by comparing them.
const fewOffers = 64

var spareOffers = sync.Pool{New: func() any { return new([]offer) }}

func compareOffers(a, b offer) int {
	if a.key != b.key {
		return cmp.Compare(a.key, b.key)
	}
	return cmp.Compare(a.node, b.node)
}

// sortOffers orders offers by key, and then by node. A large cluster's nodes are much alike, so it is a
// radix sort over just the bits in which they differ.
func sortOffers(offers []offer) {
	if len(offers) <= fewOffers {
		slices.SortFunc(offers, compareOffers)
		return
	}
	var keyBits, nodeBits uint64
	byNode := true
	for i := 1; i < len(offers); i++ {
		a, b := &offers[i-1], &offers[i]
		keyBits, nodeBits, byNode = keyBits|(a.key^b.key), nodeBits|uint64(a.node^b.node), byNode && a.node < b.node
	}
	spare := spareOffers.Get().(*[]offer)
	defer spareOffers.Put(spare)
	*spare = slices.Grow((*spare)[:0], len(offers))
	from, to := offers, (*spare)[:len(offers)]
	if !byNode {
		from, to = distribute(from, to, nodeBits, true)
	}
	from, _ = distribute(from, to, keyBits, false)
	if &from[0] != &offers[0] {
		copy(offers, from)
	}
}

// distribute sorts stably by some bits of the node or the key, a byte at a time. It returns the two
// buffers, the sorted one first.
func distribute(from, to []offer, differing uint64, ofNode bool) (sorted, other []offer) {
	for differing != 0 {
		shift := bits.TrailingZeros64(differing) & 63
		differing &^= 0xff << shift
		digit := func(o *offer) uint8 {
			if ofNode {
				return uint8(o.node >> shift)
			}
			return uint8(o.key >> shift)
		}
		var next [256]int32
		for i := range from {
			next[digit(&from[i])]++
		}
		var before int32
		for i, n := range next {
			next[i], before = before, before+n
		}
		for i := range from {
			at := &next[digit(&from[i])]
			to[*at] = from[i]
			*at++
		}
		from, to = to, from
	}
	return from, to
}
