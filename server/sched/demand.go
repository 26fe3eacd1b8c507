package sched

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
)

// base is a compiled shape within one pass. It adds what depends on the state, such as the times of its advance
// reservation.
type base struct {
	*shape
	supply        *supply
	reservation   *rpc.Reservation
	notice        *durationpb.Duration // see access
	opens, closes int64                // its jobs must run between these times
	avoided       []int32              // suspect nodes that it has failed on, and can do without
	switches      int                  // the most leaves, or zero for any number
	spareUse      spareUse
	repeats       bool // its jobs may also run in the later occurrences of its reservation
	attracted     bool // its jobs did not ask for its reservation, and use it only if they can start at once
	exclusiveUser bool
	tenant        tenant
	preferred     nodeSet // those of its reservation, if it may use others too
}

// demand is a base with the figures of some jobs, and what the pass has learnt about those, such as that they do not fit.
type demand struct {
	base
	relaxed *demand // what it becomes once it has waited for its switches long enough
	letsGo  int64   // if its job resumes, when that lets go of its nodes
	least   *extent // set if it is a probe, which stands for no job

	shortlist     []int32 // nodes that would each hold a whole job, best first
	started       bool
	blocked       bool     // it cannot start now
	cannotPreempt []string // the qualities of service under which preempting would not help
	neverFits     bool     // it cannot start at any later time either
	hasBooking    bool     // one of its jobs has a reserved start
}

// demandID identifies a demand.
type demandID struct {
	key     string
	figures fsm.Figures
}

// supply is a pool within one pass, with what the pass has learnt about its free CPUs.
type supply struct {
	*pool
	open     []int32 // in service, with a CPU free when the pass first looked; nil until then
	roomiest int64   // the most CPUs that were free on one of those
	ceilings []ceiling
	starts   *reservedStarts // of its queue
	covered  bool            // jobs with reserved starts could use each of its nodes

	socketsCounted bool
}

// ceiling says that a job which starts now and lasts past a time can get at most so many CPUs.
type ceiling struct{ past, cpus int64 }

// baseFor returns the base of a source, which other figures may share.
func (p *pass) baseFor(src shapeSource) *base {
	id := shapeID{key: src.key, mostMemory: p.site.memoryStep(src)}
	b := p.bases[id]
	if b != nil {
		return b
	}
	b = p.site.newBase(p.view, src)
	p.bases[id] = b
	p.bytes += b.bytes()
	if !b.viable() {
		return b
	}
	b.supply = p.supplies[b.pool]
	if b.supply == nil {
		b.supply = &supply{pool: b.pool, starts: p.reservedStartsOf(b.pool.queue)}
		p.supplies[b.pool] = b.supply
		p.bytes += 2 * b.pool.bytes()
	}
	if b.countsSockets() && !b.supply.socketsCounted {
		b.supply.socketsCounted = true
		for _, node := range b.pool.nodes {
			p.time.countSockets(node)
		}
	}
	b.avoided = p.suspects(b)
	p.moveSpares(b)
	return b
}

// demandBytes is about what a demand takes, with what a forecast says of it.
const demandBytes = 2048

// demandFor returns the demand of a source.
func (p *pass) demandFor(src shapeSource) *demand {
	id := demandID{src.key, src.figures}
	if d := p.demands[id]; d != nil {
		return d
	}
	d := p.baseFor(src).with(src.figures)
	p.demands[id] = d
	p.bytes += demandBytes
	d.prepare()
	return d
}

// prepare gives a new demand what follows from its figures alone.
func (d *demand) prepare() {
	if !d.viable() {
		d.blocked, d.neverFits = true, true
	} else if d.mayRelax() {
		relaxed := *d
		relaxed.switches, d.relaxed = 0, &relaxed
	}
}

// demandOf returns a job's demand and owner in one of its partitions.
func (p *pass) demandOf(job *fsm.Job, partition string) (*demand, *owner) {
	return p.demandOrElse(job, partition, p.demandFor)
}

// demandOrElse is demandOf with another way to make a demand that the pass does not have.
func (p *pass) demandOrElse(job *fsm.Job, partition string, create func(shapeSource) *demand) (*demand, *owner) {
	settings := job.Shape.In(partition)
	o := p.ownerOf(job.Owner, settings, partition)
	src := shapeSource{partition: partition, resources: settings.Resources, failures: job.Failures(), figures: fsm.FiguresOf(settings.Resources)}
	src = p.site.sourceFor(o, p.forUser(src.with(p.site.spareUseOf(o)), job.Owner))
	p.key = append(job.AppendShapeKey(p.key[:0], partition), src.key...)
	if d := p.demands[demandID{string(p.key), src.figures}]; d != nil {
		return d, o
	}
	src.key = string(p.key)
	return create(src), o
}

