package launch

import (
	"math"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/agent/cgroup"
	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/usage"
)

// Usage returns what the script has used.
func (s *Script) Usage() *rpc.Usage { return Usage(s.Cgroup, 0, []uint32{0}, proc.Trees{s.Tree}) }

// Usage returns what the tasks with these ranks have used, on the node with this index among their step's.
func Usage(group *cgroup.Group, node int, ranks []uint32, trees proc.Trees) *rpc.Usage {
	used := trees.Usage()
	var user, system time.Duration
	for _, own := range used {
		user, system = user+own.User, system+own.System
	}
	// Unlike the processes, a cgroup counts every orphan.
	if inUser, inSystem, counted := group.Times(); counted {
		user, system = inUser, inSystem
	}
	if len(used) == 1 {
		used[0].User, used[0].System = user, system
	}
	tasks := make([]*rpc.Usage, len(used))
	for i, own := range used {
		tasks[i] = usage.OfTask(ranks[i], uint32(node), metricsOf(own))
	}
	sum := usage.Sum(tasks...)
	sum.UserTime, sum.SystemTime = durationpb.New(user), durationpb.New(system)

	// The tasks may share memory, or peak at different times. A cgroup's peak has neither fault, but includes cached files.
	memory, _ := usage.Of(sum, rpc.Metric_METRIC_MEMORY)
	sum.PeakMemoryBytes = memory.Total
	if peak, counted := group.PeakMemory(); counted {
		sum.PeakMemoryBytes = min(memory.Total, max(peak, memory.GetMax()))
	}
	sum.TotalMemoryBytes = sum.PeakMemoryBytes
	return sum
}

func metricsOf(used proc.Usage) map[rpc.Metric]uint64 {
	values := map[rpc.Metric]uint64{
		rpc.Metric_METRIC_CPU_TIME:       uint64((used.User + used.System).Milliseconds()),
		rpc.Metric_METRIC_MEMORY:         used.Memory,
		rpc.Metric_METRIC_VIRTUAL_MEMORY: used.Virtual,
		rpc.Metric_METRIC_MAJOR_FAULTS:   used.MajorFaults,
		rpc.Metric_METRIC_READ:           used.Read,
		rpc.Metric_METRIC_WRITTEN:        used.Written,
	}
	if gpu := used.GPU; gpu.Samples > 0 {
		values[rpc.Metric_METRIC_GPU_USE] = uint64(math.Round(gpu.Percents / float64(gpu.Samples)))
		values[rpc.Metric_METRIC_GPU_MEMORY] = gpu.PeakMemory
	}
	return values
}
