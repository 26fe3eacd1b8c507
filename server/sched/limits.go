package sched

import (
	"fmt"
	"slices"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/rpc"
)

// mostNarrowings bounds the tries at making a placement small enough for its owner's limits.
const mostNarrowings = 8

// violation is a limit that a job would exceed.
type violation struct {
	*accounts.Limit
	excess *accounts.Excess // nil if it is the wall time
}

func (pl *placement) use() accounts.Use {
	use := accounts.Use{RunningJobs: 1, Nodes: int64(len(pl.holdings))}
	for _, h := range pl.holdings {
		use.Held = use.Held.Plus(h.Counted())
	}
	return pl.demand.withSharedGPUs(use)
}

// leastUse returns what a job of the shape counts for at the least.
func (s *shape) leastUse() accounts.Use {
	return s.withSharedGPUs(accounts.Use{RunningJobs: 1, Nodes: int64(s.totals.Nodes), Held: resource.OfTotals(s.totals)})
}

// mostUse returns what a job of the shape counts for at the most, or more.
func (s *shape) mostUse() accounts.Use {
	nodes := min(s.maxNodes, int64(len(s.pool.nodes)))
	var cpus, memory, gpus int64 // on one node
	for _, n := range s.kinds {
		held, devices := n.CPUs, n.GPUs.Len()
		if !s.exclusive {
			tasks := max(s.tasks, s.leastTasks)
			devices = min(devices, s.gpusFor(tasks, s.gpus))
			if !s.boundToSockets() {
				held = min(held, s.heldFor(n, tasks, devices))
			}
		}
		cpus, gpus, memory = max(cpus, held), max(gpus, devices), max(memory, min(s.memoryFor(n, held, devices), mostMemory))
	}
	most := resource.OfTotals(&rpc.Totals{Gpus: uint32(nodes * gpus)})
	most.CPUs, most.MemoryMB = nodes*cpus, nodes*memory
	return s.withSharedGPUs(accounts.Use{RunningJobs: 1, Nodes: nodes, Held: most})
}

// violation returns the first of an owner's limits that a job of the shape would exceed, or nil.
func (o *owner) violation(s *shape, wanted accounts.Use, used func(accounts.Scope) accounts.Use) *violation {
	for i := range o.limits {
		limit := &o.limits[i]
		if limit.WallTime != 0 && (s.limit == 0 || s.limit > limit.WallTime) {
			return &violation{Limit: limit}
		}
		if excess := limit.Excess(used(limit.Scope), wanted); excess != nil {
			return &violation{limit, excess}
		}
	}
	return nil
}

func nothingUsed(accounts.Scope) accounts.Use { return accounts.Use{} }

// describe says what the limit is and what the job needs.
func (v *violation) describe(s *shape) string {
	switch {
	case v.excess == nil && s.limit == 0:
		return fmt.Sprintf("the limit on time for %s is %s, and the job has no time limit", v.Whose, duration(v.WallTime))
	case v.excess == nil:
		return fmt.Sprintf("the limit on time for %s is %s, and the job needs %s", v.Whose, duration(v.WallTime), duration(s.limit))
	case v.excess.InUse == 0:
		return fmt.Sprintf("the limit on %s for %s is %d, and the job needs %d", v.excess.What, v.Whose, v.excess.Limit, v.excess.Wanted)
	}
	return v.excess.Describe(v.Whose)
}

func (v *violation) reason() rpc.JobReason {
	if v.OfQos {
		return rpc.JobReason_JOB_REASON_QOS_LIMIT
	}
	return rpc.JobReason_JOB_REASON_ASSOCIATION_LIMIT
}

// stopped returns the limit that keeps any job of the demand from starting now, or nil.
func (p *pass) stopped(d *demand, o *owner) *violation {
	if len(o.limits) == 0 {
		return nil
	}
	return o.violation(d.shape, d.leastUse(), p.booked.inUse)
}

// narrow makes a job's placement one that passes no limit and that no rule rejects, or returns nil.
func (p *pass) narrow(job *fsm.Job, pl *placement, o *owner, used func(accounts.Scope) accounts.Use, again func(*demand) *placement) *placement {
	withinLimits := func(d *demand) *placement { return p.narrowToLimits(again(d), o, used, again) }
	return p.narrowToRules(job, p.narrowToLimits(pl, o, used, again), withinLimits)
}

// narrowToLimits makes a placement pass no limit. While it does, the job is placed again on fewer nodes or,
// failing that, without the largest. It returns nil if it cannot be done.
func (p *pass) narrowToLimits(pl *placement, o *owner, used func(accounts.Scope) accounts.Use, again func(*demand) *placement) *placement {
	for range mostNarrowings {
		if pl == nil || len(o.limits) == 0 {
			return pl
		}
		over := o.violation(pl.demand.shape, pl.use(), used)
		if over == nil || over.excess == nil {
			return pl
		}
		d := pl.demand.narrowable()
		if nodes := int64(len(pl.holdings)); nodes > int64(d.totals.Nodes) {
			left := float64(over.excess.Limit-over.excess.InUse) / float64(over.excess.Wanted)
			d.maxNodes = max(int64(d.totals.Nodes), min(nodes-1, int64(left*float64(nodes))))
		} else {
			d.avoided = p.withLargest(d, pl)
		}
		pl = again(d)
	}
	return nil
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
