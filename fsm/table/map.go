package table

import (
	"cmp"
	"iter"

	"github.com/tidwall/btree"
)

// Map is an ordered, copy-on-write map. It must not change while one of its iterators runs.
type Map[K cmp.Ordered, V any] struct {
	tree btree.Map[K, V]
}

// Len returns the number of keys.
func (m *Map[K, V]) Len() int { return m.tree.Len() }

// Get returns the key's value, or the zero value.
func (m *Map[K, V]) Get(key K) V {
	value, _ := m.tree.Get(key)
	return value
}

// Set stores a value, and returns the one that it replaces, or the zero value.
func (m *Map[K, V]) Set(key K, value V) V {
	old, _ := m.tree.Set(key, value)
	return old
}

// Append is a faster Set for a key that is above all others.
func (m *Map[K, V]) Append(key K, value V) { m.tree.Load(key, value) }

// Delete removes a key, if it is there.
func (m *Map[K, V]) Delete(key K) { m.tree.Delete(key) }

// DeleteFirst removes the lowest key, if there is one.
func (m *Map[K, V]) DeleteFirst() { m.tree.PopMin() }

// Clear removes every key.
func (m *Map[K, V]) Clear() { m.tree.Clear() }

// First returns the value of the lowest key, or the zero value.
func (m *Map[K, V]) First() V {
	_, value, _ := m.tree.Min()
	return value
}

// Last returns the value of the highest key, or the zero value.
func (m *Map[K, V]) Last() V {
	_, value, _ := m.tree.Max()
	return value
}

// All yields the keys in order, with their values.
func (m *Map[K, V]) All() iter.Seq2[K, V] { return m.tree.Scan }

// From is All for the keys from this one on.
func (m *Map[K, V]) From(key K) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) { m.tree.Ascend(key, yield) }
}

// Keys yields the keys in order.
func (m *Map[K, V]) Keys() iter.Seq[K] {
	return func(yield func(K) bool) {
		m.tree.Scan(func(key K, _ V) bool { return yield(key) })
	}
}

// Values yields the values in order of their keys.
func (m *Map[K, V]) Values() iter.Seq[V] {
	return func(yield func(V) bool) {
		m.tree.Scan(func(_ K, value V) bool { return yield(value) })
	}
}

func (m *Map[K, V]) copyOnWrite() { m.tree = *m.tree.Copy() }

// SetOrDelete stores a value, or removes the key if the value is zero.
func SetOrDelete[K cmp.Ordered, V comparable](m *Map[K, V], key K, value V) {
	if value == *new(V) {
		m.Delete(key)
	} else {
		m.Set(key, value)
	}
}
