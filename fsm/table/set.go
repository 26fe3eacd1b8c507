package table

import (
	"iter"

	"github.com/tidwall/btree"
)

// Ordered is a type whose values know their order. Compare returns what [cmp.Compare] would.
type Ordered[T any] interface{ Compare(other T) int }

// Set is an ordered, copy-on-write set. It must not change while one of its iterators runs.
type Set[T Ordered[T]] struct {
	tree btree.BTreeG[T]
}

// Len returns the number of items.
func (s *Set[T]) Len() int { return s.tree.Len() }

// Get returns the item that compares equal to this one.
func (s *Set[T]) Get(item T) (T, bool) { return s.tree.Get(item) }

// First returns the lowest item.
func (s *Set[T]) First() (T, bool) { return s.tree.Min() }

// Add stores an item, in place of any that compares equal to it.
func (s *Set[T]) Add(item T) {
	if s.tree.Len() == 0 { // The zero tree does not know the order yet.
		less := func(a, b T) bool { return a.Compare(b) < 0 }
		s.tree = *btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})
	}
	s.tree.Set(item)
}

// Delete removes the item that compares equal to this one, if there is one.
func (s *Set[T]) Delete(item T) { s.tree.Delete(item) }

// All yields the items in order.
func (s *Set[T]) All() iter.Seq[T] { return s.tree.Scan }

// From yields the items in order, from the first that is not below the pivot.
func (s *Set[T]) From(pivot T) iter.Seq[T] {
	return func(yield func(T) bool) { s.tree.Ascend(pivot, yield) }
}

// DownFrom yields the items in reverse order, from the last that is not above the pivot.
func (s *Set[T]) DownFrom(pivot T) iter.Seq[T] {
	return func(yield func(T) bool) { s.tree.Descend(pivot, yield) }
}

func (s *Set[T]) copyOnWrite() { s.tree = *s.tree.Copy() }

// Reindex keeps an index in step with a change of one record. The record is nil before it is added and after it
// is deleted. The entry function is never given nil. It returns a record's entry, and whether the record has one.
func Reindex[R any, T interface {
	comparable
	Ordered[T]
}](index *Set[T], old, updated *R, entry func(*R) (T, bool),
) {
	var before, after T
	var was, is bool
	if old != nil {
		before, was = entry(old)
	}
	if updated != nil {
		after, is = entry(updated)
	}
	if was && is && before == after {
		return
	}
	if was {
		index.Delete(before)
	}
	if is {
		index.Add(after)
	}
}

// Ceiling returns the lowest item that is not below the pivot.
func (s *Set[T]) Ceiling(pivot T) (item T, found bool) {
	s.tree.Ascend(pivot, func(first T) bool {
		item, found = first, true
		return false
	})
	return item, found
}
