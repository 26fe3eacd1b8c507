package sched

import (
	"fmt"
	"iter"
	"slices"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/resource"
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

// gaps is the times between the occurrences of reservations that repeat, with what a pass has learnt about them.
type gaps struct {
	starts          []int64
	fitting, excess map[*base]int64 // the longest time that is known to fit in one, and the shortest that is known not to
}

// findGaps returns nil if no reservation repeats.
func (p *pass) findGaps() *gaps {
	var starts []int64
	for r := range p.view.Reservations() {
		if r.Recurrence == nil {
			continue
		}
		for o := range recurrence.From(r, p.now, plannedOccurrences) {
			starts = append(starts, o.End)
		}
	}
	if starts == nil {
		return nil
	}
	starts = append(starts, p.now)
	slices.Sort(starts)
	return &gaps{starts: slices.Compact(starts), fitting: map[*base]int64{}, excess: map[*base]int64{}}
}

// outlastsGaps reports whether reservations that repeat would keep out a cursor's jobs even if nothing else ran.
func (p *pass) outlastsGaps(c *cursor, g *gaps) bool {
	b := c.base
	if g == nil || b.closes != fsm.Never || c.extent[extentEnd] != forever || c.shortest <= g.fitting[b] {
		return false
	}
	if excess, known := g.excess[b]; known && c.shortest >= excess {
		return true
	}
	if slices.ContainsFunc(g.starts, func(start int64) bool { return p.fitsBesideRepeats(b, start, after(start, c.shortest)) }) {
		g.fitting[b] = c.shortest
		return false
	}
	g.excess[b] = c.shortest
	return true
}

// fitsBesideRepeats reports whether a job would fit for a time if only reservations that repeat were in its way.
func (p *pass) fitsBesideRepeats(b *base, from, to int64) bool {
	leftOf := func(row int32, whole resource.Vector) resource.Vector {
		left := whole
		for _, e := range p.time.rows[row].exclusions {
			if e.reservation.GetRecurrence() != nil && e.bars(from, to, b.reservation) {
				left = left.Min(whole.Minus(e.Vector))
			}
		}
		return left
	}
	for _, wanted := range b.seats {
		all := seats{name: wanted.name, count: int64(p.view.Licenses(wanted.name))}
		if leftOf(wanted.row, all.vector()).Counts.Of(resource.License(wanted.name)) < wanted.count {
			return false
		}
	}
	var offers []offer
	for _, node := range p.nodesInService(b) {
		if o, why := b.offer(node, leftOf(node, b.capacityOf(node))); why == noObstacle {
			offers = append(offers, o)
		}
	}
	return b.suffice(offers, b.lastingSwitchLimit())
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
