package sched

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/fsm/layout"
)

// blocks is the cluster's blocks, numbered in the order of the document. The nodes that are in none count as one more,
// with the last number. A site without blocks has a nil one.
type blocks struct {
	names   []string
	members [][]int32 // by block, in order
	blockOf []int32   // by node
	planned int64     // the first of the site's block sizes, or zero
	groups  []int     // how many neighbouring blocks make each of the larger sizes
}

func newBlocks(l *layout.Layout) *blocks {
	topology := l.Config.GetTopology()
	configs := topology.GetBlocks()
	if len(configs) == 0 {
		return nil
	}
	b := &blocks{members: make([][]int32, len(configs)), blockOf: slices.Repeat([]int32{int32(len(configs))}, len(l.Machines))}
	for i, config := range configs {
		b.names = append(b.names, config.Name)
		for _, name := range layout.Expand(config.Nodes) {
			if machine := l.Machine(name); machine != nil {
				b.blockOf[machine.Index] = int32(i)
			}
		}
	}
	for node, block := range b.blockOf {
		if b.isReal(block) {
			b.members[block] = append(b.members[block], int32(node))
		}
	}
	if sizes := topology.BlockSizes; len(sizes) > 0 {
		b.planned = int64(sizes[0])
		for _, size := range sizes[1:] {
			b.groups = append(b.groups, int(size/sizes[0]))
		}
	}
	return b
}

// count returns how many blocks the document has.
func (b *blocks) count() int {
	if b == nil {
		return 0
	}
	return len(b.names)
}

// largestGroup returns how many blocks make the largest of the site's block sizes.
func (b *blocks) largestGroup() int { return slices.Max(slices.Concat([]int{1}, b.groups)) }

// isReal reports whether a number is that of a block, and not that of the nodes in none.
func (b *blocks) isReal(block int32) bool { return int(block) < len(b.names) }

// has reports whether a node is in a block.
func (b *blocks) has(node int32) bool { return b != nil && b.isReal(b.blockOf[node]) }

// nameOf returns the name of the block of a node that is in one.
func (b *blocks) nameOf(node int32) string { return b.names[b.blockOf[node]] }

// groupOf returns which group of so many blocks a block is in. Zero stands for one group of all. Otherwise
// the nodes in no block are a group by themselves.
func (b *blocks) groupOf(block int32, size int) int32 {
	switch {
	case size == 0:
		return 0
	case !b.isReal(block):
		return block
	}
	return block / int32(size)
}

// around returns some nodes together with all the others of their blocks.
func (b *blocks) around(nodes nodeSet) nodeSet {
	all := slices.Clone(nodes)
	for _, members := range b.members {
		if slices.ContainsFunc(members, nodes.has) {
			for _, node := range members {
				all.add(node)
			}
		}
	}
	return all
}

// keepTogether reorders offers that are in order of node, so that those of each block follow its first.
func (b *blocks) keepTogether(offers []offer) {
	first := map[int32]int32{}
	for _, o := range slices.Backward(offers) {
		first[b.blockOf[o.node]] = o.node
	}
	slices.SortStableFunc(offers, func(x, y offer) int { return cmp.Compare(first[b.blockOf[x.node]], first[b.blockOf[y.node]]) })
}

// Block returns the name of a node's block, or "".
func Block(l *layout.Layout, node string) string {
	b, machine := siteOf(l).blocks, l.Machine(node)
	if machine == nil || !b.has(int32(machine.Index)) {
		return ""
	}
	return b.nameOf(int32(machine.Index))
}
