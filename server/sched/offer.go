package sched

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/fsm/resource"
)

// obstacle is why a node can take no part of a job.
type obstacle uint8

const (
	noObstacle obstacle = iota

	// The job's own terms.
	excluded
	notNamed
	lacksFeature
	outsideReservation

	// What the node has, or has free.
	notEmpty
	fewGPUs
	fewCPUs
	littleMemory
)

// offer is the most of a job that one node could take.
type offer struct {
	key  uint64 // a lower one is taken first
	node int32
	offerSize
}

// offerSize is apart from its offer because the compiler keeps only structs of up to four fields in registers.
type offerSize struct {
	tasks, gpus int32 // both can be had at once
	spare       int32 // of a reserved start's tasks, those that fit in resources that are busy now
}

// The top bits of every key. Lower bits depend on what the offers are for.
const (
	keyOptional = 1 << 63 // the job does not name the node
	keyFailed   = 1 << 62 // the job has failed on it
)

func (o offer) required() bool { return o.key&keyOptional == 0 }

func sortedHas(nodes []int32, node int32) bool {
	if len(nodes) == 0 {
		return false
	}
	_, found := slices.BinarySearch(nodes, node)
	return found
}

// rulesOut checks a node of the partition against the job's terms, whatever the node's size.
func (s *shape) rulesOut(node int32) obstacle {
	switch {
	case s.excluded.has(node):
		return excluded
	case s.required == s.maxNodes && !sortedHas(s.named, node):
		return notNamed
	case s.within != nil && !s.within.has(node):
		return outsideReservation
	case !s.constraint.holds(s.site.Machines[node].Features):
		return lacksFeature
	}
	return noObstacle
}

// offer returns what a node with this much free could take, or why it could take nothing.
func (s *shape) offer(node int32, free resource.Vector) (offer, obstacle) {
	n := &s.site.nodes[node]
	if s.exclusive && free.CPUs < n.CPUs {
		return offer{}, notEmpty
	}
	cpus, gpus := free.CPUs, int64(0)
	if s.leastGPUs > 0 {
		gpus = (free.GPUs & s.site.gpusOf(node, s.gpuType)).Len()
		if gpus < s.leastGPUs {
			return offer{}, fewGPUs
		}
	}
	if cpus < s.leastCPUs {
		return offer{}, fewCPUs
	}
	cpus, gpus = s.withinMemory(n, cpus, gpus, free.MemoryMB)
	if cpus < s.leastCPUs || gpus < s.leastGPUs {
		return offer{}, littleMemory
	}

	if s.cpusPerGPU > 0 {
		gpus = min(gpus, cpus/s.cpusPerGPU)
	}
	tasks := cpus
	if s.cpusPerTask > 1 {
		tasks /= s.cpusPerTask
	}
	if s.gpusPerTask > 0 {
		tasks = min(tasks, gpus/s.gpusPerTask)
	}
	o := offer{key: keyOptional, node: node, offerSize: offerSize{tasks: int32(min(tasks, s.mostTasks)), gpus: int32(gpus)}}
	if sortedHas(s.named, node) {
		o.key = 0
	} else if sortedHas(s.failed, node) {
		o.key |= keyFailed
	}
	return o, noObstacle
}

// withinMemory lowers CPUs and GPUs to those whose memory is free. It is the inverse of memoryFor.
func (s *shape) withinMemory(n *node, cpus, gpus, free int64) (int64, int64) {
	allowed := min(free, s.maxMemory)
	switch {
	case free < 0:
		return 0, 0
	case s.memoryRule == memoryShare:
		if free < s.maxMemory && cpus*n.MemoryMB >= (free+1)*n.CPUs {
			cpus = ((free+1)*n.CPUs - 1) / n.MemoryMB
		}
	case s.memoryRule == memoryPerCPU:
		cpus = min(cpus, allowed/s.memory)
	case s.memoryRule == memoryPerGPU:
		gpus = min(gpus, allowed/s.memory)
	case allowed < s.memoryFor(n, cpus, gpus):
		return 0, 0
	}
	return cpus, gpus
}

// emptyOffers returns the offers that nodes would make if they ran nothing.
func (s *shape) emptyOffers(nodes []int32) []offer {
	offers := make([]offer, 0, len(nodes))
	for _, node := range nodes {
		if o, why := s.offer(node, s.site.nodes[node].Vector); why == noObstacle {
			offers = append(offers, o)
		}
	}
	return offers
}

// holding returns what the job holds on a node where it has the offer's tasks and GPUs. The GPUs come
// from the free ones, the preferred first.
func (s *shape) holding(o offer, free, preferred resource.GPUSet) holding {
	n := &s.site.nodes[o.node]
	tasks := int64(o.tasks)
	gpus := s.gpusFor(tasks, int64(o.gpus))
	cpus := s.cpusFor(tasks, gpus)
	var mask resource.GPUSet
	if s.exclusive {
		cpus, mask = n.CPUs, n.GPUs
		if s.fill {
			tasks = cpus / s.cpusPerTask
		}
	} else if gpus > 0 {
		free &= s.site.gpusOf(o.node, s.gpuType)
		for range gpus {
			from := cmp.Or(free&preferred&^mask, free&^mask)
			mask |= from & -from
		}
	}
	memory := min(s.memoryFor(n, cpus, mask.Len()), n.MemoryMB, s.maxMemory)
	return holding{o.node, uint32(tasks), resource.Vector{CPUs: cpus, MemoryMB: memory, GPUs: mask}}
}
