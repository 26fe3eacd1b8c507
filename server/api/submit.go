package api

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/server/admission"
	"github.com/quorate/quorate/server/sched"
	"github.com/quorate/quorate/server/validate"
)

// SubmitJob implements rpc.JobServiceServer.
func (s *Server) SubmitJob(ctx context.Context, request *rpc.SubmitJobRequest) (*rpc.SubmitJobResponse, error) {
	c := callOf(ctx)
	if err := c.needJobRights(); err != nil {
		return nil, err
	}
	view := c.view()
	result := c.earlierAnswer(request.RequestId)
	if result == nil {
		var err error
		result, err = s.submit(ctx, view, request)
		if err != nil {
			return nil, err
		}
	}
	return &rpc.SubmitJobResponse{JobId: result.Id, Cluster: view.Config().Name}, nil
}

func (s *Server) submit(ctx context.Context, view *fsm.State, request *rpc.SubmitJobRequest) (*fsm.Result, error) {
	c := callOf(ctx)
	owner, err := s.callerAsOwner(ctx, view)
	if err != nil {
		return nil, err
	}
	submit, err := s.prepare(ctx, view, owner, request, &environmentSharer{view: view, owner: owner})
	if err != nil {
		return nil, err
	}
	script, environment := submit.Script, submit.Environment
	submit.Owner, submit.Script, submit.Environment = owner, unlessStored(view, script), unlessStored(view, environment)
	cmd := &fsm.Command{Op: &fsm.Command_Submit{Submit: submit}}
	result, err := c.propose(ctx, request.RequestId, cmd)
	if result.GetFailure().GetProblem() == rpc.Problem_PROBLEM_CONFLICT { // Meanwhile a blob was dropped with its last job, so send them whole.
		submit.Script, submit.Environment = script, environment
		return c.propose(ctx, request.RequestId, cmd)
	}
	return result, err
}

// prepare checks and admits one job, and returns its command but for the owner.
func (s *Server) prepare(ctx context.Context, view *fsm.State, owner *rpc.User, request *rpc.SubmitJobRequest, sharer *environmentSharer) (*fsm.Submit, error) {
	packed, failure := packEnvironment(request.Environment)
	if failure != nil {
		return nil, failure.Err()
	}
	if failure := checkScript(request.Script, request.Spec); failure != nil {
		return nil, failure.Err()
	}
	spec, err := s.admitNew(ctx, view, owner, request.Spec)
	if err != nil {
		return nil, err
	}
	environment := sharer.store(packed, spec)
	submit := &fsm.Submit{
		Spec: spec, Hold: request.Hold, Script: fsm.NewBlob(request.Script), Environment: environment.Base, EnvironmentDiff: environment.Diff,
	}
	// Apply checks this too, but by then the script would be in the log.
	return submit, view.CheckStorage(owner, submit).Err()
}

// admitNew returns the specification that the log may keep for a new job, or says why there is none.
func (s *Server) admitNew(ctx context.Context, view *fsm.State, owner *rpc.User, submitted *rpc.JobSpec) (*rpc.JobSpec, error) {
	request := admission.Request{Owner: owner, Admin: callOf(ctx).rights.Operator(), Host: callOf(ctx).host(), Spec: submitted}
	spec, failure := admission.Admit(view, request, time.Now().UnixNano())
	if failure != nil {
		return nil, failure.Err()
	}
	return spec, s.recallDependencies(ctx, view, spec)
}

// host returns where a call comes from, as a partition's allow_hosts sees it.
func (c *call) host() string { return cmp.Or(c.caller.Via.Name, "a program with a token") }

