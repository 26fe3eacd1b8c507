package ops

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/rpc/cores"
	"github.com/quorate/quorate/rpc/peer"
)

// stepReport is what why prints of a step. Its text is safe for a terminal.
type stepReport struct {
	JobID     uint64       `json:"job_id"`
	Step      uint32       `json:"step"`
	Name      string       `json:"name"`
	State     string       `json:"state"`
	Nodes     string       `json:"nodes"`
	Sentences []string     `json:"sentences"`
	Tasks     []taskReport `json:"tasks"`
}

type taskReport struct {
	Rank        uint32 `json:"rank"`
	Node        string `json:"node"`
	Cores       string `json:"cores"`
	CPUs        string `json:"cpus"`
	NUMANodes   string `json:"numa_nodes"`
	GPUs        string `json:"gpus"`
	SharesCore  bool   `json:"shares_core"`
	FarFromGPUs bool   `json:"far_from_gpus"`
}

// whyStep says where a step's tasks run. The nodes know that while it runs, and its record afterwards.
func whyStep(ctx context.Context, cluster *client.Client, jobID, stepID string, asJSON bool, out io.Writer) error {
	ref, err := notation.ParseJob(jobID)
	number, numberErr := strconv.ParseUint(stepID, 10, 32)
	if err != nil || numberErr != nil {
		return fmt.Errorf("%q is not a step that srun started, such as 7.0 or 7_3.1", jobID+"."+stepID)
	}
	job, step, err := findStep(ctx, cluster, ref, uint32(number))
	if err != nil {
		return err
	}
	placement := step.GetPlacement()
	if step.GetEndTime() == nil {
		if placement, err = livePlacement(ctx, cluster, job, step.GetNumber()); err != nil {
			return fmt.Errorf("ask the step's nodes: %w", err)
		}
		if len(placement.GetTasks()) == 0 { // It may have ended meanwhile.
			if _, step, err = findStep(ctx, cluster, ref, uint32(number)); err != nil {
				return err
			}
			placement = step.GetPlacement()
		}
	}
	report := newStepReport(step, placement)
	if asJSON {
		return printJSON(out, report)
	}
	return report.print(out)
}

// findStep returns a job and one step of its latest attempt that has steps.
func findStep(ctx context.Context, cluster *client.Client, ref *rpc.JobRef, number uint32) (*rpc.Job, *rpc.Step, error) {
	var records []*rpc.JobHistory
	for record, err := range cluster.History(ctx, &rpc.ListHistoryRequest{Filter: &rpc.JobFilter{Jobs: []*rpc.JobRef{ref}}, Steps: true}) {
		if err != nil {
			return nil, nil, err
		}
		records = append(records, record)
	}
	at := slices.IndexFunc(records, func(r *rpc.JobHistory) bool {
		return len(records) == 1 || r.GetJob().GetId() == ref.GetId() && ref.Tasks == nil
	})
	if at < 0 {
		return nil, nil, fmt.Errorf("there is no job %d, or the id stands for several tasks of an array", ref.GetId())
	}
	job, steps := records[at].GetJob(), records[at].GetSteps()
	for _, step := range slices.Backward(steps) {
		if step.GetNumber() == number && step.GetAttempt() == steps[len(steps)-1].GetAttempt() {
			return job, step, nil
		}
	}
	return nil, nil, fmt.Errorf("job %d has no step %d; sacct -j %[1]d lists its steps", job.GetId(), number)
}

func livePlacement(ctx context.Context, cluster *client.Client, job *rpc.Job, number uint32) (*rpc.StepPlacement, error) {
	_, replies, err := view.AskNodes(ctx, cluster, job, func(ctx context.Context, node peer.StepServiceClient) (*peer.MeasureResponse, error) {
		return node.Measure(ctx, &peer.MeasureRequest{})
	})
	var tasks []*rpc.TaskPlacement
	for _, reply := range replies {
		for _, m := range reply.GetMeasurements() {
			if m.Step != nil && m.GetStep() == number {
				tasks = append(tasks, m.GetPlacements()...)
			}
		}
	}
	return cores.SummarizePlacement(tasks), err
}

func newStepReport(step *rpc.Step, placement *rpc.StepPlacement) *stepReport {
	safe := console.Printable
	r := &stepReport{JobID: step.JobId, Step: step.Number, Name: safe(step.Name), State: step.State.Name(), Nodes: safe(step.Nodes), Tasks: []taskReport{}}
	for _, t := range placement.GetTasks() {
		r.Tasks = append(r.Tasks, taskReport{t.Rank, safe(t.Node), safe(t.Cores), safe(t.Cpus), safe(t.NumaNodes), safe(t.Gpus), t.SharesCore, t.FarFromGpus})
	}
	say := func(format string, args ...any) { r.Sentences = append(r.Sentences, fmt.Sprintf(format, args...)) }
	tasks := step.GetTotals().GetTasks()
	if placement == nil {
		say("Where its tasks run is not known: none has started, or its srun did not report that.")
		return r
	}
	if sharing := placement.GetSharingCores(); sharing > 0 {
		say("%d of its %d tasks share a core with another. With --hint=nomultithread and a CPU for each task, each gets its own.", sharing, tasks)
	} else {
		say("No two of its tasks share a core.")
	}
	if far := placement.GetFarFromGpus(); far > 0 {
		say("Its GPUs are far from the CPUs of %d of its %d tasks. With --gres-flags=enforce-binding, a job waits for CPUs near its GPUs.", far, tasks)
	} else if slices.ContainsFunc(r.Tasks, func(t taskReport) bool { return t.GPUs != "" }) {
		say("Every task is near a GPU that it sees.")
	}
	if slices.ContainsFunc(placement.GetTasks(), (*rpc.TaskPlacement).GetUnpinned) {
		say("The kernel does not hold its tasks to these CPUs: their node claims more than its host has, or the site pins nothing.")
	}
	if shown := uint32(len(r.Tasks)); shown < tasks && step.GetEndTime() != nil {
		say("Its record keeps the places of only %d of its tasks; all are shown while a step runs.", shown)
	} else if shown < tasks {
		say("Only %d of its tasks are on nodes that run it now.", shown)
	}
	return r
}

func (r *stepReport) print(out io.Writer) error {
	fmt.Fprintf(out, "Step %d.%d (%s) on %s is %s.\n", r.JobID, r.Step, r.Name, r.Nodes, r.State)
	for _, sentence := range r.Sentences {
		fmt.Fprintln(out, " ", sentence)
	}
	table := newTable(out)
	if len(r.Tasks) > 0 {
		fmt.Fprintln(table, "\nRANK\tNODE\tCORES\tCPUS\tNUMA\tGPUS\tNOTE")
	}
	for _, t := range r.Tasks {
		note := "-"
		switch {
		case t.SharesCore && t.FarFromGPUs:
			note = "shares a core; far from its GPU"
		case t.SharesCore:
			note = "shares a core"
		case t.FarFromGPUs:
			note = "far from its GPU"
		}
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%s\t%s\t%s\n", t.Rank, t.Node, t.Cores, t.CPUs, t.NUMANodes, cmp.Or(t.GPUs, "-"), note)
	}
	return table.Flush()
}
