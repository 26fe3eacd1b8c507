package ops

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/rpc/taskset"
)

// changeReport is one line of events. Its text is safe for a terminal.
type changeReport struct {
	Cursor string            `json:"cursor"`
	Time   time.Time         `json:"time"`
	Job    *jobChangeReport  `json:"job,omitempty"`
	Node   *nodeChangeReport `json:"node,omitempty"`
}

type jobChangeReport struct {
	JobID      uint64  `json:"job_id"`
	ArrayID    uint64  `json:"array_id,omitzero"`
	Tasks      string  `json:"tasks,omitzero"`
	Name       string  `json:"name"`
	User       string  `json:"user"`
	Kind       string  `json:"kind"`
	State      string  `json:"state"`
	Actor      string  `json:"actor"`
	Detail     string  `json:"detail"`
	ExitCode   *uint32 `json:"exit_code,omitempty"`
	ExitSignal *uint32 `json:"exit_signal,omitempty"`
}

type nodeChangeReport struct {
	Name       string `json:"name"`
	Responding bool   `json:"responding"`
	Drained    bool   `json:"drained"`
	Down       bool   `json:"down"`
	Actor      string `json:"actor"`
	Reason     string `json:"reason"`
	Power      string `json:"power,omitempty"`
	Deleted    bool   `json:"deleted,omitempty"`
}

func eventsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "events",
		Short: "Print the events of jobs and nodes, oldest first",
		Long:  "Print the latest 100,000 events of jobs and nodes, oldest first. With --follow, go on through any\nfailover, missing none and printing none twice.",
		Args:  cobra.NoArgs,
	}
	request := new(rpc.WatchRequest)
	follow := cmd.Flags().BoolP("follow", "f", false, "wait for more")
	fresh := cmd.Flags().Bool("new", false, "leave out what has happened so far; implies --follow")
	asJSON := cmd.Flags().Bool("json", false, "print JSON, one object a line")
	jobs := cmd.Flags().StringSlice("job", nil, "only those of the jobs or arrays with these `IDS`")
	cmd.Flags().StringSliceVar(&request.Users, "user", nil, "only those of the jobs of the users with these `NAMES`")
	cmd.Flags().StringVar(&request.Cursor, "after", "", "only those after this `CURSOR`, which --json gives")
	cmd.MarkFlagsMutuallyExclusive("new", "after")
	cmd.RunE = withClient(func(cmd *cobra.Command, cluster *client.Client, _ []string) error {
		request.FromOldest, request.StopAtEnd = !*fresh, !*follow && !*fresh
		for _, text := range *jobs {
			id, err := strconv.ParseUint(text, 10, 64)
			if err != nil {
				return fmt.Errorf("--job: %q is not the id of a job or of a whole array", text)
			}
			request.JobIds = append(request.JobIds, id)
		}
		lines := json.NewEncoder(cmd.OutOrStdout())
		for event, err := range cluster.Events(cmd.Context(), request) {
			switch {
			case err != nil:
			case *asJSON:
				err = lines.Encode(newChangeReport(event))
			default:
				err = newChangeReport(event).print(cmd.OutOrStdout())
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return cmd
}

func newChangeReport(event *rpc.Event) changeReport {
	r := changeReport{Cursor: event.Cursor, Time: localTime(event.Time)}
	if job := event.GetJob(); job != nil {
		r.Job = &jobChangeReport{
			JobID: job.JobId, ArrayID: job.ArrayId, Tasks: taskset.Format(job.Tasks), Name: console.Printable(job.Name),
			User: console.Printable(job.User), Kind: job.Kind.Name(), State: job.State.Name(),
			Actor: console.Printable(job.Actor), Detail: console.Printable(job.Detail),
		}
		if job.Kind == rpc.JobEventKind_JOB_EVENT_KIND_FINISHED {
			r.Job.ExitCode, r.Job.ExitSignal = &job.ExitCode, &job.ExitSignal
		}
	}
	if node := event.GetNode(); node != nil {
		mark := cmp.Or(node.Down, node.Drain)
		r.Node = &nodeChangeReport{
			Name: node.Name, Responding: node.Responding, Drained: node.Drain != nil, Down: node.Down != nil,
			Actor: console.Printable(mark.GetActor()), Reason: console.Printable(mark.GetReason()), Deleted: node.Deleted,
		}
		if node.PowerStage != rpc.PowerStage_POWER_STAGE_UNSPECIFIED {
			r.Node.Power = strings.ToLower(strings.TrimPrefix(node.PowerStage.String(), "POWER_STAGE_"))
		}
	}
	return r
}

func (r changeReport) print(out io.Writer) error {
	var line, actor, detail string
	switch {
	case r.Job != nil:
		line = fmt.Sprintf("job %s (%s) of %s is %s: %s", r.Job.label(), r.Job.Name, r.Job.User, r.Job.State, r.Job.Kind)
		actor, detail = r.Job.Actor, r.Job.Detail
	case r.Node != nil:
		line = fmt.Sprintf("node %s is %s", r.Node.Name, r.Node.condition())
		actor, detail = r.Node.Actor, r.Node.Reason
	default: // a kind of event from a later release
		return nil
	}
	if actor != "" {
		line += " by " + actor
	}
	if detail != "" {
		line += ": " + detail
	}
	_, err := fmt.Fprintln(out, r.Time.Format(time.DateTime), line)
	return err
}

func (j *jobChangeReport) label() string {
	if j.ArrayID == 0 {
		return fmt.Sprint(j.JobID)
	}
	if _, err := strconv.Atoi(j.Tasks); err == nil {
		return fmt.Sprintf("%d_%s", j.ArrayID, j.Tasks)
	}
	return fmt.Sprintf("%d_[%.60s]", j.ArrayID, j.Tasks)
}

func (n *nodeChangeReport) condition() string {
	word := "responding"
	switch {
	case n.Deleted:
		return "deleted"
	case n.Power != "":
		word = strings.ReplaceAll(n.Power, "_", " ")
	case !n.Responding:
		word = "not responding"
	}
	switch {
	case n.Down:
		return word + ", and set down"
	case n.Drained:
		return word + ", and drained"
	}
	return word
}
