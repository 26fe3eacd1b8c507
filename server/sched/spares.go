package sched

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
)

// Which nodes are spares is not stored. Each pass takes those of a partition's nodes that are free of ordinary work first,
// and starts no ordinary job on them. So a spare stays one until it is used or a better one is free, and a partition
// that is short of spares drains the nodes that should be empty soonest.

// spareUse is what the jobs of a base may do with spares.
type spareUse byte

const (
	keepsOffSpares     spareUse = iota
	borrowsSpares               // they can be preempted
	replacesWithSpares          // they resume, and may preempt those that have borrowed one
)

// with returns the source of jobs that are alike but for their use of spares.
func (src shapeSource) with(use spareUse) shapeSource {
	if use != src.spareUse {
		src.key, src.spareUse = src.key+string(rune(use)), use
	}
	return src
}

// spareUseOf returns the use that comes with an owner's quality of service. That of a partition needs no key of its own.
func (s *site) spareUseOf(o *owner) spareUse {
	if s.spareGroups != nil && o.qosRank.preemptible {
		return borrowsSpares
	}
	return keepsOffSpares
}

// sparesOf returns how many spares a partition keeps. One that lists no nodes may have fewer than its document expects, and
// still leaves one to ordinary jobs.
func sparesOf(partition *layout.Partition) int {
	return max(0, min(int(partition.Spares), len(partition.Machines)-1))
}

// spareGroup is nodes that can stand in for each other: they are alike, and in one fabric and one block.
type spareGroup struct {
	id    int32
	alike int32 // how many nodes are like them, wherever those are
}

// groupForSpares returns the group of each node, or nil if no partition has spares.
func (s *site) groupForSpares() []spareGroup {
	if !slices.ContainsFunc(s.Partitions, func(partition *layout.Partition) bool { return partition.Spares > 0 }) {
		return nil
	}
	type place struct {
		kind          string
		fabric, block int32
	}
	kinds, alike := make([]string, len(s.nodes)), map[string]int32{}
	groups, ids := make([]spareGroup, len(s.nodes)), map[place]int32{}
	for i, machine := range s.Machines {
		// The memory of equal nodes differs by what their firmware keeps.
		kinds[i] = fmt.Sprint(s.nodes[i].CPUs, bits.Len64(machine.Hardware.MemoryMb), machine.Hardware.GpuTypes, machine.Features)
		alike[kinds[i]]++
	}
	for i, kind := range kinds {
		at := place{kind: kind}
		if s.network.hasSwitches() {
			at.fabric = s.network.fabricOf(int32(i))
		}
		if s.blocks != nil {
			at.block = s.blocks.blockOf[i]
		}
		if _, known := ids[at]; !known {
			ids[at] = int32(len(ids))
		}
		groups[i] = spareGroup{ids[at], alike[kind]}
	}
	return groups
}

// spares is the nodes that one pass keeps back.
type spares struct {
	set      nodeSet
	inBlocks nodeSet // those, and the other nodes of their blocks
	all      []spare
	standIns []spare // free nodes that could be spares in their place, the best first
	needed   nodeSet // by a job for which spares have been moved
	settled  bool    // jobs are being served, so none may be moved any more
}

type spare struct {
	node      int32
	partition *layout.Partition
	freeAt    int64 // when its ordinary jobs should have ended, or zero if it has none
	sleeps    bool
	borrowed  bool  // it runs a job that can be preempted
	turn      int32 // how many better nodes its group has, or unbounded if no job with auto_resume runs in that
	blockRoom int32 // as in nodeUse
}

// nodeUse is what runs on each node, and in which groups a job could need a spare.
type nodeUse struct {
	freeAt    []int64 // fsm.Never if it cannot be a spare
	borrowed  nodeSet
	protected map[int32]bool
	blockRoom []int32 // the idle nodes of its block, plus unbounded if no job runs there
}

