package sched

import (
	"cmp"
	"math"
	"slices"

	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/cores"
	"github.com/quorate/quorate/rpc/limits"
)

// unbounded stands for "no bound" in a count, and caps the counts that users give.
const unbounded = 1 << 30

// request is a job's rpc.Resources with every default and implication worked out.
type request struct {
	need
	wide      bool // it takes as many nodes as it can get, up to maxNodes
	exclusive bool
	fill      bool // it names no tasks, and has as many as its whole nodes hold

	overcommit bool // all the tasks on a node share the CPUs of one

	segment         int64 // how many of its nodes must share a block; zero if it has no segments
	spreadSegments  bool
	exclusiveBlocks bool

	// What one node must hold, and may.
	leastTasks, mostTasks, leastGPUs, leastCPUs, minCPUs int64
	mostGPUs                                             int64 // zero unless a limit has narrowed it

	cpusPerTask, cpusPerGPU, gpusPerTask int64
	tasksPerGPU                          int64 // if set, tasks is zero, and each node's follow its GPUs
	gpuType                              string

	// How its tasks lie on a node's cores and sockets. Zero means that it does not say.
	threadsPerCore, tasksPerCore, specializedCores int64
	tasksPerSocket, gpusPerSocket, socketsPerNode  int64
	cpusNearGPUs, spreadOverSockets, sharesCores   bool

	memoryRule        memoryRule
	memory, maxMemory int64
	maxMemoryPerCPU   int64 // zero for no limit
	cpuFactor         int64 // how many CPUs it gets for each that it asks for, to keep within that; zero stands for 1
}

// need is what a job's nodes must add up to. Tasks and GPUs are zero if each node has a fixed number.
type need struct {
	minNodes, maxNodes int64
	tasks, gpus        int64
	required           int64 // nodes that it names
	even               bool  // its tasks are spread evenly, rather than filling the first nodes
}

type memoryRule uint8

const (
	memoryShare memoryRule = iota // the CPUs' share of the node
	memoryAll
	memoryPerNode
	memoryPerCPU
	memoryPerGPU
)

func capped(n uint32) int64 { return int64(min(n, unbounded)) }

func ceilDiv(a, b int64) int64 { return (a + b - 1) / b }

// times multiplies without overflow.
func times(a, b int64) int64 {
	if b != 0 && a > math.MaxInt64/b {
		return math.MaxInt64
	}
	return a * b
}

func contradiction(field, format string, args ...any) *rpc.Failure {
	return rpc.Problem_PROBLEM_INVALID_VALUE.Refuse("spec.resources."+field, format, args...)
}

