package api

import (
	"context"
	"crypto/rand"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/validate"
)

// CancelJobs implements rpc.JobServiceServer.
func (s *Server) CancelJobs(ctx context.Context, request *rpc.CancelJobsRequest) (*rpc.CancelJobsResponse, error) {
	confirmed := request.Cron && !callOf(ctx).view().AtVersion1() // which has no crontabs
	results, err := s.control(ctx, request.RequestId, &fsm.ControlJobs{Filter: request.Filter, Verb: fsm.Verb_VERB_CANCEL, Cron: confirmed})
	return &rpc.CancelJobsResponse{Results: results}, err
}

// SignalJobs implements rpc.JobServiceServer.
func (s *Server) SignalJobs(ctx context.Context, request *rpc.SignalJobsRequest) (*rpc.SignalJobsResponse, error) {
	if failure := validate.Signal("signal", request.Signal); failure != nil {
		return nil, failure.Err()
	}
	results, err := s.control(ctx, request.RequestId, &fsm.ControlJobs{Filter: request.Filter, Verb: fsm.Verb_VERB_SIGNAL, Signal: request.Signal})
	return &rpc.SignalJobsResponse{Results: results}, err
}

// HoldJobs implements rpc.JobServiceServer.
func (s *Server) HoldJobs(ctx context.Context, request *rpc.HoldJobsRequest) (*rpc.HoldJobsResponse, error) {
	verb := fsm.Verb_VERB_HOLD
	if request.OwnerMayRelease {
		verb = fsm.Verb_VERB_HOLD_FOR_OWNER
	}
	results, err := s.control(ctx, request.RequestId, &fsm.ControlJobs{Filter: request.Filter, Verb: verb})
	return &rpc.HoldJobsResponse{Results: results}, err
}

// ReleaseJobs implements rpc.JobServiceServer.
func (s *Server) ReleaseJobs(ctx context.Context, request *rpc.ReleaseJobsRequest) (*rpc.ReleaseJobsResponse, error) {
	results, err := s.control(ctx, request.RequestId, &fsm.ControlJobs{Filter: request.Filter, Verb: fsm.Verb_VERB_RELEASE})
	return &rpc.ReleaseJobsResponse{Results: results}, err
}

// RequeueJobs implements rpc.JobServiceServer.
func (s *Server) RequeueJobs(ctx context.Context, request *rpc.RequeueJobsRequest) (*rpc.RequeueJobsResponse, error) {
	verb := fsm.Verb_VERB_REQUEUE
	if request.Hold {
		verb = fsm.Verb_VERB_REQUEUE_HOLD
	}
	if request.SpecialExit && !request.Hold {
		return nil, invalid.Refuse("special_exit", "special_exit is a kind of hold, and needs hold").Err()
	}
	results, err := s.control(ctx, request.RequestId, &fsm.ControlJobs{Filter: request.Filter, Verb: verb, SpecialExit: request.SpecialExit})
	return &rpc.RequeueJobsResponse{Results: results}, err
}

// control leaves it to Apply to pick the jobs and check the caller's right to each, so that no job
// changes between the two.
func (s *Server) control(ctx context.Context, requestID string, control *fsm.ControlJobs) (*rpc.JobResults, error) {
	c := callOf(ctx)
	if err := c.needJobControl(); err != nil {
		return nil, err
	}
	if result := c.earlierAnswer(requestID); result != nil {
		return c.awaitOutcome(ctx, requestID, result)
	}
	if proto.Size(control.Filter) == 0 {
		return nil, invalid.Refuse("filter", "the filter is empty, and would pick every job").Err()
	}
	if err := s.normalizeFilter(ctx, c.view(), control.Filter); err != nil {
		return nil, err
	}
	if failure := c.rights.Confine(c.view(), control.Filter); failure != nil {
		return nil, failure.Err()
	}
	if control.Verb.Requeues() {
		if err := s.readmit(ctx, c.view(), control); err != nil {
			return nil, err
		}
	}
	if requestID == "" && !c.view().AtVersion1() {
		requestID = rand.Text() // The outcome of a command on many jobs is found under it.
	}
	result, err := c.propose(ctx, requestID, &fsm.Command{Op: &fsm.Command_ControlJobs{ControlJobs: control}})
	if err != nil {
		return nil, err
	}
	return c.awaitOutcome(ctx, requestID, result)
}

// awaitOutcome waits until a command that goes on in the backlog is done. If the leader changes meanwhile, the client's
// repeat waits in the same way at the next.
func (c *call) awaitOutcome(ctx context.Context, requestID string, result *fsm.Result) (*rpc.JobResults, error) {
	c.proposed = true
	ctx, cancel := c.term.Bind(ctx)
	defer cancel()
	for result.Unfinished {
		view, changed := c.term.State()
		result = view.Answer(c.actor(), requestID, 0)
		if result == nil {
			return nil, status.Error(codes.Unavailable, "a restore has interrupted the command")
		}
		if result.Unfinished {
			select {
			case <-changed:
			case <-ctx.Done():
				return nil, c.term.Interrupted(ctx)
			}
		}
	}
	return result.Jobs, nil
}
