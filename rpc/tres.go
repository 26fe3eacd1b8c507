package rpc

import (
	"cmp"
	"slices"
	"strings"
)

// GPU is the name of GPUs among the generic resources.
const GPU = "gpu"

// The names of the trackable resources that every cluster has.
const (
	TresCPU     = "cpu"
	TresMemory  = "mem"
	TresNode    = "node"
	TresBilling = "billing"
	TresGPU     = "gres/" + GPU
)

// GresTres returns the name under which a generic resource is tracked, with its type if one is given.
func GresTres(name, kind string) string {
	if name == GPU && kind == "" {
		return TresGPU
	}
	return strings.ToLower(strings.TrimSuffix("gres/"+name+":"+kind, ":"))
}

// InheritTres returns a list in order of name, with the amounts of another for the names that it lacks.
func InheritTres(own, inherited []*Tres) []*Tres {
	if len(inherited) == 0 {
		return own
	}
	merged := slices.Concat(own, inherited)
	slices.SortStableFunc(merged, func(a, b *Tres) int { return cmp.Compare(a.Name, b.Name) })
	return slices.CompactFunc(merged, func(a, b *Tres) bool { return a.Name == b.Name })
}

// Inherit sets each limit that is unset to that of another cap, which may be nil.
func (c *JobCap) Inherit(from *JobCap) {
	if from == nil {
		return
	}
	c.WallTime = cmp.Or(c.WallTime, from.WallTime)
	c.Cpus, c.MemoryMb = cmp.Or(c.Cpus, from.Cpus), cmp.Or(c.MemoryMb, from.MemoryMb)
	c.Gpus, c.Nodes = cmp.Or(c.Gpus, from.Gpus), cmp.Or(c.Nodes, from.Nodes)
	c.Other, c.PerNode, c.Minutes = InheritTres(c.Other, from.Other), InheritTres(c.PerNode, from.PerNode), InheritTres(c.Minutes, from.Minutes)
}
