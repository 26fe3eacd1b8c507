package sched

import (
	"sync"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/fairshare"
)

// A pass ends early at these sizes, so that its Schedule stays a small entry of the log which is soon applied, and the
// first jobs start soon. The caller plans again once the Schedule is applied.
const (
	maxStarts, maxAllocations, maxPreemptions = 1024, 8192, 64
	maxLooks                                  = 2 << 20 // at nodes, after its first decision
)

// Decisions is the outcome of a pass.
type Decisions struct {
	// Schedule is nil if there is nothing to do. Once it is applied, more may be possible.
	Schedule *fsm.Schedule
	// Wake is when the mere passing of time could change the answer, or fsm.Never.
	Wake int64
	// Groups is how many groups of jobs the pass saw, and Backfilled how many of its starts overtook a
	// job with a reserved start in the same partition.
	Groups, Backfilled int
}

// pass is one walk over the queue.
type pass struct {
	*workspace
	view        *fsm.State
	site        *site
	now         int64
	weights     weights
	up          nodeSet   // the nodes in service, and those that can be woken
	sleepers    *sleepers // nil if it has none of the latter
	forecasting bool      // it is for a Forecast, so it goes on when nothing more can start

	turn  turn
	turns int // in how many every class has had one

	bases          map[shapeID]*base
	demands        map[demandID]*demand
	supplies       map[*pool]*supply
	bytes          int // about what those three take
	reservedStarts map[queueID]*reservedStarts
	owners         map[ownerKey]*owner
	trees          map[*layout.Partition]*fairshare.Tree
	runs           [][]cursor // the cursors, by class and base
	reordersAt     int64      // when the order of those may next change
	candidates     []cursor   // not yet known to be unable to start
	guarded        map[userQueue]*guardedJob
	magnets        []*rpc.Reservation // the magnetic reservations that have begun
	tenants        *tenants           // nil unless some job keeps other users off its nodes
	victims        victims
	holders        holders
	spares         spares
	booked         bookingLog
	rejected       []*rpc.Totals // the sizes that the rules have denied the job that is being served

	schedule                        fsm.Schedule
	allocations, groups, backfilled int
	looks, lastLook                 int // at nodes: so far, and after which the pass ends
	wake                            int64
	done                            bool
}

