package request

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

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
