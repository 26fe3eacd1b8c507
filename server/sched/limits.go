package sched

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/fsm/usage"
	"github.com/quorate/quorate/rpc"
)

// mostNarrowings bounds the tries at making a placement small enough for its owner's limits.
const mostNarrowings = 8

// violation is a limit that a job would exceed.
type violation struct {
	*accounts.Limit
	excess *accounts.Excess // nil if it is the wall time
}

// request completes what a job of the shape counts for.
func (o *owner) request(s *shape, use accounts.Request) accounts.Request {
	use.TimeLimit, use.Factor = s.limit, o.factor
	return use
}

// violation returns the first of an owner's limits that a job of the shape would exceed, or nil.
func (o *owner) violation(s *shape, wanted accounts.Request, used func(accounts.Scope) accounts.Use) *violation {
	wanted = o.request(s, wanted)
	for i := range o.limits {
		limit := &o.limits[i]
		if limit.WallTime != 0 && (s.limit == 0 || s.limit > limit.WallTime) {
			return &violation{Limit: limit}
		}
		if excess := limit.Excess(used(limit.Scope), &wanted); excess != nil {
			return &violation{limit, excess}
		}
	}
	return nil
}

// leastViolation returns the first limit that any job of the demand would exceed, or be too small for, or nil.
func (o *owner) leastViolation(d *demand, used func(accounts.Scope) accounts.Use) *violation {
	if len(o.limits) == 0 {
		return nil
	}
	least := d.leastUse()
	for i := range o.limits {
		if short := o.limits[i].Shortfall(least.Held); short != nil && d.least == nil { // A probe also stands for larger jobs.
			return &violation{&o.limits[i], short}
		}
	}
	return o.violation(d.shape, least, used)
}

// dependsOnNodes reports whether an owner has a bound of which shape.mostUse cannot tell that a job is within it.
func (o *owner) dependsOnNodes() bool {
	return slices.ContainsFunc(o.limits, func(l accounts.Limit) bool {
		return slices.ContainsFunc(l.Bounds, func(b accounts.Bound) bool {
			return b.Measure == accounts.HeldOnOneNode || b.Tres == rpc.TresBilling || b.Tres != rpc.TresGPU && strings.HasPrefix(b.Tres, "gres/")
		})
	})
}

func nothingUsed(accounts.Scope) accounts.Use { return accounts.Use{} }

// describe says what the limit is and what the job needs.
func (v *violation) describe(s *shape) string {
	switch {
	case v.excess == nil && s.limit == 0:
		return fmt.Sprintf("the limit on time for %s is %s, and the job has no time limit", v.Whose, duration(v.WallTime))
	case v.excess == nil:
		return fmt.Sprintf("the limit on time for %s is %s, and the job needs %s", v.Whose, duration(v.WallTime), duration(s.limit))
	}
	return v.Describe(v.excess)
}

func (v *violation) reason() rpc.JobReason {
	if v.OfQos {
		return rpc.JobReason_JOB_REASON_QOS_LIMIT
	}
	return rpc.JobReason_JOB_REASON_ASSOCIATION_LIMIT
}

// stopped returns the limit that keeps any job of the demand from starting now, or nil.
func (p *pass) stopped(d *demand, o *owner) *violation {
	over := o.leastViolation(d, p.booked.inUse)
	p.repeatWhenLifted(over)
	return over
}

// repeatWhenLifted has the pass repeated when the mere passing of time may lift a violation, which may be nil.
func (p *pass) repeatWhenLifted(over *violation) {
	if over == nil || over.Allocation == nil || over.excess == nil {
		return
	}
	a := over.Allocation
	p.wakeAt(over.excess.FallsBelow(p.booked.inUse(over.Scope), p.now))
	for _, grant := range a.Grants {
		p.wakeAt(fsm.Nanos(grant.StartTime))
	}
	if step := usage.DecayStep(a.HalfLife); a.HalfLife > 0 && over.excess.Measure == accounts.TotalTime {
		p.wakeAt((p.now/step + 1) * step)
	}
}

// narrow makes a job's placement one that passes no limit and that no rule rejects, or returns nil.
func (p *pass) narrow(job *fsm.Job, pl *placement, o *owner, used func(accounts.Scope) accounts.Use, again func(*demand) *placement) *placement {
	withinLimits := func(d *demand) *placement { return p.narrowToLimits(again(d), o, used, again) }
	return p.narrowToRules(job, p.narrowToLimits(pl, o, used, again), withinLimits)
}