// workspace is the memory that grows with the cluster and the queue, which one pass hands on to the next.
type workspace struct {
	time             timeline
	sweep            sweep
	offers           []offer
	admitted, closed []int32
	key              []byte
	cursors          []cursor
	order            []*cursor
	classes          []queuedClass
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// Plan decides which jobs start now, and which are preempted. It sees the whole queue, however long that takes.
func Plan(view *fsm.State, now int64) Decisions {
	decisions, _ := plan(view, now, turn{whole: true})
	return decisions
}

// plan also returns how many turns it takes to see the whole queue.
func plan(view *fsm.State, now int64, t turn) (decisions Decisions, turns int) {
	if pending, _ := view.JobCounts(); pending == 0 {
		return Decisions{Wake: fsm.Never}, 1
	}
	space := workspaces.Get().(*workspace)
	defer workspaces.Put(space)
	before := len(space.cursors)
	p := newPass(view, now, t, space)
	p.run()
	clear(p.cursors[len(p.cursors):max(len(p.cursors), before)]) // They would keep an old pass in memory.
	clear(p.classes)

	decisions = Decisions{Wake: p.wake, Groups: p.groups, Backfilled: p.backfilled}
	if s := &p.schedule; len(s.Starts)+len(s.Preemptions)+len(s.DroppedClaims) > 0 {
		decisions.Schedule = &fsm.Schedule{DroppedClaims: s.DroppedClaims, Starts: s.Starts, Preemptions: s.Preemptions, PlannedAt: view.Index()}
	}
	return decisions, p.turns
}

func newPass(view *fsm.State, now int64, t turn, space *workspace) *pass {
	s := siteOf(view.Layout())
	p := &pass{
		workspace: space, view: view, site: s, now: now, weights: newWeights(s, view), up: s.inService(view), turn: t, turns: 1, wake: fsm.Never,
		bases: map[shapeID]*base{}, demands: map[demandID]*demand{}, supplies: map[*pool]*supply{},
		reservedStarts: map[queueID]*reservedStarts{}, booked: newBookingLog(view, now),
		owners: map[ownerKey]*owner{}, trees: map[*layout.Partition]*fairshare.Tree{},
	}
	p.cursors, p.reordersAt, p.sleepers = p.cursors[:0], fsm.Never, s.findSleepers(view, now)
	p.time.reset(s, view, now)
	for reservation := range view.Reservations() {
		p.wakeAt(fsm.Nanos(reservation.StartTime))
		p.wakeAt(fsm.Nanos(reservation.EndTime))
		if reservation.Magnetic && fsm.Nanos(reservation.StartTime) <= now {
			p.magnets = append(p.magnets, reservation)
		}
	}
	p.findTenants()
	return p
}

func (p *pass) run() {
	p.keepNodes()
	p.chooseSpares()
	if p.serveResuming() {
		p.chooseSpares()
	}
	p.settleClaims()
	if len(p.schedule.DroppedClaims) > 0 && !p.forecasting {
		return // those jobs must be back in the queue before others get what they claimed
	}
	if p.openCursors() {
		p.serveQueue()
	}
	p.moveToAwakeNodes()
}

func (p *pass) serveQueue() {
	p.wakeAt(p.reordersAt)
	p.chooseGuarded()
	for _, tier := range p.byTier() {
		rest := p.serveInOrder(tier)
		p.backfill(rest)
	}
	p.tryOtherPartitions()
}

func (p *pass) wakeAt(at int64) {
	if p.now < at && at < horizon-1 {
		p.wake = min(p.wake, at)
	}
}

// worthGoingOn reports whether some job might still start or preempt. Reserved starts serve only to
// hold such jobs back, so a full cluster costs none.
func (p *pass) worthGoingOn() bool {
	if p.forecasting || p.booked.hasMultiPartition || p.sleepers.mayMove() {
		return true
	}
	for ; len(p.candidates) > 0; p.candidates = p.candidates[1:] {
		c := &p.candidates[0]
		if c.stuck() || p.stoppedAt(c) {
			continue
		}
		if d := p.demandAt(c).at(c.rank.eligible, p.now); p.canStart(d) || p.mayStillPreempt(d, c.class.owner.preemptsAs()) {
			return true
		}
		p.learn(&c.class.cannotStart, c, p.findsNoRoom)
	}
	p.done = true
	return false
}

// start gives a job, or the first waiting task of an array, its resources, or has their nodes woken for it.
func (p *pass) start(job *fsm.Job, o *owner, pl *placement) {
	if p.sleepers.among(pl) {
		p.wakeFor(job, o, pl)
		return
	}
	until := p.time.book(job, pl.start, pl.end, pl.holdings, pl.demand.seats)
	deferred := !p.booked.prologs.admit(p.view, job)
	p.booked.add(&booking{job: job, owner: o, placement: pl, kind: starting, until: until, deferred: deferred})
	magnet := p.attract(job, pl, until)
	if deferred {
		return
	}
	p.schedule.Starts = append(p.schedule.Starts, &fsm.Start{
		JobId: job.Id, Attempt: job.LastAttempt().GetNumber() + 1, Partition: pl.demand.partition.Name,
		Allocations: pl.allocations(), TimeLimit: pl.limit(), Billing: pl.billing(), ShapeDigest: p.view.ShapeDigest(job),
		Guarded: p.startsGuarded(job, pl.demand.partition.Name), MagneticReservation: magnet,
	})
	if pl.demand.supply.starts.jobs > 0 {
		p.backfilled++
	}
	p.countDecision(pl)
}

// countDecision ends the pass if its Schedule has grown large enough.
func (p *pass) countDecision(pl *placement) {
	if p.allocations == 0 {
		p.lastLook = p.looks + maxLooks
	}
	p.allocations += len(pl.holdings)
	p.done = p.done || len(p.schedule.Starts) >= maxStarts || len(p.schedule.Preemptions) >= maxPreemptions ||
		p.allocations >= maxAllocations || p.looks >= p.lastLook
}
