package sched

import (
	"slices"

	"github.com/quorate/quorate/fsm"
)

// sweep looks for a job's earliest start. It moves through the releases in order of time, and at each
// looks again only at the nodes that it frees. Another node's offer may have shrunk meanwhile, but cannot have grown.
// So the sums of the offers are upper bounds, and a real placement is tried only when they are enough.
type sweep struct {
	nodes   []sweptNode // by node; all zero between sweeps
	seen    []int32     // the nodes that have made an offer
	fabrics []tally     // by top switch
	enough  int         // fabrics whose sum meets the need
}

type sweptNode struct {
	tally tally
	freed int32 // the number, from one, of the last release that freed some of it
}

// earliest returns the first placement of a job from a time on, or nil if there is none.
func (p *pass) earliest(d *demand, from int64) *placement {
	if slices.ContainsFunc(d.named, func(node int32) bool { return !p.up.has(node) }) {
		return nil
	}
	s := &p.sweep
	s.begin(p.site)
	defer s.finish()

	from = max(from, d.opens)
	nodes := p.open(d)
	if from > p.now {
		nodes = p.nodesInService(&d.base)
	}
	end, _, ok := d.span(from)
	if !ok {
		return nil
	}
	for _, node := range nodes {
		p.look(d, node, from, end, 1)
	}
	if pl := p.try(d, from, end); pl != nil {
		return pl
	}
	passed := int32(1)
	for m, last := range p.time.releasesAfter(from) {
		end, _, ok = d.span(m.at)
		if !ok {
			return nil
		}
		passed++
		for _, h := range m.holdings {
			if d.pool.set.has(h.node) && p.up.has(h.node) {
				p.look(d, h.node, m.at, end, passed)
			}
		}
		if last {
			if pl := p.try(d, m.at, end); pl != nil {
				return pl
			}
		}
	}
	return nil
}

// earliestFor is earliest for a job, which may stop waiting for its switches before it would get them.
func (p *pass) earliestFor(job *fsm.Job, d *demand) *placement {
	pl := p.earliest(d, p.now)
	if at := d.relaxesAt(job.EligibleTime); at != fsm.Never && (pl == nil || pl.start > at) {
		if relaxed := p.earliest(d.relaxed, at); relaxed != nil && (pl == nil || relaxed.start < pl.start) {
			return relaxed
		}
	}
	return pl
}

func (s *sweep) begin(site *site) {
	if len(s.nodes) < len(site.nodes) {
		s.nodes = make([]sweptNode, len(site.nodes))
	}
	size := max(1, len(site.network.switches))
	s.fabrics = slices.Grow(s.fabrics[:0], size)[:size]
	clear(s.fabrics)
}

func (s *sweep) finish() {
	for _, node := range s.seen {
		s.nodes[node] = sweptNode{}
	}
	s.seen, s.enough = s.seen[:0], 0
}

// look brings a node's offer up to date.
func (p *pass) look(d *demand, node int32, from, to int64, passed int32) {
	p.looks++
	s := &p.sweep
	swept := &s.nodes[node]
	var now tally
	if o, why := d.offer(node, p.time.window(node, from, to, d.reservation)); why == noObstacle && !p.keepsOff(d, node) {
		now = o.tally()
	}
	if swept.freed == 0 {
		if now.nodes == 0 {
			return
		}
		s.seen = append(s.seen, node)
	}
	sum := &s.fabrics[0]
	if p.site.network.hasSwitches() && !d.maySpan() {
		sum = &s.fabrics[p.site.network.fabricOf(node)]
	}
	if d.metBy(*sum) {
		s.enough--
	}
	*sum = sum.minus(swept.tally).plus(now)
	if d.metBy(*sum) {
		s.enough++
	}
	swept.tally, swept.freed = now, max(swept.freed, passed)
}

// try places the job at a time, if the sums give reason to hope.
func (p *pass) try(d *demand, start, end int64) *placement {
	s := &p.sweep
	if s.enough == 0 || p.lackingSeats(d, start, end) != nil {
		return nil
	}
	for _, node := range s.seen {
		if len(p.time.bookingStarts) > 0 && s.nodes[node].tally.nodes > 0 {
			p.look(d, node, start, end, 1)
		}
	}
	if s.enough == 0 {
		return nil
	}
	return p.fit(d, s.seen, start)
}
