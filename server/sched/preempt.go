package sched

import (
	"cmp"
	"slices"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// victim is a running job whose resources another could have soon.
type victim struct {
	*release
	victimClass
	seats  []seats
	ending bool    // it has been told to stop already, so preempting it loses nothing
	exempt bool    // it is in victims.exempt
	gone   int64   // when it would be over
	loss   float64 // the CPU seconds that preempting it throws away
}

// victimClass is what decides who may preempt a job.
type victimClass struct {
	partition *layout.Partition
	qos       string
}

// victims is the running jobs that can be preempted or are ending, found when a pass first asks.
type victims struct {
	known   bool
	all     []*victim
	classes []victimClass // of those that are not ending
	exempt  []*victim     // not among them, since they have not run for long enough

	borrowers []*victim // those of both that have borrowed from a reservation
}

// preemptsAs returns the owner's quality of service if that may preempt any other, or else "".
func (o *owner) preemptsAs() string {
	if o.qosRank.preemptDepth == 0 {
		return ""
	}
	return o.QOS
}

func preemptible(partition *layout.Partition) bool {
	return partition.Preempt == rpc.PreemptMode_PREEMPT_MODE_REQUEUE || partition.Preempt == rpc.PreemptMode_PREEMPT_MODE_CANCEL
}

// outranks reports whether a job of the demand and of a quality of service may preempt another.
func (p *pass) outranks(d *demand, qos string, other victimClass) bool {
	return other.partition.Tier < d.partition.Tier && preemptible(other.partition) ||
		other.partition.Tier <= d.partition.Tier && qos != "" && p.view.Accounts().Preempts(qos, other.qos)
}

// mayOutrank reports whether the site lets a job of the demand and of a quality of service preempt any other.
func (p *pass) mayOutrank(d *demand, qos string) bool {
	return qos != "" || slices.ContainsFunc(p.site.Partitions, func(other *layout.Partition) bool { return p.outranks(d, "", victimClass{partition: other}) })
}

// mayStillPreempt reports whether preempting is worth a try under a quality of service.
func (p *pass) mayStillPreempt(d *demand, qos string) bool {
	resumes := d.spareUse == replacesWithSpares // It may take spares, and has no claim to remember its victims by.
	if !resumes && !p.mayOutrank(d, qos) && !p.mayReclaim(d) || slices.Contains(d.cannotPreempt, qos) || d.attracted {
		return false
	}
	if !p.victims.known {
		p.findVictims()
	}
	return resumes || slices.ContainsFunc(p.victims.classes, func(other victimClass) bool { return p.outranks(d, qos, other) }) ||
		len(p.borrowersFrom(d)) > 0
}

func (p *pass) findVictims() {
	p.victims.known = true
	for i := range p.time.ends {
		m := &p.time.ends[i]
		if m.job.KeepsUntil() != 0 {
			continue // Its nodes will not come free.
		}
		attempt := m.job.LastAttempt()
		v := &victim{
			release: m, victimClass: victimClass{p.site.Partition(attempt.Partition), m.job.Shape.QOS},
			seats: p.site.seatsFreedBy(m), ending: m.job.Run.Stop != nil || m.dropped, gone: m.at,
		}
		if !v.ending {
			if v.partition == nil {
				continue
			}
			grace := fsm.Span(v.partition.GraceTime)
			if p.hasBorrowed(v, nil) { // Any other job's notice is the user's to choose, and holds nobody up.
				grace = max(grace, fsm.Span(m.job.Shape.Resources.ReservationNotice))
				p.victims.borrowers = append(p.victims.borrowers, v)
			}
			v.gone = min(m.at, p.now+grace+fsm.Span(p.site.Config.KillWait)+1)
			for _, h := range m.holdings {
				v.loss += float64(h.CPUs) * (1 + time.Duration(max(0, p.now-fsm.Nanos(attempt.StartTime))).Seconds())
			}
			if p.exempts(v) {
				continue
			}
			if !slices.Contains(p.victims.classes, v.victimClass) {
				p.victims.classes = append(p.victims.classes, v.victimClass)
			}
		}
		p.victims.all = append(p.victims.all, v)
	}
}

// preempt makes room for a job, if stopping jobs that it outranks lets it start, and reports whether it did.
func (p *pass) preempt(job *fsm.Job, d *demand, o *owner) bool {
	qos := o.preemptsAs()
	if !p.mayStillPreempt(d, qos) {
		return false
	}
	pl, chosen := p.chooseVictims(d, qos)
	// A placement that needs no victims is of no use if a rule rejects it, and a narrower one may need some.
	if pl == nil || len(chosen) == 0 && p.rejection(job, pl) == nil {
		d.cannotPreempt = append(d.cannotPreempt, qos)
		return false
	}
	victimsOf := map[*placement][]*victim{pl: chosen}
	pl = p.narrow(job, pl, o, p.booked.inUse, func(d *demand) *placement {
		narrower, victims := p.chooseVictims(d, qos)
		victimsOf[narrower] = victims
		return narrower
	})
	chosen = victimsOf[pl]
	if pl == nil || len(chosen) == 0 {
		return false
	}
	p.claim(job, o, pl, chosen)
	return true
}

// claim books a placement for a job from when some victims are gone, and preempts those that are not ending yet.
func (p *pass) claim(job *fsm.Job, o *owner, pl *placement, chosen []*victim) {
	d := pl.demand
	b := &booking{job: job, owner: o, placement: pl, kind: following}
	claim := &fsm.Claim{Partition: d.partition.Name, Allocations: pl.allocations()}
	for _, v := range chosen {
		if v.dropped { // Its job runs on.
			pl.start = max(pl.start, v.gone)
			continue
		}
		if v.job.Run.Stop == nil {
			b.kind = preempting
		}
		if !v.ending && v.exempt { // It has borrowed, and others may now count on its end.
			p.victims.all = append(p.victims.all, v)
		}
		v.ending, v.loss = true, 0
		b.victims, pl.start = append(b.victims, v.job), max(pl.start, v.gone)
		claim.Victims = append(claim.Victims, &peer.AttemptId{JobId: v.job.Id, Attempt: v.job.LastAttempt().Number})
	}
	pl.end = after(pl.start, d.limit)
	p.excludeForClaim(b)
	p.booked.add(b)
	if b.kind == preempting {
		p.schedule.Preemptions = append(p.schedule.Preemptions, &fsm.Preemption{JobId: job.Id, Claim: claim, ShapeDigest: p.view.ShapeDigest(job)})
		p.countDecision(pl)
	}
}

// chooseVictims takes every possible victim off the timeline, picks the nodes on which the least work
// is lost, and puts back each victim that the job can do without, the one with the most work to lose first. It leaves the
// timeline as it found it.
func (p *pass) chooseVictims(d *demand, qos string) (*placement, []*victim) {
	d = d.withoutBorrowing()
	var candidates []*victim
	ready, inPool := p.now, p.inTheWayOn(d, d.pool.set)
	mayPreempt := func(v *victim) bool {
		return p.outranks(d, qos, v.victimClass) || d.spareUse == replacesWithSpares && p.hasBorrowedSpare(v)
	}
	for _, v := range p.victims.all {
		inTheWay := inPool(v.release) || v.holdsSeatsOf(d)
		if d.letsGo != 0 && v.ending && v.gone > d.letsGo {
			continue // The job would have let go of its nodes by then.
		}
		if inTheWay && (v.ending || mayPreempt(v)) {
			candidates, ready = append(candidates, v), max(ready, v.gone)
		}
	}
	for _, v := range p.borrowersFrom(d) {
		if inPool(v.release) && (v.exempt || !mayPreempt(v)) { // The others are candidates already.
			candidates, ready = append(candidates, v), max(ready, v.gone)
		}
	}
	end, _, ok := d.span(ready)
	if !ok || len(candidates) == 0 || d.opens > p.now {
		return nil, nil
	}
	slices.SortStableFunc(candidates, func(a, b *victim) int { return cmp.Compare(a.loss, b.loss) })
	for _, v := range candidates {
		p.changeVictim(v, resource.Vector.Plus)
	}

	offers := p.gather(d, p.nodesInService(&d.base), p.now, end, p.rankByLoss(d, candidates))
	targets := newNodeSet(len(p.site.nodes))
	nodes := slices.Clone(p.open(d))
	for _, o := range d.pick(offers, search{need: d.need, choose: need.choose, switches: d.switches}) {
		targets.add(o.node)
		nodes = append(nodes, o.node)
	}
	slices.Sort(nodes)
	nodes = slices.Compact(nodes)
	possible := p.fits(d, nodes, p.now, end)

	var shortlist, chosen []*victim
	targeted := p.inTheWayOn(d, targets)
	for _, v := range candidates {
		if possible && (targeted(v.release) || v.holdsSeatsOf(d)) {
			shortlist = append(shortlist, v)
		} else {
			p.changeVictim(v, resource.Vector.Minus)
		}
	}
	for _, v := range slices.Backward(shortlist) {
		p.changeVictim(v, resource.Vector.Minus)
		if !p.fits(d, nodes, p.now, end) {
			p.changeVictim(v, resource.Vector.Plus)
			chosen = append(chosen, v)
		}
	}
	pl := p.place(d, nodes, p.now, end)
	for _, v := range chosen {
		p.changeVictim(v, resource.Vector.Minus)
	}
	if pl == nil {
		return nil, nil
	}
	return pl, chosen
}

func (v *victim) holdsSeatsOf(d *demand) bool {
	return slices.ContainsFunc(v.seats, func(held seats) bool {
		return slices.ContainsFunc(d.seats, func(wanted seats) bool { return wanted.row == held.row })
	})
}

// changeVictim takes a victim off the timeline, or puts it back.
func (p *pass) changeVictim(v *victim, apply func(free, by resource.Vector) resource.Vector) {
	v.lifted = !v.lifted
	p.time.change(v.job, p.now, v.at, v.holdings, v.seats, apply)
}

// rankByLoss orders nodes by the work lost, for each task, in making room for the job's part there.
// The candidates are off the timeline, and in order of loss.
func (p *pass) rankByLoss(d *demand, candidates []*victim) func(*offer, resource.Vector) {
	type occupant struct {
		resource.Vector
		loss float64
	}
	occupants := map[int32][]occupant{}
	for _, v := range slices.Backward(candidates) {
		// A victim on several nodes may make room on several of them.
		loss := v.loss / float64(min(len(v.holdings), int(d.totals.Nodes)))
		for _, h := range v.holdings {
			occupants[h.node] = append(occupants[h.node], occupant{h.withSockets(), loss})
		}
	}
	blockLosses := p.lossByBlock(d, candidates)
	return func(o *offer, free resource.Vector) {
		tasks := min(int64(o.tasks), max(d.leastTasks, ceilDiv(d.tasks, d.minNodes)))
		gpus := min(int64(o.gpus), ceilDiv(d.gpus, d.minNodes))
		var loss float64
		if blockLosses != nil {
			loss = blockLosses[p.site.blocks.blockOf[o.node]] / float64(d.totals.Nodes)
		}
		for _, t := range occupants[o.node] {
			if less, why := d.offer(o.node, free.Minus(t.Vector)); why == noObstacle && int64(less.tasks) >= tasks && int64(less.gpus) >= gpus {
				free = free.Minus(t.Vector)
			} else {
				loss += t.loss
			}
		}
		o.key |= uint64(min(16*loss/float64(tasks), keyFailed/2))
	}
}
