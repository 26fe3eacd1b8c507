package request

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
)

// ErrMemoryConflict refuses sizes of memory in more than one unit.
var ErrMemoryConflict = errors.New("--mem, --mem-per-cpu, and --mem-per-gpu are mutually exclusive")

// NodeListError refuses a job that names more nodes than it may have.
type NodeListError struct{ Named, Allowed int }

func (e *NodeListError) Error() string {
	return fmt.Sprintf("--nodelist names %d nodes, but --nodes allows %d", e.Named, e.Allowed)
}

func resolveMemory(o *Options, res *rpc.Resources) error {
	res.Memory = nil
	for unit, mib := range cmp.Or(o.Memory, o.FallbackMemory) {
		switch {
		case mib == nil:
		case res.Memory != nil:
			return ErrMemoryConflict
		case MemoryUnit(unit) == PerNode || *mib == 0: // in any unit, zero means all of the node's memory
			res.Memory = &rpc.Resources_MemoryPerNodeMb{MemoryPerNodeMb: *mib}
		case MemoryUnit(unit) == PerCPU:
			res.Memory = &rpc.Resources_MemoryPerCpuMb{MemoryPerCpuMb: *mib}
		default:
			res.Memory = &rpc.Resources_MemoryPerGpuMb{MemoryPerGpuMb: *mib}
		}
	}
	return nil
}

func resolveGPUs(o *Options, res *rpc.Resources) error {
	if o.Gres.Count > 0 && o.GPUsPerNode.Count > 0 && o.Gres.Count != o.GPUsPerNode.Count {
		return errors.New("--gres and --gpus-per-node ask for different numbers of GPUs on each node")
	}
	for _, g := range []notation.GPUs{o.Gres, o.GPUs, o.GPUsPerNode, o.GPUsPerTask, o.GPUsPerSocket} {
		if g.Type != "" && res.GpuType != "" && g.Type != res.GpuType {
			return fmt.Errorf("a job can use one type of GPU, but both %s and %s were asked for", res.GpuType, g.Type)
		}
		res.GpuType = cmp.Or(res.GpuType, g.Type)
	}
	res.Gpus = o.GPUs.Count
	res.GpusPerNode = max(o.Gres.Count, o.GPUsPerNode.Count)
	res.GpusPerTask = o.GPUsPerTask.Count
	res.GpusPerSocket = o.GPUsPerSocket.Count
	if res.GpusPerSocket > 0 && res.SocketsPerNode == 0 {
		return errors.New("--gpus-per-socket needs --sockets-per-node")
	}
	if o.TasksPerGPU > 0 {
		return resolveTasksPerGPU(o.TasksPerGPU, res)
	}
	return nil
}

// resolveTasksPerGPU works out the tasks from the GPUs, or else the GPUs from the tasks.
func resolveTasksPerGPU(tasksPerGPU uint32, res *rpc.Resources) error {
	tasks := uint64(cmp.Or(res.Gpus, res.GpusPerNode)) * uint64(tasksPerGPU)
	switch {
	case res.GpusPerTask > 0 || res.TasksPerNode > 0 || res.GpusPerSocket > 0:
		return errors.New("--ntasks-per-gpu cannot go with --gpus-per-task, --gpus-per-socket or --ntasks-per-node")
	case tasks > math.MaxInt32:
		return fmt.Errorf("--ntasks-per-gpu makes %d tasks, which is too many", tasks)
	case res.Gpus > 0 && res.Tasks > 0 && uint64(res.Tasks) != tasks:
		return fmt.Errorf("--ntasks-per-gpu and --gpus make %d tasks, but --ntasks is %d", tasks, res.Tasks)
	case res.Gpus > 0:
		res.Tasks = uint32(tasks)
	case res.GpusPerNode > 0:
		res.TasksPerNode = uint32(tasks)
	case res.Tasks > 0:
		res.Gpus = (res.Tasks-1)/tasksPerGPU + 1
	default:
		return errors.New("--ntasks-per-gpu needs --ntasks, --gpus or --gres")
	}
	if res.Gpus > 0 && res.GpusPerNode == 0 && res.Tasks%tasksPerGPU == 0 {
		res.TasksPerGpu = tasksPerGPU
	}
	return nil
}

// fitNodesToTasks lowers the number of nodes if some would get no task, and warns of it.
func fitNodesToTasks(res *rpc.Resources) (warnings []string) {
	if res.Tasks == 0 || res.MinNodes <= res.Tasks {
		return nil
	}
	warning := fmt.Sprintf("can't run %d processes on %d nodes, setting nnodes to %[1]d", res.Tasks, res.MinNodes)
	res.MinNodes, res.MaxNodes = res.Tasks, 0
	return []string{warning}
}

func checkNodeList(res *rpc.Resources) error {
	required, err := hostlist.Expand(res.RequiredNodes)
	if err != nil {
		return err
	}
	slices.Sort(required)
	named, allowed := len(slices.Compact(required)), int(max(res.MinNodes, res.MaxNodes))
	choosesFromList := res.SegmentNodes > 0 && len(res.RequiredNodeTasks) == 0
	if allowed > 0 && named > allowed && !choosesFromList {
		return &NodeListError{Named: named, Allowed: allowed}
	}
	return nil
}
