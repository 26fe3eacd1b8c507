package scontrol

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/slurm/allocation"
	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/rpc/peer"
)

// The commands here ask a node what runs on it. For this host, they need no controller.

type listedJob struct {
	JobID uint64 `json:"job_id"`
}

type listedStep struct {
	JobID  uint64 `json:"job_id"`
	StepID string `json:"step_id"`
}

// listedProcess has -1 for the ids of a process that is no task.
type listedProcess struct {
	PID      uint32 `json:"pid"`
	JobID    uint64 `json:"job_id"`
	StepID   string `json:"step_id"`
	LocalID  int64  `json:"local_task_id"`
	GlobalID int64  `json:"global_task_id"`
}

// askNode returns the jobs on the node that the arguments name, or on this host if there are none.
func (s *command) askNode(ctx context.Context, args []string, request *peer.ListProcessesRequest) ([]*peer.JobProcesses, error) {
	if len(args) > 1 {
		return nil, fmt.Errorf("name at most one node, and not %s", strings.Join(args, " and "))
	}
	cluster, err := allocation.Connect(ctx, s.Console)
	if err != nil {
		return nil, err
	}
	var node peer.Node
	if len(args) == 1 {
		node, err = findNode(ctx, cluster, args[0])
		if err != nil {
			return nil, s.CallFailed("scontrol: error: ", err)
		}
	}
	steps := peer.NewStepServiceClient(cluster.Connection())
	response, err := steps.ListProcesses(peer.ToNode(ctx, node, 0), request)
	if len(args) == 0 && status.Code(err) == codes.FailedPrecondition {
		// The socket may be that of a controller, which shares its host with an agent.
		if own, notFound := findNode(ctx, cluster, s.ownNodeName()); notFound == nil {
			node = own
			response, err = steps.ListProcesses(peer.ToNode(ctx, node, 0), request)
		}
	}
	return response.GetJobs(), s.CallFailed("scontrol: error: ", allocation.Refusal(cmp.Or(node.Name, "this host"), err))
}

// ownNodeName returns the name that this host has if it is a node.
func (s *command) ownNodeName() string {
	host, _ := os.Hostname() // Without it, no node is found.
	short, _, _ := strings.Cut(host, ".")
	return cmp.Or(s.Getenv("SLURMD_NODENAME"), short)
}

func findNode(ctx context.Context, cluster *client.Client, name string) (node peer.Node, err error) {
	for listed, err := range cluster.Nodes(ctx, &rpc.ListNodesRequest{Nodes: name}) {
		if err != nil {
			return peer.Node{}, err
		}
		node = peer.Node{Name: listed.GetName(), Address: listed.GetAgent().GetAddress()}
	}
	if node.Name != name || node.Address == "" {
		return peer.Node{}, fmt.Errorf("%s is not a node that can be asked from here", name)
	}
	return node, nil
}

// localEnvelope names the cluster only if the environment does, since no controller is asked.
func (s *command) localEnvelope() slurmjson.Envelope {
	return s.json.Envelope(s.Getenv("SLURM_CLUSTER_NAME"))
}

func stepID(step *peer.StepProcesses) string {
	if step.Step == nil {
		return "batch"
	}
	return fmt.Sprint(step.GetStep())
}

const noJobs = "No job steps exist on this node."

func (s *command) listJobs(ctx context.Context, args []string) error {
	jobs, err := s.askNode(ctx, args, &peer.ListProcessesRequest{OmitProcesses: true})
	if err != nil {
		return err
	}
	var rows []listedJob
	for _, job := range jobs {
		rows = append(rows, listedJob{job.GetJobId()})
	}
	if s.json.Wanted() {
		return s.json.Write(&struct {
			Jobs []listedJob `json:"jobs"`
			slurmjson.Envelope
		}{rows, s.localEnvelope()})
	}
	if len(rows) == 0 {
		return console.Exit(1, noJobs)
	}
	fmt.Fprintln(s.Out, "JOBID")
	for _, row := range rows {
		fmt.Fprintf(s.Out, "%-8d\n", row.JobID)
	}
	return nil
}

