package sched

import (
	"cmp"
	"math/bits"
	"slices"
	"sort"

	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/rpc/cores"
)

// This file decides how many of a job's cores are on each socket of a node, and which GPUs go with them. The node then
// picks the cores themselves. Most jobs take any split, and get the one that is packed best. A job that is bound to
// sockets fits only where a split meets its terms.

// socketSet has a bit for each socket of a node.
type socketSet uint64

// mostSockets is how many a socketSet holds. A node with more counts as having one.
const mostSockets = 64

func (s socketSet) has(socket int) bool { return s&(1<<socket) != 0 }

// boundToSockets reports whether the job has terms that depend on which sockets have room.
func (q *request) boundToSockets() bool {
	return q.tasksPerSocket > 0 || q.gpusPerSocket > 0 || q.cpusNearGPUs && q.leastGPUs > 0 && !q.exclusive
}

// countsSockets reports whether the job's room on a node depends on which sockets its free CPUs are on. Where jobs share
// cores, a job that needs whole ones cannot use what is left over on each.
func (q *request) countsSockets() bool {
	return q.boundToSockets() || q.sharesCores && q.threadsPerCore+q.tasksPerCore > 0
}

// near returns the sockets that a GPU is near.
func (n *node) near(gpu uint32) socketSet {
	all := socketSet(1)<<len(n.socketCPUs) - 1
	if int(gpu) >= len(n.gpuSockets) {
		return all
	}
	return cmp.Or(socketSet(n.gpuSockets[gpu])&all, all)
}

// freeOnSocket returns a socket's free CPUs. The timeline counts what is held of a socket below zero, so a node whose
// sockets it has not counted seems to have all of them free.
func (n *node) freeOnSocket(socket int, free resource.Vector) int64 {
	if len(n.socketCPUs) == 1 {
		return free.CPUs
	}
	return max(0, n.socketCPUs[socket]+free.Counts.Of(resource.Socket(socket)))
}

// freeOnSockets returns the CPUs that a job could keep on the same sockets throughout the time for which they are free,
// if it takes them so many at a time.
func (n *node) freeOnSockets(free resource.Vector, atOnce int64) (cpus int64) {
	for socket := range n.socketCPUs {
		cpus += n.freeOnSocket(socket, free) / atOnce * atOnce
	}
	return min(cpus, free.CPUs)
}

// split is one job's choice of cores and GPUs on one node, as it is being made.
type split struct {
	*shape
	node      *node
	nodeTasks int64
	packing   cores.Packing
	free      []int64 // the cores left on each socket
	taken     []int64
	gpus      resource.GPUSet
}

// newSplit places so many tasks and GPUs on a node, and reports whether that meets the job's terms. The preferred GPUs
// are taken first, unless others are nearer to free cores.
func (s *shape) newSplit(index int32, free resource.Vector, tasks, gpus int64, preferred resource.GPUSet) (split, bool) {
	n := &s.site.nodes[index]
	numbers := make([]int64, 2*len(n.socketCPUs))
	sp := split{shape: s, node: n, nodeTasks: s.tasksWithCPUs(tasks, gpus), packing: s.packingOn(n), free: numbers[:len(n.socketCPUs)], taken: numbers[len(n.socketCPUs):]}
	for socket := range sp.free {
		sp.free[socket] = n.freeOnSocket(socket, free) / sp.packing.Held
	}
	if s.specializedCores > 0 {
		sp.leaveSpecializedCores()
	}
	wanted := s.coresFor(sp.packing, tasks, gpus)
	idle := n.wholeGPUs(free)
	order, ok := sp.chooseGPUs(idle&s.site.gpusOf(index, s.gpuType), preferred, gpus, wanted)
	if !ok {
		return sp, false
	}
	others := sp.packingOrder(wanted, idle&^sp.gpus)
	if gpus > 0 && s.cpusNearGPUs && !s.exclusive {
		others = slices.DeleteFunc(others, func(socket int) bool { return !sp.nearItsGPUs(socket) })
	}
	if len(order) == 0 && s.spreadOverSockets {
		order = slices.Sorted(slices.Values(others))
	}
	if s.tasksPerSocket > 0 && !sp.dealTasks(sp.nodeTasks, order, others) {
		return sp, false
	}
	if s.gpusPerSocket > 0 {
		first := max(1, min(sp.packing.CoresPerTask(), wanted/s.socketsPerNode))
		for _, socket := range order {
			if sp.taken[socket] == 0 {
				sp.take(socket, min(first, sp.free[socket]))
			}
		}
	}
	return sp, sp.dealCores(wanted, order, others)
}