// SubmitJobs implements rpc.JobServiceServer.
func (s *Server) SubmitJobs(ctx context.Context, request *rpc.SubmitJobsRequest) (*rpc.SubmitJobsResponse, error) {
	c := callOf(ctx)
	if err := c.needJobRights(); err != nil {
		return nil, err
	}
	if len(request.Jobs) > limits.Batch {
		return nil, rpc.Problem_PROBLEM_TOO_LARGE.Refuse("jobs", "one call may submit at most %d jobs", limits.Batch).Err()
	}
	if result := c.earlierAnswer(request.RequestId); result != nil {
		return &rpc.SubmitJobsResponse{Submissions: result.Submissions}, nil
	}
	view := c.view()
	owner, err := s.callerAsOwner(ctx, view)
	if err != nil {
		return nil, err
	}
	many := &fsm.SubmitMany{Owner: owner}
	blobs, sharer := map[string]*fsm.Blob{}, &environmentSharer{view: view, owner: owner}
	size := 0 // of the specifications, which may grow in admission
	for _, job := range request.Jobs {
		if ctx.Err() != nil {
			return nil, c.term.Interrupted(ctx)
		}
		if size > limits.Message {
			many.Candidates = append(many.Candidates, &fsm.Candidate{Failure: fsm.TooMuchForOneCall()})
			continue
		}
		submit, err := s.prepare(ctx, view, owner, job, sharer)
		if failure := rpc.FailureOf(err); failure != nil {
			many.Candidates = append(many.Candidates, &fsm.Candidate{Failure: failure})
			continue
		} else if err != nil {
			return nil, err
		}
		many.Candidates, size = append(many.Candidates, &fsm.Candidate{Submit: submit}), size+proto.Size(submit.Spec)
		blobs[string(submit.Script.Hash)], blobs[string(submit.Environment.Hash)] = submit.Script, submit.Environment
		submit.Script, submit.Environment = &fsm.Blob{Hash: submit.Script.Hash}, &fsm.Blob{Hash: submit.Environment.Hash}
	}
	if len(blobs) == 0 && len(many.Candidates) > 0 { // Every job is refused, so there is nothing to log or to remember.
		response := new(rpc.SubmitJobsResponse)
		for _, candidate := range many.Candidates {
			response.Submissions = append(response.Submissions, &rpc.Submission{Failure: candidate.Failure})
		}
		return response, nil
	}
	var result *fsm.Result
	err = untilNoConflict(func() (err error) {
		view := c.view()
		many.Blobs = slices.DeleteFunc(slices.Collect(maps.Values(blobs)), func(blob *fsm.Blob) bool { return view.Blob(blob.Hash) != nil })
		result, err = c.propose(ctx, request.RequestId, &fsm.Command{Op: &fsm.Command_SubmitMany{SubmitMany: many}})
		return err
	})
	return &rpc.SubmitJobsResponse{Submissions: result.GetSubmissions()}, err
}

// unlessStored leaves out content that the state has, so that the log does not repeat it.
func unlessStored(view *fsm.State, blob *fsm.Blob) *fsm.Blob {
	if view.Blob(blob.Hash) != nil {
		return &fsm.Blob{Hash: blob.Hash}
	}
	return blob
}

func checkScript(script []byte, spec *rpc.JobSpec) *rpc.Failure {
	switch {
	case spec.GetAllocation() && len(script) > 0:
		return invalid.Refuse("script", "an allocation has no script")
	case spec.GetAllocation():
		return nil
	case len(script) > limits.Script:
		return validate.TooLarge("script", "the script", limits.Script)
	case !bytes.HasPrefix(script, []byte("#!")):
		return invalid.Refuse("script", "the script must start with #! and the path of an interpreter")
	default:
		return nil
	}
}

// PreviewJob implements rpc.JobServiceServer. It submits the job to a private fork of the state.
func (s *Server) PreviewJob(ctx context.Context, request *rpc.PreviewJobRequest) (*rpc.PreviewJobResponse, error) {
	c := callOf(ctx)
	view, err := c.term.Read(ctx)
	if err != nil {
		return nil, err
	}
	owner, err := s.callerAsOwner(ctx, view)
	if err != nil {
		return nil, err
	}
	spec, err := s.admitNew(ctx, view, owner, request.Spec)
	if err != nil {
		return nil, err
	}
	now, empty := time.Now().UnixNano(), fsm.NewBlob(nil)
	submit := &fsm.Submit{Spec: spec, Owner: owner, Script: empty, Environment: empty}
	trial := view.Fork()
	result, _ := trial.Apply(view.Index()+1, 0, &fsm.Command{Time: now, Actor: c.actor(), Op: &fsm.Command_Submit{Submit: submit}})
	if result.Failure != nil {
		return nil, result.Failure.Err()
	}
	job, forecast := trial.Job(result.Id), sched.NewForecast(trial, now)
	response := &rpc.PreviewJobResponse{Job: c.describeJob(trial, forecast, job, true), Partition: job.Shape.Partitions[0]}
	if !job.State.Finished() {
		response.Partition = cmp.Or(forecast.Outlook(job, true).Partition, response.Partition)
	}
	return response, nil
}
