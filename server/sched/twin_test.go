package sched

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// twin is the scheduler's naive twin. It keeps a plain list of who holds what and when, and tries every
// set of nodes. A set of nodes is a bit for each.
type twin struct {
	nodes       []twinNode
	partitions  map[string]uint
	seats       int64
	drained     uint
	blocks      twinBlocks
	occupancies []occupancy
	user        uint32 // whose job is being placed
}

type twinNode struct {
	*rpc.Hardware
	feature      string
	leaf, fabric int
}

// occupancy is what one job holds from one time up to another.
type occupancy struct {
	job      *fsm.Job
	from, to int64
	holdings []holding
}

func (o occupancy) nodes() (set uint) {
	for _, h := range o.holdings {
		set |= 1 << h.node
	}
	return set
}

func twinName(node int) string { return fmt.Sprint("n", node) }

func (w *twin) list(set uint) string {
	var names []string
	for node := range w.nodes {
		if set&(1<<node) != 0 {
			names = append(names, twinName(node))
		}
	}
	return strings.Join(names, ",")
}

// instants returns the times within a span at which the use of anything can be at its highest.
func (w *twin) instants(from, to int64) []int64 {
	instants := []int64{from}
	for _, t := range w.occupancies {
		if from < t.from && t.from < to {
			instants = append(instants, t.from)
		}
	}
	return instants
}

// room is what is left of a node. Its numbers are negative if it is overcommitted.
type room struct {
	cpus, memory int64
	gpus         resource.GPUSet
	gpuTwice     bool

	blockUsed, blockTaken bool // some job is in its block, and one that takes whole blocks is
	otherUser, keptByUser bool // another user has a job on it, and one with exclusive_user
}

// left returns what is free of each node, and of the licence, throughout a span.
func (w *twin) left(from, to int64) (rooms []room, seats int64) {
	whole := func() (rooms []room) {
		for _, n := range w.nodes {
			rooms = append(rooms, room{cpus: int64(n.Cpus), memory: int64(n.MemoryMb), gpus: 1<<len(n.GpuTypes) - 1})
		}
		return rooms
	}
	rooms, seats = whole(), w.seats
	for _, at := range w.instants(from, to) {
		then, seatsThen := whole(), w.seats
		for _, t := range w.occupancies {
			if at < t.from || at >= t.to {
				continue
			}
			seatsThen -= seatsWanted(t.job.Shape.Resources)
			for _, h := range t.holdings {
				r := &then[h.node]
				*r = room{cpus: r.cpus - h.CPUs, memory: r.memory - h.MemoryMB, gpus: r.gpus &^ h.GPUs, gpuTwice: r.gpuTwice || h.GPUs&^r.gpus != 0}
			}
		}
		for i, r := range rooms {
			rooms[i] = room{cpus: min(r.cpus, then[i].cpus), memory: min(r.memory, then[i].memory), gpus: r.gpus & then[i].gpus, gpuTwice: r.gpuTwice || then[i].gpuTwice}
		}
		seats = min(seats, seatsThen)
	}
	for _, t := range w.occupancies {
		for node := range rooms {
			if t.from < to && from < t.to && w.blocks.around(t.nodes())&(1<<node) != 0 {
				rooms[node].blockUsed, rooms[node].blockTaken = true, rooms[node].blockTaken || t.job.Shape.Resources.ExclusiveBlocks
			}
		}
	}
	for _, t := range w.occupancies {
		for _, h := range t.holdings {
			if r := &rooms[h.node]; t.from < to && from < t.to && t.job.Owner != nil && t.job.Owner.Uid != w.user {
				r.otherUser, r.keptByUser = true, r.keptByUser || t.job.Shape.Resources.ExclusiveUser
			}
		}
	}
	return rooms, seats
}

// mixesUsers reports whether a job with exclusive_user ever shares a node with another user's.
func (w *twin) mixesUsers() bool {
	return slices.ContainsFunc(w.occupancies, func(t occupancy) bool {
		if t.job.Owner == nil {
			return false
		}
		rooms, _ := w.forJob(t.job).left(t.from, t.to)
		return slices.ContainsFunc(t.holdings, func(h holding) bool { return rooms[h.node].keptByUser })
	})
}

// forJob returns the twin as it places a job of some user.
func (w *twin) forJob(job *fsm.Job) *twin {
	other := *w
	other.user = job.Owner.Uid
	return &other
}

func seatsWanted(r *rpc.Resources) (seats int64) {
	for _, license := range r.Licenses {
		seats += int64(license.Count)
	}
	return seats
}

func (w *twin) overcommitted(now int64) bool {
	rooms, seats := w.left(now, fsm.Never)
	return seats < 0 || w.sharesBlock() || w.mixesUsers() || slices.ContainsFunc(rooms, func(r room) bool { return r.cpus < 0 || r.memory < 0 || r.gpuTwice })
}

