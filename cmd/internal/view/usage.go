package view

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/usage"
)

// CPUTime sums the CPU time of some steps.
func CPUTime(steps []Step) (user, system time.Duration) {
	for _, step := range steps {
		user, system = user+step.GetUsage().GetUserTime().AsDuration(), system+step.GetUsage().GetSystemTime().AsDuration()
	}
	return user, system
}

// MemoryUsed returns the most bytes that the run held over all its nodes: the script's peak, or if that is more, the peaks of
// the steps that ran side by side. It is an estimate if some step of cluster version 1 is known only by its fullest node.
func (r Run) MemoryUsed() (bytes uint64, estimate bool) {
	type change struct {
		at    time.Time
		bytes int64
	}
	var changes []change
	for _, step := range r.Steps {
		held := step.GetUsage().GetTotalMemoryBytes()
		if nodes := max(step.GetTotals().GetNodes(), 1); held == 0 {
			held = step.GetUsage().GetPeakMemoryBytes() * uint64(nodes)
			estimate = estimate || nodes > 1 && held > 0
		}
		bytes = max(bytes, held)
		if !step.Batch && step.GetEndTime() != nil {
			changes = append(changes, change{step.GetStartTime().AsTime(), int64(held)}, change{step.GetEndTime().AsTime(), -int64(held)})
		}
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.bytes, b.bytes)) })
	var held int64
	for _, c := range changes {
		held += c.bytes
		bytes = max(bytes, uint64(max(held, 0)))
	}
	return bytes, estimate
}

// TaskUsage is what the tasks of one step have used, as sacct and sstat print it.
type TaskUsage struct {
	*rpc.Usage
	// Nodes is the step's host list.
	Nodes string
	// Size writes a number of bytes.
	Size func(uint64) string
}

// UsageField is a column that sacct and sstat share.
type UsageField struct {
	Name  string
	Width int
	Get   func(TaskUsage) string
}

// A statistic is one way to sum up a metric over a step's tasks. Its name is part of the names of fields.
type statistic string

const (
	mean, total              statistic = "Ave", "Tot"
	highest, lowest          statistic = "Max", "Min"
	highestNode, highestTask statistic = "MaxNode", "MaxTask"
	lowestNode, lowestTask   statistic = "MinNode", "MinTask"
)

// UsageTres is a metric by its name in Slurm's lists of resources.
type UsageTres struct {
	Name   string
	Metric rpc.Metric
}

// The metrics of Slurm's TRESUsageIn and TRESUsageOut.
var (
	UsageIn = []UsageTres{
		{"cpu", rpc.Metric_METRIC_CPU_TIME},
		{"fs/disk", rpc.Metric_METRIC_READ},
		{"gres/gpumem", rpc.Metric_METRIC_GPU_MEMORY},
		{"gres/gpuutil", rpc.Metric_METRIC_GPU_USE},
		{"mem", rpc.Metric_METRIC_MEMORY},
		{"pages", rpc.Metric_METRIC_MAJOR_FAULTS},
		{"vmem", rpc.Metric_METRIC_VIRTUAL_MEMORY},
	}
	UsageOut = []UsageTres{{"fs/disk", rpc.Metric_METRIC_WRITTEN}}
)

// UsageFields returns the columns for what tasks have used.
func UsageFields() []UsageField {
	var fields []UsageField
	add := func(name string, width int, metric rpc.Metric, of statistic) {
		fields = append(fields, UsageField{name, width, func(u TaskUsage) string { return u.column(metric, of) }})
	}
	for _, m := range []struct {
		name                 string
		metric               rpc.Metric
		ave, max, node, task int // widths
	}{
		{"RSS", rpc.Metric_METRIC_MEMORY, 10, 10, 10, 10},
		{"VMSize", rpc.Metric_METRIC_VIRTUAL_MEMORY, 10, 10, 14, 14},
		{"Pages", rpc.Metric_METRIC_MAJOR_FAULTS, 10, 8, 12, 14},
		{"DiskRead", rpc.Metric_METRIC_READ, 14, 12, 15, 15},
		{"DiskWrite", rpc.Metric_METRIC_WRITTEN, 14, 12, 16, 16},
	} {
		add("Max"+m.name, m.max, m.metric, highest)
		add("Max"+m.name+"Node", m.node, m.metric, highestNode)
		add("Max"+m.name+"Task", m.task, m.metric, highestTask)
		add("Ave"+m.name, m.ave, m.metric, mean)
	}
	add("MinCPU", 10, rpc.Metric_METRIC_CPU_TIME, lowest)
	add("MinCPUNode", 10, rpc.Metric_METRIC_CPU_TIME, lowestNode)
	add("MinCPUTask", 10, rpc.Metric_METRIC_CPU_TIME, lowestTask)
	for _, direction := range []struct {
		prefix string
		list   []UsageTres
	}{{"TRESUsageIn", UsageIn}, {"TRESUsageOut", UsageOut}} {
		for _, of := range []statistic{mean, highest, highestNode, highestTask, lowest, lowestNode, lowestTask, total} {
			name := direction.prefix + string(of)
			fields = append(fields, UsageField{name, len(name), func(u TaskUsage) string { return u.list(direction.list, of) }})
		}
	}
	return fields
}

