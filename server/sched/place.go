package sched

import (
	"slices"
	"sort"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/rpc"
)

// placement is where and when a job runs.
type placement struct {
	demand     *demand
	start, end int64
	holdings   []holding // in order of node, but with those of each block together and the script's first
}

// limit returns the time limit that the job gets, or zero for none.
func (pl *placement) limit() int64 {
	if pl.end == after(pl.start, pl.demand.limit) || pl.start >= horizon {
		return pl.demand.limit
	}
	return pl.end - pl.start
}

func (pl *placement) nodes() []int32 {
	nodes := make([]int32, len(pl.holdings))
	for i, h := range pl.holdings {
		nodes[i] = h.node
	}
	return nodes
}

func (pl *placement) allocations() []*rpc.Allocation {
	allocations := make([]*rpc.Allocation, len(pl.holdings))
	for i, h := range pl.holdings {
		allocations[i] = pl.demand.site.allocation(h)
	}
	return allocations
}

// fitNow returns where a job of the demand can start now, or nil.
func (p *pass) fitNow(d *demand) *placement {
	for ; len(d.shortlist) > 0; d.shortlist = d.shortlist[1:] {
		if pl := p.fit(d, d.shortlist[:1], p.now); pl != nil {
			return pl
		}
	}
	if !p.canStart(d) {
		return nil
	}
	pl := p.fit(d, p.open(d), p.now)
	d.blocked = pl == nil
	if pl != nil && d.started && len(pl.holdings) == 1 && !d.wide && d.preference == nil && d.shortest == d.limit {
		// More of the same are likely to follow, and need not look at every node again.
		for _, o := range p.offers {
			if o.key>>keyClassShift == p.offers[0].key>>keyClassShift && d.metBy(o.tally()) {
				d.shortlist = append(d.shortlist, o.node)
			}
		}
	}
	d.started = true
	return pl
}

// canStart reports whether a job of the demand fits now. Most that do not are told by their size alone.
func (p *pass) canStart(d *demand) bool {
	if d.blocked {
		return false
	}
	nodes := p.open(d)
	least, _, ok := d.span(p.now)
	// A job that borrows from reservations may have more than the ceilings that others have found.
	d.blocked = !ok || d.leastCPUs > d.supply.roomiest || d.notice == nil && d.supply.lacks(int64(d.totals.Cpus), least)
	if d.blocked {
		return false
	}
	d.blocked = !p.fits(d, nodes, p.now, least)
	if d.blocked {
		learnt := ceiling{past: p.now}
		if starts := p.time.bookingStartsWithin(p.now, least); len(starts) > 0 {
			learnt.past = starts[len(starts)-1]
		}
		for _, node := range nodes {
			learnt.cpus += max(0, p.time.window(node, p.now, least, d.access()).CPUs)
		}
		d.supply.lower(learnt)
	}
	return !d.blocked
}

// fits reports whether a job could run on some of these nodes for a time.
func (p *pass) fits(d *demand, nodes []int32, from, to int64) bool {
	if p.lackingSeats(d, from, to) != nil {
		return false
	}
	// A small job on a large cluster is settled by the first few nodes.
	if few := 16 * int(d.totals.Nodes); 8*few < len(nodes) && d.suffice(p.gather(d, nodes[:few], from, to, nil), d.switches) {
		return true
	}
	return d.suffice(p.gather(d, nodes, from, to, nil), d.switches)
}

// freeSeats returns how many seats of a licence are free for a job for a time.
func (p *pass) freeSeats(d *demand, of seats, from, to int64) int64 {
	return p.time.window(of.row, from, to, d.access()).Counts.Of(resource.License(of.name))
}

// lackingSeats returns a licence of which too few seats are free for a time, or nil.
func (p *pass) lackingSeats(d *demand, from, to int64) *seats {
	for i, wanted := range d.seats {
		if p.freeSeats(d, wanted, from, to) < wanted.count {
			return &d.seats[i]
		}
	}
	return nil
}

// gather returns the nodes' offers for a time, in a buffer that the next call reuses. If there is a
// rank function, it completes each one's key, and they are sorted.
func (p *pass) gather(d *demand, nodes []int32, from, to int64, rank func(o *offer, free resource.Vector)) []offer {
	p.looks += len(nodes)
	offers := p.offers[:0]
	for _, node := range p.inOpenBlocks(d, nodes, from, to) {
		free := p.time.window(node, from, to, d.access())
		if o, why := d.offer(node, free); why == noObstacle && !p.keepsOff(d, node, from, to) {
			offers = append(offers, o)
			if rank != nil {
				rank(&offers[len(offers)-1], free)
			}
		}
	}
	p.offers = offers
	if rank != nil {
		sortOffers(offers)
	}
	return offers
}

// fitLongest places a job on some of these nodes at a time, with the longest limit that they allow.
func (p *pass) fitLongest(d *demand, nodes []int32, start int64) *placement {
	least, end, ok := d.span(start)
	if !ok {
		return nil
	}
	if least < end {
		starts := p.time.bookingStartsWithin(least, end)
		starts = starts[:sort.Search(len(starts), func(i int) bool { return starts[i] >= horizon && start < horizon && d.limit != 0 })]
		if i := sort.Search(len(starts), func(i int) bool { return !p.fits(d, nodes, start, starts[i]+1) }); i < len(starts) {
			end = max(least, wholeSeconds(start, starts[i]))
		}
		if end >= horizon && end != fsm.Never {
			end = least // any limit would do, but it must have one
		}
	}
	return p.place(d, nodes, start, end)
}

