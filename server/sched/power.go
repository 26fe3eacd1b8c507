package sched

import (
	"slices"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/rpc"
)

// A node that sleeps and can be woken counts as in service, so reserved starts and preemption need know nothing of power. A job
// that would start on such a node gets a claim on its placement instead, for which the leader wakes the node. Once all its nodes
// are awake, the job is placed on them anew, since only then is their hardware known.

// readiness is how far a node is from taking a job. The lower, the sooner.
type readiness uint8

const (
	isAwake readiness = iota
	isWaking
	isAsleep
	isFallingAsleep
)

// sleepers is the nodes in service that are not awake, in a pass that has any.
type sleepers struct {
	readiness []readiness // by node
	longest   int64       // the most time that waking one may take
	waiting   []*booking  // the claims from earlier passes that wait only for such nodes
}

// findSleepers returns nil if no node that could be woken sleeps.
func (s *site) findSleepers(view *fsm.State, now int64) (found *sleepers) {
	if s.Config.GetPower() == nil {
		return nil
	}
	for name := range view.OutOfService() {
		node := view.Node(name)
		if !node.Wakeable() {
			continue
		}
		if found == nil {
			found = &sleepers{readiness: make([]readiness, len(s.nodes))}
		}
		level := isAsleep
		if state := node.State(); state.Has(fsm.NodePoweringUp | fsm.NodePowerUpRequested) {
			level = isWaking
		} else if state.Has(fsm.NodePoweringDown) {
			level = isFallingAsleep
		}
		found.readiness[s.Machine(name).Index], found.longest = level, max(found.longest, view.AwakeBy(node, now)-now)
	}
	return found
}

// has reports whether a node is one of them.
func (s *sleepers) has(node int32) bool { return s != nil && s.readiness[node] != isAwake }

// among reports whether a placement, which may be nil, has one of them.
func (s *sleepers) among(pl *placement) bool {
	return s != nil && pl != nil && slices.ContainsFunc(pl.holdings, func(h holding) bool { return s.has(h.node) })
}

// upTo returns those of some nodes that are at least as ready as a level, and whether any is of just that level.
func (s *sleepers) upTo(level readiness, nodes []int32) (ready []int32, some bool) {
	for _, node := range nodes {
		if s.readiness[node] <= level {
			ready, some = append(ready, node), some || s.readiness[node] == level
		}
	}
	return ready, some
}

// weightOf returns what orders a node among those that a job could start on, in 14 bits: its readiness, and then its weight.
func (p *pass) weightOf(node int32) int64 {
	weight := int64(p.site.nodes[node].weight)
	if p.sleepers == nil {
		return weight
	}
	return int64(p.sleepers.readiness[node])<<12 | min(weight, 1<<12-1)
}

// fit places a job on some of these nodes at a time. To start now, it takes the readiest nodes that suffice.
func (p *pass) fit(d *demand, nodes []int32, start int64) *placement {
	if p.sleepers == nil || start > p.now {
		return p.fitLongest(d, nodes, start)
	}
	for level := range isFallingAsleep + 1 {
		ready, some := p.sleepers.upTo(level, nodes)
		if !some {
			continue
		}
		if pl := p.fitLongest(d, ready, start); pl != nil && !p.sleepers.among(pl) {
			return pl
		} else if pl == nil {
			continue
		}
		if pl := p.fitAfterWaking(d, ready); pl != nil {
			return pl
		}
	}
	return nil
}

// fitAfterWaking places a job where it would end before any booking, however long its nodes take to wake.
func (p *pass) fitAfterWaking(d *demand, nodes []int32) *placement {
	least, _, _ := d.span(p.now)
	pl := p.place(d, nodes, p.now, p.sleepers.delay(d, least))
	if pl != nil {
		pl.end = least
	}
	return pl
}

// delay returns when a job ends that would end at a time if its nodes were awake. It never outlasts its reservation
// or its deadline.
func (s *sleepers) delay(d *demand, end int64) int64 {
	if end >= horizon {
		return end
	}
	return min(after(end, max(s.longest, 1)), d.closes)
}

// awakeOnly returns a placement, which may be nil, unless it needs a node to be woken.
func (p *pass) awakeOnly(pl *placement) *placement {
	if p.sleepers.among(pl) {
		return nil
	}
	return pl
}

// wakeFor gives a job a claim on a placement, some of whose nodes sleep.
func (p *pass) wakeFor(job *fsm.Job, o *owner, pl *placement) {
	// A job that resumes has no claim, and comes here in every pass until its nodes are awake.
	isNew := !job.Resumes() || slices.ContainsFunc(pl.holdings, func(h holding) bool { return p.sleepers.readiness[h.node] > isWaking })
	p.awaitWaking(&booking{job: job, owner: o, placement: pl})
	if isNew {
		claim := &fsm.Claim{Partition: pl.demand.partition.Name, Allocations: pl.allocations()}
		p.schedule.Preemptions = append(p.schedule.Preemptions, &fsm.Preemption{JobId: job.Id, Claim: claim, ShapeDigest: p.view.ShapeDigest(job)})
		p.countDecision(pl)
	}
}

