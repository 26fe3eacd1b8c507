package sched

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// A job that resumes is placed as its own request would be, with the healthy nodes that it keeps as required ones. So
// its replacements meet its constraints, and lie in its fabric and its blocks.

// resumeLooks bounds the looks at nodes that one pass spends on replacements which are not free yet. A lost rack may have
// run thousands of small jobs.
const resumeLooks = 1 << 20

// keepNodes takes what the resuming jobs keep from all others. A job whose attempt is still ending has that among the running jobs.
func (p *pass) keepNodes() {
	for job := range p.view.Keeping() {
		if job.Resumes() {
			p.keep(job, p.now, nil)
		}
	}
}

// keep takes from all other jobs what one keeps, from a time on, and from now on what it has on the other nodes of a placement,
// which may be nil.
func (p *pass) keep(job *fsm.Job, from int64, pl *placement) {
	kept, end := p.site.holdings(job.Kept()), after(from, fsm.Span(job.LastAttempt().TimeLimit))
	if pl != nil {
		end = pl.end
		isKept := newNodeSet(len(p.site.nodes))
		for _, h := range kept {
			isKept.add(h.node)
		}
		replacements := slices.DeleteFunc(slices.Clone(pl.holdings), func(h holding) bool { return isKept.has(h.node) })
		p.time.exclude(exclusion{from: p.now, to: end, claimer: job}, replacements, nil)
	}
	if from > p.now { // Until then it has them as a running job, and an exclusion would count them twice.
		p.time.book(job, from, max(end, from+1), kept, p.site.seatsOf(job))
	} else {
		p.time.exclude(exclusion{from: from, to: end, claimer: job}, kept, p.site.seatsOf(job))
	}
}

// withoutKept calls a function while a resuming job's own nodes are open to it. The function returns where the job will
// run, if it knows, and whether it has started there.
func (p *pass) withoutKept(job *fsm.Job, place func() (pl *placement, started bool)) {
	p.time.dropExclusions(job, p.site.holdings(job.Kept()), p.site.seatsOf(job))
	if pl, started := place(); !started {
		p.keep(job, p.now, pl)
	}
}

// serveResuming deals with the jobs that keep nodes, before any other, and reports whether there are any. All those that
// can start do so before any sets a replacement aside, which might be a node that another of them keeps.
func (p *pass) serveResuming() (some bool) {
	var waiting, ending []*fsm.Job
	for job := range p.view.Keeping() {
		switch some = true; {
		case !job.Resumes():
			ending = append(ending, job)
		case !p.done && !p.startResuming(job):
			waiting = append(waiting, job)
		}
	}
	for _, job := range waiting {
		if !p.done && p.looks < resumeLooks {
			p.withoutKept(job, func() (*placement, bool) { return p.awaitReplacements(job), false })
		}
	}
	for _, job := range ending {
		if p.looks < resumeLooks {
			p.setReplacementsAside(job)
		}
	}
	return some
}

// mayResume returns what a resuming job needs, and whether only a lack of nodes could keep it waiting.
func (p *pass) mayResume(job *fsm.Job) (*demand, *owner, bool) {
	d, o := p.resumingDemand(job)
	p.rejected = p.rejected[:0]
	return d, o, d.viable() && admits(p.view, d.reservation, job.Owner, o.Account) && p.booked.mayStart(job) && p.stopped(d, o) == nil
}

func (p *pass) startResuming(job *fsm.Job) (started bool) {
	if d, o, ok := p.mayResume(job); ok {
		p.withoutKept(job, func() (*placement, bool) {
			if pl := p.fitAfresh(job, d, o); pl != nil {
				p.start(job, o, pl)
				started = true
			}
			return nil, started
		})
	}
	return started
}

// awaitReplacements preempts for a resuming job, or else finds the nodes that should be free for it first. It returns where
// the job will run, or nil.
func (p *pass) awaitReplacements(job *fsm.Job) *placement {
	d, o, ok := p.mayResume(job)
	if !ok {
		return nil
	}
	d.cannotPreempt = nil // Another job of this demand may have found that while this one's nodes were kept.
	if p.preempt(job, d, o) {
		b := p.booked.all[len(p.booked.all)-1]
		p.time.dropExclusions(job, b.holdings, d.seats) // Its part of a healthy node stays the one that it has.
		return b.placement
	}
	pl := p.earliestWithin(job, p.earliest(d, p.now), o, p.booked.inUse)
	if pl != nil {
		p.booked.add(&booking{job: job, owner: o, placement: pl, kind: following})
	}
	return pl
}

