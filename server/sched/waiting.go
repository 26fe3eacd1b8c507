package sched

import (
	"slices"

	"github.com/quorate/quorate/fsm"
)

// The cursors of a forecast's pass are also its list of the groups that are left waiting. They are not sorted, since
// a question needs only the first few.

// rewind puts each cursor back before its group's first job.
func (p *pass) rewind() {
	for i := range p.cursors {
		if c := &p.cursors[i]; c.job != nil || c.finished {
			c.job, c.finished = nil, false
			p.nextJob(c)
		}
	}
}

// eachWaiting visits those of some cursors that a filter keeps and no limit stops, by the rank of their first waiting
// jobs, until a visit returns false.
func (p *pass) eachWaiting(cursors []cursor, keep func(*cursor) bool, visit func(*cursor) bool) {
	p.order = p.order[:0]
	for i := range cursors {
		if keep(&cursors[i]) {
			p.order = append(p.order, &cursors[i])
		}
	}
	stop := false
	p.walk(p.order, (*cursor).before, func(c *cursor) bool { return c.finished || c.class.overLimit.covers(&c.extent) }, func(c *cursor) bool {
		stop = keep(c) && !p.stoppedAt(c) && !visit(c)
		return false
	}, &stop)
}

// stoppedAt reports whether a limit keeps every job of a cursor's group from starting now.
func (p *pass) stoppedAt(c *cursor) bool {
	o := &c.class.owner
	if len(o.limits) == 0 || !p.isOverLimit(p.demandAt(c), o) {
		return false
	}
	p.learn(&c.class.overLimit, c, p.isOverLimit)
	return true
}

// competes reports whether a waiting job could take nodes from those of a base. Those that are confined to an
// advance reservation compete only with each other.
func (c *cursor) competes(b *base) bool {
	together := c.base.reservation == b.reservation || !confinesToNodes(c.base.reservation) && !confinesToNodes(b.reservation)
	return together && (c.base.pool == b.pool || c.base.pool.set.overlaps(b.pool.set))
}

// mayFit reports whether a cursor's job may ever fit, as far as the pass has found.
func (p *pass) mayFit(c *cursor) bool {
	return c.demand == nil || !c.demand.at(c.rank.eligible, p.now).neverFits
}

// firstFor returns the best-ranked job that waits for some of the same nodes as those of a base, or nil.
func (f *Forecast) firstFor(b *base) *cursor {
	p := f.pass
	if f.firsts == nil {
		f.firsts = []*cursor{}
		for _, run := range p.runs {
			p.eachWaiting(run, p.mayFit, func(c *cursor) bool {
				f.firsts = append(f.firsts, c)
				return false
			})
		}
		slices.SortFunc(f.firsts, func(a, b *cursor) int { return a.rank.compare(b.rank) })
	}
	if i := slices.IndexFunc(f.firsts, func(c *cursor) bool { return c.competes(b) }); i >= 0 {
		return f.firsts[i]
	}
	return nil
}

// mostWaiters bounds the groups of which the explanation of a node says why they leave it alone.
const mostWaiters = 256

// waiters is the queue as the explanations of nodes see it.
type waiters struct {
	first   []*cursor
	others  int // jobs
	stopped []stoppedJobs
}

// stoppedJobs is jobs of one pool that a limit stops.
type stoppedJobs struct {
	pool  *pool
	count int
	one   *fsm.Job
}

func (f *Forecast) waiters() *waiters {
	if f.queue != nil {
		return f.queue
	}
	p, w := f.pass, new(waiters)
	p.eachWaiting(p.cursors, func(c *cursor) bool { return !c.base.attracted }, func(c *cursor) bool {
		w.first = append(w.first, c)
		w.others -= int(c.records)
		return len(w.first) < mostWaiters
	})
	for _, run := range p.runs {
		if run[0].base.attracted {
			continue
		}
		stopped := stoppedJobs{pool: run[0].base.pool}
		for i := range run {
			c := &run[i]
			switch o := &c.class.owner; {
			case c.class.overLimit.covers(&c.extent), len(o.limits) > 0 && p.isOverLimit(p.demandOfGroup(c), o):
				stopped.count += int(c.records)
				if stopped.one == nil {
					stopped.one = p.view.NextInQueue(c.group, nil)
				}
			case !c.finished:
				w.others += int(c.records)
			}
		}
		if stopped.count > 0 {
			w.stopped = append(w.stopped, stopped)
		}
	}
	f.queue = w
	return w
}

// demandOfGroup is demandAt for a single look, which leaves nothing in memory.
func (p *pass) demandOfGroup(c *cursor) *demand {
	if c.demand != nil {
		return c.demand
	}
	return p.probe(c.class.source(fsm.Figures{}), c.extent)
}