func (p *pass) nodeUse() nodeUse {
	o := nodeUse{freeAt: make([]int64, len(p.site.nodes)), borrowed: newNodeSet(len(p.site.nodes)), protected: map[int32]bool{}}
	take := func(job *fsm.Job, holdings []holding, until int64) {
		for _, node := range p.nodesClosedBy(job, holdings, false) {
			o.freeAt[node] = max(o.freeAt[node], until)
			if until == 0 {
				o.borrowed.add(node)
			}
			if job.Shape.AutoResume && !p.time.takesBlocks(job) { // The rest of its own blocks are its spares.
				o.protected[p.site.spareGroups[node].id] = true
			}
		}
	}
	for _, m := range p.time.ends {
		switch {
		case m.job.KeepsUntil() != 0:
			take(m.job, m.holdings, fsm.Never)
		case p.mayBePreempted(m.job):
			take(m.job, m.holdings, 0)
		default:
			take(m.job, m.holdings, m.at)
		}
	}
	for _, b := range p.booked.all {
		take(b.job, b.holdings, fsm.Never)
	}
	for job := range p.view.Keeping() {
		take(job, p.site.holdings(p.view.HealthyKept(job)), fsm.Never)
	}
	for job := range p.view.Claims() {
		take(job, p.site.holdings(job.Claim.Allocations), fsm.Never)
	}
	for node := range o.freeAt {
		reserved := func(e exclusion) bool { return e.reservation != nil && e.from <= p.now && p.now < e.to }
		if !p.up.has(int32(node)) || slices.ContainsFunc(p.time.rows[node].exclusions, reserved) {
			o.freeAt[node] = fsm.Never
		}
	}
	o.blockRoom = make([]int32, len(p.site.nodes))
	for block := range int32(p.site.blocks.count()) {
		use := p.useOf(block)
		if !use.begun {
			use.idle += unbounded
		}
		for _, node := range p.site.blocks.members[block] {
			o.blockRoom[node] = int32(use.idle)
		}
	}
	return o
}

// mayBePreempted reports whether a running job's partition or quality of service lets other jobs preempt it.
func (p *pass) mayBePreempted(job *fsm.Job) bool {
	partition := p.site.Partition(job.LastAttempt().Partition)
	return partition != nil && (preemptible(partition) || job.Shape.QOS != "" && p.site.ownerCache.qosRank(p.view, job.Shape.QOS).preemptible)
}

// chooseSpares picks each partition's spares, from the running jobs and the bookings so far.
func (p *pass) chooseSpares() {
	if p.site.spareGroups == nil {
		return
	}
	o := p.nodeUse()
	p.spares = spares{set: newNodeSet(len(p.site.nodes)), needed: newNodeSet(len(p.site.nodes))}
	for _, partition := range p.site.Partitions {
		if sparesOf(partition) == 0 {
			continue
		}
		for i, candidate := range p.rankSpares(partition, o) {
			switch {
			case i < sparesOf(partition):
				p.spares.all = append(p.spares.all, candidate)
				p.spares.set.add(candidate.node)
			case candidate.freeAt == 0:
				p.spares.standIns = append(p.spares.standIns, candidate)
			}
		}
	}
	p.closeBlocksOfSpares()
}

func (p *pass) closeBlocksOfSpares() {
	if p.site.blocks != nil {
		p.spares.inBlocks = p.site.blocks.around(p.spares.set)
	}
}

// rankSpares orders the nodes of a partition that could be its spares. After those that are free soonest, and then awake, come the groups that run
// jobs with auto_resume, in turn; then the commonest kind of node; then borrowed nodes, which leaves idle ones to ordinary jobs;
// then those of the fullest blocks, which leaves the others to large jobs; and then the last, so that spares lie together.
func (p *pass) rankSpares(partition *layout.Partition, o nodeUse) (ranked []spare) {
	groups := p.site.spareGroups
	for _, machine := range slices.Backward(partition.Machines) {
		if node := int32(machine.Index); o.freeAt[node] != fsm.Never && !p.spares.set.has(node) {
			ranked = append(ranked, spare{
				node: node, partition: partition, freeAt: o.freeAt[node], sleeps: p.sleepers.has(node), borrowed: o.borrowed.has(node), blockRoom: o.blockRoom[node],
			})
		}
	}
	idle := func(s spare) int {
		if s.borrowed {
			return 0
		}
		return 1
	}
	compare := func(a, b spare) int {
		if a.freeAt != b.freeAt {
			return cmp.Compare(a.freeAt, b.freeAt)
		}
		if a.sleeps && !b.sleeps {
			return 1
		} else if b.sleeps && !a.sleeps {
			return -1
		}
		return cmp.Or(cmp.Compare(a.turn, b.turn), cmp.Compare(groups[b.node].alike, groups[a.node].alike), idle(a)-idle(b),
			cmp.Compare(a.blockRoom, b.blockRoom), cmp.Compare(b.node, a.node))
	}
	if free := slices.DeleteFunc(slices.Clone(ranked), func(s spare) bool { return s.freeAt != 0 }); len(free) >= sparesOf(partition) {
		ranked = free
	}
	slices.SortFunc(ranked, compare)
	turns := map[int32]int32{}
	for i := range ranked {
		ranked[i].turn = unbounded
		if group := groups[ranked[i].node].id; o.protected[group] {
			ranked[i].turn = turns[group]
			turns[group]++
		}
	}
	slices.SortFunc(ranked, compare)
	return ranked
}