func (s *site) newBase(view *fsm.State, src shapeSource) *base {
	b := &base{
		closes: fsm.Never, switches: int(src.resources.GetMaxSwitches()), attracted: src.attracted,
		notice: fsm.BorrowsWith(src.resources), tenant: src.tenant, exclusiveUser: s.keepsUsersOff(src.partition, src.resources),
	}
	if name := src.resources.GetReservation(); name != "" {
		b.reservation = view.Reservation(name)
		if b.reservation != nil && !b.reservation.Flex {
			b.opens, b.closes = fsm.Nanos(b.reservation.StartTime), fsm.Nanos(b.reservation.EndTime)
			b.repeats = b.reservation.Recurrence != nil && !b.attracted
		}
	}
	b.shape, b.spareUse, b.preferred = s.compiled(src, b.reservation), src.spareUse, s.flexPreference(b.reservation)
	if b.spareUse == keepsOffSpares && (confinesToNodes(b.reservation) || b.partition != nil && preemptible(b.partition)) {
		b.spareUse = borrowsSpares // No node of an advance reservation is a spare once that has begun.
	}
	return b
}

// newDemand returns a demand that belongs to no pass.
func (s *site) newDemand(view *fsm.State, src shapeSource) *demand {
	return s.newBase(view, src).with(src.figures)
}

func (b *base) with(figures fsm.Figures) *demand {
	return new(demandMemory).set(b, figures)
}

// demandMemory is the memory of a demand and of its shape.
type demandMemory struct {
	demand demand
	shape  shape
}

func (m *demandMemory) set(b *base, figures fsm.Figures) *demand {
	m.demand, m.shape = demand{base: *b}, b.shape.with(figures)
	m.demand.shape, m.demand.closes = &m.shape, min(b.closes, figures.Deadline)
	m.shape.elastic = m.shape.elastic && (!b.attracted || m.shape.limit == 0) // A limit is not cut unasked.
	return &m.demand
}

// mayRelax reports whether its jobs stop waiting for their switches after a time.
func (b *base) mayRelax() bool { return b.switches > 0 && b.resources.SwitchWait != nil }

// narrowable returns a copy of the demand that may be given fewer nodes, or more to avoid.
func (d *demand) narrowable() *demand {
	copied, s := *d, *d.shape
	copied.shape, copied.shortlist = &s, nil
	return &copied
}

// viable reports whether the configuration and the reservations let its jobs start.
func (b *base) viable() bool {
	return b.refusal == nil && startsJobs(b.partition) && (b.reservation != nil || b.resources.Reservation == "")
}

func startsJobs(partition *layout.Partition) bool {
	return partition.State != rpc.PartitionState_PARTITION_STATE_DOWN && partition.State != rpc.PartitionState_PARTITION_STATE_INACTIVE
}

// suspects returns the nodes that the job keeps off: those that lack its path, and those on which it failed
// and no launch has succeeded since, unless it could not run without them.
func (p *pass) suspects(b *base) []int32 {
	suspects := slices.DeleteFunc(slices.Clone(b.failed), func(node int32) bool {
		return len(p.view.Node(p.site.Machines[node].Name).GetFailedLaunches()) == 0
	})
	suspects = append(suspects, b.lacking...)
	slices.Sort(suspects)
	suspects = slices.Compact(suspects)
	if len(suspects) == 0 || !p.couldRunWithout(b, suspects) {
		return nil
	}
	return suspects
}

// couldRunWithout reports whether the nodes in service, less these, would hold the job if empty.
func (p *pass) couldRunWithout(b *base, nodes []int32) bool {
	others := slices.DeleteFunc(p.nodesInService(b), func(node int32) bool { return sortedHas(nodes, node) })
	return b.suffice(b.emptyOffers(others), b.lastingSwitchLimit())
}

// nodesInService returns the nodes of the base's pool that are in service.
func (p *pass) nodesInService(b *base) []int32 {
	return slices.DeleteFunc(slices.Clone(b.pool.nodes), func(node int32) bool { return !p.up.has(node) })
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

// afterWait returns when a job that became eligible at a time has waited for so long, which may be zero.
func afterWait(eligible, wait int64) int64 { return after(eligible-1, wait+1) }

// relaxesAt returns when a job that became eligible at a time stops waiting for its switches, or Never.
func (d *demand) relaxesAt(eligible int64) int64 {
	if d.relaxed == nil {
		return fsm.Never
	}
	return afterWait(eligible, d.figures.SwitchWait)
}

// at returns the demand that such a job makes now.
func (d *demand) at(eligible, now int64) *demand {
	if d.relaxesAt(eligible) <= now {
		return d.relaxed
	}
	return d
}

// span returns the earliest and the latest end that a job may be given if it starts at a time, and
// whether it may start then at all.
func (d *demand) span(start int64) (least, most int64, ok bool) {
	if d.least != nil {
		least, ok = d.least.span(start, d.limit)
		return least, least, ok && d.opens <= start
	}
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
