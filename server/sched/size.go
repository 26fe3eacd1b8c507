package sched

import (
	"cmp"
	"math"
	"slices"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/rpc"
)

// A job's size is worked out in this file and nowhere else. Before the job is placed, only its least size
// is known: how many nodes its tasks need, and so how many GPUs it gets with a number for each node, depends
// on which nodes are free. Submit rules, limits, priorities and listings all use these two sizes.

// LeastSize returns the least that a job would get in a partition, in each respect. If no nodes there could
// run it, that is what the request itself comes to. A job that names a range of nodes is sized on the fewest
// that the check does not reject, if there is such a number. The caller must not change the result.
func LeastSize(view *fsm.State, partition string, resources *rpc.Resources, check func(*rpc.Totals) *rpc.Failure) *rpc.Totals {
	d := siteOf(view.Layout()).newDemand(view, sourceOf(partition, resources))
	return cmp.Or(d.widened(check), d).totals
}

// SizeOf returns what a job gets with these allocations.
func SizeOf(allocations []*rpc.Allocation) *rpc.Totals {
	sum := resource.Sum(allocations)
	size := &rpc.Totals{Nodes: uint32(len(allocations)), Cpus: uint32(sum.CPUs), MemoryMb: uint64(sum.MemoryMB), Gpus: uint32(sum.GPUCount())}
	for _, allocation := range allocations {
		size.Tasks += allocation.Tasks
	}
	return size
}

func (pl *placement) size() *rpc.Totals { return SizeOf(pl.allocations()) }

// leastSize returns the least that the job would get from the offers that empty nodes make.
func (s *shape) leastSize(offers []offer) *rpc.Totals {
	nodes := max(s.minNodes,
		fewestNodes(offers, s.tasks, func(o offer) int32 { return o.tasks }),
		fewestNodes(offers, s.gpus, func(o offer) int32 { return o.gpus }))
	return s.leastOn(s.allowedNodes(nodes), s.kinds)
}

// kindsOfNode returns one node of each size in the shape's pool.
func (s *shape) kindsOfNode() (kinds []*node) {
	seen := map[[4]int64]bool{}
	for _, index := range s.pool.nodes {
		n := &s.site.nodes[index]
		kind := [...]int64{n.CPUs, n.MemoryMB, n.GPUs.Len(), n.cpusPerCore}
		if s.memoryRule != memoryShare && s.memoryRule != memoryAll {
			kind[1] = 0 // The job gets the same on a node with more.
		}
		if !seen[kind] {
			seen[kind] = true
			kinds = append(kinds, n)
		}
	}
	return kinds
}

// leastOn returns the least that the job would get on so many nodes of these kinds.
func (s *shape) leastOn(nodes int64, kinds []*node) (least *rpc.Totals) {
	for _, kind := range kinds {
		size := s.sum(nodes, kind)
		least = cmp.Or(least, size)
		least.Cpus, least.MemoryMb, least.Gpus = min(least.Cpus, size.Cpus), min(least.MemoryMb, size.MemoryMb), min(least.Gpus, size.Gpus)
	}
	return least
}

// fewestNodes returns how many offers it takes to hold so many tasks or GPUs: those of the nodes that
// the job names, and then the largest.
func fewestNodes(offers []offer, wanted int64, holds func(offer) int32) (nodes int64) {
	if wanted <= 1 {
		return 1
	}
	var optional []int32
	for _, o := range offers {
		if o.required() {
			nodes, wanted = nodes+1, wanted-int64(holds(o))
		} else {
			optional = append(optional, holds(o))
		}
	}
	slices.Sort(optional)
	for i := len(optional) - 1; i >= 0 && wanted > 0; i-- {
		nodes, wanted = nodes+1, wanted-int64(optional[i])
	}
	return nodes
}

// sum returns what the job gets on so many nodes like this one.
func (s *shape) sum(nodes int64, like *node) *rpc.Totals {
	tasks := cmp.Or(s.tasks, nodes*s.leastTasks)
	gpus := max(s.gpus, times(nodes, s.leastGPUs), times(tasks, s.gpusPerTask))
	tasks = s.tasksFor(tasks, min(gpus, unbounded))
	cpus := max(s.heldFor(like, min(tasks, math.MaxUint32), gpus), times(nodes, s.heldFor(like, s.leastTasks, s.leastGPUs)))
	if s.exclusive {
		cpus, gpus = max(cpus, nodes*like.CPUs), max(gpus, nodes*like.GPUs.Len())
	}
	memory := times(nodes, s.memoryFor(like, ceilDiv(min(cpus, math.MaxUint32), nodes), 0))
	switch {
	case s.memoryRule == memoryPerGPU, s.memoryRule == memoryPerCPU && !s.exclusive:
		memory = s.memoryFor(like, cpus, gpus)
	case s.memoryRule == memoryShare:
		memory = min(memory, times(cpus, s.memoryOfWhole(like))/max(1, like.CPUs))
	}
	clip := func(n int64) uint32 { return uint32(min(n, math.MaxUint32)) }
	return &rpc.Totals{Nodes: clip(nodes), Tasks: clip(tasks), Cpus: clip(cpus), MemoryMb: uint64(memory), Gpus: clip(gpus)}
}
