package placement

import (
	"errors"
	"fmt"
	"math/big"
	"slices"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/config/idlist"
	"github.com/quorate/quorate/rpc/peer"
)

// Job is what a job has on one node.
type Job struct {
	Node        string
	CPUs        CPUs // less any that it leaves to the system
	GPUs        []*wire.Gpu
	MemoryNodes []uint32 // the node's NUMA nodes that have memory
}

// Task is where one task runs.
type Task struct {
	CPUs CPUs
	// MemoryNodes are the NUMA nodes that its memory is bound to, if it is.
	MemoryNodes []uint32
	// GPUs are those that it sees.
	GPUs []*wire.Gpu
}

// Place returns where each of a step's tasks on a node runs. An error says which of the step's lists does not fit the job.
func Place(job Job, shape *peer.StepShape, share *peer.Placement) ([]Task, error) {
	err := errors.Join(checkSets(shape.GetCpuBinding().GetSets()), checkSets(shape.GetMemoryBinding().GetSets()), checkSets(shape.GetGpuBinding().GetSets()))
	if err != nil {
		return nil, err
	}
	tasks := make([]Task, len(share.GetRanks()))
	cpus := job.CPUs.At(new(big.Int).SetBytes(share.GetCpuSet()))
	if len(cpus) == 0 {
		return nil, fmt.Errorf("the step has none of the job's CPUs on %s", job.Node)
	}
	gpus := stepGPUs(job, shape, share)
	if err := CheckGPUBinding(shape.GetGpuBinding(), job.Node, len(tasks), len(gpus)); err != nil {
		return nil, err
	}
	if err := bindCPUs(tasks, job, cpus, gpus, shape); err != nil {
		return nil, err
	}
	bindGPUs(tasks, gpus, shape)
	return tasks, bindMemory(tasks, job, cpus, shape.GetMemoryBinding())
}

// checkSets refuses a list whose numbers are out of order. One that repeats a number could be of any length and still fit the job.
func checkSets(sets []*peer.IdSet) error {
	for _, set := range sets {
		for i := 1; i < len(set.GetIds()); i++ {
			if set.Ids[i] <= set.Ids[i-1] {
				return fmt.Errorf("a map or a mask has %d after %d, and its numbers must rise", set.Ids[i], set.Ids[i-1])
			}
		}
	}
	return nil
}

// setOf returns the set of a list that is for a task. Its cost depends on the task's number, and not on the list's length.
func setOf(sets []*peer.IdSet, task int) []uint32 {
	passed := 0
	for _, set := range sets {
		passed += int(max(1, set.GetRepeat()))
		if task < passed {
			return set.GetIds()
		}
	}
	if passed == 0 {
		return nil
	}
	return setOf(sets, task%passed)
}

// missing returns those of some numbers that are not among others.
func missing(wanted, have []uint32) []uint32 {
	return slices.DeleteFunc(slices.Clone(wanted), func(id uint32) bool { return slices.Contains(have, id) })
}

func bindMemory(tasks []Task, job Job, cpus CPUs, binding *peer.MemoryBinding) error {
	own := cpus.distinct(numaNodeOf)
	for i := range tasks {
		var nodes []uint32
		switch binding.GetKind() {
		case peer.MemoryBinding_KIND_UNSPECIFIED:
			continue
		case peer.MemoryBinding_KIND_LOCAL:
			nodes = tasks[i].CPUs.distinct(numaNodeOf)
		case peer.MemoryBinding_KIND_RANK:
			nodes = own[i%len(own):][:1]
		case peer.MemoryBinding_KIND_LIST:
			nodes = setOf(binding.GetSets(), i)
		}
		// A NUMA node may have CPUs and no memory. Only a list must be met in full.
		lacking := missing(nodes, job.MemoryNodes)
		if len(lacking) == len(nodes) || len(lacking) > 0 && binding.GetKind() == peer.MemoryBinding_KIND_LIST {
			return fmt.Errorf("--mem-bind asks for NUMA node %s, and %s has memory on %s", idlist.Format(lacking), job.Node, idlist.Format(job.MemoryNodes))
		}
		tasks[i].MemoryNodes = missing(nodes, lacking)
		if binding.GetPrefer() {
			tasks[i].MemoryNodes = tasks[i].MemoryNodes[:1]
		}
	}
	return nil
}
