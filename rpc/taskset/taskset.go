package taskset

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math/bits"
	"slices"
	"sort"
	"strconv"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// maxOverlap bounds the indexes, repeats included, that Normalize walks to untangle overlapping ranges.
const maxOverlap = 4 * limits.ArrayIndex

// Normalize returns the normal set of the indexes in ranges, which may overlap and come in any order.
func Normalize(ranges []*rpc.TaskRange) ([]*rpc.TaskRange, error) {
	spans := make([]span, len(ranges))
	for i, r := range ranges {
		if r.GetFirst() > r.GetLast() {
			return nil, fmt.Errorf("the range %d-%d runs backwards", r.GetFirst(), r.GetLast())
		}
		if r.GetLast() > limits.ArrayIndex {
			return nil, fmt.Errorf("the index %d is above %d", r.GetLast(), limits.ArrayIndex)
		}
		spans[i] = spanOf(r)
	}
	slices.SortStableFunc(spans, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	var out builder
	for i, s := range spans {
		if i > 0 && s.first <= spans[i-1].last {
			return untangle(spans)
		}
		out.add(s)
	}
	return out.set, nil
}

// Tangle returns zero if the spans of some ranges are apart. Otherwise it returns a number of indexes that bounds the cost
// of normalizing them, and of comparing each with a set.
func Tangle(ranges []*rpc.TaskRange) (indexes int64) {
	sorted := slices.SortedFunc(slices.Values(ranges), func(a, b *rpc.TaskRange) int { return cmp.Compare(a.GetFirst(), b.GetFirst()) })
	tangled, highest := false, int64(-1)
	for _, r := range sorted {
		first, last := int64(r.GetFirst()), int64(r.GetLast())
		tangled = tangled || first <= highest
		indexes, highest = indexes+max(last-first, 0)+1, max(highest, last)
	}
	if !tangled {
		return 0
	}
	return indexes + highest/16
}

// untangle unites overlapping spans by way of a bitmap.
func untangle(spans []span) ([]*rpc.TaskRange, error) {
	var total, highest int64
	for _, s := range spans {
		total, highest = total+s.count(), max(highest, s.last)
	}
	if total > maxOverlap {
		return nil, errors.New("the ranges repeat the same indexes too often")
	}
	bitmap := make([]uint64, highest/64+1)
	for _, s := range spans {
		for i := s.first; i <= s.last; i += s.step {
			bitmap[i/64] |= 1 << (i % 64)
		}
	}
	var out builder
	for w, word := range bitmap {
		for ; word != 0; word &= word - 1 {
			i := int64(64*w + bits.TrailingZeros64(word))
			out.add(span{i, i, 1})
		}
	}
	return out.set, nil
}

// One returns the set of one index.
func One(index uint32) []*rpc.TaskRange {
	return []*rpc.TaskRange{{First: index, Last: index, Step: 1}}
}

// Count returns the number of indexes.
func Count(s []*rpc.TaskRange) uint32 {
	var n int64
	for _, r := range s {
		n += spanOf(r).count()
	}
	return uint32(n)
}

// Contains reports whether index is in the set.
func Contains(s []*rpc.TaskRange, index uint32) bool {
	i := before(s, index)
	return i < len(s) && !spanOf(s[i]).within(int64(index), int64(index)).empty()
}

// before returns how many ranges end below index.
func before(s []*rpc.TaskRange, index uint32) int {
	return sort.Search(len(s), func(i int) bool { return s[i].GetLast() >= index })
}

// Intersect returns the indexes that are in both sets.
func Intersect(a, b []*rpc.TaskRange) []*rpc.TaskRange {
	if len(a) > len(b) {
		a, b = b, a
	}
	var out builder
	for _, r := range within(a, b) {
		for shared := range overlaps(r, b) {
			out.add(shared)
		}
	}
	return out.set
}

// Overlap reports whether some index is in both sets.
func Overlap(a, b []*rpc.TaskRange) bool {
	for _, r := range within(a, b) {
		for range overlaps(r, b) {
			return true
		}
	}
	return false
}

// Effort returns how many ranges it takes to look at to intersect two sets.
func Effort(a, b []*rpc.TaskRange) int { return len(within(a, b)) + len(within(b, a)) }

// within returns the ranges of a whose spans reach into the span of b.
func within(a, b []*rpc.TaskRange) []*rpc.TaskRange {
	if len(b) == 0 {
		return nil
	}
	a = a[before(a, b[0].GetFirst()):]
	return a[:sort.Search(len(a), func(i int) bool { return a[i].GetFirst() > b[len(b)-1].GetLast() })]
}

// overlaps yields, in order, the spans of indexes that r shares with the set.
func overlaps(r *rpc.TaskRange, s []*rpc.TaskRange) iter.Seq[span] {
	return func(yield func(span) bool) {
		for _, other := range s[before(s, r.GetFirst()):] {
			if other.GetFirst() > r.GetLast() {
				return
			}
			if shared := common(spanOf(r), spanOf(other)); !shared.empty() && !yield(shared) {
				return
			}
		}
	}
}

// Subtract returns the indexes of a that are not in b.
func Subtract(a, b []*rpc.TaskRange) []*rpc.TaskRange {
	if len(b) == 0 {
		return slices.Clip(a)
	}
	var out builder
	untouched := before(a, b[0].GetFirst())
	out.keep(a[:untouched])
	for a = a[untouched:]; len(a) > 0 && a[0].GetFirst() <= b[len(b)-1].GetLast(); a = a[1:] {
		rest := spanOf(a[0])
		for hole := range overlaps(a[0], b) {
			out.add(rest.within(rest.first, hole.first-1))
			for i := hole.first; hole.step > rest.step && i < hole.last; i += hole.step {
				out.add(rest.within(i+1, i+hole.step-1))
			}
			rest = rest.within(hole.last+1, rest.last)
		}
		out.add(rest)
	}
	out.keep(a)
	return out.set
}

// All yields the indexes in order.
func All(s []*rpc.TaskRange) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		for _, r := range s {
			for s := spanOf(r); !s.empty(); s.first += s.step {
				if !yield(uint32(s.first)) {
					return
				}
			}
		}
	}
}

// Format writes the set as sbatch --array reads it, such as 1-3,7 or 0-100:10.
func Format(s []*rpc.TaskRange) string {
	// A range with a step is spelled out if it has no more members than this. Slurm writes a step only
	// for a whole set, so some tools cannot read one within a list.
	mostListed := int64(100)
	if len(s) == 1 {
		mostListed = 5
	}
	var runs []span
	add := func(next span) {
		if n := len(runs) - 1; n >= 0 && runs[n].step == 1 && next.step == 1 && runs[n].last+1 == next.first {
			runs[n].last = next.last
		} else {
			runs = append(runs, next)
		}
	}
	for _, r := range s {
		next := spanOf(r)
		if next.step == 1 || next.count() > mostListed {
			add(next)
			continue
		}
		for i := next.first; i <= next.last; i += next.step {
			add(span{i, i, 1})
		}
	}
	var text []byte
	for i, run := range runs {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendInt(text, run.first, 10)
		if run.last > run.first {
			text = strconv.AppendInt(append(text, '-'), run.last, 10)
		}
		if run.step > 1 {
			text = strconv.AppendInt(append(text, ':'), run.step, 10)
		}
	}
	return string(text)
}
