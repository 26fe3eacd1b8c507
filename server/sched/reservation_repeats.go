package sched

import (
	"fmt"
	"iter"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/recurrence"
)

// A reservation that repeats is one exclusion, which bars a job that would run into any occurrence, however far off.
// Reserved starts are looked for only after the ends of the first few, and for its own jobs only within those.
const plannedOccurrences = 16

// occurrences yields the demand as it is within each of the next occurrences of its reservation.
func (d *demand) occurrences(from int64) iter.Seq[*demand] {
	return func(yield func(*demand) bool) {
		for o := range recurrence.From(d.reservation, from, plannedOccurrences) {
			within := *d
			within.repeats, within.opens, within.closes = false, o.Start, min(o.End, d.figures.Deadline)
			if !yield(&within) {
				return
			}
		}
	}
}

// firstOccurrence returns the demand as it is within the first occurrence that leaves it enough time. If none does, that is
// the first whole one. The demand need not repeat.
func (d *demand) firstOccurrence(from int64) *demand {
	if !d.repeats {
		return d
	}
	whole := d
	for within := range d.occurrences(from) {
		if _, _, ok := within.span(max(from, within.opens)); ok {
			return within
		}
		if whole == d && within.opens >= from {
			whole = within
		}
	}
	return whole
}

// earliestOccurrence is earliest for a demand that repeats.
func (p *pass) earliestOccurrence(d *demand, from int64) *placement {
	for within := range d.occurrences(from) {
		if pl := p.earliest(within, from); pl != nil {
			return pl
		}
	}
	return nil
}

// period says when a reservation holds.
func (f *Forecast) period(r *rpc.Reservation) string {
	if start := fsm.Nanos(r.StartTime); start > f.now {
		return fmt.Sprintf("from %s to %s%s", utc(start), utc(fsm.Nanos(r.EndTime)), again(r))
	}
	return "until " + utc(fsm.Nanos(r.EndTime)) + again(r)
}

// again says how often a reservation repeats, as the end of a clause.
func again(r *rpc.Reservation) string {
	return map[rpc.RecurrencePeriod]string{
		rpc.RecurrencePeriod_RECURRENCE_PERIOD_HOURLY:  ", and again every hour",
		rpc.RecurrencePeriod_RECURRENCE_PERIOD_DAILY:   ", and again every day",
		rpc.RecurrencePeriod_RECURRENCE_PERIOD_WEEKDAY: ", and again every weekday",
		rpc.RecurrencePeriod_RECURRENCE_PERIOD_WEEKEND: ", and again every Saturday and Sunday",
		rpc.RecurrencePeriod_RECURRENCE_PERIOD_WEEKLY:  ", and again every week",
	}[r.Recurrence.GetPeriod()]
}
