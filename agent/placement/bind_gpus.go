package placement

import (
	"fmt"
	"slices"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/config/idlist"
	"github.com/quorate/quorate/rpc/peer"
)

// stepGPUs returns the GPUs that a step sees on a node. If it takes none, those are all of the job's.
func stepGPUs(job Job, shape *peer.StepShape, share *peer.Placement) []*wire.Gpu {
	switch {
	case shape.GetNoGpus():
		return nil
	case len(share.GetGpus()) == 0:
		return job.GPUs
	}
	return slices.DeleteFunc(slices.Clone(job.GPUs), func(gpu *wire.Gpu) bool { return !slices.Contains(share.GetGpus(), gpu.GetIndex()) })
}

// CheckGPUBinding says why a binding does not fit so many tasks and GPUs on a node. Where there are no GPUs, there is
// nothing to bind: sites and scripts set the option for steps of every kind.
func CheckGPUBinding(binding *peer.GpuBinding, node string, tasks, gpus int) error {
	if gpus == 0 {
		return nil
	}
	if binding.GetKind() == peer.GpuBinding_KIND_PER_TASK && int(binding.GetCount())*tasks > gpus {
		return fmt.Errorf("--gpu-bind asks for %d GPUs for each of %d tasks, and on %s the step has %d", binding.GetCount(), tasks, node, gpus)
	}
	for task := 0; task < tasks && binding.GetKind() == peer.GpuBinding_KIND_LIST; task++ {
		if ids := setOf(binding.GetSets(), task); len(ids) == 0 || int(slices.Max(ids)) >= gpus {
			own := make([]uint32, gpus)
			for i := range own {
				own[i] = uint32(i)
			}
			return fmt.Errorf("--gpu-bind asks for GPU %s, and on %s the step has %s", idlist.Format(missing(ids, own)), node, idlist.Format(own))
		}
	}
	return nil
}

// sharing returns how many GPUs each task has to itself, and how many tasks share those. It returns zeros unless the step
// divides its GPUs among its tasks.
func sharing(shape *peer.StepShape) (gpusPerTask, tasksPerGPU int) {
	switch binding := shape.GetGpuBinding(); binding.GetKind() {
	case peer.GpuBinding_KIND_UNSPECIFIED:
		return int(shape.GetGpusPerTask()), int(min(1, shape.GetGpusPerTask()))
	case peer.GpuBinding_KIND_PER_TASK:
		return int(max(1, binding.GetCount())), 1
	case peer.GpuBinding_KIND_SINGLE:
		return 1, int(max(1, binding.GetCount()))
	default:
		return 0, 0
	}
}

// intendedGPU returns the place, among so many GPUs, of the one that a task should be near. Tasks that all see all of
// them commonly pick one by their local rank, so they follow the GPUs' order too.
func intendedGPU(shape *peer.StepShape, task, tasks, gpus int) int {
	if ids := setOf(shape.GetGpuBinding().GetSets(), task); len(ids) > 0 {
		return int(ids[0]) % gpus
	}
	if each, together := sharing(shape); each > 0 {
		return task / together * each % gpus
	}
	if tasks <= gpus {
		return task
	}
	return task * gpus / tasks
}

// isNear reports whether a GPU is near any of some CPUs.
func isNear(gpu *wire.Gpu, cpus CPUs) bool {
	near := gpu.GetNearCpus()
	return len(near) == 0 || slices.ContainsFunc(cpus, func(cpu CPU) bool { return slices.Contains(near, cpu.Threads[0]) })
}

// bindGPUs gives each task, which has its CPUs, the GPUs that it sees.
func bindGPUs(tasks []Task, gpus []*wire.Gpu, shape *peer.StepShape) {
	if len(gpus) == 0 {
		return
	}
	if each, together := sharing(shape); each > 0 {
		divideGPUs(tasks, gpus, min(each, len(gpus)), together)
		return
	}
	for i := range tasks {
		for place, gpu := range gpus {
			switch binding := shape.GetGpuBinding(); {
			case binding.GetKind() == peer.GpuBinding_KIND_LIST && !slices.Contains(setOf(binding.GetSets(), i), uint32(place)):
			case binding.GetKind() == peer.GpuBinding_KIND_CLOSEST && !isNear(gpu, tasks[i].CPUs):
			default:
				tasks[i].GPUs = append(tasks[i].GPUs, gpu)
			}
		}
		if tasks[i].GPUs == nil { // None is near, so all are as close as any.
			tasks[i].GPUs = gpus
		}
	}
}

// divideGPUs gives each task so many GPUs, each of which so many tasks share. Near GPUs are given out first, in order.
// Tasks beyond what the GPUs hold are given them again.
func divideGPUs(tasks []Task, gpus []*wire.Gpu, each, together int) {
	for group := range slices.Chunk(tasks, len(gpus)/each*together) {
		users := make([]int, len(gpus))
		for _, onlyNear := range []bool{true, false} {
			for i := range group {
				task := &group[i]
				for place, gpu := range gpus {
					if len(task.GPUs) < each && users[place] < together && (!onlyNear || isNear(gpu, task.CPUs)) {
						task.GPUs = append(task.GPUs, gpu)
						users[place]++
					}
				}
			}
		}
	}
	for _, task := range tasks {
		slices.SortFunc(task.GPUs, func(a, b *wire.Gpu) int { return int(a.GetIndex()) - int(b.GetIndex()) })
	}
}
