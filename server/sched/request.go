package sched

import (
	"cmp"
	"math"

	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
)

// unbounded stands for "no bound" in a count, and caps the counts that users give.
const unbounded = 1 << 30

// request is a job's rpc.Resources with every default and implication worked out.
type request struct {
	need
	wide      bool // it takes as many nodes as it can get, up to maxNodes
	exclusive bool
	fill      bool // it names no tasks, and has as many as its whole nodes hold

	// What one node must hold, and may.
	leastTasks, mostTasks, leastGPUs, minCPUs int64

	cpusPerTask, cpusPerGPU, gpusPerTask int64
	gpuType                              string

	memoryRule        memoryRule
	memory, maxMemory int64
}

// need is what a job's nodes must add up to. Tasks and GPUs are zero if each node has a fixed number.
type need struct {
	minNodes, maxNodes int64
	tasks, gpus        int64
	required           int64 // nodes that it names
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

// newRequest refuses fields that contradict each other. The job names this many nodes.
func newRequest(r *rpc.Resources, partition *layout.Partition, required int) (request, *rpc.Failure) {
	q := request{
		need: need{
			minNodes: capped(r.MinNodes), maxNodes: capped(cmp.Or(r.MaxNodes, r.MinNodes)),
			tasks: capped(r.Tasks), gpus: capped(r.Gpus), required: int64(required),
		},
		wide:      r.MinNodes > 0 && r.MaxNodes > r.MinNodes,
		exclusive: r.Exclusive || partition.Exclusive,
		mostTasks: capped(r.TasksPerNode), leastGPUs: capped(r.GpusPerNode), minCPUs: capped(r.MinCpusPerNode),
		cpusPerTask: max(1, capped(r.CpusPerTask)), cpusPerGPU: capped(r.CpusPerGpu), gpusPerTask: capped(r.GpusPerTask),
		gpuType: r.GpuType,
	}
	q.setMemory(r, partition)
	if failure := q.settleGPUs(); failure != nil {
		return q, failure
	}
	q.fill = q.exclusive && q.tasks == 0 && q.mostTasks == 0 && q.gpusPerTask == 0
	return q, q.settleNodes()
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
		if q.exclusive {
			q.memoryRule = memoryAll
		} else if partition.DefaultMemoryPerCpu > 0 {
			q.memoryRule, size = memoryPerCPU, partition.DefaultMemoryPerCpu
		}
	}
	if r.Memory != nil && size == 0 {
		q.memoryRule = memoryAll
	}
	q.memory = int64(min(size, math.MaxInt64))
	q.maxMemory = int64(min(cmp.Or(partition.MaxMemoryPerNode, mostMemory), mostMemory))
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
func (q *request) settleNodes() *rpc.Failure {
	if q.tasks == 0 {
		q.mostTasks = max(1, q.mostTasks)
		q.leastTasks = q.mostTasks
		q.maxNodes = cmp.Or(q.maxNodes, q.gpus, max(1, q.required))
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
	}
	q.minNodes = max(q.minNodes, q.required)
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

// cpusFor returns the CPUs that these tasks and GPUs need on one node.
func (q *request) cpusFor(tasks, gpus int64) int64 {
	return max(tasks*q.cpusPerTask, times(gpus, q.cpusPerGPU), q.minCPUs)
}

// memoryFor returns the memory that goes with these CPUs and GPUs on a node.
func (q *request) memoryFor(n *node, cpus, gpus int64) int64 {
	switch q.memoryRule {
	case memoryPerNode:
		return q.memory
	case memoryPerCPU:
		return times(cpus, q.memory)
	case memoryPerGPU:
		return times(gpus, q.memory)
	case memoryAll:
		return min(n.MemoryMB, q.maxMemory)
	default:
		return min(times(cpus, n.MemoryMB)/max(1, n.CPUs), q.maxMemory)
	}
}
