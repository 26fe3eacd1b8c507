package sched

import (
	"cmp"
	"iter"
	"slices"

	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/rpc"
)

// byTier divides the cursors by tier, and within one by the right to preempt, the highest first.
func (p *pass) byTier() (tiers [][]*cursor) {
	compare := func(a, b *cursor) int {
		return cmp.Or(cmp.Compare(b.rank.tier, a.rank.tier), cmp.Compare(b.rank.preemptDepth, a.rank.preemptDepth))
	}
	for _, run := range p.runs {
		at, found := slices.BinarySearchFunc(tiers, &run[0], func(tier []*cursor, c *cursor) int { return compare(tier[0], c) })
		if !found {
			tiers = slices.Insert(tiers, at, nil)
		}
		tiers[at] = slices.Grow(tiers[at], len(run))
		for i := range run {
			tiers[at] = append(tiers[at], &run[i])
		}
	}
	return tiers
}

// serveInOrder serves a tier by priority. If backfill has another order, it returns the groups that
// it reached after their partitions' reserved starts were given out.
func (p *pass) serveInOrder(tier []*cursor) (rest []*cursor) {
	shortestFirst := p.site.Config.GetScheduler().GetBackfill() == rpc.BackfillOrder_BACKFILL_ORDER_SHORTEST_FIRST
	entitled := func(c *cursor) bool {
		return !c.base.attracted && *c.class.reservedNodes < maxReservedNodes && p.mayGetReservedStart(c.base.supply, c.demand)
	}
	passOver := func(c *cursor) bool {
		switch {
		case entitled(c):
			return c.unreservable() && c.stuck()
		case c.stuck():
			return true
		case shortestFirst && !c.base.attracted:
			rest = append(rest, c)
			return true
		}
		return false
	}
	p.walk(tier, (*cursor).before, passOver, func(c *cursor) bool { return p.serve(c, entitled(c)) }, &p.done)
	return rest
}

// backfill starts whatever fits around the reserved starts, the shortest first.
func (p *pass) backfill(cursors []*cursor) {
	shorter := func(a, b *cursor) bool { return a.shortest < b.shortest || a.shortest == b.shortest && a.before(b) }
	p.walk(cursors, shorter, (*cursor).stuck, func(c *cursor) bool { return p.serve(c, false) }, &p.done)
}

// serve does the next thing for a group, and reports whether there may be more to do for it.
func (p *pass) serve(c *cursor, entitled bool) bool {
	defer p.dropGuard(c)
	job, d, o := c.job, c.demand.at(c.job.EligibleTime, p.now), &c.class.owner
	if !p.booked.mayStart(job) {
		return p.nextJob(c)
	}
	if p.stoppedAt(c) {
		c.finished = true
		return false
	}
	p.rejected = p.rejected[:0]
	if !c.stuck() {
		if pl := p.fitWithin(job, d, o); pl != nil {
			p.start(job, o, pl)
			return true
		}
		if p.preempt(job, d, o) || p.preemptForLimit(job, d, o) {
			return true
		}
		p.learn(&c.class.cannotStart, c, p.findsNoRoom)
	}
	if !entitled || c.unreservable() || !p.worthGoingOn() {
		return p.passRejected(c)
	}
	if d.neverFits || o.leastViolation(d, p.inUseForReserving(d, o)) != nil {
		p.learn(&c.class.cannotReserve, c, p.findsNoReservedStart)
		return p.passRejected(c)
	}
	if !p.booked.mayReserve(job) {
		return p.nextJob(c)
	}
	if p.startInLaterPartition(c) {
		return true
	}
	pl := p.earliestFor(job, d)
	d.neverFits = pl == nil
	pl = p.earliestWithin(job, pl, o, p.inUseForReserving(d, o))
	if pl == nil {
		p.learn(&c.class.cannotReserve, c, p.findsNoReservedStart)
		return p.passRejected(c)
	}
	b, charged := p.soonest(c, &booking{job: job, owner: o, placement: pl, kind: reserved})
	b.until = p.time.book(job, b.start, b.end, b.holdings, d.seats)
	p.booked.add(b)
	charged.countReservedStart()
	*c.class.reservedNodes += len(b.holdings)
	return true
}

// laterPartitions yields a cursor's job's demand and owner in each partition that it names after the cursor's, and
// in which it ranks at least as well.
func (p *pass) laterPartitions(c *cursor) iter.Seq2[*demand, *owner] {
	return func(yield func(*demand, *owner) bool) {
		for _, partition := range c.job.Shape.Partitions[c.rank.choice+1:] {
			d, o := p.demandOf(c.job, partition)
			if !d.viable() {
				continue
			}
			r := p.rank(c.job, d, o)
			r.choice = c.rank.choice
			if !c.rank.before(&r) && !yield(d, o) {
				return
			}
		}
	}
}

// startInLaterPartition starts a cursor's job in another partition, if it fits there now, and reports whether it did. A
// reserved start in the cursor's partition could keep the job out of that one, and a job behind it would take its place.
func (p *pass) startInLaterPartition(c *cursor) bool {
	for d, o := range p.laterPartitions(c) {
		d = d.at(c.job.EligibleTime, p.now)
		if p.stopped(d, o) != nil {
			continue
		}
		if pl := p.fitWithin(c.job, d, o); pl != nil {
			p.start(c.job, o, pl)
			return true
		}
	}
	return false
}

// soonest returns a reserved start for a cursor's job, and the demand that it counts against: the one
// given, or an earlier one in another partition in which the job ranks as well.
func (p *pass) soonest(c *cursor, b *booking) (*booking, *demand) {
	job, charged := c.job, c.demand
	for d, o := range p.laterPartitions(c) {
		if !p.mayGetReservedStart(d.supply, d) || o.leastViolation(d, p.inUseForReserving(d, o)) != nil {
			continue
		}
		if pl := p.earliestWithin(job, p.earliestFor(job, d.at(job.EligibleTime, p.now)), o, p.inUseForReserving(d, o)); pl != nil && p.now < pl.start && pl.start < b.start {
			b, charged = &booking{job: job, owner: o, placement: pl, kind: reserved}, d
		}
	}
	return b, charged
}

// tryOtherPartitions starts jobs that only their own reserved start in one partition keeps out of another.
func (p *pass) tryOtherPartitions() {
	if !p.booked.hasMultiPartition {
		return
	}
	for _, b := range p.booked.all {
		if b.kind != reserved || len(b.job.Shape.Partitions) == 1 || !p.booked.mayStart(b.job) || p.done {
			continue
		}
		p.time.change(b.job, b.start, b.until, b.holdings, b.demand.seats, resource.Vector.Plus)
		if pl, o := p.fitElsewhere(b); pl != nil {
			p.start(b.job, o, pl)
		} else {
			p.time.change(b.job, b.start, b.until, b.holdings, b.demand.seats, resource.Vector.Minus)
		}
	}
}

func (p *pass) fitElsewhere(b *booking) (*placement, *owner) {
	for _, partition := range b.job.Shape.Partitions {
		d, o := p.demandOf(b.job, partition)
		if !d.viable() || d.partition == b.demand.partition || p.stopped(d, o) != nil {
			continue
		}
		if pl := p.fitAfresh(b.job, d.at(b.job.EligibleTime, p.now), o); pl != nil {
			return pl, o
		}
	}
	return nil, nil
}
