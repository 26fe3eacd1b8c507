package rest

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/rpc"
)

// signalResponse lists the jobs that were not cancelled or signalled.
type signalResponse struct {
	Status []signalFailure `json:"status"`
	slurmjson.Envelope
}

type signalFailure struct {
	Error struct {
		String  string `json:"string"`
		Code    int32  `json:"code"`
		Message string `json:"message"`
	} `json:"error"`
	StepID     string           `json:"step_id"`
	JobID      slurmjson.Number `json:"job_id"`
	Federation struct {
		Sibling string `json:"sibling"`
	} `json:"federation"`
}

// alreadyDone is Slurm's error for cancelling a job that has ended. It does not make the request fail.
var alreadyDone = errno{number: 2021, text: "Job/step already completing or completed"}

func (c *call) signalJob(ctx context.Context) (*signalResponse, error) {
	ref, err := c.jobInPath()
	if err != nil {
		return nil, err
	}
	if c.ContentLength != 0 { // A signal in the body would otherwise be passed over, and the job cancelled.
		if _, err := c.readForm(nil); err != nil || len(c.envelope.Warnings) > 0 {
			return nil, invalidQuery.because("the request has a body, so no job is touched; give signal and flags in the query")
		}
	}
	return c.signal(ctx, &rpc.JobFilter{Jobs: []*rpc.JobRef{ref}}, c.query.Get("signal"), c.listed("flags"))
}

func signalFields() []field {
	return []field{
		{key: "jobs", kind: texts},
		{key: "user_name"},
		{key: "user_id"},
		{key: "job_name"},
		{key: "account"},
		{key: "partition"},
		{key: "qos"},
		{key: "reservation"},
		{key: "job_state", kind: list},
		{key: "nodes", kind: list},
		{key: "signal"},
		{key: "flags", kind: list},
		{key: "wckey", set: refuse("workload keys are not tracked")},
	}
}

func (c *call) signalJobs(ctx context.Context) (*signalResponse, error) {
	body, err := c.readForm(signalFields())
	if err != nil {
		return nil, err
	}
	given := func(keys ...string) (values []string) {
		for _, key := range keys {
			if v, isSet := body.values[key]; isSet {
				values = append(values, v.text)
			}
		}
		return values
	}
	filter := &rpc.JobFilter{
		Users: given("user_name", "user_id"), Names: given("job_name"), Accounts: given("account"), Partitions: given("partition"),
		Qos: given("qos"), Reservations: given("reservation"), Nodes: body.values["nodes"].text,
	}
	if len(filter.Users) > 1 { // The filter would take the jobs of both.
		return nil, invalidQuery.because("the body has both user_name and user_id; give one of them")
	}
	if jobs, isSet := body.values["jobs"]; isSet {
		filter.Jobs, err = notation.ParseJobs(jobs.text)
		if err != nil {
			return nil, inField("jobs", err)
		}
	}
	if states, isSet := body.values["job_state"]; isSet {
		filter.States, err = notation.ParseStates(states.text)
		if err != nil {
			return nil, inField("job_state", err)
		}
		if len(filter.States) == 0 { // No job is ever in those states.
			return nil, nil
		}
	}
	if proto.Size(filter) == 0 {
		return nil, invalidQuery.because("the body names no jobs, and has no filter")
	}
	return c.signal(ctx, filter, body.values["signal"].text, body.values["flags"].items)
}

// signal cancels jobs, unless it is given a signal other than KILL, or KILL for the script alone.
func (c *call) signal(ctx context.Context, filter *rpc.JobFilter, name string, flags []string) (*signalResponse, error) {
	if len(c.envelope.Warnings) > 0 { // With a key misspelt, it would cancel jobs that were to be left alone, or only signalled.
		return nil, invalidQuery.because("the request has a key that is not known, so no job is touched")
	}
	signal, err := parseSignal(name, flags)
	if err != nil {
		return nil, err
	}
	if signal.Number == 0 || signal.Number == uint32(unix.SIGKILL) && signal.Target != rpc.SignalTarget_SIGNAL_TARGET_SCRIPT {
		cron := slices.ContainsFunc(flags, func(flag string) bool { return strings.EqualFold(flag, "CRON_JOBS") })
		reply, err := c.cluster.CancelJobs(ctx, &rpc.CancelJobsRequest{Filter: filter, Cron: cron})
		if err != nil {
			return nil, err
		}
		return c.reportSignal(reply.GetResults())
	}
	reply, err := c.cluster.SignalJobs(ctx, &rpc.SignalJobsRequest{Filter: filter, Signal: signal})
	if err != nil {
		return nil, err
	}
	return c.reportSignal(reply.GetResults())
}

func parseSignal(name string, flags []string) (signal *rpc.Signal, err error) {
	signal = new(rpc.Signal)
	if name != "" {
		signal.Number, err = notation.ParseSignal(name)
		if err != nil {
			return nil, inField("signal", err)
		}
	}
	for _, flag := range flags {
		switch flag = strings.ToUpper(flag); {
		case flag == "FULL_JOB":
			signal.Target = rpc.SignalTarget_SIGNAL_TARGET_ALL
		case flag == "BATCH_JOB" && signal.Target != rpc.SignalTarget_SIGNAL_TARGET_ALL:
			signal.Target = rpc.SignalTarget_SIGNAL_TARGET_SCRIPT
		case slices.Contains([]string{"BATCH_JOB", "CRON_JOBS", "FULL_STEPS_ONLY", "HURRY", "NO_SIBLING_JOBS", "VERBOSE"}, flag): // These do not change the signal.
		default:
			return nil, notSupported.because("flags: %.40q is not supported: the flags that change a signal are BATCH_JOB and FULL_JOB", flag)
		}
	}
	return signal, nil
}

// reportSignal lists the failures. The first that is not about a job that has ended is also the request's error.
func (c *call) reportSignal(results *rpc.JobResults) (response *signalResponse, err error) {
	response = new(signalResponse)
	for _, failed := range results.GetFailures() {
		refusal := failed.GetFailure()
		cause := errnoOf(refusal)
		if refusal.GetProblem() == rpc.Problem_PROBLEM_JOB_FINISHED {
			cause = alreadyDone
			c.warn("%s", refusal.GetMessage())
		} else if err == nil {
			err = inField("job "+notation.FormatJob(failed.GetJob()), refusal.Err())
		}
		entry := signalFailure{StepID: notation.FormatJob(failed.GetJob()), JobID: slurmjson.Set(failed.GetJob().GetId())}
		entry.Error.String, entry.Error.Code, entry.Error.Message = cause.text, cause.number, refusal.GetMessage()
		response.Status = append(response.Status, entry)
	}
	return response, err
}