// newRequest refuses fields that contradict each other. The job names so many nodes, and its constraint counts so many.
func newRequest(r *rpc.Resources, partition *layout.Partition, cpus *rpc.CpuConfig, required int, counted int64) (request, *rpc.Failure) {
	q := request{
		need: need{
			minNodes: capped(r.MinNodes), maxNodes: capped(cmp.Or(r.MaxNodes, r.MinNodes)),
			tasks: capped(r.Tasks), gpus: capped(r.Gpus), required: int64(required), even: r.SpreadOverNodes || r.Overcommit,
		},
		wide:      (r.MinNodes > 0 && r.MaxNodes > r.MinNodes || r.SpreadOverNodes) && !r.FewestNodes,
		exclusive: r.Exclusive || partition.Exclusive || r.SpecializedCores > 0,
		mostTasks: capped(r.TasksPerNode), leastGPUs: capped(r.GpusPerNode), minCPUs: capped(r.MinCpusPerNode),
		cpusPerTask: max(1, capped(r.CpusPerTask)), cpusPerGPU: capped(r.CpusPerGpu), gpusPerTask: capped(r.GpusPerTask),
		gpuType: r.GpuType, segment: capped(r.SegmentNodes), exclusiveBlocks: r.ExclusiveBlocks || partition.ExclusiveBlocks,
		spreadSegments: r.SpreadSegments, overcommit: r.Overcommit && r.Tasks|r.TasksPerNode > 0,
	}
	q.setMemory(r, partition)
	q.setDefaultCPUs(r, partition)
	if failure := q.setCores(r, cpus); failure != nil {
		return q, failure
	}
	if failure := q.settleNodeTasks(r.RequiredNodeTasks); failure != nil {
		return q, failure
	}
	if failure := q.settleGPUs(); failure != nil {
		return q, failure
	}
	if perGPU := capped(r.TasksPerGpu); perGPU > 0 {
		if q.gpus == 0 || q.tasks != q.gpus*perGPU || q.mostTasks > 0 || len(r.RequiredNodeTasks) > 0 {
			return q, contradiction("tasks_per_gpu", "%s for each GPU need totals of tasks and GPUs that agree, and no number for each node", count(perGPU, "task"))
		}
		q.tasks, q.tasksPerGPU, q.mostTasks = 0, perGPU, perGPU
	}
	if q.overcommit && q.mostTasks > limits.OvercommittedTasks {
		return q, contradiction("tasks_per_node", "with --overcommit a node runs at most %d tasks, not %d", limits.OvercommittedTasks, q.mostTasks)
	}
	q.fill = q.exclusive && q.tasks == 0 && q.mostTasks == 0 && q.gpusPerTask == 0
	if failure := q.settleNodes(counted); failure != nil {
		return q, failure
	}
	failure := q.settleSegments()
	return q, failure
}

func (q *request) setCores(r *rpc.Resources, site *rpc.CpuConfig) *rpc.Failure {
	q.threadsPerCore, q.tasksPerCore, q.specializedCores = capped(r.ThreadsPerCore), capped(cores.TasksPerCore(r, site)), capped(r.SpecializedCores)
	q.tasksPerSocket, q.gpusPerSocket, q.socketsPerNode = capped(r.TasksPerSocket), capped(r.GpusPerSocket), capped(r.SocketsPerNode)
	q.cpusNearGPUs, q.spreadOverSockets, q.sharesCores = r.CpusNearGpus, r.SpreadOverSockets, site.GetShareCores()
	if q.overcommit {
		q.tasksPerSocket = 0
	}
	if q.gpusPerSocket == 0 {
		return nil
	}
	perNode := min(q.gpusPerSocket*q.socketsPerNode, unbounded)
	switch {
	case q.socketsPerNode == 0:
		return contradiction("gpus_per_socket", "a number of GPUs for each socket needs a number of sockets")
	case q.leastGPUs != 0 && q.leastGPUs != perNode:
		return contradiction("gpus_per_socket", "%s on each of %s are not %d on each node", count(q.gpusPerSocket, "GPU"), count(q.socketsPerNode, "socket"), q.leastGPUs)
	}
	q.leastGPUs = perNode
	return nil
}

// settleNodeTasks makes a job that gives each of its nodes a number of tasks have just those nodes and tasks.
func (q *request) settleNodeTasks(tasks []uint32) *rpc.Failure {
	if len(tasks) == 0 {
		return nil
	}
	var total int64
	for _, here := range tasks {
		total += capped(here)
	}
	if int64(len(tasks)) != q.required || slices.Contains(tasks, 0) || total > unbounded || q.tasks != 0 && q.tasks != total || q.minNodes > q.required {
		return contradiction("required_node_tasks", "the job lays %s on %s, which does not match its other counts", count(total, "task"), count(len(tasks), "node"))
	}
	q.tasks, q.minNodes, q.maxNodes, q.wide, q.even = total, q.required, q.required, false, false
	return nil
}