// setReplacementsAside is for a job that has lost a node, and whose attempt has yet to end. That may take until the node's lease has
// run out, and the nodes that come free meanwhile must not go to the queue.
func (p *pass) setReplacementsAside(job *fsm.Job) {
	if len(p.view.HealthyKept(job)) == len(job.Kept()) {
		return
	}
	var pl *placement
	if d, _ := p.resumingDemand(job); d.viable() {
		pl = p.earliest(d, p.now)
	}
	p.keep(job, max(p.now+1, min(job.ExpectedEnd(), horizon-1)), pl)
}

// resumingDemand returns what a resuming job needs in the partition of its last attempt.
func (p *pass) resumingDemand(job *fsm.Job) (*demand, *owner) {
	attempt := job.LastAttempt()
	ordinary, o := p.demandOf(job, attempt.Partition)
	if !ordinary.viable() {
		return ordinary, o
	}
	r := table.Edit(job.Shape.In(attempt.Partition).Resources)
	if len(r.RequiredNodeTasks) == 0 { // Otherwise it names all its nodes already.
		var names []string
		if ordinary.listed == nil {
			names = layout.Expand(r.RequiredNodes)
		} else {
			r.ExcludedNodes = ordinary.outsidePool()
		}
		for _, h := range p.site.holdings(p.view.HealthyKept(job)) {
			if ordinary.pool.set.has(h.node) && !sortedHas(ordinary.named, h.node) {
				names = append(names, p.site.Machines[h.node].Name)
			}
		}
		r.RequiredNodes = hostlist.Compress(names)
		if r.MinNodes > 0 { // Its checkpoints may be for just this number.
			r.MinNodes, r.MaxNodes = uint32(len(attempt.Allocations)), uint32(len(attempt.Allocations))
		}
	}
	if p.view.Reservation(attempt.MagneticReservation) != nil && r.Reservation == "" { // The nodes that it keeps are in that.
		r.Reservation = attempt.MagneticReservation
	}
	if left := timeLeft(attempt); left > 0 && (fsm.Span(r.TimeLimit) == 0 || left < r.TimeLimit.AsDuration()) {
		r.TimeLimit, r.MinTime = durationpb.New(left), nil
	}
	src := shapeSource{
		key: fsm.ShapeKey(attempt.Partition, r, job.Failures()), partition: attempt.Partition,
		resources: r, failures: job.Failures(), figures: fsm.FiguresOf(r),
	}
	d := p.demandFor(p.site.sourceFor(o, p.forUser(src.with(replacesWithSpares), job.Owner))).at(job.EligibleTime, p.now)
	d.letsGo = job.KeepsUntil()
	return d, o
}

// outsidePool returns a host list of the partition's nodes that cannot take part in the job.
func (s *shape) outsidePool() string {
	var names []string
	for _, machine := range s.partition.Machines {
		if !s.pool.set.has(int32(machine.Index)) {
			names = append(names, machine.Name)
		}
	}
	return hostlist.Compress(names)
}

// timeLeft returns the most that a job's next attempt may have of its last one's time limit, or zero if it gets a whole one. A job can
// stall at will, or have a launch fail, and must not hold its nodes for longer by that.
func timeLeft(last *rpc.Attempt) time.Duration {
	if last.Cause == rpc.RequeueCause_REQUEUE_CAUSE_NODE_FAILURE || last.TimeLimit == nil || last.EndTime == nil {
		return 0
	}
	left := last.TimeLimit.AsDuration()
	if last.Cause == rpc.RequeueCause_REQUEUE_CAUSE_STALL {
		left -= last.EndTime.AsTime().Sub(last.StartTime.AsTime()).Truncate(time.Second)
	}
	return max(left, time.Second)
}

// rankToResume is rankToReserve, but puts first the nodes that could take their part now. A job that lacks several nodes
// then keeps each as it comes free.
func (p *pass) rankToResume(d *demand, end int64) func(*offer, resource.Vector) {
	return func(o *offer, _ resource.Vector) {
		if now, why := d.offer(o.node, p.time.window(o.node, p.now, end, d.access())); why != noObstacle || now.tasks < o.tasks {
			o.key |= 1 << keyClassShift
		}
	}
}
