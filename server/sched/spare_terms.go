package sched

import (
	"slices"

	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
)

// spares.go picks the spares. This file has what follows from them for other jobs.

// barred returns the nodes that the base's jobs may not use, because they would take a spare or close its block.
func (p *pass) barred(b *base) nodeSet {
	switch {
	case b.spareUse != keepsOffSpares:
		return nil
	case b.exclusiveBlocks:
		return p.spares.inBlocks
	}
	return p.spares.set
}

func (p *pass) barredFrom(b *base, node int32) bool { return p.barred(b).has(node) }

// keepsOff reports whether the demand's jobs leave a node alone for a time although they would fit there.
func (p *pass) keepsOff(d *demand, node int32, from, to int64) bool {
	return sortedHas(d.avoided, node) || p.barredFrom(&d.base, node) || p.otherUserOn(&d.base, node, from, to) != nil
}

// sparesNeededBy returns the spares that are in the way of the base's jobs, in order, if those cannot do without all of them.
func (p *pass) sparesNeededBy(b *base) (nodes []int32) {
	barred, inTheWay := p.barred(b), b.pool.set
	if !inTheWay.overlaps(barred) || p.couldRunWithout(b, slices.DeleteFunc(slices.Clone(b.pool.nodes), func(node int32) bool { return !barred.has(node) })) {
		return nil
	}
	if b.exclusiveBlocks {
		inTheWay = p.site.blocks.around(inTheWay)
	}
	for _, s := range p.spares.all {
		if inTheWay.has(s.node) {
			nodes = append(nodes, s.node)
		}
	}
	slices.Sort(nodes)
	return nodes
}

// moveSpares has other free nodes take the place of those spares that the base's jobs cannot do without, so that a job which
// names a spare, or needs every node of its kind or of a block, does not wait for ever.
func (p *pass) moveSpares(b *base) {
	if p.spares.settled || len(p.spares.standIns) == 0 {
		return
	}
	anyWillDo := b.maxNodes == 1 && b.pool.set.has(p.spares.standIns[0].node) && !p.barredFrom(b, p.spares.standIns[0].node)
	if anyWillDo || p.sparesNeededBy(b) == nil {
		return
	}
	needed := p.nodesNeededBy(b)
	suits := func(s spare) bool {
		return !needed.has(s.node) && !p.spares.needed.has(s.node) && !p.spares.set.has(s.node)
	}
	if !slices.ContainsFunc(p.spares.standIns, suits) {
		return
	}
	p.spares.needed.addAll(needed)
	for i, old := range p.spares.all {
		at := slices.IndexFunc(p.spares.standIns, func(s spare) bool { return s.partition == old.partition && suits(s) })
		if needed.has(old.node) && at >= 0 {
			p.spares.all[i] = p.spares.standIns[at]
			p.spares.set.remove(old.node)
			p.spares.set.add(p.spares.all[i].node)
		}
	}
	p.closeBlocksOfSpares()
}

// nodesNeededBy returns nodes that would hold one of the base's jobs if they were empty, with as many idle ones as it finds.
// For a job that takes whole blocks, it returns all of those.
func (p *pass) nodesNeededBy(b *base) nodeSet {
	offers := b.emptyOffers(p.nodesInService(b))
	for i, o := range offers {
		if !p.isIdle(o.node) || b.exclusiveBlocks && p.useOf(p.site.blocks.blockOf[o.node]).begun {
			offers[i].key |= 1 << keyClassShift
		}
	}
	sortOffers(offers)
	needed := newNodeSet(len(p.site.nodes))
	for _, o := range b.pick(offers, search{need: b.need, choose: need.choose, switches: b.lastingSwitchLimit()}) {
		needed.add(o.node)
	}
	if b.exclusiveBlocks {
		return p.site.blocks.around(needed)
	}
	return needed
}

// hasBorrowedSpare reports whether a running job is on a spare, and so must make way for a job that resumes.
func (p *pass) hasBorrowedSpare(v *victim) bool {
	return slices.ContainsFunc(p.nodesClosedBy(v.job, v.holdings, false), p.spares.set.has) && p.mayBePreempted(v.job)
}

// checkSpares refuses an ordinary job that needs more nodes than its partition has besides the spares.
func (d *demand) checkSpares() *rpc.Failure {
	nodes, spares, needed := int64(len(d.partition.Machines)), int64(0), int64(d.totals.Nodes)
	if d.exclusiveBlocks && d.site.spareGroups != nil {
		needed = max(needed, d.leastClosed())
	}
	for _, other := range d.site.Partitions {
		if other.Spares > 0 && needed > 1 && !slices.ContainsFunc(other.Machines, func(m *layout.Machine) bool { return !d.partition.Has(m) }) {
			spares += int64(sparesOf(other))
		}
	}
	if d.spareUse != keepsOffSpares || spares == 0 || needed <= nodes-spares {
		return nil
	}
	wants := count(needed, "node")
	if needed > int64(d.totals.Nodes) {
		wants = "whole blocks with " + wants
	}
	return rpc.Problem_PROBLEM_TOO_MANY_NODES.Refuse("spec.resources", "the job needs %s, and %d of the %d in partition %s %s",
		wants, spares, nodes, d.partition.Name, agree(int(spares), "is a spare", "are spares"))
}

// explainSpare says whose spare a node is, if it is one.
func (f *Forecast) explainSpare(node int32) (partition, text string) {
	all := f.pass.spares.all
	i := slices.IndexFunc(all, func(s spare) bool { return s.node == node })
	if i < 0 {
		return "", ""
	}
	s := all[i]
	if s.freeAt != 0 {
		return s.partition.Name, sentence("Partition %s is short of its %s, so this node takes no ordinary jobs, and becomes a spare when those that it runs have ended",
			s.partition.Name, count(sparesOf(s.partition), "spare"))
	}
	return s.partition.Name, sentence("It is a spare of partition %s, which keeps %s for jobs with --auto-resume; until one needs it, only jobs that can be preempted may use it",
		s.partition.Name, count(sparesOf(s.partition), "node"))
}
