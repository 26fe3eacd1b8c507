package sched

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// cursor is the job that a pass has reached in one group.
type cursor struct {
	group  *fsm.Group
	demand *demand
	shared float64 // the part of the priority that the group's jobs have in common
	job    *fsm.Job
	rank   rank
}

// enlist returns a cursor for each group that could ever run, not yet at any job.
func (p *pass) enlist() (cursors []cursor) {
	for group := range p.view.Groups() {
		d := p.demandFor(group.Shape, shapeSource{group.Partition, group.Resources, group.FailedNodes})
		if !d.viable() || !d.admits(group.Owner) {
			continue
		}
		if d.groups++; d.groups == 1 {
			p.hopefuls = append(p.hopefuls, d)
		}
		cursors = append(cursors, cursor{group: group, demand: d})
	}
	return cursors
}

// byTier moves the cursors to their first jobs and divides them by tier, the highest first.
func (p *pass) byTier(cursors []cursor) (tiers [][]*cursor) {
	for i := range cursors {
		c := &cursors[i]
		if c.shared = p.weights.factors(c.demand.shape).sum(); !p.advance(c) {
			continue
		}
		at, found := slices.BinarySearchFunc(tiers, c, func(tier []*cursor, c *cursor) int { return cmp.Compare(c.rank.tier, tier[0].rank.tier) })
		if !found {
			tiers = slices.Insert(tiers, at, nil)
		}
		tiers[at] = append(tiers[at], c)
	}
	return tiers
}

// advance moves a cursor to its group's next job that may start, and reports whether there is one.
func (p *pass) advance(c *cursor) bool {
	for {
		if c.job = p.view.Behind(c.group, c.job); c.job == nil {
			c.demand.groups--
			return false
		}
		if p.ledger.mayStart(c.job) {
			c.rank = p.weights.rank(c.job, c.demand.shape, c.shared, p.now)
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
		switch entitled := p.entitled(c.demand); {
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
	job, d := c.job, c.demand.at(c.job, p.now)
	if !p.ledger.mayStart(job) {
		return p.advance(c)
	}
	if pl := p.fitNow(d); pl != nil {
		p.start(job, pl)
		return true
	}
	if p.preempt(job, d) {
		return true
	}
	if !entitled || d.hopeless || !p.worthGoingOn() {
		return false
	}
	if !p.ledger.mayReserve(job) {
		return p.advance(c)
	}
	pl := p.earliestFor(job, d)
	if d.hopeless = pl == nil; d.hopeless {
		return false
	}
	p.reserve(job, pl)
	p.charge(c.demand)
	return true
}

func (p *pass) reserve(job *fsm.Job, pl *placement) {
	until := p.time.book(job, pl.start, pl.end, pl.holdings, pl.demand.seats)
	p.ledger.enter(&booking{job: job, placement: pl, kind: reserved, until: until})
}

// tryOtherPartitions starts jobs that only their own reserved start in one partition keeps out of another.
func (p *pass) tryOtherPartitions() {
	if !p.ledger.choosy {
		return
	}
	for _, b := range p.ledger.bookings {
		if b.kind != reserved || len(b.job.Spec.Partitions) == 1 || !p.ledger.mayStart(b.job) || p.done {
			continue
		}
		p.time.change(b.start, b.until, b.holdings, b.demand.seats, amount.plus)
		if pl := p.fitElsewhere(b); pl != nil {
			p.start(b.job, pl)
		} else {
			p.time.change(b.start, b.until, b.holdings, b.demand.seats, amount.minus)
		}
	}
}

func (p *pass) fitElsewhere(b *booking) *placement {
	for _, partition := range b.job.Spec.Partitions {
		if d := p.demandOf(b.job, partition).at(b.job, p.now); d.viable() && d.shape != b.demand.shape {
			if pl := p.fit(d, p.open(d), p.now); pl != nil {
				return pl
			}
		}
	}
	return nil
}