// narrowToLimits makes a placement pass no limit. While it does, the job is placed again on fewer nodes, with less on
// each, or on other nodes. It returns nil if it cannot be done.
func (p *pass) narrowToLimits(pl *placement, o *owner, used func(accounts.Scope) accounts.Use, again func(*demand) *placement) *placement {
	for range mostNarrowings {
		if pl == nil || len(o.limits) == 0 {
			return pl
		}
		over := o.violation(pl.demand.shape, pl.use(), used)
		if over == nil || over.excess == nil {
			return pl
		}
		p.repeatWhenLifted(over)
		pl = again(p.narrower(pl, over.excess))
	}
	return nil
}

// narrower returns the demand with which a placement that passes a bound should be tried again.
func (p *pass) narrower(pl *placement, e *accounts.Excess) *demand {
	d, nodes := pl.demand.narrowable(), int64(len(pl.holdings))
	var tasks int64 // on the fullest node
	for _, h := range pl.holdings {
		tasks = max(tasks, int64(h.tasks))
	}
	switch onOneNode := e.Measure == accounts.HeldOnOneNode; {
	case (d.gpuType == "" || d.exclusive) && d.soleGPUType == "" && strings.HasPrefix(e.Tres, rpc.TresGPU+":"):
		d.avoided = slices.DeleteFunc(slices.Clone(d.pool.nodes), func(node int32) bool {
			return !sortedHas(d.avoided, node) && p.site.gpusCounting(node, e.Tres) == 0
		})
	case onOneNode && !d.exclusive && d.gpus > 0 && (d.tasks == 0 || strings.HasPrefix(e.Tres, rpc.TresGPU)):
		var gpus int64
		for _, h := range pl.holdings {
			gpus = max(gpus, h.GPUs.Len())
		}
		d.mostGPUs = max(1, partOf(gpus, e))
	case onOneNode && !d.exclusive && d.tasks > 0 && tasks > d.leastTasks:
		d.mostTasks = max(d.leastTasks, min(tasks-1, partOf(tasks, e)))
	case !onOneNode && nodes > int64(d.totals.Nodes):
		d.maxNodes = max(int64(d.totals.Nodes), min(nodes-1, partOf(nodes, e)))
	default:
		d.avoided = p.withLargest(d, pl)
	}
	return d
}

// partOf shrinks a count as far as what is wanted must shrink to be within a bound.
func partOf(count int64, e *accounts.Excess) int64 {
	return int64(float64(count) * float64(e.Value-e.InUse) / float64(max(1, e.Wanted)))
}

// withLargest returns the demand's avoided nodes, and those as large as a placement's largest.
func (p *pass) withLargest(d *demand, pl *placement) []int32 {
	var largest resource.Vector
	for _, h := range pl.holdings {
		if n := p.site.nodes[h.node]; n.CPUs > largest.CPUs || n.CPUs == largest.CPUs && n.MemoryMB > largest.MemoryMB {
			largest = n.Vector
		}
	}
	return slices.DeleteFunc(slices.Clone(d.pool.nodes), func(node int32) bool {
		return !sortedHas(d.avoided, node) && !p.site.nodes[node].Holds(largest)
	})
}

// fitWithin returns where an owner's job can start now, or nil.
func (p *pass) fitWithin(job *fsm.Job, d *demand, o *owner) *placement {
	return p.narrow(job, p.fitNow(d), o, p.booked.inUse, func(d *demand) *placement { return p.fit(d, p.open(d), p.now) })
}

// fitAfresh is fitWithin for when something has been taken off the timeline, so that what the pass has
// learnt about the demand may not hold.
func (p *pass) fitAfresh(job *fsm.Job, d *demand, o *owner) *placement {
	fit := func(d *demand) *placement { return p.fit(d, p.open(d), p.now) }
	return p.narrow(job, fit(d), o, p.booked.inUse, fit)
}

// earliestWithin narrows a job's earliest placement to its owner's limits, of which so much is used,
// and to the site's rules.
func (p *pass) earliestWithin(job *fsm.Job, pl *placement, o *owner, used func(accounts.Scope) accounts.Use) *placement {
	return p.narrow(job, pl, o, used, func(d *demand) *placement { return p.earliest(d, pl.start) })
}
