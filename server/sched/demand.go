package sched

import (
	"slices"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
)

// demand is a shape within one pass. It adds what depends on the state, such as the times of its advance
// reservation, and what the pass has learnt, such as that it does not fit.
type demand struct {
	*shape
	supply        *supply
	reservation   *rpc.Reservation
	opens, closes int64   // its jobs must run between these times
	avoided       []int32 // suspect nodes that it has failed on, and can do without
	switches      int     // the most leaves, or zero for any number
	relaxed       *demand // what it becomes once it has waited for its switches long enough

	groups        int      // how many groups of this shape may still have jobs to serve
	qosNames      []string // of those groups; "" stands for every QOS that preempts no other
	shortlist     []int32  // nodes that would each hold a whole job, best first
	started       bool
	blocked       bool     // it cannot start now
	cannotPreempt []string // the qualities of service under which preempting would not help
	neverFits     bool     // it cannot start at any later time either
	hasBooking    bool     // one of its jobs has a reserved start
}

// supply is a pool within one pass, with what the pass has learnt about its free CPUs.
type supply struct {
	*pool
	open     []int32 // in service, with a CPU free when the pass first looked; nil until then
	roomiest int64   // the most CPUs that were free on one of those
	ceilings []ceiling
	covered  bool // jobs with reserved starts could use each of its nodes

	socketsCounted bool
}

// ceiling says that a job which starts now and lasts past a time can get at most so many CPUs.
type ceiling struct{ past, cpus int64 }

// demandFor returns the demand of the shape that has this key.
func (p *pass) demandFor(key string, src shapeSource) *demand {
	if d := p.demands[key]; d != nil {
		return d
	}
	d := p.site.newDemand(p.view, key, src)
	p.demands[key] = d
	if !d.viable() {
		d.blocked, d.neverFits = true, true
		return d
	}
	d.supply = p.supplies[d.pool]
	if d.supply == nil {
		d.supply = &supply{pool: d.pool}
		p.supplies[d.pool] = d.supply
	}
	if d.countsSockets() && !d.supply.socketsCounted {
		d.supply.socketsCounted = true
		for _, node := range d.pool.nodes {
			p.time.countSockets(node)
		}
	}
	d.avoided = p.suspects(d)
	if d.switches > 0 && d.resources.SwitchWait != nil {
		relaxed := *d
		relaxed.switches, d.relaxed = 0, &relaxed
	}
	return d
}

// demandOf returns a job's demand and owner in one of its partitions.
func (p *pass) demandOf(job *fsm.Job, partition string) (*demand, *owner) {
	settings := job.Shape.In(partition)
	src := shapeSource{partition, settings.Resources, job.Failures()}
	p.key = job.AppendShapeKey(p.key[:0], partition)
	d, o := p.demands[string(p.key)], p.ownerOf(job.Owner, settings, partition)
	if d == nil {
		d = p.demandFor(string(p.key), src)
	}
	return p.demandWithin(d, o, src.failures), o
}

func (s *site) newDemand(view *fsm.State, key string, src shapeSource) *demand {
	d := &demand{closes: fsm.Never, switches: int(src.resources.GetMaxSwitches())}
	if name := src.resources.GetReservation(); name != "" {
		d.reservation = view.Reservation(name)
		if d.reservation != nil {
			d.opens, d.closes = fsm.Nanos(d.reservation.StartTime), fsm.Nanos(d.reservation.EndTime)
		}
	}
	if deadline := src.resources.GetDeadline(); deadline != nil {
		d.closes = min(d.closes, fsm.Nanos(deadline))
	}
	d.shape = s.shape(key, src, d.reservation)
	return d
}

// narrowable returns a copy of the demand that may be given fewer nodes, or more to avoid.
func (d *demand) narrowable() *demand {
	copied, s := *d, *d.shape
	copied.shape, copied.shortlist = &s, nil
	return &copied
}

// viable reports whether the configuration and the reservations let its jobs start.
func (d *demand) viable() bool {
	return d.refusal == nil && startsJobs(d.partition) && (d.reservation != nil || d.resources.Reservation == "")
}

