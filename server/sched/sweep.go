package sched

import (
	"cmp"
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
	blocks  []tally     // by block, for a job that is bound to blocks
	terms   termSums    // for a job that has setTerms
	enough  int         // fabrics whose sum meets the need

	// The last answer of admitsToBlock, which holds for the next nodes of that block at that time.
	asked    blockAt
	admitted bool
}

type blockAt struct {
	block int32
	from  int64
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
	if d.repeats {
		return p.earliestOccurrence(d, from)
	}
	s := &p.sweep
	s.begin(d)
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
	var pace pacing
	for m, last := range p.time.releasesAfter(from) {
		end, _, ok = d.span(m.at)
		if !ok {
			break
		}
		passed++
		for _, node := range p.nodesClosedBy(m.job, m.holdings, d.exclusiveBlocks) {
			if d.pool.set.has(node) && p.up.has(node) {
				p.look(d, node, m.at, end, passed)
			}
		}
		if !last || !p.worthTrying(d, m.at, end) || pace.skips(m.at) {
			continue
		}
		if pl := p.try(d, m.at, end); pl != nil {
			return cmp.Or(p.earliestAmong(d, pace.skipped), pl)
		}
		pace.failed(len(s.seen))
	}
	return p.earliestAmong(d, pace.skipped)
}

// vainLooks is how many looks at nodes a sweep spends on tries that fail, before it begins to skip times.
const vainLooks = 1 << 16

// pacing bounds the tries of a sweep whose sums give false hope, as those of overlapping counts do. A try looks at every
// node, so one at each release would cost the square of the cluster. Past vainLooks, each failure doubles the times skipped.
type pacing struct {
	looks, gap int
	skipped    []int64 // since the last try
}

func (p *pacing) skips(at int64) bool {
	if len(p.skipped) == p.gap {
		return false
	}
	p.skipped = append(p.skipped, at)
	return true
}

func (p *pacing) failed(looks int) {
	p.looks, p.skipped = p.looks+looks, p.skipped[:0]
	if p.looks > vainLooks {
		p.gap = 2*p.gap + 1
	}
}

// earliestAmong bisects some times that the sweep has passed for a job's first placement, and returns that or nil. It may
// miss room that a later booking takes away again.
func (p *pass) earliestAmong(d *demand, times []int64) (first *placement) {
	for len(times) > 0 {
		middle := len(times) / 2
		if pl := p.fit(d, p.sweep.seen, times[middle]); pl != nil {
			first, times = pl, times[:middle]
		} else {
			times = times[middle+1:]
		}
	}
	return first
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

func (s *sweep) begin(d *demand) {
	site := d.site
	if len(s.nodes) < len(site.nodes) {
		s.nodes = make([]sweptNode, len(site.nodes))
	}
	size := max(1, len(site.network.switches))
	s.fabrics = slices.Grow(s.fabrics[:0], size)[:size]
	clear(s.fabrics)
	s.blocks, s.asked = s.blocks[:0], blockAt{block: -1}
	if d.terms != nil {
		s.terms.begin(d.terms)
	}
	if d.boundToBlocks() {
		s.blocks = append(s.blocks, make([]tally, site.blocks.count()+1)...)
	}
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
	if o, why := d.offer(node, p.time.window(node, from, to, d.access())); why == noObstacle && !p.keepsOff(d, node, from, to) {
		now = o.tally()
	}
	if p.site.blocks != nil && now.nodes > 0 {
		if at := (blockAt{p.site.blocks.blockOf[node], from}); at != s.asked {
			s.asked, s.admitted = at, p.admitsToBlock(d, node, from, to)
		}
		if !s.admitted {
			now = tally{}
		}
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
	if len(s.blocks) > 0 {
		inBlock := &s.blocks[p.site.blocks.blockOf[node]]
		*inBlock = inBlock.minus(swept.tally).plus(now)
	}
	if d.terms != nil {
		s.terms.add(d.terms, node, now.minus(swept.tally))
	}
	swept.tally, swept.freed = now, max(swept.freed, passed)
}

// worthTrying reports whether the sums give reason to hope. It looks at no node.
func (p *pass) worthTrying(d *demand, start, end int64) bool {
	return p.sweep.hopeful(d) && p.lackingSeats(d, start, end) == nil
}

// try places the job at a time, if that is worth trying.
func (p *pass) try(d *demand, start, end int64) *placement {
	s := &p.sweep
	if !p.worthTrying(d, start, end) || d.terms != nil && d.terms.contiguous && !s.hasRun(d.need) {
		return nil
	}
	for _, node := range s.seen {
		if len(p.time.bookingStarts) > 0 && s.nodes[node].tally.nodes > 0 {
			p.look(d, node, start, end, 1)
		}
	}
	if !s.hopeful(d) {
		return nil
	}
	return p.fit(d, s.seen, start)
}

// hopeful reports whether the sums are enough, in some fabric and in as few blocks as the job may have.
func (s *sweep) hopeful(d *demand) bool {
	if s.enough == 0 || d.terms != nil && !s.terms.haveFeatures(d) {
		return false
	}
	if len(s.blocks) == 0 {
		return true
	}
	if d.segment > 0 {
		return s.makeSegments(d)
	}
	if s.withinLimit(d, d.need) || d.terms != nil && d.terms.nodeCounts != nil { // A larger number may bring more blocks.
		return true
	}
	more := d.need
	for more.minNodes = range largerCounts(d.shape, d.need, s.blocks, func(t tally) tally { return t }) {
		if s.withinLimit(d, more) {
			return true
		}
	}
	return false
}

// makeSegments reports whether the sums make enough segments, with the nodes that the job names among them.
func (s *sweep) makeSegments(d *demand) bool {
	var nodes int64
	for _, sum := range s.blocks {
		inSegments := d.segmentsIn(sum.nodes) * d.segment
		if inSegments < sum.required {
			return false
		}
		nodes += inSegments
	}
	return nodes >= int64(d.totals.Nodes)
}

// withinLimit reports whether the sums meet a need in as few blocks as the job may have with so many nodes.
func (s *sweep) withinLimit(d *demand, n need) bool {
	limit, last := d.limitOn(n.minNodes), len(s.blocks)-1
	if limit.blocks == 1 {
		return slices.ContainsFunc(s.blocks, n.metBy)
	}
	holds := func(group []tally) bool {
		var named tally // the blocks of required nodes, which it must take
		more := limit.blocks
		for _, sum := range group {
			if sum.required > 0 {
				named, more = named.plus(sum), more-1
			}
		}
		if more <= 0 {
			return more == 0 && n.metBy(named)
		}
		return n.metBy(named.plus(largestSum(group, more, func(sum tally) tally {
			if sum.required > 0 {
				return tally{}
			}
			return sum
		})))
	}
	if limit.group == 0 {
		return holds(s.blocks)
	}
	for group := range slices.Chunk(s.blocks[:last], limit.group) {
		if holds(group) {
			return true
		}
	}
	return n.metBy(s.blocks[last])
}
