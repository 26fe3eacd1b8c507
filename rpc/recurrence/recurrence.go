package recurrence

import (
	"iter"
	"math"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/rpc"
)

const (
	second    = int64(time.Second)
	hour, day = 3600, 24 * 3600 // in seconds
	never     = math.MaxInt64
	// lastDate is in the year 2200. Later dates are not worked out, since nanoseconds run out in 2262.
	lastDate = 84_000 * day * second
)

// Occurrence is a time for which a reservation holds, from its start up to its end.
type Occurrence struct{ Start, End int64 }

// Interval returns the least time from one start to the next.
func Interval(period rpc.RecurrencePeriod) time.Duration {
	switch period {
	case rpc.RecurrencePeriod_RECURRENCE_PERIOD_HOURLY:
		return time.Hour
	case rpc.RecurrencePeriod_RECURRENCE_PERIOD_WEEKLY:
		return 7 * 24 * time.Hour
	default:
		return 24 * time.Hour
	}
}

// zoneOf returns the zone in which a recurrence keeps its times. Hours pass alike in all.
func zoneOf(r *rpc.Recurrence) []*rpc.ZoneOffset {
	if r.Period == rpc.RecurrencePeriod_RECURRENCE_PERIOD_HOURLY {
		return nil
	}
	return r.Zone
}

// skips reports whether a recurrence leaves out the day of a time on the wall clock.
func skips(r *rpc.Recurrence, wall int64) bool {
	weekday := time.Weekday((wall/day + int64(time.Thursday)) % 7)
	weekend := weekday == time.Saturday || weekday == time.Sunday
	return r.Period == rpc.RecurrencePeriod_RECURRENCE_PERIOD_WEEKDAY && weekend || r.Period == rpc.RecurrencePeriod_RECURRENCE_PERIOD_WEEKEND && !weekend
}

// Anchor makes the start and the end of a reservation that repeats those which it keeps on the wall clock. If it starts on
// a day that it should leave out, it moves to the next that it should not.
func Anchor(r *rpc.Reservation) {
	again := r.Recurrence
	again.WallStart = ToWall(zoneOf(again), r.StartTime.GetSeconds())
	again.WallEnd = again.WallStart + max(1, r.EndTime.GetSeconds()-r.StartTime.GetSeconds())
	if skips(again, again.WallStart) {
		r.StartTime, r.EndTime = Next(r, nanos(r.EndTime)).Times()
	}
}

// Times returns the start and the end as the API has them.
func (o Occurrence) Times() (start, end *timestamppb.Timestamp) {
	return timestamppb.New(time.Unix(0, o.Start)), timestamppb.New(time.Unix(0, o.End))
}

func nanos(t *timestamppb.Timestamp) int64 { return t.GetSeconds()*second + int64(t.GetNanos()) }

// Next returns the first occurrence of a reservation that ends after a time. If there is none, it starts at math.MaxInt64.
// If there is one but it is too far off for a date, it starts just before that.
func Next(r *rpc.Reservation, after int64) Occurrence {
	first, again := Occurrence{nanos(r.StartTime), nanos(r.EndTime)}, r.Recurrence
	switch {
	case first.End > after:
		return first
	case again == nil:
		return Occurrence{never, never}
	case after >= lastDate:
		return Occurrence{never - 1, never}
	}
	zone, step := zoneOf(again), int64(Interval(again.Period)/time.Second)
	for shift := max(0, (ToWall(zone, after/second)-again.WallEnd)/step-1) * step; ; shift += step {
		start, end := FromWall(zone, again.WallStart+shift), FromWall(zone, again.WallEnd+shift)
		if end <= start { // The clock has skipped its start.
			end = start + again.WallEnd - again.WallStart
		}
		if o := (Occurrence{start * second, end * second}); o.End > after && o.Start > first.Start && !skips(again, again.WallStart+shift) {
			return o
		}
	}
}

// From yields at most so many of the occurrences that end after a time, in order.
func From(r *rpc.Reservation, after int64, most int) iter.Seq[Occurrence] {
	return func(yield func(Occurrence) bool) {
		for o, left := Next(r, after), most; left > 0 && o.Start < never-1 && yield(o); left-- {
			o = Next(r, o.End)
		}
	}
}

// Overlap reports whether two reservations ever hold at the same time. If both repeat, it looks through more than a year, which
// has every day of the week under each offset of their zones.
func Overlap(a, b *rpc.Reservation) bool {
	at := max(nanos(a.StartTime), nanos(b.StartTime))
	for until := min(at, lastDate) + 400*day*second; at < until; {
		x, y := Next(a, at), Next(b, at)
		at = max(x.Start, y.Start)
		if at < min(x.End, y.End) {
			return true
		}
	}
	return false
}
