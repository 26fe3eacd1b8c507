package sched

import (
	"cmp"
	"slices"
)

// Where there are blocks, an idle node in one has these in the part of its key that otherwise holds its free CPUs.
const (
	keyIdleInBlock = 1 << 23
	keyWholeBlock  = keyIdleInBlock | 1<<22 // no job runs in its block
)

// blockUse is what runs in a block now.
type blockUse struct {
	block int32
	idle  int // nodes in service without a job
	begun bool
}

func (p *pass) useOf(block int32) blockUse {
	use := blockUse{block: block}
	for _, node := range p.site.blocks.members[block] {
		switch {
		case !p.isIdle(node):
			use.begun = true
		case p.up.has(node):
			use.idle++
		}
	}
	return use
}

func (p *pass) isIdle(node int32) bool {
	return p.time.rows[node].steps[0].free.CPUs >= p.site.nodes[node].CPUs
}

// packingKeys returns the last part of each node's key for a job that starts now. Nodes that are in use or in no block come
// first. Then come the idle nodes, one block after the other: those of required nodes, those that are begun, and the whole
// ones. Of equal blocks, the one with the fewest idle nodes is first, and then the one with the fewest in its groups.
func (p *pass) packingKeys(d *demand) func(node int32, freeCPUs int64) uint64 {
	b := p.site.blocks
	uses := make([]blockUse, b.count())
	idleInGroup := make([][]int, len(b.groups))
	for level, size := range b.groups {
		idleInGroup[level] = make([]int, b.count()/size+1)
	}
	for block := range uses {
		uses[block] = p.useOf(int32(block))
	}
	for _, s := range p.spares.all {
		if b.has(s.node) && p.isIdle(s.node) { // No job that needs the whole block can have it.
			uses[b.blockOf[s.node]].begun = true
			uses[b.blockOf[s.node]].idle--
		}
	}
	for level, size := range b.groups {
		for block, use := range uses {
			idleInGroup[level][block/size] += use.idle
		}
	}
	for _, node := range d.named {
		if b.has(node) {
			uses[b.blockOf[node]].begun, uses[b.blockOf[node]].idle = true, 0
		}
	}
	slices.SortStableFunc(uses, func(x, y blockUse) int {
		order := cmp.Compare(x.idle, y.idle)
		for level, size := range b.groups {
			order = cmp.Or(order, cmp.Compare(idleInGroup[level][int(x.block)/size], idleInGroup[level][int(y.block)/size]))
		}
		return order
	})
	keys := make([]uint64, len(uses))
	for rank, use := range uses {
		keys[use.block] = keyWholeBlock | field(int64(rank), 14, 8)
		if use.begun {
			keys[use.block] = keyIdleInBlock | field(int64(rank), 14, 8)
		}
	}
	return func(node int32, freeCPUs int64) uint64 {
		if b.has(node) && p.isIdle(node) {
			return keys[b.blockOf[node]] | field(freeCPUs, 8, 0)
		}
		return field(freeCPUs, 23, 0)
	}
}
