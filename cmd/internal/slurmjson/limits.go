package slurmjson

import (
	"cmp"
	"hash/fnv"
	"math"
	"slices"

	"github.com/quorate/quorate/rpc"
)

// This file holds what associations and qualities of service share.

// limitOf returns a limit, which is infinite unless it is set.
func limitOf(limit *uint32) Number {
	if limit == nil {
		return Infinite()
	}
	return Set(*limit)
}

func orNoQuota(quota *rpc.Quota) *rpc.Quota { return cmp.Or(quota, new(rpc.Quota)) }

func (ids TresIDs) ofQuota(q *rpc.Quota) []Tres {
	return ids.List(withCommonTres(q.Other, q.Cpus, q.Nodes, q.Gpus, q.MemoryMb))
}

func (ids TresIDs) ofCap(c *rpc.JobCap) []Tres {
	if c == nil {
		return nil
	}
	return ids.List(withCommonTres(c.Other, c.Cpus, c.Nodes, c.Gpus, c.MemoryMb))
}

// withCommonTres adds to a list the limits that have fields of their own, as far as they are set.
func withCommonTres(others []*rpc.Tres, cpus, nodes, gpus *uint32, memory *uint64) []*rpc.Tres {
	all := slices.Clone(others)
	for name, count := range map[string]*uint32{rpc.TresCPU: cpus, rpc.TresNode: nodes, rpc.TresGPU: gpus} {
		if count != nil {
			all = append(all, &rpc.Tres{Name: name, Count: uint64(*count)})
		}
	}
	if memory != nil {
		all = append(all, &rpc.Tres{Name: rpc.TresMemory, Count: *memory})
	}
	slices.SortFunc(all, func(a, b *rpc.Tres) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// Quorate knows associations and qualities of service by name alone. Their ids are hashes of the names, so that they stay the
// same and agree between answers.

func associationID(account, user, partition string) int32 {
	return idOfName(account + "\x00" + user + "\x00" + partition)
}

func qosID(name string) int32 { return idOfName(name) }

func idOfName(name string) int32 {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(name)) // It never fails.
	return max(int32(hash.Sum32()&math.MaxInt32), 1)
}
