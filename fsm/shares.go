package fsm

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/rpc"
)

// nodeShares is the shares of one node, in order of job id. The slice is never changed in place.
type nodeShares []*Share

func (n nodeShares) find(job uint64) (int, bool) {
	return slices.BinarySearchFunc(n, job, func(share *Share, id uint64) int { return cmp.Compare(share.JobId, id) })
}

// Shares returns the node's parts in live attempts, in order of job id.
func (s *State) Shares(node string) []*Share { return lookup(&s.shares, node) }

// Share returns the node's part in the job's live attempt, or nil.
func (s *State) Share(node string, job uint64) *Share {
	shares := lookup(&s.shares, node)
	if i, found := shares.find(job); found {
		return shares[i]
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
	for _, share := range s.Shares(node) {
		load.CPUs += share.Allocation.Cpus
		load.MemoryMB += share.Allocation.MemoryMb
		for _, gpu := range share.Allocation.GpuIndexes {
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

func (s *State) storeShare(share *Share) {
	old := lookup(&s.shares, share.Allocation.Node)
	i, found := old.find(share.JobId)
	rest := old[i:]
	if found {
		rest = rest[1:]
	}
	s.shares.Set(share.Allocation.Node, slices.Concat(old[:i], nodeShares{share}, rest))
}

func (s *State) dropShare(share *Share) {
	old := lookup(&s.shares, share.Allocation.Node)
	if len(old) == 1 {
		s.shares.Delete(share.Allocation.Node)
		return
	}
	i, _ := old.find(share.JobId)
	s.shares.Set(share.Allocation.Node, slices.Concat(old[:i], old[i+1:]))
}
