package sreport

import (
	"iter"
	"math"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
)

// A span is a length of time, in seconds from a report's start.
type span struct{ from, until float64 }

func (s span) seconds() float64 { return max(s.until-s.from, 0) }

func (s span) within(other span) span {
	return span{max(s.from, other.from), min(s.until, other.until)}
}

func duration(seconds float64) time.Duration {
	return time.Duration(math.Round(seconds*1000)) * time.Millisecond
}

// offset returns a time in seconds from the report's start. An unset one is now.
func (s *command) offset(t *timestamppb.Timestamp) float64 {
	at := s.style.Now
	if t != nil {
		at = t.AsTime()
	}
	return float64(at.Unix()-s.from.Unix()) + float64(at.Nanosecond()-s.from.Nanosecond())/float64(time.Second)
}

// whole returns the span of the report, as far as it has passed.
func (s *command) whole() span {
	return span{0, max(min(s.offset(timestamppb.New(s.until)), s.offset(nil)), 0)}
}

// between returns the part of the report's span that lies between two times. An unset end is now.
func (s *command) between(start, end *timestamppb.Timestamp) span {
	return span{s.offset(start), s.offset(end)}.within(s.whole())
}

// mostSlots bounds the memory of a series, however many jobs there are.
const mostSlots = 100_000

// A series is an amount that varies over a report's span, summed within slots of a second or more.
type series struct {
	slot float64
	// rises has by how much the amount rises within each slot, and early what those rises miss of the slot, times seconds.
	rises, early []float64
}

func newSeries(seconds float64) *series {
	slot := max(math.Ceil(seconds/mostSlots), 1)
	slots := int(seconds/slot) + 1
	return &series{slot, make([]float64, slots), make([]float64, slots)}
}

func (s *series) add(during span, amount float64) {
	if during.seconds() > 0 {
		s.rise(during.from, amount)
		s.rise(during.until, -amount)
	}
}

func (s *series) rise(at, amount float64) {
	i := min(int(at/s.slot), len(s.rises)-1)
	s.rises[i] += amount
	s.early[i] += amount * (at - float64(i)*s.slot)
}

// all yields the amount times seconds in each slot.
func (s *series) all() iter.Seq[float64] {
	return func(yield func(float64) bool) {
		level := 0.0
		for i, rise := range s.rises {
			level += rise
			if !yield(level*s.slot - s.early[i]) {
				return
			}
		}
	}
}
