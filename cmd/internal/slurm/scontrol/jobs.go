package scontrol

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

// holdFailed begins Slurm's last line after a hold or a release has failed.
const holdFailed = "slurm_suspend error: "

type jobCall func(*client.Client, *rpc.JobFilter) (*rpc.JobResults, error)

func (s *command) hold(ownerMayRelease bool) func(context.Context, []string) error {
	return func(ctx context.Context, args []string) error {
		return s.changeJobs(ctx, args, holdFailed, func(cluster *client.Client, filter *rpc.JobFilter) (*rpc.JobResults, error) {
			reply, err := cluster.HoldJobs(ctx, &rpc.HoldJobsRequest{Filter: filter, OwnerMayRelease: ownerMayRelease})
			return reply.GetResults(), err
		})
	}
}

func (s *command) release(ctx context.Context, args []string) error {
	return s.changeJobs(ctx, args, holdFailed, func(cluster *client.Client, filter *rpc.JobFilter) (*rpc.JobResults, error) {
		reply, err := cluster.ReleaseJobs(ctx, &rpc.ReleaseJobsRequest{Filter: filter})
		return reply.GetResults(), err
	})
}

func (s *command) requeue(hold bool) func(context.Context, []string) error {
	return func(ctx context.Context, args []string) error {
		request := &rpc.RequeueJobsRequest{Hold: hold}
		var states []rpc.JobState
		var jobs []string
		for _, arg := range args {
			switch key, state, _ := strings.Cut(arg, "="); {
			case notation.Abbreviates(arg, "Incomplete", 4):
				states = []rpc.JobState{rpc.JobState_JOB_STATE_RUNNING}
			case !strings.EqualFold(key, "State"):
				jobs = append(jobs, arg)
			case hold && (strings.EqualFold(state, "SpecialExit") || strings.EqualFold(state, "SE")):
				request.SpecialExit = true
			default:
				return fmt.Errorf("%.40s: the only State is SpecialExit, and it goes with requeuehold", arg)
			}
		}
		return s.changeJobs(ctx, jobs, "slurm_requeue error: ", func(cluster *client.Client, filter *rpc.JobFilter) (*rpc.JobResults, error) {
			request.Filter, filter.States = filter, states
			reply, err := cluster.RequeueJobs(ctx, request)
			return reply.GetResults(), err
		})
	}
}

// changeJobs makes a call on the jobs that the arguments name, and reports each that it failed on.
func (s *command) changeJobs(ctx context.Context, args []string, failed string, call jobCall) error {
	filter, err := parseJobList(args)
	if err != nil {
		return err
	}
	cluster, err := s.Client(ctx)
	if err != nil {
		return s.CallFailed(failed, err)
	}
	results, err := call(cluster, filter)
	if err != nil || len(results.GetFailures()) == 0 {
		return s.CallFailed(failed, err)
	}
	var lines []string
	for _, f := range results.GetFailures() {
		lines = append(lines, console.Wording(f.GetFailure())+" for job "+notation.FormatJob(f.GetJob()))
	}
	first := results.GetFailures()[0].GetFailure()
	if s.Embedded() {
		return first.Err()
	}
	if failed == holdFailed {
		lines = append(lines, failed+console.Wording(first))
	}
	return console.Exit(1, append(lines, "scontrol: error: "+first.GetMessage())...)
}

// parseJobList reads lists of ids, each perhaps after JobId=, or else names after Name=.
func parseJobList(args []string) (*rpc.JobFilter, error) {
	filter := &rpc.JobFilter{}
	for _, arg := range args {
		key, value, keyed := strings.Cut(arg, "=")
		switch {
		case keyed && (strings.EqualFold(key, "Name") || strings.EqualFold(key, "JobName")):
			filter.Names = append(filter.Names, strings.ToValidUTF8(value, "?"))
			continue
		case keyed && notation.Abbreviates(key, "JobId", 3):
			arg = value
		}
		refs, err := notation.ParseJobs(arg)
		if err != nil {
			return nil, console.Exit(1, "Invalid job id specified for job "+arg, "scontrol: error: "+err.Error())
		}
		filter.Jobs = append(filter.Jobs, refs...)
	}
	if (len(filter.Jobs) == 0) == (len(filter.Names) == 0) {
		return nil, errors.New("name the jobs, either by id or with Name=NAME")
	}
	return filter, nil
}

func (s *command) write(ctx context.Context, args []string) error {
	const failed = "job script retrieval failed: "
	if len(args) > 0 && notation.Abbreviates(args[0], "config", 1) {
		return errors.New("write config is not supported: use quorate config get")
	}
	if len(args) < 2 || len(args) > 3 || !notation.Abbreviates(args[0], "batch_script", 1) {
		return errors.New("the form is: scontrol write batch_script JOB [FILE|-]")
	}
	ref, err := notation.ParseJob(args[1])
	if err != nil {
		return err
	}
	cluster, err := s.Client(ctx)
	if err != nil {
		return s.CallFailed(failed, err)
	}
	reply, err := cluster.GetJobScript(ctx, &rpc.GetJobScriptRequest{Job: ref})
	if err != nil {
		return s.CallFailed(failed, err)
	}
	path := fmt.Sprintf("slurm-%d.sh", ref.GetId())
	if len(args) == 3 {
		path = args[2]
	}
	if path == "-" {
		_, err := s.Out.Write(reply.GetScript())
		return err
	}
	if err := s.Files.WriteFile(path, reply.GetScript(), 0o666); err != nil {
		return err
	}
	fmt.Fprintf(s.Out, "batch script for job %d written to %s\n", ref.GetId(), console.Printable(path))
	return nil
}