// place chooses among nodes for a job that runs from one time to another.
func (p *pass) place(d *demand, nodes []int32, start, end int64) *placement {
	if p.lackingSeats(d, start, end) != nil {
		return nil
	}
	how := search{need: d.need, choose: need.chooseSnug, switches: d.switches, compact: true, wide: d.wide}
	rank, longer := p.rankToStart(d, len(nodes) > 1 && start <= p.now), int64(fsm.Never)
	if start > p.now {
		how = search{need: d.need, choose: need.chooseSparing, switches: d.switches}
		rank, longer = p.rankToReserve(d, end), end
		if d.spareUse == replacesWithSpares {
			rank = p.rankToResume(d, end)
		}
	}
	chosen := slices.Clone(d.pick(p.gather(d, nodes, start, end, rank), how))
	if chosen == nil {
		return nil
	}
	d.spread(chosen)
	for i := range chosen {
		chosen[i].key = 0
	}
	sortOffers(chosen) // by node
	if p.site.blocks != nil && len(chosen) > 2 {
		p.site.blocks.keepTogether(chosen)
	}
	if d.batchConstraint != nil {
		d.putBatchNodeFirst(chosen)
	}
	pl := &placement{demand: d, start: start, end: end, holdings: make([]holding, len(chosen))}
	for i, o := range chosen {
		var wanted resource.GPUSet // the GPUs that a longer job could start on now are taken last
		if d.leastGPUs > 0 {
			wanted = p.time.window(o.node, p.now, longer, d.access()).GPUs
		}
		p.time.countSockets(o.node)
		h, ok := d.holding(o, p.time.window(o.node, start, end, d.access()), ^wanted)
		if !ok {
			// The offer may have counted on the sockets of more GPUs than the other nodes have left to it.
			fewer := slices.Compact(slices.Sorted(slices.Values(append([]int32{o.node}, d.named...))))
			if len(fewer) < len(chosen) {
				return p.place(d, fewer, start, end)
			}
			return nil
		}
		if start > p.now && !d.boundToSockets() {
			h.sockets = resource.Counts{} // Any sockets will do, so it keeps no other job from any.
		}
		pl.holdings[i] = h
	}
	return pl
}

// keyOutside marks the offer of a node that is not in the FLEX reservation of a job which starts now.
const keyOutside = keyFailed >> 1

// keyClassShift leaves the part of a key that matters more than a good fit.
const keyClassShift = 47

// field returns a value as so many bits of a key, with so many below them.
func field(value int64, width, below int) uint64 {
	return uint64(min(max(value, 0), 1<<width-1)) << below
}

// rankToStart puts the nodes of a job's own reservation first, and orders nodes by readiness and weight; then those that
// are reserved for later, which leaves the others to longer jobs; then those that hold more of the job; then the fullest,
// or if it packs, those in the fullest blocks.
func (p *pass) rankToStart(d *demand, packs bool) func(*offer, resource.Vector) {
	tasks, gpus := ceilDiv(d.tasks, d.minNodes), ceilDiv(d.gpus, d.minNodes)
	weightBits := 14
	if d.preferred != nil {
		weightBits-- // for keyOutside
	}
	var packingKey func(int32, int64) uint64
	if packs && p.site.blocks != nil {
		packingKey = p.packingKeys(d)
	}
	return func(o *offer, free resource.Vector) {
		o.key |= field(p.weightOf(o.node), weightBits, keyClassShift+1)
		if d.preferred != nil && !d.preferred.has(o.node) {
			o.key |= keyOutside
		}
		if len(p.time.bookingStarts) == 0 || p.time.window(o.node, p.now, fsm.Never, d.access()).CPUs == free.CPUs {
			o.key |= 1 << keyClassShift
		}
		holds := min(int64(o.tasks), tasks)
		if gpus > 0 {
			holds = min(int64(o.gpus), gpus)<<9 + min(holds, 1<<9-1)
		}
		o.key |= field(1<<16-1-holds, 16, 31) | field(free.GPUs.Len(), 7, 24)
		if packingKey != nil {
			o.key |= packingKey(o.node, free.CPUs)
		} else {
			o.key |= field(free.CPUs, 24, 0)
		}
	}
}

// rankToReserve orders nodes by the idle GPUs and CPUs that a reserved start would keep from other
// jobs; then those that come free last; then by weight.
func (p *pass) rankToReserve(d *demand, end int64) func(*offer, resource.Vector) {
	tasks, gpus := max(d.leastTasks, ceilDiv(d.tasks, d.minNodes)), ceilDiv(d.gpus, d.minNodes)
	return func(o *offer, free resource.Vector) {
		idle := p.time.window(o.node, p.now, end, d.access())
		busy := free.CPUs - max(0, idle.CPUs)
		part := min(int64(o.tasks), tasks)
		partGPUs := d.gpusFor(part, min(int64(o.gpus), gpus))
		n := &p.site.nodes[o.node]
		cpus, packing := d.heldFor(n, part, partGPUs), d.packingOn(n)
		o.spare = int32(min(int64(o.tasks), d.tasksOnCores(packing, busy/packing.Held)))
		if d.exclusive {
			cpus, o.spare = free.CPUs, o.tasks
		}
		o.key |= field(partGPUs-(free.GPUs&^idle.GPUs).Len(), 7, 55) | field(cpus-busy, 17, 38) |
			field(1<<24-1-int64(p.sweep.nodes[o.node].freed), 24, 14) | field(int64(p.site.nodes[o.node].weight), 14, 0)
	}
}
