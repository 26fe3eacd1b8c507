package sched

import (
	"math"
	"slices"
	"sort"
	"time"

	"github.com/quorate/quorate/fsm"
)

// The groups of a class differ only in their figures, and what keeps a job waiting also keeps one that needs more
// memory for longer. So when a few groups of a large class have been tried in vain, the pass bisects for the least that
// would fail as well. Every group that needs at least as much is then passed over, without a look at the nodes.

// extent is how much a job asks for, in each respect in which those of a class differ. More never fits better. Times
// are in seconds, rounded so that no job asks for less than its extent says.
type extent [5]int64

const (
	extentMemory  = iota
	extentLength  // how long it must run
	extentEnd     // when it may end even if it has not run for so long
	extentUrgency // how long before forever it must start
	extentInsists // 1 while it insists on its switches

	second  = int64(time.Second)
	forever = fsm.Never / second
)

// extentOf returns the extent of a job that must be over at some time, or fsm.Never.
func extentOf(memory uint64, l lengths, closes int64, insists bool) extent {
	e := extent{extentMemory: int64(min(memory, math.MaxInt64)), extentLength: l.shortest / second, extentEnd: forever}
	if l.shortest == 0 {
		e[extentLength] = forever
	}
	if closes != fsm.Never && l.elastic {
		e[extentEnd], e[extentUrgency] = max(0, closes/second-1), forever-closes/second-1
	} else if closes != fsm.Never {
		e[extentUrgency] = forever - max(0, closes-l.shortest)/second - 1
	}
	if insists {
		e[extentInsists] = 1
	}
	return e
}

func (e *extent) atLeast(other *extent) bool {
	return e[0] >= other[0] && e[1] >= other[1] && e[2] >= other[2] && e[3] >= other[3] && e[4] >= other[4]
}

// nanos converts a time or a length of an extent.
func nanos(seconds int64) int64 {
	if seconds == forever {
		return fsm.Never
	}
	return seconds * second
}

// span is demand.span for the least job of the extent.
func (e *extent) span(start, limit int64) (end int64, ok bool) {
	return max(start+1, min(after(start, limit), nanos(e[extentEnd]))), start <= nanos(forever-e[extentUrgency])
}

// probe returns a demand for the least job that a shape could have of an extent. The source's figures do not count.
func (p *pass) probe(src shapeSource, e extent) *demand {
	src.figures = fsm.Figures{MemoryMB: uint64(e[extentMemory]), TimeLimit: fsm.Unset, MinTime: fsm.Unset, Deadline: fsm.Never}
	b := p.baseFor(src)
	d := b.with(src.figures)
	d.refusal, d.least, d.lengths = b.refusal, &e, lengths{}
	d.blockLimit = blockLimit{} // A job with more memory may need more blocks, and so be allowed them.
	if d.segmentGroup > 0 {
		d.segmentGroup = p.site.blocks.largestGroup()
	}
	if e[extentLength] != forever {
		d.limit = max(1, nanos(e[extentLength]))
		d.shortest = d.limit
	}
	if e[extentInsists] == 0 && b.mayRelax() {
		d.switches = 0
	}
	return d
}

// frontier has the least extents with which jobs of one class are known to fail in some way. Free resources only shrink
// during a pass, so they go on failing.
type frontier struct {
	least  []extent
	misses int // groups that have failed since it last grew
}

func (f *frontier) covers(e *extent) bool {
	for i := range f.least {
		if e.atLeast(&f.least[i]) {
			return true
		}
	}
	return false
}

// manyGroups is from how many groups of a class it pays to bisect, which takes some dozens of tries.
const manyGroups = 32

// learns reports whether the class has frontiers. One whose jobs have failed has none: they avoid those nodes only if they
// can do without them, so with more memory they may have more nodes.
func (c *class) learns() bool {
	return c.groups >= manyGroups && len(c.Failures.Nodes)+len(c.Failures.Lacking) == 0
}

// learn notes that a cursor's group has failed, and now and then adds to the frontier.
func (p *pass) learn(f *frontier, c *cursor, fails func(*demand, *owner) bool) {
	if !c.class.learns() || f.covers(&c.extent) {
		return
	}
	f.misses++
	if f.misses < 4<<min(len(f.least), 4) {
		return
	}
	f.misses = 0
	failsWith := func(e extent) bool {
		d := p.probe(c.class.source(fsm.Figures{}), e)
		return d.viable() && fails(d, &c.class.owner)
	}
	e := c.extent
	if !failsWith(e) {
		return
	}
	for i, least := range (extent{extentMemory: min(1, e[extentMemory])}) {
		failsAt := func(above int) bool {
			less := e
			less[i] = least + int64(above)
			return failsWith(less)
		}
		if e[i] == least || failsAt(0) {
			e[i] = least
		} else {
			e[i] = least + int64(sort.Search(int(e[i]-least), failsAt))
		}
	}
	f.least = append(slices.DeleteFunc(f.least, func(old extent) bool { return old.atLeast(&e) }), e)
}

// isOverLimit is the test of class.overLimit: a limit stops the job, and preempting cannot change that.
func (p *pass) isOverLimit(d *demand, o *owner) bool {
	return p.stopped(d, o) != nil && (!p.mayPreemptForLimit(d, o) || o.leastViolation(d, p.inUseAtBest(d, o)) != nil)
}

// findsNoRoom is the test of class.cannotStart: within its owner's limits, the job can neither start now nor preempt.
func (p *pass) findsNoRoom(d *demand, o *owner) bool {
	used := p.booked.inUse
	if p.mayPreemptForLimit(d, o) {
		used = p.inUseAtBest(d, o)
	}
	placed := func(place func(*demand) *placement) bool {
		return p.narrowToLimits(place(d), o, used, place) != nil
	}
	if p.canStart(d) && (len(o.limits) == 0 || placed(func(d *demand) *placement { return p.fit(d, p.open(d), p.now) })) {
		return false
	}
	return !p.mayStillPreempt(d, o.preemptsAs()) || !placed(func(d *demand) *placement {
		pl, _ := p.chooseVictims(d, o.preemptsAs())
		return pl
	})
}

// findsNoReservedStart is the test of class.cannotReserve.
func (p *pass) findsNoReservedStart(d *demand, o *owner) bool {
	if o.leastViolation(d, p.inUseForReserving(d, o)) != nil {
		return true
	}
	if d.mayRelax() {
		d.switches = 0
	}
	pl := p.earliest(d, p.now)
	return p.narrowToLimits(pl, o, p.inUseForReserving(d, o), func(d *demand) *placement { return p.earliest(d, pl.start) }) == nil
}

// stuck reports whether it is known that no job of the cursor's group can start or preempt.
func (c *cursor) stuck() bool {
	return c.finished || c.class.cannotStart.covers(&c.extent) || c.class.overLimit.covers(&c.extent)
}

// unreservable reports whether it is known that none can get a reserved start.
func (c *cursor) unreservable() bool {
	return c.finished || c.class.cannotReserve.covers(&c.extent) || c.class.overLimit.covers(&c.extent)
}