func (sp *split) leaveSpecializedCores() {
	all := make([]uint32, len(sp.free))
	for socket, count := range sp.free {
		all[socket] = uint32(count)
	}
	for socket, count := range cores.Less(all, uint32(sp.specializedCores)) {
		sp.free[socket] = int64(count)
	}
}

func (sp *split) take(socket int, cores int64) {
	sp.free[socket] -= cores
	sp.taken[socket] += cores
}

func (sp *split) cores() (total int64) {
	for _, count := range sp.taken {
		total += count
	}
	return total
}

// sum returns the free cores of some sockets, which may be listed more than once.
func (sp *split) sum(sockets []int) (total int64) {
	for socket, count := range sp.free {
		if slices.Contains(sockets, socket) {
			total += count
		}
	}
	return total
}

func (sp *split) gpusNear(socket int, among resource.GPUSet) (near resource.GPUSet) {
	for ; among != 0; among &= among - 1 {
		if gpu := bits.TrailingZeros64(uint64(among)); sp.node.near(uint32(gpu)).has(socket) {
			near |= 1 << gpu
		}
	}
	return near
}

func (sp *split) nearItsGPUs(socket int) bool { return sp.gpusNear(socket, sp.gpus) != 0 }

// takeGPUs adds so many of some GPUs, the preferred first and then by index.
func (sp *split) takeGPUs(among, preferred resource.GPUSet, count int64) {
	for range count {
		from := cmp.Or(among&preferred&^sp.gpus, among&^sp.gpus)
		sp.gpus |= from & -from
	}
}

// chooseGPUs takes GPUs whose sockets have the cores for the job, if there are such. It returns a socket for each GPU,
// or a single one for all.
func (sp *split) chooseGPUs(free, preferred resource.GPUSet, count, cores int64) (order []int, ok bool) {
	if count == 0 {
		return nil, true
	}
	if sp.gpusPerSocket > 0 {
		return sp.chooseGPUsPerSocket(free, preferred)
	}
	for _, among := range []resource.GPUSet{free & preferred, free} {
		for socket, room := range sp.free {
			if near := sp.gpusNear(socket, among); near.Len() >= count && room >= cores && sp.oneSocketWillDo() {
				sp.takeGPUs(near, preferred, count)
				return []int{socket}, true
			}
		}
	}
	// Each GPU comes from the socket with the most cores to spare, and from a new socket while those so far are too small.
	spare := slices.Clone(sp.free)
	for range count {
		best, short := -1, sp.sum(order) < cores || !sp.oneSocketWillDo()
		isNew := func(socket int) bool { return short && sp.free[socket] > 0 && !slices.Contains(order, socket) }
		for socket := range sp.free {
			if sp.gpusNear(socket, free&^sp.gpus) != 0 &&
				(best < 0 || isNew(socket) && !isNew(best) || isNew(socket) == isNew(best) && spare[socket] > spare[best]) {
				best = socket
			}
		}
		if best < 0 {
			return nil, false
		}
		sp.takeGPUs(sp.gpusNear(best, free), preferred, 1)
		spare[best] -= ceilDiv(cores, count)
		order = append(order, best)
	}
	return order, true
}

// oneSocketWillDo reports whether the limit on a socket's tasks lets one socket have them all.
func (sp *split) oneSocketWillDo() bool {
	return sp.tasksPerSocket == 0 || sp.nodeTasks <= sp.tasksPerSocket
}

// chooseGPUsPerSocket takes the same number of GPUs on each of the roomiest sockets that have them.
func (sp *split) chooseGPUsPerSocket(free, preferred resource.GPUSet) (order []int, ok bool) {
	for _, socket := range sp.sockets(func(a, b int) int { return cmp.Compare(sp.free[b], sp.free[a]) }) {
		near := sp.gpusNear(socket, free&^sp.gpus)
		if int64(len(order)) < sp.socketsPerNode && sp.free[socket] > 0 && near.Len() >= sp.gpusPerSocket {
			sp.takeGPUs(near, preferred, sp.gpusPerSocket)
			order = append(order, socket)
		}
	}
	return order, int64(len(order)) == sp.socketsPerNode
}

func (sp *split) sockets(compare func(a, b int) int) []int {
	all := make([]int, len(sp.free))
	for socket := range all {
		all[socket] = socket
	}
	slices.SortStableFunc(all, compare)
	return all
}

