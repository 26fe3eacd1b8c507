package usage

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/rpc"
)

// metrics is the length of a full list of totals.
const metrics = int(rpc.Metric_METRIC_GPU_MEMORY)

// OfTask returns the usage of one task, on the node with this index among its step's. Its fields for whole nodes are unset.
func OfTask(rank, node uint32, values map[rpc.Metric]uint64) *rpc.Usage {
	u := &rpc.Usage{Tasks: 1}
	for metric := rpc.Metric(1); len(u.Totals) < metrics; metric++ {
		value, measured := values[metric]
		if !measured {
			break
		}
		u.Totals = append(u.Totals, value)
		u.Extremes = append(u.Extremes, &rpc.Extremes{Max: value, MaxTask: rank, MaxNode: node, Min: value, MinTask: rank, MinNode: node})
	}
	return u
}

// Figure is one metric over the tasks of a step.
type Figure struct {
	*rpc.Extremes
	Total, Mean uint64
}

// Of returns a metric, unless it was not measured.
func Of(u *rpc.Usage, metric rpc.Metric) (f Figure, measured bool) {
	i := int(metric) - 1
	if u.GetTasks() == 0 || i < 0 || i >= len(u.GetTotals()) {
		return Figure{}, false
	}
	f.Total = u.GetTotals()[i]
	f.Mean, f.Extremes = f.Total/uint64(u.GetTasks()), &rpc.Extremes{Max: f.Total, Min: f.Total}
	if i < len(u.GetExtremes()) {
		f.Extremes = u.GetExtremes()[i]
	}
	return f, true
}

// Sum joins the usage of different tasks or nodes of one step. Of tasks with equal values, it names the lowest rank.
func Sum(parts ...*rpc.Usage) *rpc.Usage {
	sum := &rpc.Usage{}
	var user, system time.Duration
	for _, part := range parts {
		user, system = user+part.GetUserTime().AsDuration(), system+part.GetSystemTime().AsDuration()
		sum.PeakMemoryBytes = max(sum.PeakMemoryBytes, part.GetPeakMemoryBytes())
		sum.TotalMemoryBytes += max(part.GetTotalMemoryBytes(), part.GetPeakMemoryBytes())
		sum.Tasks += part.GetTasks()
		for i := range metrics {
			f, measured := Of(part, rpc.Metric(i+1))
			if !measured {
				break
			}
			if i == len(sum.Totals) {
				first := &rpc.Extremes{Max: f.GetMax(), MaxTask: f.GetMaxTask(), MaxNode: f.GetMaxNode(), Min: f.GetMin(), MinTask: f.GetMinTask(), MinNode: f.GetMinNode()}
				sum.Totals, sum.Extremes = append(sum.Totals, 0), append(sum.Extremes, first)
			}
			sum.Totals[i] += f.Total
			widen(sum.Extremes[i], f.Extremes)
		}
	}
	sum.UserTime, sum.SystemTime = durationpb.New(user), durationpb.New(system)
	if sum.Tasks == 1 && (len(sum.Extremes) == 0 || sum.Extremes[0].GetMaxTask() == 0 && sum.Extremes[0].GetMaxNode() == 0) {
		sum.Extremes = nil
	}
	return sum
}

func widen(e, by *rpc.Extremes) {
	if by.GetMax() > e.Max || by.GetMax() == e.Max && by.GetMaxTask() < e.MaxTask {
		e.Max, e.MaxTask, e.MaxNode = by.GetMax(), by.GetMaxTask(), by.GetMaxNode()
	}
	if by.GetMin() < e.Min || by.GetMin() == e.Min && by.GetMinTask() < e.MinTask {
		e.Min, e.MinTask, e.MinNode = by.GetMin(), by.GetMinTask(), by.GetMinNode()
	}
}