// tasksIn returns how many of a job's tasks some room on a node holds.
func (w *twin) tasksIn(r *rpc.Resources, node int, free room) (tasks int64) {
	n := w.nodes[node]
	var gpus uint32
	for i, kind := range n.GpuTypes {
		if free.gpus&(1<<i) != 0 && (r.GpuType == "" || r.GpuType == kind) {
			gpus++
		}
	}
	if gpus < r.GpusPerNode || r.Exclusive && free.cpus < int64(n.Cpus) || !n.mayHave(r) {
		return 0
	}
	if free.keptByUser || r.ExclusiveUser && free.otherUser {
		return 0
	}
	for ; ; tasks++ {
		cpus := (tasks + 1) * int64(r.CpusPerTask)
		if cpus > free.cpus || int64(r.GetMemoryPerNodeMb())+cpus*int64(r.GetMemoryPerCpuMb()) > free.memory {
			return tasks
		}
		if r.Overcommit {
			return limits.OvercommittedTasks
		}
	}
}

// suits reports whether a job may run on exactly this set of nodes, which have so much room.
func (w *twin) suits(r *rpc.Resources, partition string, set uint, rooms []room) bool {
	return w.hasRoom(r, partition, set, rooms) && w.connects(r, set) && w.suitsBlocks(r, partition, set, rooms)
}

// hasRoom is suits without regard to switches, blocks and the terms of meetsTerms.
func (w *twin) hasRoom(r *rpc.Resources, partition string, set uint, rooms []room) bool {
	size := uint32(bits.OnesCount(set))
	if set&^w.partitions[partition] != 0 || set&w.drained != 0 || size > r.Tasks || !allowsSize(r, size) {
		return false
	}
	var tasks int64
	for node := range w.nodes {
		if set&(1<<node) == 0 {
			if names(r.RequiredNodes, node) {
				return false
			}
			continue
		}
		here := w.tasksIn(r, node, rooms[node])
		if here == 0 || names(r.ExcludedNodes, node) {
			return false
		}
		tasks += here
	}
	return tasks >= int64(r.Tasks)
}

// names reports whether a list that the twin has made, of nodes with one digit each, has a node.
func names(list string, node int) bool { return strings.ContainsRune(list, rune('0'+node)) }

// connects reports whether the switches and its own terms let a job run on a set of nodes.
func (w *twin) connects(r *rpc.Resources, set uint) bool {
	var leaves, fabrics uint
	for node, n := range w.nodes {
		if set&(1<<node) != 0 {
			leaves, fabrics = leaves|1<<n.leaf, fabrics|1<<n.fabric
		}
	}
	return w.meetsTerms(r, set) && bits.OnesCount(fabrics) == 1 && (r.MaxSwitches == 0 || bits.OnesCount(leaves) <= int(r.MaxSwitches))
}

// fits reports whether a job could start at a time on any set of a partition's nodes.
func (w *twin) fits(r *rpc.Resources, partition string, start int64) bool {
	end := int64(fsm.Never)
	if r.TimeLimit != nil {
		end = start + fsm.Span(r.TimeLimit)
	}
	rooms, seats := w.left(start, end)
	for set := uint(1); set < 1<<len(w.nodes) && seats >= seatsWanted(r); set++ {
		if w.suits(r, partition, set, rooms) {
			return true
		}
	}
	return false
}

// earliest returns the first date at which a job could start, or the horizon.
func (w *twin) earliest(r *rpc.Resources, partition string, now int64) int64 {
	times := []int64{now}
	for _, t := range w.occupancies {
		times = append(times, t.to)
	}
	slices.Sort(times)
	for _, at := range times {
		if at < horizon && w.fits(r, partition, at) {
			return at
		}
	}
	return horizon
}

// serves reports whether holdings are what a job asked for.
func (w *twin) serves(r *rpc.Resources, partition string, holdings []holding) bool {
	var set uint
	var tasks uint32
	rooms := make([]room, len(w.nodes))
	for _, h := range holdings {
		rooms[h.node] = room{cpus: h.CPUs, memory: h.MemoryMB, gpus: h.GPUs}
		set, tasks = set|1<<h.node, tasks+h.tasks
		if w.tasksIn(r, int(h.node), rooms[h.node]) < int64(h.tasks) {
			return false
		}
	}
	return tasks == r.Tasks && w.blocks.keepsTogether(holdings) && w.suits(r, partition, set, rooms)
}

// with returns the twin with other occupancies.
func (w *twin) with(occupancies []occupancy) *twin {
	other := *w
	other.occupancies = occupancies
	return &other
}
