package step

import (
	"context"
	"slices"
	"strings"
	"syscall"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/agent/step/layout"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc/peer"
)

var (
	errEnded     = status.Error(codes.NotFound, "the job has ended")
	errStepEnded = status.Error(codes.NotFound, "the step has ended")
)

// service is StepService, for the calls that the agent has authenticated and passed on.
type service struct {
	peer.UnimplementedStepServiceServer
	server *Server
}

// access is who may make a call.
type access int

const (
	ownerOnly      access = iota
	ownerOrRoot           // root on a login host or a controller, but not on a compute node
	ownerOrAnyRoot        // also root on one of the job's nodes, who could act as the owner
	localRoot             // only root on this node
)

// fullVersion is the cluster version from which every keeper of a job serves every call.
const fullVersion = 2

// callerOf returns who makes a call, as the agent says.
func callerOf(ctx context.Context) (*wire.Caller, error) {
	caller := &wire.Caller{}
	return caller, proto.Unmarshal([]byte(strings.Join(metadata.ValueFromIncomingContext(ctx, wire.CallerKey), "")), caller)
}

// authorize returns the steps of the job that a call is about, if the caller may act on it.
func (s service) authorize(ctx context.Context, allowed access) (*Set, error) {
	caller, err := callerOf(ctx)
	if err != nil {
		return nil, err
	}
	set := s.server.find(caller.GetJobId())
	if set == nil {
		return nil, errEnded
	}
	if err := set.permit(caller, allowed); err != nil {
		return nil, err
	}
	return set, nil
}

// authorizeOpen is authorize for the calls that cluster version 1 lacks. It waits until the job runs.
func (s service) authorizeOpen(ctx context.Context, allowed access) (*Set, error) {
	set, err := s.authorize(ctx, allowed)
	if err != nil {
		return nil, err
	}
	if set.attempt.Plan.GetClusterVersion() < fullVersion {
		return nil, status.Errorf(codes.FailedPrecondition, "that needs cluster version %d, and job %d began before the upgrade was finalized",
			fullVersion, set.attempt.Key.Job)
	}
	return set, set.awaitOpen(ctx)
}

// permit returns nil if a caller may act on the job.
func (s *Set) permit(caller *wire.Caller, allowed access) error {
	plan, job, root := s.attempt.Plan, s.attempt.Key.Job, caller.GetUid() == 0
	if allowed == localRoot {
		if !root || caller.GetNode() != plan.GetNode() {
			return status.Errorf(codes.PermissionDenied, "permission denied: only root on %s may do that", plan.GetNode())
		}
		return nil
	}
	privileged := root && (allowed == ownerOrAnyRoot || allowed == ownerOrRoot && caller.GetNode() == "")
	if !privileged && caller.GetUid() != plan.GetLaunch().GetOwner().GetUid() {
		return status.Errorf(codes.PermissionDenied, "permission denied: job %d belongs to another user", job)
	}
	if via := caller.GetNode(); via != "" && via != plan.GetNode() && via != plan.GetLaunch().GetSpec().GetSubmitHost() {
		if nodes, _ := hostlist.Expand(plan.GetLaunch().GetNodes()); !slices.Contains(nodes, via) {
			return status.Errorf(codes.PermissionDenied, "permission denied: %s is not a node of job %d", via, job)
		}
	}
	return nil
}

func (s service) Hold(stream peer.StepService_HoldServer) error {
	set, err := s.authorize(stream.Context(), ownerOnly)
	if err != nil {
		return err
	}
	plan := set.attempt.Plan
	if !plan.OnFirstNode() || plan.GetScript() != nil {
		return status.Error(codes.FailedPrecondition, "only the first node of a job without a script can be held")
	}
	return set.hold.serve(stream, set.opened, plan.GetJobEnvironment())
}

func (s service) Reserve(stream peer.StepService_ReserveServer) error {
	set, err := s.authorize(stream.Context(), ownerOnly)
	if err != nil {
		return err
	}
	if !set.attempt.Plan.OnFirstNode() {
		return status.Error(codes.FailedPrecondition, "steps are laid out by a job's first node")
	}
	return set.reservations.serve(stream)
}

func (s service) Check(ctx context.Context, request *peer.CheckRequest) (*peer.CheckResponse, error) {
	set, err := s.authorize(ctx, ownerOnly)
	if err != nil {
		return nil, err
	}
	if err := set.awaitOpen(ctx); err != nil {
		return nil, err
	}
	a := &set.attempt
	if request.GetLayout().GetAttempt() != a.Key.Attempt {
		return nil, errEnded
	}
	node, _, err := layout.Locate(request.GetLayout(), a.Plan.GetLaunch().GetAllocation())
	if err == nil {
		_, err = a.Place(request.GetLayout(), node)
	}
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return new(peer.CheckResponse), nil
}

func (s service) Run(stream peer.StepService_RunServer) error {
	set, err := s.authorize(stream.Context(), ownerOnly)
	if err != nil {
		return err
	}
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	if err := set.awaitOpen(stream.Context()); err != nil {
		return err
	}
	caller, _ := callerOf(stream.Context()) // authorize has read it already.
	r, err := set.findOrStart(first.GetTasks(), caller.GetAddress())
	if err != nil {
		return err
	}
	return r.relay.serve(stream, first)
}

func (s service) Signal(ctx context.Context, request *peer.SignalRequest) (*peer.SignalResponse, error) {
	set, err := s.authorize(ctx, ownerOrRoot)
	if err != nil {
		return nil, err
	}
	runs := set.live()
	at := slices.IndexFunc(runs, func(r *run) bool { return r.number() == request.GetStep() })
	switch {
	case at < 0:
	case request.GetSignal() == uint32(syscall.SIGKILL):
		runs[at].cancel()
	default:
		runs[at].handle(&peer.RunRequest{Signal: request.GetSignal()})
	}
	return &peer.SignalResponse{Found: at >= 0}, nil
}

func (s service) Measure(ctx context.Context, _ *peer.MeasureRequest) (*peer.MeasureResponse, error) {
	set, err := s.authorize(ctx, ownerOrRoot)
	if err != nil {
		return nil, err
	}
	response := &peer.MeasureResponse{}
	if usage := set.attempt.ScriptUsage(); usage != nil {
		response.Measurements = []*peer.Measurement{{Tasks: 1, Usage: usage}}
	}
	for _, r := range set.live() {
		response.Measurements = append(response.Measurements, r.measure())
	}
	return response, nil
}
