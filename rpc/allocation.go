package rpc

import "slices"

// Shard is the name of the generic resource that stands for equal parts of a node's GPUs.
const Shard = "shard"

// Shards returns how many shards the allocation holds of GPUs that it does not hold whole.
func (a *Allocation) Shards() (total uint32) {
	for gpu, count := range a.GetGpuShards() {
		if !slices.Contains(a.GetGpuIndexes(), uint32(gpu)) {
			total += count
		}
	}
	return total
}
