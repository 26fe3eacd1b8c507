package resource

import (
	"cmp"
	"iter"
)

// Kind is a kind of counted resource.
type Kind uint8

// The kinds.
const (
	KindGPU Kind = iota
	KindLicense
	KindGeneric
	KindShard
	KindSocket
	KindTres
)

// Name names a counted resource.
type Name struct {
	Kind  Kind
	Index uint16 // of a socket, or of the GPU whose shards it counts
	Label string // the name of a licence or a generic resource
}

// AnyGPU counts GPUs, whatever their types.
var AnyGPU = Name{Kind: KindGPU}

// License returns the name that counts the seats of a licence.
func License(name string) Name { return Name{Kind: KindLicense, Label: name} }

// Tres returns the name that counts a trackable resource against limits.
func Tres(name string) Name { return Name{Kind: KindTres, Label: name} }

func (a Name) compare(b Name) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Index, b.Index), cmp.Compare(a.Label, b.Label))
}

// Counts is a number for each [Name]. The zero value has zero for all, and costs nothing. A Counts never changes.
type Counts struct {
	_     [0]func() // == would compare addresses, so it must not compile
	first *count
}

// count is one link of a list that is in order of name and has no zeros.
type count struct {
	name   Name
	number int64
	next   *count
}

// Count returns the counts that have this number under one name.
func Count(name Name, number int64) Counts { return Counts{first: prepend(name, number, nil)} }

// Of returns the number under a name.
func (c Counts) Of(name Name) int64 {
	for link := c.first; link != nil; link = link.next {
		if link.name == name {
			return link.number
		}
	}
	return 0
}

// IsZero reports whether every number is zero.
func (c Counts) IsZero() bool { return c.first == nil }

// All yields each name whose number is not zero, in order.
func (c Counts) All() iter.Seq2[Name, int64] {
	return func(yield func(Name, int64) bool) {
		for link := c.first; link != nil; link = link.next {
			if !yield(link.name, link.number) {
				return
			}
		}
	}
}

// Plus returns the sum.
func (c Counts) Plus(d Counts) Counts { return c.plus(d, 1) }

// Minus returns the difference.
func (c Counts) Minus(d Counts) Counts { return c.plus(d, -1) }

func (c Counts) plus(d Counts, times int64) Counts {
	if d.first == nil {
		return c
	}
	return Counts{first: combine(c.first, d.first, func(x, y int64) int64 { return x + times*y })}
}

func (c Counts) min(d Counts) Counts {
	return Counts{first: combine(c.first, d.first, func(x, y int64) int64 { return min(x, y) })}
}

func (c Counts) holds(wanted Counts) bool {
	for link := wanted.first; link != nil; link = link.next {
		if c.Of(link.name) < link.number {
			return false
		}
	}
	return true
}

// combine applies an operation to the two numbers of each name that is in either list.
func combine(a, b *count, operation func(x, y int64) int64) *count {
	switch {
	case a == nil && b == nil:
		return nil
	case b == nil || a != nil && a.name.compare(b.name) < 0:
		return a.with(operation(a.number, 0), combine(a.next, b, operation))
	case a == nil || a.name != b.name:
		return b.with(operation(0, b.number), combine(a, b.next, operation))
	default:
		return a.with(operation(a.number, b.number), combine(a.next, b.next, operation))
	}
}

// with returns a link of the same name that has this number and this successor. It is c itself if they are c's.
func (c *count) with(number int64, next *count) *count {
	if c.number == number && c.next == next {
		return c
	}
	return prepend(c.name, number, next)
}

func prepend(name Name, number int64, next *count) *count {
	if number == 0 {
		return next
	}
	return &count{name, number, next}
}
