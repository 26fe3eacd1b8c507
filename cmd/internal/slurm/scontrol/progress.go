package scontrol

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

// This file has the commands about a job's way through the queue: top, wait_job and completing.

func (s *command) top(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return console.Exit(1, "too few arguments for keyword:top")
	}
	return s.changeJobs(ctx, args, "slurm_top_job error: ", func(cluster *client.Client, filter *rpc.JobFilter) (*rpc.JobResults, error) {
		if len(filter.GetJobs()) == 0 {
			return nil, errors.New("top takes the ids of jobs, in the order in which they are to go")
		}
		reply, err := cluster.TopJobs(ctx, &rpc.TopJobsRequest{Jobs: filter.GetJobs()})
		if failure := rpc.FailureOf(err); failure != nil {
			return &rpc.JobResults{Failures: []*rpc.JobFailure{{Job: filter.GetJobs()[0], Failure: failure}}}, nil
		}
		return reply.GetResults(), err
	})
}

func (s *command) waitJob(ctx context.Context, args []string) error {
	if len(args) != 1 {
		return console.Exit(1, "too "+choose(len(args) == 0, "few", "many")+" arguments for keyword:wait_job")
	}
	ref, err := notation.ParseJob(args[0])
	if err != nil {
		return err
	}
	if len(ref.GetTasks()) > 0 {
		return errors.New("wait_job takes a job's own id, which for a task of an array is its SLURM_JOB_ID")
	}
	cluster, err := s.Client(ctx)
	if err != nil {
		return err
	}
	reply, err := cluster.WaitJob(ctx, &rpc.WaitJobRequest{JobId: ref.GetId(), UntilStarted: true, UntilReady: true})
	switch {
	case err != nil:
		return s.CallFailed(fmt.Sprintf("scontrol: Problem running job %d: ", ref.GetId()), err)
	case reply.GetState() != rpc.JobState_JOB_STATE_RUNNING:
		return console.Exit(1, fmt.Sprintf("scontrol: Job %d no longer running", ref.GetId()))
	case !s.quiet:
		s.Notef("Nodes are ready for job %d", ref.GetId())
	}
	return nil
}

func (s *command) completing(ctx context.Context, args []string) (err error) {
	defer func() { err = s.CallFailed("slurm_load_jobs error: ", err) }()
	if len(args) > 0 {
		return console.Exit(1, "too many arguments for keyword:completing")
	}
	ending := &rpc.JobFilter{States: []rpc.JobState{rpc.JobState_JOB_STATE_COMPLETING}}
	jobs, err := view.Jobs(ctx, s.Console, s.style, &rpc.ListJobsRequest{Filter: ending, Details: true})
	if err != nil || len(jobs) == 0 {
		return err
	}
	nodes, err := view.Nodes(ctx, s.Console)
	if err != nil {
		return err
	}
	down := map[string]bool{}
	for _, node := range nodes {
		down[node.GetName()] = slices.Contains(node.States(), "DOWN")
	}
	for _, job := range jobs {
		ended := stopTime(job)
		line := fmt.Sprintf("JobId=%d EndTime=%s CompletingTime=%s ", job.GetId(), s.style.Time(ended, unknown), notation.Long(s.style.Between(ended, nil)))
		if job.GetCompletingNodes() != "" {
			line += "Nodes(COMPLETING)=" + job.GetCompletingNodes() + " "
		}
		names, _ := hostlist.Expand(job.GetNodes()) // The cluster has written it.
		if failed := slices.DeleteFunc(names, func(name string) bool { return !down[name] }); len(failed) > 0 {
			line += "Nodes(DOWN)=" + hostlist.Compress(failed)
		}
		fmt.Fprintln(s.Out, console.Printable(strings.TrimSpace(line)))
	}
	return nil
}

// stopTime returns when a job's attempt was first told to stop, or else when its script ended. It is nil if neither is known.
func stopTime(job view.Job) *timestamppb.Timestamp {
	attempt := job.Current()
	for _, event := range job.GetEvents() {
		if event.GetKind() == rpc.JobEventKind_JOB_EVENT_KIND_STOPPING && !event.GetTime().AsTime().Before(attempt.GetStartTime().AsTime()) {
			return event.GetTime()
		}
	}
	return attempt.GetEndTime()
}
