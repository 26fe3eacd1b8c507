package fsm

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/rpc"
)

// nodeAssignments is the shares of one node, in order of job id. The slice is never changed in place.
type nodeAssignments []*Assignment

func (n nodeAssignments) find(job uint64) (int, bool) {
	return slices.BinarySearchFunc(n, job, func(assignment *Assignment, id uint64) int { return cmp.Compare(assignment.JobId, id) })
}

// Assignments returns the node's parts in live attempts, in order of job id.
func (s *State) Assignments(node string) []*Assignment { return lookup(&s.assignments, node) }

// Assignment returns the node's part in the job's live attempt, or nil.
func (s *State) Assignment(node string, job uint64) *Assignment {
	assignments := lookup(&s.assignments, node)
	if i, found := assignments.find(job); found {
		return assignments[i]
	}
	return nil
}

// Load is what jobs hold on one node.
type Load struct {
	CPUs     uint32
	MemoryMB uint64
	GPUs     uint64 // a bit for each index
}

// Load returns what jobs hold on the node.
func (s *State) Load(node string) Load {
	var load Load
	for _, assignment := range s.Assignments(node) {
		load.CPUs += assignment.Allocation.Cpus
		load.MemoryMB += assignment.Allocation.MemoryMb
		for _, gpu := range assignment.Allocation.GpuIndexes {
			load.GPUs |= 1 << gpu
		}
	}
	return load
}

// admits reports whether hardware with this load has room for the allocation.
func (l Load) admits(allocation *rpc.Allocation, hardware *rpc.Hardware) bool {
	for _, gpu := range allocation.GpuIndexes {
		if int(gpu) >= len(hardware.GpuTypes) || l.GPUs&(1<<gpu) != 0 {
			return false
		}
		l.GPUs |= 1 << gpu
	}
	return allocation.Cpus > 0 && uint64(l.CPUs)+uint64(allocation.Cpus) <= uint64(hardware.Cpus) &&
		allocation.MemoryMb <= hardware.MemoryMb && l.MemoryMB <= hardware.MemoryMb-allocation.MemoryMb
}

func (s *State) storeAssignment(assignment *Assignment) {
	old := lookup(&s.assignments, assignment.Allocation.Node)
	i, found := old.find(assignment.JobId)
	rest := old[i:]
	if found {
		rest = rest[1:]
	}
	s.assignments.Set(assignment.Allocation.Node, slices.Concat(old[:i], nodeAssignments{assignment}, rest))
}

func (s *State) dropAssignment(assignment *Assignment) {
	old := lookup(&s.assignments, assignment.Allocation.Node)
	if len(old) == 1 {
		s.assignments.Delete(assignment.Allocation.Node)
		return
	}
	i, _ := old.find(assignment.JobId)
	s.assignments.Set(assignment.Allocation.Node, slices.Concat(old[:i], old[i+1:]))
}
