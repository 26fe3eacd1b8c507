package sched

import (
	"slices"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/rpc"
)

// A job with exclusive_blocks holds only what it asked for, and keeps others out through the timeline. Each block has a row
// there, which has nothing, and which each node of such a job overdraws by blockToken. No job gets a node while its
// block's row is overdrawn. Other jobs never write to these rows: whether a block is empty is read from its nodes' rows.
var blockToken = resource.Vector{CPUs: 1}

// takesBlocks reports whether a job, which may be nil, keeps others out of its blocks.
func (t *timeline) takesBlocks(job *fsm.Job) bool {
	return t.blocks != nil && job != nil && t.site.takesBlocks(job)
}

// blockRow returns the row of the block of a node that is in one.
func (t *timeline) blockRow(node int32) int32 {
	return int32(len(t.rows)-t.blocks.count()) + t.blocks.blockOf[node]
}

// eachBlockRow calls visit for each holding with which a job keeps others out of a block.
func (t *timeline) eachBlockRow(job *fsm.Job, holdings []holding, visit func(row int32, a resource.Vector)) {
	if !t.takesBlocks(job) {
		return
	}
	for _, h := range holdings {
		if t.blocks.has(h.node) {
			visit(t.blockRow(h.node), blockToken)
		}
	}
}

// blockIsTaken reports whether some job has a node's block to itself at any time from one up to another.
func (t *timeline) blockIsTaken(node int32, from, to int64) bool {
	return t.blocks.has(node) && t.window(t.blockRow(node), from, to, access{}).CPUs < 0
}

// usedInBlock returns a node of another's block of which a job cannot have all from one time up to another, if there is one.
func (p *pass) usedInBlock(node int32, from, to int64, own *rpc.Reservation) (int32, bool) {
	b := p.site.blocks
	for _, other := range b.members[b.blockOf[node]] {
		if p.time.window(other, from, to, access{own: own}).CPUs < p.site.nodes[other].CPUs {
			return other, true
		}
	}
	return 0, false
}

// admitsToBlock reports whether the other jobs in a node's block leave it open to a job for a time.
func (p *pass) admitsToBlock(d *demand, node int32, from, to int64) bool {
	if !p.site.blocks.has(node) {
		return true
	}
	if d.exclusiveBlocks {
		if _, used := p.usedInBlock(node, from, to, d.reservation); used {
			return false
		}
	}
	return !p.time.blockIsTaken(node, from, to)
}

// inOpenBlocks returns those of some nodes to whose blocks a job is admitted, in a buffer that the next call reuses.
func (p *pass) inOpenBlocks(d *demand, nodes []int32, from, to int64) []int32 {
	b := p.site.blocks
	if b == nil {
		return nodes
	}
	p.admitted = p.admitted[:0]
	last, open := int32(-1), false
	for _, node := range nodes {
		if block := b.blockOf[node]; block != last {
			last, open = block, p.admitsToBlock(d, node, from, to)
		}
		if open {
			p.admitted = append(p.admitted, node)
		}
	}
	return p.admitted
}

// inTheWayOn returns a test of whether a job stands in the way of one of the demand on any of some nodes: by what it
// holds there, or because one of the two takes whole blocks.
func (p *pass) inTheWayOn(d *demand, nodes nodeSet) func(*release) bool {
	around := nodes
	if p.site.blocks != nil {
		around = p.site.blocks.around(nodes)
	}
	return func(m *release) bool {
		set := nodes
		if d.exclusiveBlocks || p.time.takesBlocks(m.job) {
			set = around
		}
		return slices.ContainsFunc(m.holdings, func(h holding) bool { return set.has(h.node) })
	}
}

// nodesClosedBy returns the nodes on which a job's holdings are in the way of another job, which may want whole blocks. It
// returns a buffer that the next call reuses.
func (p *pass) nodesClosedBy(job *fsm.Job, holdings []holding, wantsBlocks bool) []int32 {
	b, wholeBlocks := p.site.blocks, wantsBlocks || p.time.takesBlocks(job)
	p.closed = p.closed[:0]
	for i, h := range holdings {
		switch {
		case !wholeBlocks || !b.has(h.node):
			p.closed = append(p.closed, h.node)
		case i == 0 || b.blockOf[h.node] != b.blockOf[holdings[i-1].node]:
			p.closed = append(p.closed, b.members[b.blockOf[h.node]]...)
		}
	}
	return p.closed
}

// leastClosed returns no more than how many of its partition's nodes a job that takes whole blocks must keep from others.
func (s *shape) leastClosed() (closed int64) {
	var sizes, rooms []int64 // of the blocks that it is free to choose: their nodes, and those that it could use
	lacking := int64(s.totals.Nodes)
	for _, members := range s.site.blocks.members {
		var size, room int64
		named := false
		for _, node := range members {
			if s.partition.Has(s.site.Machines[node]) {
				size++
			}
			if s.pool.set.has(node) {
				room++
			}
			named = named || sortedHas(s.named, node)
		}
		room -= room % max(1, s.segment)
		if named {
			closed, lacking = closed+size, lacking-room
		} else if room > 0 {
			sizes, rooms = append(sizes, size), append(rooms, room)
		}
	}
	slices.Sort(sizes)
	slices.Sort(rooms)
	for i := 0; lacking > 0 && i < len(sizes); i++ {
		closed, lacking = closed+sizes[i], lacking-rooms[len(rooms)-1-i]
	}
	return closed
}

// lossByBlock returns the work that is lost in opening each block to a job, or nil without blocks.
func (p *pass) lossByBlock(d *demand, candidates []*victim) []float64 {
	b := p.site.blocks
	if b == nil {
		return nil
	}
	losses := make([]float64, b.count()+1)
	for _, v := range candidates {
		if d.exclusiveBlocks || p.time.takesBlocks(v.job) {
			for _, h := range v.holdings {
				losses[b.blockOf[h.node]] += v.loss / float64(len(v.holdings))
			}
		}
	}
	losses[b.count()] = 0
	return losses
}
