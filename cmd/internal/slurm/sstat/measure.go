package sstat

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/slurm/allocation"
	"github.com/quorate/quorate/cmd/internal/table"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/rpc/peer"
)

// script is the name of the script among the steps.
const script = "batch"

// row is one step, summed over its nodes.
type row struct {
	JobID      uint64   `json:"job_id"`
	Step       string   `json:"step"`
	Nodes      []string `json:"nodes"`
	Tasks      uint32   `json:"tasks"`
	CPUSeconds float64  `json:"cpu_seconds"`
	PeakMemory uint64   `json:"peak_memory_bytes"` // on any one node
	PeakNode   string   `json:"peak_memory_node"`
	allMemory  uint64   // the sum of the nodes' peaks
}

// measure asks each of a job's nodes. The script comes first, and then the steps in order.
func measure(ctx context.Context, cluster *client.Client, job *rpc.Job) ([]row, error) {
	nodes, replies, err := allocation.AskNodes(ctx, cluster, job, func(ctx context.Context, node peer.StepServiceClient) (*peer.MeasureResponse, error) {
		return node.Measure(ctx, &peer.MeasureRequest{})
	})
	if err != nil {
		return nil, fmt.Errorf("job %d: %w", job.GetId(), err)
	}

	steps := map[int64]row{}
	for i, reply := range replies {
		for _, m := range reply.GetMeasurements() {
			number, name := int64(-1), script
			if m.Step != nil {
				number, name = int64(m.GetStep()), fmt.Sprint(m.GetStep())
			}
			r := steps[number]
			r.JobID, r.Step = job.GetId(), name
			r.add(nodes[i].Name, m)
			steps[number] = r
		}
	}
	var rows []row
	for _, number := range slices.Sorted(maps.Keys(steps)) {
		rows = append(rows, steps[number])
	}
	return rows, nil
}

func (r *row) add(node string, m *peer.Measurement) {
	usage := m.GetUsage()
	r.Nodes, r.Tasks = append(r.Nodes, node), r.Tasks+m.GetTasks()
	r.CPUSeconds += (usage.GetUserTime().AsDuration() + usage.GetSystemTime().AsDuration()).Seconds()
	r.allMemory += usage.GetPeakMemoryBytes()
	if usage.GetPeakMemoryBytes() > r.PeakMemory {
		r.PeakMemory, r.PeakNode = usage.GetPeakMemoryBytes(), node
	}
}

// unmeasured are the fields of Slurm's that scripts ask for, and for which nothing is collected.
const unmeasured = `AveCPUFreq:10 AveDiskRead:12 AveDiskWrite:12 AvePages:10 AveVMSize:10 ConsumedEnergy:14 MaxDiskRead:12
	MaxDiskWrite:12 MaxPages:8 MaxRSSTask:10 MaxVMSize:10 MaxVMSizeNode:14 MinCPU:10 MinCPUNode:10`

func (s *command) fields() table.Set[row] {
	size := func(bytes uint64) string {
		if s.bytes {
			return strconv.FormatUint(bytes, 10)
		}
		return strconv.FormatUint((bytes+1023)/1024, 10) + "K"
	}
	clock := func(seconds float64) string { return notation.Long(time.Duration(seconds) * time.Second) }
	return table.Set[row]{Noun: "step", Fields: append([]table.Field[row]{
		table.Column("JobID", -12, func(r row) string { return fmt.Sprintf("%d.%s", r.JobID, r.Step) }),
		table.Column("NTasks", 8, func(r row) string { return fmt.Sprint(r.Tasks) }),
		table.Column("Nodelist", 20, func(r row) string { return hostlist.Compress(r.Nodes) }),
		table.Column("MaxRSS", 10, func(r row) string { return size(r.PeakMemory) }),
		table.Column("MaxRSSNode", 10, func(r row) string { return r.PeakNode }),
		table.Column("AveRSS", 10, func(r row) string { return size(r.allMemory / uint64(max(r.Tasks, 1))) }),
		table.Column("AveCPU", 10, func(r row) string { return clock(r.CPUSeconds / float64(max(r.Tasks, 1))) }),
		table.Column("TotalCPU", 10, func(r row) string { return clock(r.CPUSeconds) }),
	}, table.Blanks[row](unmeasured)...)}
}