// packingOrder returns the sockets in the order in which the job fills them. Those that hold all of it come first: one
// that leaves the most cores to each of its idle GPUs, or else the tightest. The others follow, the roomiest first.
func (sp *split) packingOrder(cores int64, idle resource.GPUSet) []int {
	return sp.sockets(func(a, b int) int {
		if sp.free[a] < cores || sp.free[b] < cores {
			return cmp.Compare(min(sp.free[b], cores), min(sp.free[a], cores))
		}
		gpusA, gpusB := sp.gpusNear(a, idle).Len(), sp.gpusNear(b, idle).Len()
		return cmp.Or(cmp.Compare((sp.free[b]-cores+1)*gpusA, (sp.free[a]-cores+1)*gpusB), cmp.Compare(sp.free[a], sp.free[b]))
	})
}

// deal offers a socket to give until that has been taken so many times. The sockets in turn get one offer each in
// every round. Once none of those takes any more, the others are filled one by one. It returns what is left over.
func deal(count int64, inTurn, others []int, give func(socket int) bool) int64 {
	for before := int64(-1); count != before; {
		before = count
		for _, socket := range inTurn {
			if count > 0 && give(socket) {
				count--
			}
		}
	}
	for _, socket := range others {
		for count > 0 && give(socket) {
			count--
		}
	}
	return count
}

// dealTasks takes the cores of whole tasks, within the limit on a socket's tasks.
func (sp *split) dealTasks(tasks int64, inTurn, others []int) bool {
	if sp.packing.CoresPerTask()*sp.packing.Held > slices.Max(sp.node.socketCPUs) {
		return true // No socket could hold a task, so none gets more than one task's beginning.
	}
	placed := make([]int64, len(sp.free))
	return deal(tasks, inTurn, others, func(socket int) bool {
		more := sp.packing.CoresFor(placed[socket]+1) - sp.taken[socket]
		if placed[socket] == sp.tasksPerSocket || more > sp.free[socket] {
			return false
		}
		placed[socket]++
		sp.take(socket, more)
		return true
	}) == 0
}

// dealCores takes cores until the job has so many. They go in whole tasks' worth for as long as that is possible.
func (sp *split) dealCores(wanted int64, inTurn, others []int) bool {
	give := func(cores int64) func(int) bool {
		return func(socket int) bool {
			if sp.free[socket] < cores {
				return false
			}
			sp.take(socket, cores)
			return true
		}
	}
	for _, sockets := range [][2][]int{{inTurn, nil}, {nil, others}} {
		for _, size := range []int64{sp.packing.CoresPerTask(), 1} {
			deal((wanted-sp.cores())/size, sockets[0], sockets[1], give(size))
		}
	}
	// Jobs that began while cores were shared can leave enough CPUs but too few whole cores. The node makes do with those.
	if short := wanted - sp.cores(); short > 0 && !sp.boundToSockets() {
		sp.take(others[0], short)
	}
	return sp.cores() >= wanted
}

// withinSockets lowers an offer to what a job that is bound to sockets can have. It reports whether anything is left.
func (s *shape) withinSockets(o *offer, free resource.Vector) bool {
	n := &s.site.nodes[o.node]
	fits := func(tasks, gpus int64) bool {
		gpus = s.gpusFor(tasks, gpus)
		sp, ok := s.newSplit(o.node, free, tasks, gpus, 0)
		cpus := sp.cores() * sp.packing.Held
		return ok && cpus <= free.CPUs && (s.exclusive || s.memoryFor(n, cpus, gpus) <= min(free.MemoryMB, s.maxMemory))
	}
	// More GPUs bring more sockets, so tasks that fit with the fewest GPUs fit with any number. A node that could take all
	// the rest of the job is sized for that, and may then be unable to take a smaller part; see pass.place.
	gpus := int64(0)
	if s.minNodes == 1 {
		if tasks, rest := s.restFor(o.node); rest <= int64(o.gpus) && tasks <= int64(o.tasks) && fits(tasks, rest) {
			gpus = rest
		}
	}
	o.tasks = int32(sort.Search(int(o.tasks), func(fewer int) bool { return !fits(int64(fewer)+1, gpus) }))
	// GPUs that bring tasks or CPUs of their own may not all fit.
	for s.tasksPerGPU+s.cpusPerGPU > 0 && int64(o.gpus) > s.leastGPUs && !fits(int64(o.tasks), min(int64(o.gpus), s.gpus)) {
		o.gpus--
	}
	return int64(o.tasks) >= s.leastTasks
}

// restFor returns the most tasks and the fewest GPUs that a node gets if the job has no other but those that it names.
func (s *shape) restFor(node int32) (tasks, gpus int64) {
	tasks, gpus = s.tasks, s.gpus
	for _, named := range s.named {
		if named != node {
			tasks, gpus = tasks-1, gpus-s.site.gpusOf(named, s.gpuType).Len()
		}
	}
	return max(tasks, s.leastTasks), max(gpus, 0)
}
