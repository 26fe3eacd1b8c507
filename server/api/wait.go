package api

import (
	"cmp"
	"context"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/quota"
)

// WaitJob implements rpc.JobServiceServer.
func (s *Server) WaitJob(ctx context.Context, request *rpc.WaitJobRequest) (*rpc.WaitJobResponse, error) {
	term := callOf(ctx).term
	if _, err := term.Read(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := term.Bind(ctx)
	defer cancel()
	for {
		view, changed := term.State()
		if err := callOf(ctx).checkRevocation(view); err != nil {
			return nil, err
		}
		if err := callOf(ctx).keepSeeing(view, request.JobId); err != nil {
			return nil, err
		}
		array, job := view.Array(request.JobId), view.Job(request.JobId)
		if request.UntilReady && job != nil {
			array = nil // The task that has the array's id is meant.
		}
		switch {
		case array == nil && job == nil:
			return s.pastOutcome(ctx, view, request.JobId)
		case array != nil && request.UntilStarted:
			return nil, invalid.Refuse("until_started", "job %d is an array", array.Id).Err()
		case array != nil && array.Finished():
			return arrayOutcome(array), nil
		case array == nil && (job.State.Finished() || request.UntilStarted && hasStarted(job, request.UntilReady)):
			response := jobOutcome(job)
			if request.UntilStarted {
				response.Job = callOf(ctx).describeJob(view, nil, job, false)
				return response, callOf(ctx).fitJob(response.Job)
			}
			return response, nil
		}
		// Each look takes a turn, since every change wakes all of a user's waits.
		quota.CallOf(ctx).EndTurn()
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		if err := quota.CallOf(ctx).ResumeTurn(ctx); err != nil {
			return nil, cmp.Or(context.Cause(ctx), err)
		}
	}
}

// hasStarted reports whether a job holds resources and, if that is asked for, is ready or will never be.
func hasStarted(job *fsm.Job, ready bool) bool {
	return job.Run != nil && (!ready || job.Ready() && job.Run.Ran || job.Run.Stop != nil)
}

func jobOutcome(job *fsm.Job) *rpc.WaitJobResponse {
	attempt := job.CurrentAttempt()
	return &rpc.WaitJobResponse{State: job.State, ExitCode: attempt.GetExitCode(), ExitSignal: attempt.GetExitSignal()}
}

func arrayOutcome(array *fsm.Array) *rpc.WaitJobResponse {
	if array.Unsuccessful == 0 {
		return &rpc.WaitJobResponse{State: rpc.JobState_JOB_STATE_COMPLETED}
	}
	return &rpc.WaitJobResponse{State: rpc.JobState_JOB_STATE_FAILED, ExitCode: array.ExitCode, ExitSignal: array.ExitSignal}
}

// pastOutcome answers for a job that left the queue while its waiter was away.
func (s *Server) pastOutcome(ctx context.Context, view *fsm.State, id uint64) (*rpc.WaitJobResponse, error) {
	var response *rpc.WaitJobResponse
	array := new(fsm.Array)
	err := s.eachPastJob(ctx, view, &rpc.JobRef{Id: id}, func(archive *fsm.Archive) bool {
		response = jobOutcome(archive.Job)
		if archive.Job.ArrayId == id {
			if response.State != rpc.JobState_JOB_STATE_COMPLETED {
				array.Unsuccessful++
			}
			array.ExitCode, array.ExitSignal = max(array.ExitCode, response.ExitCode), max(array.ExitSignal, response.ExitSignal)
			response = arrayOutcome(array)
		}
		return true
	})
	if err == nil && response == nil {
		err = unknownJob(id)
	}
	return response, err
}