func startsJobs(partition *layout.Partition) bool {
	return partition.State != rpc.PartitionState_PARTITION_STATE_DOWN && partition.State != rpc.PartitionState_PARTITION_STATE_INACTIVE
}

// admits reports whether a user may run in the job's advance reservation, if it has one.
func (d *demand) admits(owner *rpc.User) bool {
	return d.reservation == nil || owner.GetUid() == 0 || slices.Contains(d.reservation.Users, owner.GetName())
}

// suspects returns the nodes that the job keeps off: those that lack its path, and those on which it failed
// and no launch has succeeded since, unless it could not run without them.
func (p *pass) suspects(d *demand) []int32 {
	suspects := slices.DeleteFunc(slices.Clone(d.failed), func(node int32) bool {
		return len(p.view.Node(p.site.Machines[node].Name).GetFailedLaunches()) == 0
	})
	suspects = append(suspects, d.lacking...)
	slices.Sort(suspects)
	suspects = slices.Compact(suspects)
	if len(suspects) == 0 || !p.couldRunWithout(d, suspects) {
		return nil
	}
	return suspects
}

// couldRunWithout reports whether the nodes in service, less these, would hold the job if empty.
func (p *pass) couldRunWithout(d *demand, nodes []int32) bool {
	others := slices.DeleteFunc(p.nodesInService(d), func(node int32) bool { return sortedHas(nodes, node) })
	return d.suffice(d.emptyOffers(others), d.lastingSwitchLimit())
}

// nodesInService returns the nodes of the demand's pool that are in service.
func (p *pass) nodesInService(d *demand) []int32 {
	return slices.DeleteFunc(slices.Clone(d.pool.nodes), func(node int32) bool { return !p.up.has(node) })
}

// open returns a superset of the nodes on which a job of the demand could start now.
func (p *pass) open(d *demand) []int32 {
	s := d.supply
	if s.open == nil {
		s.open = []int32{}
		var cpus int64
		for _, node := range s.nodes {
			if free := p.time.rows[node].steps[0].free.CPUs; free > 0 && p.up.has(node) {
				s.open, s.roomiest, cpus = append(s.open, node), max(s.roomiest, free), cpus+free
			}
		}
		s.lower(ceiling{p.now, cpus})
	}
	return s.open
}

func (s *supply) lower(c ceiling) {
	if i := slices.IndexFunc(s.ceilings, func(old ceiling) bool { return old.past == c.past }); i >= 0 {
		s.ceilings[i] = c
	} else {
		s.ceilings = append(s.ceilings, c)
	}
}

// lacks reports whether it is known that so many CPUs are not free from now until a time.
func (s *supply) lacks(cpus, until int64) bool {
	return slices.ContainsFunc(s.ceilings, func(c ceiling) bool { return c.past < until && c.cpus < cpus })
}

// relaxesAt returns when a job stops waiting for its switches, or Never.
func (d *demand) relaxesAt(job *fsm.Job) int64 {
	if d.relaxed == nil {
		return fsm.Never
	}
	return after(job.EligibleTime-1, fsm.Span(d.resources.SwitchWait)+1)
}

// at returns the demand that a job of the shape makes at a time.
func (d *demand) at(job *fsm.Job, now int64) *demand {
	if d.relaxesAt(job) <= now {
		return d.relaxed
	}
	return d
}

// span returns the earliest and the latest end that a job may be given if it starts at a time, and
// whether it may start then at all.
func (d *demand) span(start int64) (least, most int64, ok bool) {
	least, most = after(start, d.shortest), after(start, d.limit)
	if most > d.closes {
		most = wholeSeconds(start, d.closes)
		if d.elastic {
			least = most
		} else if least <= d.closes {
			most = max(most, least)
		}
	}
	return least, most, d.opens <= start && start < least && least <= most
}

// wholeSeconds moves an end back to a whole number of seconds from a start.
func wholeSeconds(start, end int64) int64 {
	if end >= horizon {
		return end
	}
	return end - (end-start)%int64(time.Second)
}
