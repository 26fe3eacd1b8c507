package resource

import (
	"math/bits"

	"github.com/quorate/quorate/rpc"
)

// Vector is an amount of each resource. The zero value is none of any. An amount may be negative, as when a node
// has shrunk under its jobs.
//
// It has four words, which is the most that the compiler keeps in registers.
type Vector struct {
	CPUs, MemoryMB int64
	GPUs           GPUSet // which GPUs of one node; empty in a sum over nodes
	Counts         Counts
}

// GPUSet has a bit for the index of each GPU.
type GPUSet uint64

// FirstGPUs returns the set of all the GPUs of a node that has this many.
func FirstGPUs(count int) GPUSet { return 1<<count - 1 }

// Len returns the number of GPUs in the set.
func (s GPUSet) Len() int64 { return int64(bits.OnesCount64(uint64(s))) }

// Has reports whether the GPU of this index is in the set.
func (s GPUSet) Has(gpu int) bool { return s&(1<<gpu) != 0 }

// Indexes returns the set's indexes in order.
func (s GPUSet) Indexes() (indexes []uint32) {
	for ; s != 0; s &= s - 1 {
		indexes = append(indexes, uint32(bits.TrailingZeros64(uint64(s))))
	}
	return indexes
}

// OfHardware returns all that a node has.
func OfHardware(hardware *rpc.Hardware) Vector {
	return Vector{
		CPUs: int64(hardware.Cpus), MemoryMB: int64(hardware.MemoryMb), GPUs: FirstGPUs(len(hardware.GpuTypes)),
		Counts: ofGres(hardware.Gres, ShardsOfGPUs(hardware)),
	}
}

// OfAllocation returns what an attempt holds on one node.
func OfAllocation(allocation *rpc.Allocation) Vector {
	v := Vector{CPUs: int64(allocation.Cpus), MemoryMB: int64(allocation.MemoryMb), Counts: ofGres(allocation.Gres, allocation.GpuShards)}
	for _, index := range allocation.GpuIndexes {
		v.GPUs |= 1 << index
	}
	return v
}

// OfTotals returns the resources of a job's size.
func OfTotals(size *rpc.Totals) Vector {
	return Vector{CPUs: int64(size.Cpus), MemoryMB: int64(size.MemoryMb), Counts: Count(AnyGPU, int64(size.Gpus))}
}

// OfLicenses returns the seats of some licences.
func OfLicenses(licenses []*rpc.License) (v Vector) {
	for _, license := range licenses {
		v.Counts = v.Counts.plus(Count(License(license.Name), int64(license.Count)), 1)
	}
	return v
}

// Sum returns what an attempt holds on all of its nodes.
func Sum(allocations []*rpc.Allocation) (sum Vector) {
	for _, allocation := range allocations {
		sum = sum.Plus(OfAllocation(allocation).Counted())
	}
	return sum
}

// Counted returns the vector with its set of GPUs replaced by their number, so that it can be added to another node's.
func (v Vector) Counted() Vector {
	return Vector{CPUs: v.CPUs, MemoryMB: v.MemoryMB, Counts: v.Counts.plus(Count(AnyGPU, v.GPUs.Len()), 1)}
}

// GPUCount returns the number of GPUs, on one node or in a sum.
func (v Vector) GPUCount() int64 { return v.GPUs.Len() + v.Counts.Of(AnyGPU) }

// IsZero reports whether the vector has none of any resource.
func (v Vector) IsZero() bool {
	return v.CPUs == 0 && v.MemoryMB == 0 && v.GPUs == 0 && v.Counts.first == nil
}

// Plus returns the sum.
func (v Vector) Plus(w Vector) Vector {
	if w.Counts.first != nil {
		v.Counts = v.Counts.plus(w.Counts, 1)
	}
	return Vector{v.CPUs + w.CPUs, v.MemoryMB + w.MemoryMB, v.GPUs | w.GPUs, v.Counts}
}

// Minus returns the difference.
func (v Vector) Minus(w Vector) Vector {
	if w.Counts.first != nil {
		v.Counts = v.Counts.plus(w.Counts, -1)
	}
	return Vector{v.CPUs - w.CPUs, v.MemoryMB - w.MemoryMB, v.GPUs &^ w.GPUs, v.Counts}
}

// Min returns the lesser amount of each resource, and the GPUs that are in both.
func (v Vector) Min(w Vector) Vector {
	if v.Counts.first != w.Counts.first {
		v.Counts = v.Counts.min(w.Counts)
	}
	return Vector{min(v.CPUs, w.CPUs), min(v.MemoryMB, w.MemoryMB), v.GPUs & w.GPUs, v.Counts}
}

// Holds reports whether there is room in v for all of w.
func (v Vector) Holds(w Vector) bool {
	return v.CPUs >= w.CPUs && v.MemoryMB >= w.MemoryMB && w.GPUs&^v.GPUs == 0 && v.Counts.holds(w.Counts)
}
