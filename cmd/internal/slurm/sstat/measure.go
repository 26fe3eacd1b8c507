package sstat

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/table"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/usage"
)

// script is the name of the script among the steps.
const script = "batch"

// row is one step, summed over its nodes.
type row struct {
	JobID      uint64             `json:"job_id"`
	Step       string             `json:"step"`
	Nodes      []string           `json:"nodes"`
	Tasks      uint32             `json:"tasks"`
	CPUSeconds float64            `json:"cpu_seconds"`
	PeakMemory uint64             `json:"peak_memory_bytes"` // on any one node
	PeakNode   string             `json:"peak_memory_node"`
	TaskUsage  view.TaskUsageJSON `json:"task_usage"`
	PIDs       []uint32           `json:"pids,omitempty"`
	usage      *rpc.Usage
	byNode     []row // its part on each node
}

// measure asks each of a job's nodes. The script comes first, and then the steps in order.
func measure(ctx context.Context, cluster *client.Client, job *rpc.Job, withPIDs bool) ([]row, error) {
	nodes, replies, err := view.AskNodes(ctx, cluster, job, func(ctx context.Context, node peer.StepServiceClient) (*peer.MeasureResponse, error) {
		return node.Measure(ctx, &peer.MeasureRequest{})
	})
	if err != nil {
		return nil, fmt.Errorf("job %d: %w", job.GetId(), err)
	}
	processes := make([]*peer.ListProcessesResponse, len(nodes))
	if withPIDs {
		_, processes, err = view.AskNodes(ctx, cluster, job, func(ctx context.Context, node peer.StepServiceClient) (*peer.ListProcessesResponse, error) {
			return node.ListProcesses(ctx, &peer.ListProcessesRequest{})
		})
		if err != nil {
			return nil, fmt.Errorf("job %d: %w", job.GetId(), err)
		}
	}

	steps := map[int64]row{}
	for i, reply := range replies {
		for _, m := range reply.GetMeasurements() {
			number, name := int64(-1), script
			if m.Step != nil {
				number, name = int64(m.GetStep()), fmt.Sprint(m.GetStep())
			}
			part := row{JobID: job.GetId(), Step: name, PIDs: pidsOf(processes[i], job.GetId(), m.Step)}
			part.add(nodes[i].Name, proto.CloneOf(m))
			r := steps[number]
			r.JobID, r.Step, r.PIDs, r.byNode = job.GetId(), name, append(r.PIDs, part.PIDs...), append(r.byNode, part.withTaskUsage())
			r.add(nodes[i].Name, m)
			steps[number] = r
		}
	}
	var rows []row
	for _, number := range slices.Sorted(maps.Keys(steps)) {
		rows = append(rows, steps[number].withTaskUsage())
	}
	return rows, nil
}

// pidsOf returns the processes that a node has listed for one step of a job, or for its script if that is nil.
func pidsOf(listed *peer.ListProcessesResponse, id uint64, number *uint32) (pids []uint32) {
	for _, job := range listed.GetJobs() {
		for _, step := range job.GetSteps() {
			if job.GetJobId() == id && (number == nil) == (step.Step == nil) && (number == nil || *number == step.GetStep()) {
				pids = view.Each(step.GetProcesses(), (*peer.JobProcess).GetPid)
			}
		}
	}
	return pids
}

func (r row) withTaskUsage() row {
	r.TaskUsage = view.TaskUsage{Usage: r.usage, Nodes: hostlist.Compress(r.Nodes)}.JSON()
	return r
}

func (r *row) add(node string, m *peer.Measurement) {
	// A node on which the step has ended does not answer for it, so the indexes are made those of r.Nodes.
	for _, extremes := range m.GetUsage().GetExtremes() {
		extremes.MaxNode, extremes.MinNode = uint32(len(r.Nodes)), uint32(len(r.Nodes))
	}
	if m.GetUsage().GetPeakMemoryBytes() > r.PeakMemory {
		r.PeakMemory, r.PeakNode = m.GetUsage().GetPeakMemoryBytes(), node
	}
	r.Nodes, r.Tasks, r.usage = append(r.Nodes, node), r.Tasks+m.GetTasks(), usage.Sum(r.usage, m.GetUsage())
	r.CPUSeconds = (r.usage.GetUserTime().AsDuration() + r.usage.GetSystemTime().AsDuration()).Seconds()
}

// unmeasured are the fields of Slurm's that scripts ask for, and for which nothing is collected.
const unmeasured = `AveCPUFreq:10 ConsumedEnergy:14 ConsumedEnergyRaw:17 Pids:20 ReqCPUFreq:10 ReqCPUFreqGov:13 ReqCPUFreqMax:13
	ReqCPUFreqMin:13`

func (s *command) fields() table.Set[row] {
	size := func(bytes uint64) string {
		if s.bytes || bytes == 0 {
			return strconv.FormatUint(bytes, 10)
		}
		return strconv.FormatUint((bytes+1023)/1024, 10) + "K"
	}
	clock := func(seconds float64) string { return notation.Long(time.Duration(seconds) * time.Second) }
	fields := []table.Field[row]{
		table.Column("JobID", -12, func(r row) string { return fmt.Sprintf("%d.%s", r.JobID, r.Step) }),
		table.Column("NTasks", 8, func(r row) string { return fmt.Sprint(r.Tasks) }),
		table.Column("Nodelist", 20, func(r row) string { return hostlist.Compress(r.Nodes) }),
		table.Column("Pids", 20, func(r row) string {
			return strings.Join(view.Each(r.PIDs, func(pid uint32) string { return fmt.Sprint(pid) }), ",")
		}),
		table.Column("AveCPU", 10, func(r row) string { return clock(r.CPUSeconds / float64(max(r.Tasks, 1))) }),
		table.Column("TotalCPU", 10, func(r row) string { return clock(r.CPUSeconds) }),
	}
	for _, f := range view.UsageFields() {
		fields = append(fields, table.Column(f.Name, f.Width, func(r row) string {
			return f.Get(view.TaskUsage{Usage: r.usage, Nodes: hostlist.Compress(r.Nodes), Size: size})
		}))
	}
	return table.Set[row]{Noun: "step", Fields: append(fields, table.Blanks[row](unmeasured)...)}
}
