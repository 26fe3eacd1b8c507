package sched

import (
	"slices"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/resource"
)

// settleClaims deals with the jobs that have preempted others or had nodes woken, before any other job. Each starts if it
// can, and otherwise keeps what it claimed unless waiting has become pointless.
func (p *pass) settleClaims() {
	var waiting, forWaking []*booking
	for job := range p.view.Claims() {
		switch b := p.claimOf(job); {
		case b == nil:
			p.schedule.DroppedClaims = append(p.schedule.DroppedClaims, job.Id)
		case p.isForWaking(b):
			forWaking = append(forWaking, b)
		case len(b.victims) == 0 && p.isFree(b.placement) && p.allowed(b):
			p.start(job, b.owner, b.placement)
		default:
			waiting = append(waiting, b)
		}
	}
	for _, b := range waiting {
		p.excludeForClaim(b)
	}
	p.settleWaking(forWaking)
	for _, b := range waiting {
		p.time.dropExclusions(b.job, b.holdings, b.demand.seats)
		switch pl := p.awakeOnly(p.fitAfresh(b.job, b.demand, b.owner)); {
		case !p.booked.mayStart(b.job), !p.allowed(b), pl == nil && len(b.victims) == 0:
			p.schedule.DroppedClaims = append(p.schedule.DroppedClaims, b.job.Id)
		case pl != nil:
			p.start(b.job, b.owner, pl)
		default:
			p.excludeForClaim(b)
			p.booked.add(b)
		}
	}
}

// claimOf returns a job's claim with the victims that are left, or nil if it can no longer be met.
func (p *pass) claimOf(job *fsm.Job) *booking {
	d, o := p.demandOf(job, job.Claim.Partition)
	d = d.at(job.EligibleTime, p.now)
	if !d.viable() || !admits(p.view, d.reservation, job.Owner, o.Account) || !p.booked.mayStart(job) {
		return nil
	}
	b := &booking{job: job, owner: o, kind: preempting, placement: &placement{demand: d, start: p.now, holdings: p.site.holdings(job.Claim.Allocations)}}
	for _, id := range job.Claim.Victims {
		if victim := p.view.Job(id.JobId); victim.GetRun() != nil && victim.LastAttempt().Number == id.Attempt {
			b.victims = append(b.victims, victim)
			b.start = max(b.start, min(victim.ExpectedEnd(), horizon-1))
		}
	}
	_, end, ok := d.span(p.now)
	if !ok || slices.ContainsFunc(b.holdings, func(h holding) bool { return !p.up.has(h.node) || !d.pool.set.has(h.node) }) || !d.connects(b.holdings) {
		return nil
	}
	b.end = after(b.start, d.limit)
	if b.start == p.now {
		b.end = end
	}
	return b
}

// connects reports whether the nodes of some holdings lie in blocks and under switches as the job needs. The topology may have
// changed since they were chosen.
func (d *demand) connects(holdings []holding) bool {
	offers := make([]offer, len(holdings))
	for i, h := range holdings {
		offers[i].node = h.node
	}
	sortOffers(offers)
	nodes := int64(len(offers))
	all := need{minNodes: min(nodes, d.minNodes), maxNodes: nodes, required: nodes}
	if d.blockLimit.ranges {
		all.minNodes = nodes
	}
	return d.pickConnected(offers, search{need: all, choose: need.choose, switches: d.switches}) != nil
}

// allowed reports whether a booking is within its owner's limits and the site's rules. One that has victims need be
// so only once the jobs that are ending are gone.
func (p *pass) allowed(b *booking) bool {
	used := p.booked.inUse
	if len(b.victims) > 0 {
		used = p.inUseAfter(func(v *victim) bool { return v.ending })
	}
	return b.owner.violation(b.demand.shape, b.use(), used) == nil && p.rejection(b.job, b.placement) == nil
}

// isFree reports whether exactly this placement could be booked.
func (p *pass) isFree(pl *placement) bool {
	return p.lackingSeats(pl.demand, pl.start, pl.end) == nil && !slices.ContainsFunc(pl.holdings, func(h holding) bool {
		p.time.countSockets(h.node)
		free := p.time.window(h.node, pl.start, pl.end, pl.demand.access())
		return !p.admitsToBlock(pl.demand, h.node, pl.start, pl.end) || p.otherUserOn(&pl.demand.base, h.node, pl.start, pl.end) != nil ||
			!free.Plus(resource.Vector{Counts: resource.Indexed(resource.Socket, p.site.nodes[h.node].socketCPUs)}).Holds(h.withSockets())
	})
}

// excludeForClaim keeps what a job will get from all others, from now until it should end.
func (p *pass) excludeForClaim(b *booking) {
	p.time.exclude(exclusion{from: p.now, to: b.end, claimer: b.job, waking: b.kind == waking}, b.holdings, b.demand.seats)
}