func (q *request) setMemory(r *rpc.Resources, partition *layout.Partition) {
	var size uint64
	switch memory := r.Memory.(type) {
	case *rpc.Resources_MemoryPerNodeMb:
		q.memoryRule, size = memoryPerNode, memory.MemoryPerNodeMb
	case *rpc.Resources_MemoryPerCpuMb:
		q.memoryRule, size = memoryPerCPU, memory.MemoryPerCpuMb
	case *rpc.Resources_MemoryPerGpuMb:
		q.memoryRule, size = memoryPerGPU, memory.MemoryPerGpuMb
	default:
		size = q.setDefaultMemory(r, partition)
	}
	if r.Memory != nil && size == 0 {
		q.memoryRule = memoryAll
	}
	q.memory = int64(min(size, math.MaxInt64))
	q.maxMemory = int64(min(cmp.Or(partition.MaxMemoryPerNode, mostMemory), mostMemory))
	q.maxMemoryPerCPU = int64(min(partition.MaxMemoryPerCpu, mostMemory))
}

// useMemory replaces the amount of memory that the job names, if it names one.
func (q *request) useMemory(mb uint64) {
	if mb > 0 {
		q.memory = int64(min((mb-1)/uint64(max(1, q.cpuFactor))+1, math.MaxInt64))
	}
}

// settleGPUs leaves a total of GPUs only where nothing says how they are spread.
func (q *request) settleGPUs() *rpc.Failure {
	perNode := q.leastGPUs
	if q.gpus+perNode+q.gpusPerTask == 0 {
		if q.gpuType != "" || q.cpusPerGPU > 0 || q.memoryRule == memoryPerGPU {
			return contradiction("gpus", "the job gives a GPU type, or CPUs or memory for each GPU, but asks for no GPUs")
		}
		return nil
	}
	if q.gpus > 0 && perNode > 0 {
		nodes := q.gpus / perNode
		if q.gpus%perNode != 0 || nodes < q.minNodes || nodes > cmp.Or(q.maxNodes, unbounded) {
			return contradiction("gpus", "%s at %d on each node do not match the number of nodes", count(q.gpus, "GPU"), perNode)
		}
		if q.tasks > 0 && q.tasks < nodes {
			return contradiction("gpus", "%s at %d on each node need %s, and each of those a task", count(q.gpus, "GPU"), perNode, count(nodes, "node"))
		}
		q.minNodes, q.maxNodes, q.wide = nodes, nodes, false
	}
	if q.gpus > 0 && q.gpusPerTask > 0 {
		q.tasks = cmp.Or(q.tasks, q.gpus/q.gpusPerTask)
		if q.tasks*q.gpusPerTask != q.gpus {
			return contradiction("gpus", "%s at %d for each task do not match the number of tasks", count(q.gpus, "GPU"), q.gpusPerTask)
		}
	}
	if perNode > 0 && q.gpusPerTask > 0 {
		q.mostTasks = cmp.Or(q.mostTasks, max(1, perNode/q.gpusPerTask))
		if q.mostTasks*q.gpusPerTask > perNode {
			return contradiction("gpus_per_task", "the tasks on a node need more than its %s", count(perNode, "GPU"))
		}
	}
	if perNode+q.gpusPerTask > 0 {
		q.gpus = 0
	} else {
		q.leastGPUs = 1
	}
	return nil
}

// settleNodes bounds the number of nodes, each of which gets at least one task, and one of any GPUs.
func (q *request) settleNodes(counted int64) *rpc.Failure {
	if q.tasks == 0 {
		q.mostTasks = max(1, q.mostTasks)
		q.leastTasks = q.mostTasks
		q.maxNodes = cmp.Or(q.maxNodes, q.gpus, max(1, q.required, counted))
	} else {
		q.leastTasks, q.mostTasks = 1, cmp.Or(q.mostTasks, unbounded)
		q.maxNodes = min(cmp.Or(q.maxNodes, unbounded), q.tasks)
		q.minNodes = max(min(q.minNodes, q.tasks), ceilDiv(q.tasks, q.mostTasks))
	}
	q.minNodes = max(1, q.minNodes)
	switch {
	case q.minNodes > q.maxNodes:
		return contradiction("tasks", "%s at %d on each node need more than %s", count(q.tasks, "task"), q.mostTasks, count(q.maxNodes, "node"))
	case q.required > q.maxNodes:
		return contradiction("required_nodes", "the job names %s but can use only %d", count(q.required, "node"), q.maxNodes)
	case counted > q.maxNodes:
		return contradiction("constraint", "the constraint counts %s, and the job can use only %d", count(counted, "node"), q.maxNodes)
	}
	q.minNodes = max(q.minNodes, q.required, counted)
	if q.gpus > 0 {
		q.maxNodes = min(q.maxNodes, q.gpus)
		if q.minNodes > q.maxNodes {
			return contradiction("gpus", "%s cannot be spread over %s", count(q.gpus, "GPU"), count(q.minNodes, "node"))
		}
	}
	return nil
}

