package resource

import (
	"math"

	"github.com/quorate/quorate/rpc"
)

// Generic returns the name that counts one of the site's own resources.
func Generic(gres *rpc.GenericResource) Name {
	return Name{Kind: KindGeneric, Label: gres.Name + ":" + gres.Type}
}

// Shards returns the name that counts the shards of one GPU of a node.
func Shards(gpu int) Name { return Name{Kind: KindShard, Index: uint16(gpu)} }

// Socket returns the name that counts the CPUs of one socket of a node.
func Socket(socket int) Name { return Name{Kind: KindSocket, Index: uint16(socket)} }

// Indexed returns the counts that have each number under the name of its index.
func Indexed[N uint32 | int64](name func(int) Name, numbers []N) (c Counts) {
	for i := len(numbers) - 1; i >= 0; i-- {
		c.first = prepend(name(i), int64(numbers[i]), c.first)
	}
	return c
}

// ShardsOfGPUs returns how many shards each of a node's GPUs has, or nil if it has none. The first GPUs get what
// does not divide evenly.
func ShardsOfGPUs(hardware *rpc.Hardware) (shards []uint32) {
	var total uint64
	for _, gres := range hardware.Gres {
		if gres.Name == rpc.Shard {
			total += gres.Count
		}
	}
	for gpus := uint64(len(hardware.GpuTypes)); total > 0 && gpus > 0; gpus-- {
		share := (total-1)/gpus + 1
		shards, total = append(shards, uint32(min(share, math.MaxUint32))), total-share
	}
	return shards
}

// ofGres counts generic resources, and the shards of each GPU in place of those that the list has.
func ofGres(list []*rpc.GenericResource, shards []uint32) Counts {
	counts := Indexed(Shards, shards)
	for _, gres := range list {
		if gres.Name != rpc.Shard {
			counts = counts.plus(Count(Generic(gres), int64(min(gres.Count, math.MaxInt64))), 1)
		}
	}
	return counts
}

// HeldGres returns what some allocations hold of the generic resources of their node. The shards of GPUs that they hold
// whole do not count.
func HeldGres(hardware *rpc.Hardware, held Vector) (list []*rpc.GenericResource) {
	var shards int64
	for gpu := range hardware.GpuTypes {
		if !held.GPUs.Has(gpu) {
			shards += held.Counts.Of(Shards(gpu))
		}
	}
	for _, gres := range hardware.Gres {
		count := held.Counts.Of(Generic(gres))
		if gres.Name == rpc.Shard {
			count, shards = shards, 0
		}
		if count > 0 {
			list = append(list, &rpc.GenericResource{Name: gres.Name, Type: gres.Type, Count: uint64(count)})
		}
	}
	return list
}