// column writes a statistic as a field of its own.
func (u TaskUsage) column(metric rpc.Metric, of statistic) string {
	f, measured := usage.Of(u.Usage, metric)
	isPeak := metric == rpc.Metric_METRIC_MEMORY || metric == rpc.Metric_METRIC_VIRTUAL_MEMORY
	switch {
	case !measured && metric == rpc.Metric_METRIC_MEMORY && of == highest && u.GetPeakMemoryBytes() > 0:
		return u.Size(u.GetPeakMemoryBytes()) // Cluster version 1 has recorded no more.
	case !measured, isPeak && f.Total == 0: // The tasks ended before they could be sampled.
		return ""
	case metric == rpc.Metric_METRIC_READ || metric == rpc.Metric_METRIC_WRITTEN:
		return u.write(f, of, u.Size)
	}
	return u.write(f, of, u.notation(metric))
}

// list writes a statistic of several metrics, as in cpu=00:01:00,mem=1024K.
func (u TaskUsage) list(resources []UsageTres, of statistic) string {
	var items []string
	for _, r := range resources {
		if f, measured := usage.Of(u.Usage, r.Metric); measured {
			items = append(items, r.Name+"="+u.write(f, of, u.notation(r.Metric)))
		}
	}
	return strings.Join(items, ",")
}

func (u TaskUsage) notation(metric rpc.Metric) func(uint64) string {
	switch metric {
	case rpc.Metric_METRIC_CPU_TIME:
		return func(ms uint64) string { return notation.Long(time.Duration(ms) * time.Millisecond) }
	case rpc.Metric_METRIC_MEMORY, rpc.Metric_METRIC_VIRTUAL_MEMORY, rpc.Metric_METRIC_GPU_MEMORY:
		return u.Size
	default:
		return func(n uint64) string { return strconv.FormatUint(n, 10) }
	}
}

func (u TaskUsage) write(f usage.Figure, of statistic, value func(uint64) string) string {
	switch of {
	case mean:
		return value(f.Mean)
	case highest:
		return value(f.GetMax())
	case lowest:
		return value(f.GetMin())
	case highestNode:
		return u.node(f.GetMaxNode())
	case lowestNode:
		return u.node(f.GetMinNode())
	case highestTask:
		return fmt.Sprint(f.GetMaxTask())
	case lowestTask:
		return fmt.Sprint(f.GetMinTask())
	default:
		return value(f.Total)
	}
}

func (u TaskUsage) node(index uint32) string {
	if names, err := hostlist.Expand(u.Nodes); err == nil && int(index) < len(names) {
		return names[index]
	}
	return ""
}

// TaskUsageJSON is what a step's tasks have used in sstat --json, by metric.
type TaskUsageJSON map[string]FigureJSON

// FigureJSON is one metric over a step's tasks.
type FigureJSON struct {
	Total   uint64 `json:"total"`
	Mean    uint64 `json:"mean"`
	Max     uint64 `json:"max"`
	MaxTask uint32 `json:"max_task"`
	MaxNode string `json:"max_node"`
	Min     uint64 `json:"min"`
}

// metricNames has each metric's name in JSON.
var metricNames = [...]string{
	rpc.Metric_METRIC_CPU_TIME: "cpu_milliseconds", rpc.Metric_METRIC_MAJOR_FAULTS: "major_faults",
	rpc.Metric_METRIC_MEMORY: "memory_bytes", rpc.Metric_METRIC_VIRTUAL_MEMORY: "virtual_memory_bytes",
	rpc.Metric_METRIC_READ: "read_bytes", rpc.Metric_METRIC_WRITTEN: "written_bytes",
	rpc.Metric_METRIC_GPU_USE: "gpu_percent", rpc.Metric_METRIC_GPU_MEMORY: "gpu_memory_bytes",
}

// MetricName returns a metric's name in JSON.
func MetricName(metric rpc.Metric) string { return metricNames[metric] }

// JSON returns the metrics that were measured.
func (u TaskUsage) JSON() TaskUsageJSON {
	all := TaskUsageJSON{}
	for _, r := range slices.Concat(UsageIn, UsageOut) {
		if f, measured := usage.Of(u.Usage, r.Metric); measured {
			all[MetricName(r.Metric)] = FigureJSON{f.Total, f.Mean, f.GetMax(), f.GetMaxTask(), u.node(f.GetMaxNode()), f.GetMin()}
		}
	}
	return all
}