// gpusFor returns the GPUs of a node that has these tasks and this part of the job's total.
func (q *request) gpusFor(tasks, gpus int64) int64 {
	return max(gpus, q.leastGPUs, tasks*q.gpusPerTask)
}

// tasksFor returns the tasks of a node that has at least these, and these GPUs.
func (q *request) tasksFor(tasks, gpus int64) int64 {
	return max(tasks, min(gpus*q.tasksPerGPU, unbounded))
}

// tasksWithCPUs returns how many of those have CPUs of their own.
func (q *request) tasksWithCPUs(tasks, gpus int64) int64 {
	if q.overcommit {
		return 1
	}
	return q.tasksFor(tasks, gpus)
}

// tasksOnCores returns how many tasks so many cores hold.
func (q *request) tasksOnCores(p cores.Packing, count int64) int64 {
	tasks := p.TasksOn(count)
	if q.overcommit && tasks > 0 {
		return limits.OvercommittedTasks
	}
	return tasks
}

// cpusFor returns the CPUs that these tasks and GPUs use on one node. They may hold more, since they get whole cores.
func (q *request) cpusFor(tasks, gpus int64) int64 {
	return max(q.tasksWithCPUs(tasks, gpus)*q.cpusPerTask, times(gpus, q.cpusPerGPU), q.minCPUs)
}

// packingOn returns how the job's tasks fill a node's cores. Where jobs may share a core, and this one can, each CPU
// counts as a core.
func (q *request) packingOn(n *node) cores.Packing {
	if n.cpusPerCore > 1 {
		if p := cores.NewPacking(n.cpusPerCore, q.threadsPerCore, q.cpusPerTask, q.tasksPerCore); !q.sharesCores || !p.Dense() || q.specializedCores > 0 {
			return p
		}
	}
	return cores.Packing{Held: 1, Usable: 1, CPUsPerTask: q.cpusPerTask}
}

// coresFor returns the cores that these tasks and GPUs need on one node.
func (q *request) coresFor(p cores.Packing, tasks, gpus int64) int64 {
	return max(p.CoresFor(q.tasksWithCPUs(tasks, gpus)), p.CoresForCPUs(q.cpusFor(tasks, gpus)))
}

// heldFor returns the CPUs of those cores.
func (q *request) heldFor(n *node, tasks, gpus int64) int64 {
	p := q.packingOn(n)
	return times(q.coresFor(p, tasks, gpus), p.Held)
}

// memoryFor returns the memory that goes with these held CPUs and GPUs on a node. Memory for each CPU is only for those
// that the job may use.
func (q *request) memoryFor(n *node, cpus, gpus int64) int64 {
	switch q.memoryRule {
	case memoryPerNode:
		return q.memory
	case memoryPerCPU:
		p := q.packingOn(n)
		return times(cpus/p.Held*p.Usable, q.memory)
	case memoryPerGPU:
		return times(gpus, q.memory)
	case memoryAll:
		return min(q.memoryOfWhole(n), q.maxMemory)
	default:
		return min(times(cpus, q.memoryOfWhole(n))/max(1, n.CPUs), q.maxMemory)
	}
}
