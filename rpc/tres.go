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

// Inherit sets each setting that is unset, and that is inherited, to that of the terms above, which may be nil. PerUser and PerJob
// must not be nil.
func (t *Terms) Inherit(from *Terms) {
	if quota, to := from.GetPerUser(), t.PerUser; quota != nil {
		to.RunningJobs, to.SubmittedJobs = cmp.Or(to.RunningJobs, quota.RunningJobs), cmp.Or(to.SubmittedJobs, quota.SubmittedJobs)
		to.Cpus, to.MemoryMb = cmp.Or(to.Cpus, quota.Cpus), cmp.Or(to.MemoryMb, quota.MemoryMb)
		to.Gpus, to.Nodes = cmp.Or(to.Gpus, quota.Gpus), cmp.Or(to.Nodes, quota.Nodes)
		to.Other, to.RunningMinutes = InheritTres(to.Other, quota.Other), InheritTres(to.RunningMinutes, quota.RunningMinutes)
	}
	t.PerJob.Inherit(from.GetPerJob())
	if from != nil {
		t.Priority = cmp.Or(t.Priority, from.Priority)
	}
	if len(t.Qos) == 0 {
		t.Qos = from.GetQos()
	}
	t.DefaultQos = cmp.Or(t.DefaultQos, from.GetDefaultQos())
}
