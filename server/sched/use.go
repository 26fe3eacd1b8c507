package sched

import (
	"math"

	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/rpc"
)

// This file says what a job counts for against limits. Its time limit and usage factor are added by owner.request.

func (pl *placement) use() accounts.Request {
	site := pl.demand.site
	r := accounts.RequestFor(pl.allocations(), pl.demand.resources.Licenses, func(node string) []string { return site.Machine(node).Hardware.GpuTypes })
	r.Held.Billing = int64(pl.billing())
	return r
}

// billing returns what a placement costs each second, in thousandths.
func (pl *placement) billing() uint64 {
	var cpus, memory int64
	for _, h := range pl.holdings {
		cpus, memory = cpus+h.CPUs, memory+h.MemoryMB
	}
	return pl.demand.billingOf(cpus, memory, pl.billedGPUs())
}

func (s *shape) billingOf(cpus, memory int64, gpus float64) uint64 {
	return s.partition.Billing.Thousandths(float64(cpus), float64(memory), gpus)
}

// leastBilling returns what a job of the shape costs each second at the least, in thousandths.
func (s *shape) leastBilling() uint64 {
	if s.partition == nil {
		return 0
	}
	t := s.totals
	return s.billingOf(int64(t.Cpus), int64(t.MemoryMb), float64(t.Gpus)+float64(t.Nodes)*s.partOfGPU)
}

// leastUse returns what a job of the shape counts for at the least.
func (s *shape) leastUse() accounts.Request {
	nodes := int64(s.totals.Nodes)
	r := s.useOf(nodes, int64(s.totals.Cpus), int64(s.totals.MemoryMb), int64(s.totals.Gpus))
	widest := max(1, nodes)
	if s.pool != nil {
		widest = max(widest, min(s.maxNodes, int64(len(s.pool.nodes))))
	}
	r.FullestNode = r.Held.Map(func(_ string, amount int64) int64 { return ceilDiv(amount, widest) })
	if s.memoryRule == memoryPerNode {
		r.FullestNode.MemoryMB = s.memory
	}
	r.FullestNode = r.FullestNode.With(rpc.TresGPU, max(0, s.leastGPUs-r.FullestNode.Of(rpc.TresGPU)))
	return r
}

// mostUse returns what a job of the shape counts for at the most, or more, of CPUs, memory, nodes and GPUs of any type.
func (s *shape) mostUse() accounts.Request {
	nodes := min(s.maxNodes, int64(len(s.pool.nodes)))
	var cpus, memory, gpus int64 // on one node
	for _, n := range s.kinds {
		held, devices := n.CPUs, n.GPUs.Len()
		if !s.exclusive {
			tasks := max(s.tasks, s.leastTasks)
			devices = min(devices, s.gpusFor(tasks, s.gpus))
			if !s.boundToSockets() {
				held = min(held, s.heldFor(n, tasks, devices))
			}
		}
		cpus, gpus, memory = max(cpus, held), max(gpus, devices), max(memory, min(s.memoryFor(n, held, devices), mostMemory))
	}
	return s.useOf(nodes, nodes*cpus, nodes*memory, nodes*gpus)
}

// useOf returns what a job of the shape counts for at one size.
func (s *shape) useOf(nodes, cpus, memory, gpus int64) accounts.Request {
	held := accounts.Amounts{CPUs: cpus, MemoryMB: memory, Nodes: nodes}.WithLicenses(s.resources.Licenses)
	if s.partition != nil {
		held.Billing = int64(s.billingOf(cpus, memory, float64(gpus)+float64(nodes)*s.partOfGPU))
	}
	switch {
	case gpus == 0:
	case s.exclusive && s.soleGPUType == "": // It gets GPUs of other types too.
		held = held.WithGres(rpc.GPU, "", gpus)
	case s.gpuType != "":
		held = held.WithGres(rpc.GPU, s.gpuType, gpus)
	default:
		held = held.WithGres(rpc.GPU, s.soleGPUType, gpus)
	}
	for _, gres := range s.resources.Gres {
		count := min(times(nodes, int64(min(gres.Count, math.MaxInt64))), math.MaxInt64>>10)
		if gres.Name != rpc.Shard {
			held = held.WithGres(gres.Name, gres.Type, count)
		} else if s.sharesGPUs() {
			held = held.WithGres(rpc.Shard, "", count).WithGres(rpc.GPU, s.soleGPUType, nodes)
		}
	}
	return accounts.Request{RunningJobs: 1, Held: held}
}

// findSoleGPUType returns the type of all the GPUs in the shape's pool, or "" if they differ.
func (s *shape) findSoleGPUType() (sole string) {
	for _, node := range s.pool.nodes {
		for _, kind := range s.site.Machines[node].Hardware.GpuTypes {
			if kind == "" || sole != "" && kind != sole {
				return ""
			}
			sole = kind
		}
	}
	return sole
}

// gpusCounting returns a node's GPUs that count under the name of a typed resource.
func (s *site) gpusCounting(node int32, tres string) (gpus resource.GPUSet) {
	for i, kind := range s.Machines[node].Hardware.GpuTypes {
		if kind != "" && rpc.GresTres(rpc.GPU, kind) == tres {
			gpus |= 1 << i
		}
	}
	return gpus
}