func (s *command) listSteps(ctx context.Context, args []string) error {
	jobs, err := s.askNode(ctx, args, &peer.ListProcessesRequest{OmitProcesses: true})
	if err != nil {
		return err
	}
	var rows []listedStep
	for _, job := range jobs {
		for _, step := range job.GetSteps() {
			rows = append(rows, listedStep{job.GetJobId(), stepID(step)})
		}
	}
	if s.json.Wanted() {
		return s.json.Write(&struct {
			Steps []listedStep `json:"steps"`
			slurmjson.Envelope
		}{rows, s.localEnvelope()})
	}
	if len(rows) == 0 {
		return console.Exit(1, noJobs)
	}
	fmt.Fprintln(s.Out, "JOBID    STEPID")
	for _, row := range rows {
		fmt.Fprintf(s.Out, "%-8d %-8s\n", row.JobID, row.StepID)
	}
	return nil
}

func (s *command) listProcesses(ctx context.Context, args []string) error {
	name := "*"
	if len(args) > 0 {
		name, args = args[0], args[1:]
	}
	id, step, oneStep := strings.Cut(name, ".")
	number, err := strconv.ParseUint(id, 10, 64)
	if name != "*" && err != nil {
		return fmt.Errorf("%.40q is not *, JOB or JOB.STEP, where JOB is a job's own id, as in $SLURM_JOB_ID", name)
	}
	jobs, err := s.askNode(ctx, args, &peer.ListProcessesRequest{})
	if err != nil {
		return err
	}
	rows := slices.DeleteFunc(processRows(jobs), func(row listedProcess) bool {
		return name != "*" && (row.JobID != number || oneStep && row.StepID != step)
	})
	if s.json.Wanted() {
		return s.json.Write(&struct {
			PIDs []listedProcess `json:"pids"`
			slurmjson.Envelope
		}{rows, s.localEnvelope()})
	}
	const format = "%-8v %-8v %-8s %-7s %-8s\n"
	fmt.Fprintf(s.Out, format, "PID", "JOBID", "STEPID", "LOCALID", "GLOBALID")
	for _, row := range rows {
		fmt.Fprintf(s.Out, format, row.PID, row.JobID, row.StepID, taskID(row.LocalID), taskID(row.GlobalID))
	}
	place := "this node"
	if len(args) > 0 {
		place = "node " + args[0]
	}
	switch {
	case len(rows) > 0:
		return nil
	case oneStep:
		return console.Exit(1, fmt.Sprintf("StepId=%s does not exist on %s.", name, place))
	case name != "*":
		return console.Exit(1, fmt.Sprintf("There are no steps for job %s on %s.", name, place))
	}
	return console.Exit(1, noJobs)
}

func taskID(id int64) string {
	if id < 0 {
		return "-"
	}
	return fmt.Sprint(id)
}

func processRows(jobs []*peer.JobProcesses) (rows []listedProcess) {
	for _, job := range jobs {
		for _, step := range job.GetSteps() {
			for _, process := range step.GetProcesses() {
				row := listedProcess{PID: process.GetPid(), JobID: job.GetJobId(), StepID: stepID(step), LocalID: -1, GlobalID: -1}
				if process.Rank != nil {
					row.LocalID, row.GlobalID = int64(process.GetLocalRank()), int64(process.GetRank())
				}
				rows = append(rows, row)
			}
		}
	}
	return rows
}

func (s *command) pidInfo(ctx context.Context, args []string) error {
	pid, err := strconv.ParseUint(strings.Join(args, " "), 10, 32)
	if err != nil {
		return errors.New("the form is: scontrol pidinfo PID")
	}
	jobs, err := s.askNode(ctx, nil, &peer.ListProcessesRequest{})
	if err != nil {
		return err
	}
	rows := processRows(jobs)
	found := slices.IndexFunc(rows, func(row listedProcess) bool { return row.PID == uint32(pid) })
	if found < 0 {
		return console.Exit(1, "Failed to locate job for requested pid")
	}
	job := jobs[slices.IndexFunc(jobs, func(job *peer.JobProcesses) bool { return job.GetJobId() == rows[found].JobID })]
	if job.GetEndTime() == nil {
		fmt.Fprintf(s.Out, "Slurm JobId=%d has no time limit\n", job.GetJobId())
		return nil
	}
	end := job.GetEndTime().AsTime().Local()
	fmt.Fprintf(s.Out, "Slurm JobId=%d ends at %s\n", job.GetJobId(), end.Format("Mon Jan 02 15:04:05 2006"))
	fmt.Fprintf(s.Out, "Job remaining time is %d seconds\n", max(time.Until(end), 0)/time.Second)
	return nil
}