// awaitWaking keeps a booking's resources from all others, until the job would end if its nodes came as late as they may.
func (p *pass) awaitWaking(b *booking) {
	b.kind, b.start = waking, p.now+1
	for _, h := range b.holdings {
		if p.sleepers.has(h.node) {
			b.start = max(b.start, p.view.AwakeBy(p.view.Node(p.site.Machines[h.node].Name), p.now))
			p.sleepers.readiness[h.node] = isWaking
		}
	}
	b.end = after(b.start, b.demand.shortest)
	p.excludeForClaim(b)
	p.booked.add(b)
}

// isForWaking reports whether a claim waits for no job, but for nodes that sleep or have slept.
func (p *pass) isForWaking(b *booking) bool {
	return len(b.job.Claim.Victims) == 0 || len(b.victims) == 0 && p.sleepers.among(b.placement)
}

// settleWaking deals with such claims. Those whose nodes are all awake start there, or else go back to the queue.
func (p *pass) settleWaking(claims []*booking) {
	drop := func(b *booking) { p.schedule.DroppedClaims = append(p.schedule.DroppedClaims, b.job.Id) }
	var ready []*booking
	for _, b := range claims {
		switch {
		case !p.sleepers.among(b.placement):
			ready = append(ready, b)
		case p.booked.mayStart(b.job) && p.allowed(b):
			p.awaitWaking(b)
			p.sleepers.waiting = append(p.sleepers.waiting, b)
		default:
			drop(b)
		}
	}
	for _, b := range ready {
		if p.done { // The next pass starts it.
			p.excludeForClaim(b)
		} else if pl := p.fitOnNodes(b, slices.Sorted(slices.Values(b.nodes())), p.booked.inUse); pl != nil && p.booked.mayStart(b.job) {
			p.start(b.job, b.owner, pl)
		} else {
			drop(b)
		}
	}
}

// fitOnNodes returns where a booking's job can start now among some nodes that are awake, within limits of which so much is used.
func (p *pass) fitOnNodes(b *booking, nodes []int32, used func(accounts.Scope) accounts.Use) *placement {
	if b.owner.violation(b.demand.shape, b.demand.leastUse(), used) != nil {
		return nil
	}
	fit := func(d *demand) *placement { return p.fitLongest(d, nodes, p.now) }
	return p.narrow(b.job, fit(b.demand), b.owner, used, fit)
}

// mayMove reports whether some job might yet start on nodes that are awake, rather than wait for those that it has claimed.
func (s *sleepers) mayMove() bool { return s != nil && len(s.waiting) > 0 }

// moveToAwakeNodes starts such jobs. It comes last in a pass, so that they delay no reserved start.
func (p *pass) moveToAwakeNodes() {
	if !p.sleepers.mayMove() {
		return
	}
	noRoom := map[*demand]bool{}
	for _, b := range p.sleepers.waiting {
		holdsAwake := slices.ContainsFunc(b.holdings, func(h holding) bool { return !p.sleepers.has(h.node) })
		if p.done || noRoom[b.demand] && !holdsAwake {
			continue
		}
		nodes, _ := p.sleepers.upTo(isAwake, p.open(b.demand))
		p.time.dropExclusions(b.job, b.holdings, b.demand.seats)
		p.rejected = p.rejected[:0]
		own := b.counted(p.now)
		usedByOthers := func(scope accounts.Scope) accounts.Use { return p.booked.inUse(scope).Minus(own) }
		if pl := p.fitOnNodes(b, nodes, usedByOthers); pl != nil {
			p.start(b.job, b.owner, pl)
			continue
		}
		noRoom[b.demand] = noRoom[b.demand] || p.fitLongest(b.demand, nodes, p.now) == nil
		p.excludeForClaim(b)
	}
}

// NodesToResume returns the nodes that are asleep and should be woken, those that have been asked for first.
func NodesToResume(view *fsm.State) (names []string) {
	for name := range view.OutOfService() {
		if power := view.Node(name).Power; power.GetStage() == rpc.PowerStage_POWER_STAGE_POWERED_DOWN && power.Request == rpc.PowerRequest_POWER_REQUEST_UP {
			names = append(names, name)
		}
	}
	listed := map[string]bool{}
	for job := range view.Claims() {
		for _, allocation := range job.Claim.Allocations {
			node := view.Node(allocation.Node)
			if state := node.State(); state.Has(fsm.NodePoweredDown) && !state.Has(fsm.NodePowerUpRequested) && node.Wakeable() && !listed[node.Name] {
				names, listed[node.Name] = append(names, node.Name), true
			}
		}
	}
	return names
}
