package sched

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/fsm"
)

// class is an fsm.Class within one pass, with what the pass has learnt about it.
type class struct {
	*fsm.Class
	owner         owner
	terms         shapeSource // without figures
	groups        int
	reservedNodes *int // of all its user's reserved starts

	overLimit, cannotStart, cannotReserve frontier
}

// cursor is the job that a pass has reached in one group. There may be a group for every job, and most are passed over.
// So a cursor begins with only what the fsm.Group says, and gets its demand and its job when they are needed.
type cursor struct {
	class    *class
	base     *base
	group    fsm.GroupID
	records  int32
	finished bool  // the group has no more jobs to serve
	shortest int64 // the least time limit of its jobs, or fsm.Never
	extent   extent
	rank     rank // until it has a job, no job of the group ranks better

	demand *demand
	job    *fsm.Job
}

func (c *cursor) before(other *cursor) bool { return c.rank.before(&other.rank) }

// manyAlike is from how many groups that differ only in their nice values the cursors get their one demand at once.
const manyAlike = 32

// openCursors makes a cursor for each group that only resources or limits could keep waiting. It reports whether it is worth
// going on, and if not, may have left out the large classes.
func (p *pass) openCursors() bool {
	var stuck []*class
	classes, groups := p.classesOfTurn(), 0
	for _, queued := range classes {
		p.groups += queued.groups
		groups += queued.groups * (1 + len(p.magnetsFor(queued.Owner, queued.Account, queued.Resources)))
		p.noteTenant(queued.Owner, queued.Partition, queued.Resources)
	}
	p.cursors = slices.Grow(p.cursors, groups) // Pointers into it stay good.
	open := func(of *class) {
		switch least := p.leastOf(of); {
		case least != nil && p.isOverLimit(least, &of.owner):
		case least != nil && !p.canStart(least) && !p.mayStillPreempt(least, of.owner.preemptsAs()):
			stuck = append(stuck, of)
		default:
			p.openClass(of)
		}
	}
	reservedNodes := make([]int, len(classes))
	for i, queued := range classes {
		if i > 0 && queued.Owner.Uid != classes[i-1].Owner.Uid {
			reservedNodes = reservedNodes[1:]
		}
		if p.site.Partition(queued.Partition) == nil {
			continue
		}
		of := &class{Class: queued.Class, groups: queued.groups, reservedNodes: &reservedNodes[0]}
		of.owner = p.newOwner(queued.Owner, queued.Account, queued.QOS, queued.Partition)
		of.terms = shapeSource{key: of.ShapeKey, partition: of.Partition, resources: of.Resources, failures: of.Failures}
		of.terms = p.forUser(of.terms.with(p.site.spareUseOf(&of.owner)), of.Owner)
		for _, magnet := range p.magnetsFor(of.Owner, of.Account, of.Resources) {
			open(of.attractedBy(magnet))
		}
		open(of)
	}
	p.candidates, p.spares.settled = p.cursors, true
	if !p.worthGoingOn() {
		return false
	}
	for _, of := range stuck {
		p.openClass(of)
	}
	return true
}

// leastOf returns a probe that asks for no more than any job of a large class, or nil if the pass should see its groups anyway.
func (p *pass) leastOf(of *class) *demand {
	if p.forecasting || !of.learns() {
		return nil
	}
	for first := range p.view.GroupsOf(of.Class) {
		if d := p.probe(of.source(first.Figures), extent{extentMemory: p.site.leastMemory(of.Class, first.Figures.MemoryMB)}); d.viable() {
			return d
		}
		break
	}
	return nil
}

