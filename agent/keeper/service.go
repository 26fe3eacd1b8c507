package keeper

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/peer"
)

const (
	// orderWait is how long a call waits for the order of its job, which comes by another socket.
	orderWait = 3 * time.Second
	// lastWordsWait is how long a keeper that is about to exit lets clients take what it has for them.
	lastWordsWait = 5 * time.Second
)

var errEnded = status.Error(codes.NotFound, "the job has ended")

// roster lets calls find the latest attempt of a job, from its order to its release.
type roster struct {
	mu       sync.Mutex
	attempts map[uint64]*attempt
	added    chan struct{} // closed and replaced
}

func newRoster() *roster { return &roster{attempts: map[uint64]*attempt{}, added: make(chan struct{})} }

func (r *roster) add(a *attempt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.attempts[a.key.Job] = a
	close(r.added)
	r.added = make(chan struct{})
}

func (r *roster) remove(key wire.Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if a := r.attempts[key.Job]; a != nil && a.key == key {
		delete(r.attempts, key.Job)
	}
}

func (r *roster) find(job uint64) *attempt {
	for overdue := time.After(orderWait); ; {
		r.mu.Lock()
		a, added := r.attempts[job], r.added
		r.mu.Unlock()
		if a != nil {
			return a
		}
		select {
		case <-added:
		case <-overdue:
			return nil
		}
	}
}

// service is StepService, for the calls that the agent has authenticated and passed on.
type service struct {
	peer.UnimplementedStepServiceServer
	roster *roster
}

func serveSteps(h home, r *roster) (stop func(), err error) {
	socket, err := h.listen(stepSocket)
	if err != nil {
		return nil, err
	}
	listener, err := net.FileListener(socket)
	if err := errors.Join(err, socket.Close()); err != nil {
		return nil, err
	}
	server := grpc.NewServer(grpc.MaxRecvMsgSize(limits.Message))
	peer.RegisterStepServiceServer(server, service{roster: r})
	go func() { _ = server.Serve(listener) }() // It rides out a lack of descriptors, and ends with stop.
	return func() {
		defer time.AfterFunc(lastWordsWait, server.Stop).Stop()
		server.GracefulStop()
	}, nil
}

// admit returns the attempt that a call is about, if the caller may act on it. Root on a login host or a
// controller may act only where rootMay is set.
func (s service) admit(ctx context.Context, rootMay bool) (*attempt, error) {
	caller := &wire.Caller{}
	if err := proto.Unmarshal([]byte(strings.Join(metadata.ValueFromIncomingContext(ctx, wire.CallerKey), "")), caller); err != nil {
		return nil, err
	}
	a := s.roster.find(caller.GetJobId())
	if a == nil {
		return nil, errEnded
	}
	launch := a.plan.GetLaunch()
	if rootMay && caller.GetUid() == 0 && caller.GetNode() == "" {
		return a, nil
	}
	if caller.GetUid() != launch.GetOwner().GetUid() {
		return nil, status.Errorf(codes.PermissionDenied, "permission denied: job %d belongs to another user", a.key.Job)
	}
	if via := caller.GetNode(); via != "" && via != a.plan.GetNode() && via != launch.GetSpec().GetSubmitHost() {
		if nodes, _ := hostlist.Expand(launch.GetNodes()); !slices.Contains(nodes, via) {
			return nil, status.Errorf(codes.PermissionDenied, "permission denied: %s is not a node of job %d", via, a.key.Job)
		}
	}
	return a, nil
}

func (s service) Hold(stream peer.StepService_HoldServer) error {
	a, err := s.admit(stream.Context(), false)
	if err != nil {
		return err
	}
	if !a.first() || a.plan.GetScript() != nil {
		return status.Error(codes.FailedPrecondition, "only the first node of a job without a script can be held")
	}
	return a.serveHold(stream)
}

func (s service) Reserve(stream peer.StepService_ReserveServer) error {
	a, err := s.admit(stream.Context(), false)
	if err != nil {
		return err
	}
	if !a.first() {
		return status.Error(codes.FailedPrecondition, "steps are laid out by a job's first node")
	}
	return a.reservations.serve(stream)
}

func (s service) Run(stream peer.StepService_RunServer) error {
	a, err := s.admit(stream.Context(), false)
	if err != nil {
		return err
	}
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	if err := a.steps.awaitOpen(stream.Context()); err != nil {
		return err
	}
	run, err := a.steps.find(a, first.GetTasks())
	if err != nil {
		return err
	}
	return run.conduit.serve(stream, first)
}

func (s service) Signal(ctx context.Context, request *peer.SignalRequest) (*peer.SignalResponse, error) {
	a, err := s.admit(ctx, true)
	if err != nil {
		return nil, err
	}
	runs := a.steps.live()
	at := slices.IndexFunc(runs, func(run *stepRun) bool { return run.number() == request.GetStep() })
	switch {
	case at < 0:
	case request.GetSignal() == uint32(syscall.SIGKILL):
		runs[at].cancel()
	default:
		runs[at].obey(&peer.RunRequest{Signal: request.GetSignal()})
	}
	return &peer.SignalResponse{Found: at >= 0}, nil
}

func (s service) Measure(ctx context.Context, _ *peer.MeasureRequest) (*peer.MeasureResponse, error) {
	a, err := s.admit(ctx, true)
	if err != nil {
		return nil, err
	}
	response := &peer.MeasureResponse{}
	if script := a.script.Load(); script != nil {
		response.Measurements = []*peer.Measurement{{Tasks: 1, Usage: usageOf(script.group, script.family)}}
	}
	for _, run := range a.steps.live() {
		response.Measurements = append(response.Measurements, run.measure())
	}
	return response, nil
}
