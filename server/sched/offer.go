package sched

import (
	"slices"

	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/cores"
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
	outsideBlocks
	otherShape
	smallDisk

	// What the node has, or has free.
	notEmpty
	fewGPUs
	fewCPUs
	littleMemory
	littleGres
	wrongSockets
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
	case s.required == s.maxNodes && !sortedHas(s.named, node), s.listed != nil && !s.listed.has(node):
		return notNamed
	case s.within != nil && !s.within.has(node):
		return outsideReservation
	case (s.segment > 0 || s.exclusiveBlocks) && !s.site.blocks.has(node):
		return outsideBlocks
	case !s.hasFeatures(node):
		return lacksFeature
	case !s.suitsShape(s.site.Machines[node]):
		return otherShape
	case s.site.Machines[node].Hardware.TmpDiskMb < s.resources.TmpDiskMb && (s.site.nodes[node].joined || s.site.Machines[node].Hardware.TmpDiskMb > 0):
		return smallDisk
	}
	return noObstacle
}

// suitsShape reports whether a node has the sockets, cores and threads that the job asks for. One that has never joined
// gets the benefit of the doubt.
func (s *shape) suitsShape(machine *layout.Machine) bool {
	r, hardware := s.resources, machine.Hardware
	if r.SocketsPerNode|r.CoresPerSocket|r.ThreadsPerCore == 0 || !machine.Joined && hardware.SocketCores == nil {
		return true
	}
	sockets, cores, threads := shapeOf(hardware)
	return sockets >= r.SocketsPerNode && cores >= r.CoresPerSocket && threads >= r.ThreadsPerCore
}

// shapeOf returns a node's sockets, the cores of each, and the threads of a core. Reserved cores count too.
func shapeOf(hardware *rpc.Hardware) (sockets, cores, threads uint32) {
	if hardware.SocketCores == nil {
		return 1, hardware.Cpus, 1
	}
	cores = hardware.ReservedCores
	for _, count := range hardware.SocketCores {
		cores += count
	}
	sockets = uint32(len(hardware.SocketCores))
	return sockets, cores / sockets, max(1, hardware.ThreadsPerCore)
}

// offer returns what a node with this much free could take, or why it could take nothing.
func (s *shape) offer(node int32, free resource.Vector) (offer, obstacle) {
	n := &s.site.nodes[node]
	if s.exclusive && free.CPUs < n.CPUs {
		return offer{}, notEmpty
	}
	var gpus int64
	if s.leastGPUs > 0 {
		gpus = s.freeGPUs(node, free).Len()
		if s.mostGPUs > 0 {
			gpus = min(gpus, s.mostGPUs)
		}
		if gpus < s.leastGPUs {
			return offer{}, fewGPUs
		}
	}
	if free.CPUs < s.leastCPUs {
		return offer{}, fewCPUs
	}
	p := s.packingOn(n)
	cores, leastCores := s.freeCores(n, p, free), s.coresFor(p, s.leastTasks, s.leastGPUs)
	if cores < leastCores {
		return offer{}, fewCPUs
	}
	cores, gpus = s.withinMemory(n, p, cores, gpus, free.MemoryMB)
	if cores < leastCores || gpus < s.leastGPUs {
		return offer{}, littleMemory
	}
	if s.lackingGres(node, free) != nil {
		return offer{}, littleGres
	}

	if s.cpusPerGPU > 0 {
		gpus = min(gpus, cores*p.Usable/s.cpusPerGPU)
	}
	tasks := s.tasksOn(n, p, cores)
	if s.gpusPerTask > 0 {
		tasks = min(tasks, gpus/s.gpusPerTask)
	}
	if s.tasksPerGPU > 0 {
		gpus = min(gpus, tasks/s.tasksPerGPU)
	}
	o := offer{key: keyOptional, node: node, offerSize: offerSize{tasks: int32(min(tasks, s.mostTasks)), gpus: int32(gpus)}}
	if s.boundToSockets() && !s.withinSockets(&o, free) {
		return offer{}, wrongSockets
	}
	if s.namedTasks != nil {
		if int64(o.tasks) < s.namedTasks[node] {
			return offer{}, fewCPUs
		}
		o.tasks = int32(s.namedTasks[node])
	}
	if sortedHas(s.named, node) {
		o.key = 0
	} else if sortedHas(s.failed, node) {
		o.key |= keyFailed
	}
	return o, noObstacle
}

