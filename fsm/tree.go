package fsm

import (
	"cmp"
	"iter"
	"reflect"

	"github.com/tidwall/btree"
)

// index is an ordered, copy-on-write set.
type index[T any] struct {
	tree btree.BTreeG[T]
}

func newIndex[T any](compare func(a, b T) int) index[T] {
	less := func(a, b T) bool { return compare(a, b) < 0 }
	return index[T]{*btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})}
}

func newOrderedIndex[T cmp.Ordered]() index[T] { return newIndex(cmp.Compare[T]) }

// isolate makes a struct copy of an index independent of its original, without touching that.
func (x *index[T]) isolate() { x.tree = *x.tree.Copy() }

func (x *index[T]) len() int { return x.tree.Len() }

func (x *index[T]) first() (T, bool) { return x.tree.Min() }

// set adds the item or removes it.
func (x *index[T]) set(item T, present bool) {
	if present {
		x.tree.Set(item)
	} else {
		x.tree.Delete(item)
	}
}

// all yields the items in order. The index must not change meanwhile.
func (x *index[T]) all() iter.Seq[T] { return x.tree.Scan }

// from yields the items from the pivot on. The index must not change meanwhile.
func (x *index[T]) from(pivot T) iter.Seq[T] {
	return func(yield func(T) bool) { x.tree.Ascend(pivot, yield) }
}

// reindex moves a record's entry in an index. The entry function also says whether the record, which
// may be nil, has one.
func reindex[R any, T comparable](x *index[T], old, updated *R, entry func(*R) (T, bool)) {
	before, was := entry(old)
	after, is := entry(updated)
	if was == is && before == after {
		return
	}
	if was {
		x.set(before, false)
	}
	if is {
		x.set(after, true)
	}
}

// isolate makes a struct copy of a table independent of its original, without touching that.
func isolate[K cmp.Ordered, V any](table *btree.Map[K, V]) { *table = *table.Copy() }

// lookup returns the key's value, or the zero value.
func lookup[K cmp.Ordered, V any](table *btree.Map[K, V], key K) V {
	value, _ := table.Get(key)
	return value
}

func values[K cmp.Ordered, V any](table *btree.Map[K, V]) iter.Seq[V] {
	return func(yield func(V) bool) {
		table.Scan(func(_ K, value V) bool { return yield(value) })
	}
}

// edit returns a shallow copy of a protobuf message, or an empty one for nil. Its own fields may be
// set; what they point to is still shared. proto.Clone would copy a job's whole history each time.
func edit[M any](record *M) *M {
	copied := new(M)
	if record == nil {
		return copied
	}
	from, to := reflect.ValueOf(record).Elem(), reflect.ValueOf(copied).Elem()
	for i := range to.NumField() {
		if field := to.Field(i); field.CanSet() {
			field.Set(from.Field(i))
		}
	}
	return copied
}

// appendLatest returns a new slice of the items and one more, dropping the oldest beyond the limit.
func appendLatest[T any](items []T, item T, limit int) []T {
	kept := items[max(0, len(items)+1-limit):]
	return append(append(make([]T, 0, len(kept)+1), kept...), item)
}
