package sched

import (
	"math"
	"slices"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
)

// A partition's defaults and its max_memory_per_cpu become part of a request when a shape is compiled. So a job has each
// partition's own, follows a change of them while it waits, and has one size for the rules, the limits and its placement.

// setDefaultMemory is for a request that names no memory.
func (q *request) setDefaultMemory(r *rpc.Resources, partition *layout.Partition) (size uint64) {
	switch {
	case q.exclusive:
		q.memoryRule = memoryAll
	case partition.DefaultMemoryPerGpu > 0 && asksForGPUs(r):
		q.memoryRule, size = memoryPerGPU, partition.DefaultMemoryPerGpu
	case partition.DefaultMemoryPerNode > 0:
		q.memoryRule, size = memoryPerNode, partition.DefaultMemoryPerNode
	case partition.DefaultMemoryPerCpu > 0:
		q.memoryRule, size = memoryPerCPU, partition.DefaultMemoryPerCpu
	}
	return size
}

func (q *request) setDefaultCPUs(r *rpc.Resources, partition *layout.Partition) {
	if r.CpusPerTask|r.CpusPerGpu == 0 && asksForGPUs(r) && !q.exclusive {
		q.cpusPerGPU = capped(partition.DefaultCpusPerGpu)
	}
}

func asksForGPUs(r *rpc.Resources) bool {
	return r.Gpus|r.GpusPerNode|r.GpusPerTask|r.GpusPerSocket != 0
}

// addCPUsForMemory gives a request enough CPUs that none has more than the partition's most memory.
func (q *request) addCPUsForMemory() {
	if q.maxMemoryPerCPU == 0 {
		return
	}
	cpus := min(ceilDiv(min(q.memory, mostMemory), q.maxMemoryPerCPU), unbounded)
	switch q.memoryRule {
	case memoryPerNode:
		q.minCPUs = max(q.minCPUs, cpus)
	case memoryPerGPU:
		q.cpusPerGPU = max(q.cpusPerGPU, cpus)
	case memoryPerCPU:
		raise := func(n int64) int64 { return min(n*cpus, unbounded) }
		q.cpusPerTask, q.cpusPerGPU, q.minCPUs = raise(q.cpusPerTask), raise(q.cpusPerGPU), raise(q.minCPUs)
		q.cpuFactor = cpus
		q.useMemory(uint64(q.memory))
	case memoryAll:
		q.exclusive = true
	case memoryShare:
	}
}

// memoryOfWhole returns the memory that goes with all of a node's CPUs.
func (q *request) memoryOfWhole(n *node) int64 {
	if q.maxMemoryPerCPU == 0 {
		return n.MemoryMB
	}
	return min(n.MemoryMB, times(n.CPUs, q.maxMemoryPerCPU))
}

// cpusForMemory returns how many CPUs a partition gives with an amount of memory, or 1 if it has no max_memory_per_cpu.
func cpusForMemory(partition *layout.Partition, memory uint64) uint64 {
	if partition.MaxMemoryPerCpu == 0 {
		return 1
	}
	return (memory-1)/partition.MaxMemoryPerCpu + 1
}

// leastMemory returns an amount of memory with which a job of the class fits wherever one with this amount, or more, does.
// That is the same amount, except where more memory for each CPU brings more CPUs. Those may be threads that the job would
// have held anyway, with the full amount for each, so that it then takes less.
func (s *site) leastMemory(of *fsm.Class, memory uint64) int64 {
	least := int64(min(memory, math.MaxInt64))
	if s.mostCPUsPerCore > 1 && of.Resources.GetMemoryPerCpuMb() > 0 && s.limitsMemoryPerCPU(of.Partition) {
		return max(1, least/s.mostCPUsPerCore)
	}
	return least
}

func (s *site) limitsMemoryPerCPU(name string) bool {
	partition := s.Partition(name)
	return partition != nil && partition.MaxMemoryPerCpu > 0
}

// takesBlocks reports whether a job keeps others out of its blocks. One that waits does so if it would in any of its partitions.
func (s *site) takesBlocks(job *fsm.Job) bool {
	if job.Shape.Resources.GetExclusiveBlocks() {
		return true
	}
	if len(s.takingBlocks) == 0 {
		return false
	}
	if job.Run != nil {
		return s.takingBlocks[job.LastAttempt().Partition]
	}
	return slices.ContainsFunc(job.Shape.Partitions, func(name string) bool { return s.takingBlocks[name] })
}
