package taskset

import "github.com/quorate/quorate/rpc"

// A span is the indexes first, first+step, ... last. It is empty if first > last.
type span struct{ first, last, step int64 }

func spanOf(r *rpc.TaskRange) span {
	s := span{int64(r.GetFirst()), int64(r.GetLast()), max(int64(r.GetStep()), 1)}
	return s.within(s.first, s.last)
}

func (s span) empty() bool { return s.first > s.last }

func (s span) count() int64 { return (s.last-s.first)/s.step + 1 }

// within returns the members from low to high.
func (s span) within(low, high int64) span {
	if low > s.first {
		s.first += (low - s.first + s.step - 1) / s.step * s.step
	}
	s.last = min(s.last, high)
	if !s.empty() {
		s.last -= (s.last - s.first) % s.step
	}
	return s
}

// common returns the members of both spans.
func common(a, b span) span {
	if a.step < b.step {
		a, b = b, a
	}
	a = a.within(b.first, b.last)
	step := a.step / gcd(a.step, b.step) * b.step
	// The remainders repeat after one common step, so the first match, if there is any, lies within that step.
	for i := a.first; i <= a.last && i-a.first < step; i += a.step {
		if (i-b.first)%b.step == 0 {
			return span{i, a.last, step}.within(i, a.last)
		}
	}
	return span{1, 0, 1}
}

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// A builder makes a normal set out of spans that come in order, joining those that continue one
// another.
type builder struct {
	set  []*rpc.TaskRange
	tail *rpc.TaskRange // the last element of set, if it is the builder's own to change
}

func (b *builder) add(s span) {
	if s.empty() {
		return
	}
	if s.first == s.last {
		s.step = 1
	}
	if b.tail != nil {
		gap := s.first - int64(b.tail.GetLast())
		fitsTail := b.tail.GetFirst() == b.tail.GetLast() || int64(b.tail.GetStep()) == gap
		if fitsTail && (s.first == s.last || s.step == gap) {
			b.tail.Last, b.tail.Step = uint32(s.last), uint32(gap)
			return
		}
	}
	b.tail = &rpc.TaskRange{First: uint32(s.first), Last: uint32(s.last), Step: uint32(s.step)}
	b.set = append(b.set, b.tail)
}

// keep adds ranges of another set as they are.
func (b *builder) keep(ranges []*rpc.TaskRange) {
	if len(ranges) > 0 {
		b.set, b.tail = append(b.set, ranges...), nil
	}
}