func (p *pass) openClass(of *class) {
	var (
		b       *base
		figures fsm.Figures
		alike   int
	)
	rules, first := timeRulesOf(p.site.Partition(of.Partition)), len(p.cursors)
	if name := of.terms.resources.GetReservation(); name != "" && !admits(p.view, p.view.Reservation(name), of.Owner, of.Account) {
		return
	}
	endRun := func() {
		if first < len(p.cursors) {
			p.runs, first = append(p.runs, p.cursors[first:]), len(p.cursors)
		}
	}
	for group := range p.view.GroupsOf(of.Class) {
		of.owner.lower(&group.Figures, rules)
		if b == nil || group.Figures.MemoryMB > b.id.mostMemory {
			endRun()
			b = p.baseFor(of.source(group.Figures))
		}
		l, allowed := rules.lengths(&group.Figures)
		if !allowed || !b.viable() {
			continue
		}
		c := p.addCursor(of, b, &group, l)
		if group.Figures != figures {
			figures, alike = group.Figures, 0
		}
		alike++
		if alike == manyAlike {
			p.demandAt(c)
		} else if alike > manyAlike {
			c.demand = p.cursors[len(p.cursors)-2].demand
		}
	}
	endRun()
}

func (c *class) source(figures fsm.Figures) shapeSource {
	src := c.terms
	src.figures = figures
	return src
}

func (p *pass) addCursor(of *class, b *base, group *fsm.Group, l lengths) *cursor {
	p.cursors = p.cursors[:len(p.cursors)+1]
	c := &p.cursors[len(p.cursors)-1]
	*c = cursor{class: of, base: b, group: group.ID, records: group.Records, shortest: cmp.Or(l.shortest, fsm.Never)}

	shared := p.weights.factorsOf(b.partition, b.totals.Cpus, l.limit).sum() + p.weigh(&of.owner, b.partition)
	c.rank = p.weights.rankOf(group.FirstJob, group.FirstEligible, group.Nice, group.Priority, &of.owner, shared, p.now)
	c.rank.tier, c.rank.attracted = b.partition.Tier, b.attracted
	p.reordersAt = min(p.reordersAt, p.weights.nextChange(group.FirstEligible, p.now))

	relaxesAt := int64(fsm.Never)
	if b.mayRelax() {
		relaxesAt = afterWait(group.FirstEligible, group.Figures.SwitchWait)
		p.wakeAt(relaxesAt)
	}
	c.extent = extentOf(uint64(p.site.leastMemory(of.Class, group.Figures.MemoryMB)), l, min(b.closes, group.Figures.Deadline), relaxesAt > p.now)
	return c
}

// demandAt returns the demand of a cursor's group.
func (p *pass) demandAt(c *cursor) *demand {
	if c.demand == nil {
		figures := fsm.FiguresOf(p.view.Job(c.rank.job).Shape.In(c.class.Partition).Resources)
		c.demand = p.demandFor(p.site.sourceFor(&c.class.owner, c.class.source(figures)))
	}
	return c.demand
}

// nextJob moves a cursor to its group's next job that may start, and reports whether there is one.
func (p *pass) nextJob(c *cursor) bool {
	d, o := p.demandAt(c), &c.class.owner
	for {
		c.job = p.view.NextInQueue(c.group, c.job)
		if c.job == nil {
			c.finished = true
			return false
		}
		if p.booked.mayStart(c.job) {
			c.rank = p.rank(c.job, d, o)
			p.wakeAt(p.weights.nextChange(c.job.EligibleTime, p.now))
			p.wakeAt(d.relaxesAt(c.job.EligibleTime))
			return true
		}
	}
}

// walk visits the best of some cursors for as long as there is one and it is not told to stop. The visit reports whether
// the cursor stays. Each that it is given has a job.
//
// Cursors that are passed over leave without a visit, and not always in order. Once some have, all the others are
// asked too, which is faster than taking them off a heap one by one.
func (p *pass) walk(cursors []*cursor, before func(a, b *cursor) bool, passOver, visit func(*cursor) bool, stop *bool) {
	queue, passed := newHeap(slices.DeleteFunc(cursors, passOver), before), 0
	for !queue.empty() && !*stop {
		c, stays := queue.top(), false
		switch {
		case passOver(c):
			passed++
		case c.job == nil:
			stays = p.nextJob(c)
		default:
			stays = visit(c)
		}
		if stays {
			queue.replace(c)
		} else {
			queue.pop()
		}
		if passed > len(queue.items)/64+8 {
			queue, passed = newHeap(slices.DeleteFunc(queue.items, passOver), before), 0
		}
	}
}
