package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/rpc/taskset"
)

// jobReport is what why prints of a job. Its text is safe for a terminal.
type jobReport struct {
	JobID     uint64          `json:"job_id"`
	Name      string          `json:"name"`
	User      string          `json:"user"`
	State     string          `json:"state"`
	Reason    string          `json:"reason"`
	Sentences []string        `json:"sentences"`
	StartTime time.Time       `json:"start_time,omitzero"`
	Nodes     string          `json:"nodes"`
	Attempts  []attemptReport `json:"attempts"`
	Requeues  []requeueReport `json:"requeues"`
	Events    []eventReport   `json:"events"`

	label string
}

type attemptReport struct {
	Number    uint32    `json:"number"`
	Nodes     string    `json:"nodes"`
	StartTime time.Time `json:"start_time"`
	EndTime   time.Time `json:"end_time,omitzero"`
	Outcome   string    `json:"outcome"`
	Cause     string    `json:"cause"`
	Detail    string    `json:"detail"`
}

type requeueReport struct {
	Cause string  `json:"cause"`
	Count uint32  `json:"count"`
	Limit *uint32 `json:"limit"` // null for none
}

type eventReport struct {
	Time   time.Time `json:"time"`
	Kind   string    `json:"kind"`
	Actor  string    `json:"actor"`
	Detail string    `json:"detail"`
}

func whyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why [JOB[.STEP]]",
		Short: "Say why a job waits or how it ended, or why nodes are idle",
		Long:  "Say why a job waits or how it ended, or on which cores and GPUs the tasks of a step run. With --node, say\nwhy those nodes are not full; with no argument, why each node that runs no job is idle.",
		Args:  cobra.MaximumNArgs(1),
	}
	nodes := cmd.Flags().StringArray("node", nil, "explain these `NODES`, such as node[1-4]")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = withClient(func(cmd *cobra.Command, cluster *client.Client, args []string) error {
		if len(args) == 0 {
			return whyNodes(cmd.Context(), cluster, strings.Join(*nodes, ","), *asJSON, cmd.OutOrStdout())
		}
		if len(*nodes) > 0 {
			return errors.New("give either a job or --node, not both")
		}
		if job, step, ofStep := strings.Cut(args[0], "."); ofStep {
			return whyStep(cmd.Context(), cluster, job, step, *asJSON, cmd.OutOrStdout())
		}
		return whyJob(cmd.Context(), cluster, args[0], *asJSON, cmd.OutOrStdout())
	})
	return cmd
}

func whyJob(ctx context.Context, cluster *client.Client, id string, asJSON bool, out io.Writer) error {
	ref, err := notation.ParseJob(id)
	if err != nil {
		return fmt.Errorf("%q is not a job id, such as 7 or 7_3; for a node, use --node", id)
	}
	response, err := cluster.ExplainJob(ctx, &rpc.ExplainJobRequest{Job: ref})
	if err != nil {
		return err
	}
	report := newJobReport(response.Job, response.Explanation)
	if asJSON {
		return printJSON(out, report)
	}
	return report.print(out)
}

// localTime converts a time of the API. An unset one gives the zero time.
func localTime(t *timestamppb.Timestamp) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.AsTime().Local()
}

func printable(sentences []string) []string {
	safe := make([]string, len(sentences))
	for i, sentence := range sentences {
		safe[i] = console.Printable(sentence)
	}
	return safe
}

func newJobReport(job *rpc.Job, explanation *rpc.JobExplanation) *jobReport {
	r := &jobReport{
		JobID: job.Id, Name: console.Printable(job.Spec.GetName()), User: console.Printable(job.Owner.GetName()),
		State: job.State.Name(), Reason: job.Reason.Name(), Sentences: printable(explanation.GetSentences()),
		StartTime: localTime(job.StartTime), Nodes: cmp.Or(job.Nodes, job.PlannedNodes), Attempts: []attemptReport{},
		label: fmt.Sprint(job.Id),
	}
	if job.State != rpc.JobState_JOB_STATE_PENDING {
		r.Sentences = append(printable(view.DescribeProgress(job)), r.Sentences...)
	}
	if array := job.Array; array != nil && taskset.Count(array.Tasks) == 1 {
		r.label = fmt.Sprintf("%d_%s", array.JobId, taskset.Format(array.Tasks))
	} else if array != nil {
		r.label = fmt.Sprintf("%d_[%.60s]", array.JobId, taskset.Format(array.Tasks))
	}
	for _, attempt := range job.Attempts {
		r.Attempts = append(r.Attempts, newAttemptReport(attempt))
	}
	for _, counter := range job.Requeues {
		requeue := requeueReport{Cause: counter.Cause.Name(), Count: counter.Count}
		if !counter.Limit.GetUnlimited() {
			requeue.Limit = new(counter.Limit.GetCount())
		}
		r.Requeues = append(r.Requeues, requeue)
	}
	for _, event := range job.Events {
		r.Events = append(r.Events, eventReport{localTime(event.Time), event.Kind.Name(), console.Printable(event.Actor), console.Printable(event.Detail)})
	}
	return r
}

func newAttemptReport(attempt *rpc.Attempt) attemptReport {
	names := make([]string, len(attempt.Allocations))
	for i, allocation := range attempt.Allocations {
		names[i] = allocation.Node
	}
	r := attemptReport{
		Number: attempt.Number, Nodes: hostlist.Compress(names), StartTime: localTime(attempt.StartTime), EndTime: localTime(attempt.EndTime),
		Outcome: cmp.Or(attempt.Outcome, rpc.JobState_JOB_STATE_RUNNING).Name(), Detail: console.Printable(attempt.Detail),
	}
	if attempt.Cause != rpc.RequeueCause_REQUEUE_CAUSE_UNSPECIFIED {
		r.Cause = attempt.Cause.Name()
	}
	return r
}

func (r *jobReport) print(out io.Writer) error {
	state := r.State
	if r.Reason != rpc.JobReason_JOB_REASON_UNSPECIFIED.Name() {
		state += " (" + r.Reason + ")"
	}
	fmt.Fprintf(out, "Job %s (%s) of %s is %s.\n", r.label, r.Name, r.User, state)
	for _, sentence := range r.Sentences {
		fmt.Fprintln(out, " ", sentence)
	}
	if r.State == rpc.JobState_JOB_STATE_PENDING.Name() && len(r.Attempts) == 0 {
		return nil
	}

	table := newTable(out)
	if len(r.Attempts) > 0 {
		fmt.Fprintln(table, "\nATTEMPT\tNODES\tSTART\tOUTCOME\tCAUSE\tDETAIL")
	}
	for _, a := range r.Attempts {
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%s\t%s\n", a.Number, a.Nodes, a.StartTime.Format(time.DateTime), a.Outcome, cmp.Or(a.Cause, "-"), cmp.Or(a.Detail, "-"))
	}
	fmt.Fprintln(table, "\nREQUEUES FOR\tCOUNT\tLIMIT")
	for _, requeue := range r.Requeues {
		limit := "unlimited"
		if requeue.Limit != nil {
			limit = fmt.Sprint(*requeue.Limit)
		}
		fmt.Fprintf(table, "%s\t%d\t%s\n", requeue.Cause, requeue.Count, limit)
	}
	fmt.Fprintln(table, "\nTIME\tEVENT\tBY\tDETAIL")
	for _, e := range r.Events {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", e.Time.Format(time.DateTime), e.Kind, cmp.Or(e.Actor, "-"), cmp.Or(e.Detail, "-"))
	}
	return table.Flush()
}
