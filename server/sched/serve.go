package sched

import (
	"cmp"
	"iter"
	"slices"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/rpc"
)

// cursor is the job that a pass has reached in one group.
type cursor struct {
	group  *fsm.Group
	demand *demand
	owner  owner
	shared float64 // the part of the priority that the group's jobs have in common
	job    *fsm.Job
	rank   rank
}

// openCursors returns a cursor, not yet at any job, for each group that only resources could keep waiting.
// It also returns the groups that a limit stops.
func (p *pass) openCursors() (cursors []cursor, stopped []*fsm.Group) {
	cursors = make([]cursor, 0, p.view.GroupCount())
	for group := range p.view.Groups() {
		p.groups++
		o := p.site.ownerCache.owner(p.view, group.Owner, group.Account, group.QOS, group.Partition)
		d := p.demandFor(group.ShapeKey, shapeSource{group.Partition, group.Resources, group.Failures})
		d = p.demandWithin(d, &o, group.Failures)
		if !d.viable() || !d.admits(group.Owner) {
			continue
		}
		if p.stopped(d, &o) != nil {
			stopped = append(stopped, group)
			continue
		}
		d.groups++
		if d.groups == 1 {
			p.candidates = append(p.candidates, d)
		}
		if qos := o.preemptsAs(); !slices.Contains(d.qosNames, qos) {
			d.qosNames = append(d.qosNames, qos)
		}
		cursors = append(cursors, cursor{group: group, demand: d, owner: o})
	}
	return cursors, stopped
}

// firstJob moves a new cursor to its first job, and reports whether there is one.
func (p *pass) firstJob(c *cursor) bool {
	c.shared = p.weights.factors(c.demand.shape).sum() + p.weigh(&c.owner, c.demand.partition)
	return p.nextJob(c)
}

// byTier divides cursors by tier, and within one by the right to preempt, the highest first.
func (p *pass) byTier(cursors []cursor) (tiers [][]*cursor) {
	for i := range cursors {
		c := &cursors[i]
		if !p.firstJob(c) {
			continue
		}
		at, found := slices.BinarySearchFunc(tiers, c, func(tier []*cursor, c *cursor) int {
			return cmp.Or(cmp.Compare(c.rank.tier, tier[0].rank.tier), cmp.Compare(c.rank.preemptDepth, tier[0].rank.preemptDepth))
		})
		if !found {
			tiers = slices.Insert(tiers, at, nil)
		}
		tiers[at] = append(tiers[at], c)
	}
	return tiers
}

// nextJob moves a cursor to its group's next job that may start, and reports whether there is one.
func (p *pass) nextJob(c *cursor) bool {
	for {
		c.job = p.view.NextInQueue(c.group, c.job)
		if c.job == nil {
			c.demand.groups--
			return false
		}
		if p.booked.mayStart(c.job) {
			c.rank = p.weights.rank(c.job, c.demand.shape, &c.owner, c.shared, p.now)
			p.wakeAt(p.weights.nextChange(c.job, p.now))
			p.wakeAt(c.demand.relaxesAt(c.job))
			return true
		}
	}
}

// serveInOrder serves a tier by priority. If backfill has another order, it returns the groups that
// it reached after their partitions' reserved starts were given out.
func (p *pass) serveInOrder(tier []*cursor) (rest []*cursor) {
	shortestFirst := p.site.Config.GetScheduler().GetBackfill() == rpc.BackfillOrder_BACKFILL_ORDER_SHORTEST_FIRST
	queue := newHeap(tier, func(a, b *cursor) bool { return a.rank.before(&b.rank) })
	for !queue.empty() && !p.done {
		c := queue.top()
		switch entitled := p.mayGetReservedStart(c.demand); {
		case !entitled && shortestFirst:
			rest = append(rest, c)
			queue.pop()
		case p.serve(c, entitled):
			queue.replace(c)
		default:
			queue.pop()
		}
	}
	return rest
}

// backfill starts whatever fits around the reserved starts, the shortest first.
func (p *pass) backfill(cursors []*cursor) {
	length := func(c *cursor) int64 { return cmp.Or(c.demand.shortest, fsm.Never) }
	queue := newHeap(cursors, func(a, b *cursor) bool {
		return length(a) < length(b) || length(a) == length(b) && a.rank.before(&b.rank)
	})
	for !queue.empty() && !p.done {
		if c := queue.top(); p.serve(c, false) {
			queue.replace(c)
		} else {
			queue.pop()
		}
	}
}

// serve does the next thing for a group, and reports whether there may be more to do for it.
func (p *pass) serve(c *cursor, entitled bool) bool {
	job, d, o := c.job, c.demand.at(c.job, p.now), &c.owner
	if !p.booked.mayStart(job) {
		return p.nextJob(c)
	}
	if p.stopped(d, o) != nil {
		c.demand.groups--
		return false
	}
	p.rejected = p.rejected[:0]
	if pl := p.fitWithin(job, d, o); pl != nil {
		p.start(job, o, pl)
		return true
	}
	if p.preempt(job, d, o) {
		return true
	}
	if !entitled || d.neverFits || o.violation(d.shape, d.leastUse(), p.booked.inUseOrPromised) != nil || !p.worthGoingOn() {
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
	pl = p.earliestWithin(job, pl, o, p.booked.inUseOrPromised)
	if pl == nil {
		return p.passRejected(c)
	}
	b, charged := p.soonest(c, &booking{job: job, owner: o, placement: pl, kind: reserved})
	b.until = p.time.book(job, b.start, b.end, b.holdings, d.seats)
	p.booked.add(b)
	p.countReservedStart(charged)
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
			r := p.weights.rank(c.job, d.shape, o, p.weights.factors(d.shape).sum()+p.weigh(o, d.partition), p.now)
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
		d = d.at(c.job, p.now)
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
		if !p.mayGetReservedStart(d) || o.violation(d.shape, d.leastUse(), p.booked.inUseOrPromised) != nil {
			continue
		}
		if pl := p.earliestWithin(job, p.earliestFor(job, d.at(job, p.now)), o, p.booked.inUseOrPromised); pl != nil && p.now < pl.start && pl.start < b.start {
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
		p.time.change(b.start, b.until, b.holdings, b.demand.seats, resource.Vector.Plus)
		if pl, o := p.fitElsewhere(b); pl != nil {
			p.start(b.job, o, pl)
		} else {
			p.time.change(b.start, b.until, b.holdings, b.demand.seats, resource.Vector.Minus)
		}
	}
}

func (p *pass) fitElsewhere(b *booking) (*placement, *owner) {
	for _, partition := range b.job.Shape.Partitions {
		d, o := p.demandOf(b.job, partition)
		if !d.viable() || d.partition == b.demand.partition || p.stopped(d, o) != nil {
			continue
		}
		if pl := p.fitAfresh(b.job, d.at(b.job, p.now), o); pl != nil {
			return pl, o
		}
	}
	return nil, nil
}