// freeGPUs returns the GPUs that the job could take on a node.
func (s *shape) freeGPUs(node int32, free resource.Vector) resource.GPUSet {
	return s.site.nodes[node].wholeGPUs(free) & s.site.gpusOf(node, s.gpuType)
}

// freeCores returns the cores that the job's tasks could run on.
func (s *shape) freeCores(n *node, p cores.Packing, free resource.Vector) int64 {
	count := free.CPUs
	if !free.Counts.IsZero() {
		count = n.freeOnSockets(free, p.Held)
	}
	if p.Held > 1 {
		count /= p.Held
	}
	return count - s.specializedCores
}

// tasksOn returns the most tasks that so many of a node's cores could hold.
func (s *shape) tasksOn(n *node, p cores.Packing, count int64) int64 {
	if s.tasksPerSocket > 0 {
		return min(p.TasksOn(count), s.tasksPerSocket*int64(len(n.socketCPUs)))
	}
	return s.tasksOnCores(p, count)
}

// withinMemory lowers cores and GPUs to those whose memory is free. It is the inverse of memoryFor.
func (s *shape) withinMemory(n *node, p cores.Packing, count, gpus, free int64) (int64, int64) {
	allowed := min(free, s.maxMemory)
	switch {
	case free < 0:
		return 0, 0
	case s.memoryRule == memoryShare:
		if whole := s.memoryOfWhole(n); free < s.maxMemory && count*p.Held*whole >= (free+1)*n.CPUs {
			count = ((free+1)*n.CPUs - 1) / (whole * p.Held)
		}
	case s.memoryRule == memoryPerCPU:
		count = min(count, allowed/times(s.memory, p.Usable))
	case s.memoryRule == memoryPerGPU:
		gpus = min(gpus, allowed/s.memory)
	case allowed < s.memoryFor(n, count*p.Held, gpus):
		return 0, 0
	}
	return count, gpus
}

// emptyOffers returns the offers that nodes would make if they ran nothing.
func (s *shape) emptyOffers(nodes []int32) []offer {
	offers := make([]offer, 0, len(nodes))
	for _, node := range nodes {
		if o, why := s.offer(node, s.capacityOf(node)); why == noObstacle {
			offers = append(offers, o)
		}
	}
	return offers
}

// holding returns what the job holds on a node where it has the offer's tasks and GPUs, and whether its terms can be met
// there. The GPUs come from the free ones, the preferred first.
func (s *shape) holding(o offer, free resource.Vector, preferred resource.GPUSet) (holding, bool) {
	n := &s.site.nodes[o.node]
	h := holding{node: o.node, tasks: uint32(s.tasksFor(int64(o.tasks), int64(o.gpus)))}
	perSocket := n.socketCPUs
	if s.exclusive {
		h.CPUs, h.GPUs = n.CPUs, n.GPUs
		if s.fill {
			h.tasks = s.tasksOnWhole(o.node)
		}
	} else {
		tasks, gpus := int64(o.tasks), s.gpusFor(int64(o.tasks), int64(o.gpus))
		sp, ok := s.newSplit(o.node, free, tasks, gpus, preferred)
		if !ok { // The offer was made with no preference.
			sp, ok = s.newSplit(o.node, free, tasks, gpus, 0)
		}
		if !ok {
			return h, false
		}
		h.CPUs, h.GPUs, perSocket = sp.cores()*sp.packing.Held, sp.gpus, sp.taken
		for socket := range perSocket {
			perSocket[socket] *= sp.packing.Held
		}
	}
	if len(perSocket) > 1 {
		h.sockets = resource.Indexed(resource.Socket, perSocket)
	}
	h.MemoryMB = min(s.memoryFor(n, h.CPUs, h.GPUs.Len()), n.MemoryMB, s.maxMemory)
	h.Counts = s.takeGres(o.node, free, h.GPUs)
	return h, true
}

// tasksOnWhole returns how many tasks a whole node holds.
func (s *shape) tasksOnWhole(node int32) uint32 {
	n := &s.site.nodes[node]
	p := s.packingOn(n)
	o := offer{node: node, offerSize: offerSize{tasks: int32(s.tasksOn(n, p, s.freeCores(n, p, n.Vector)))}}
	if s.tasksPerSocket > 0 {
		s.withinSockets(&o, n.Vector)
	}
	return uint32(o.tasks)
}
