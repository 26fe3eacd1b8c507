package keeper

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/agent/step"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/peer"
)

// reservations is the first node's book of an attempt's steps: what each holds, and how each has ended.
type reservations struct {
	attempt *attempt

	mu      sync.Mutex
	pool    *step.Pool              // made for the first step
	current map[string]*reservation // by request id
	settled map[string]bool         // the ids of the others
	waiting []*reservation          // oldest first
	ended   []*rpc.Step
	closed  bool
}

// reservation is one step, from its request to its result.
type reservation struct {
	id     string
	shape  *peer.StepShape
	client *presence

	placed chan struct{}
	layout *peer.Layout // set before placed is closed
	record *rpc.Step
	over   chan struct{}
}

// killed is the result of a step whose client gives none, since its nodes then kill it.
var killed = &peer.StepResult{Outcome: rpc.JobState_JOB_STATE_CANCELLED, Exit: &peer.Exit{Signal: uint32(syscall.SIGKILL)}}

func newReservations(a *attempt) *reservations {
	return &reservations{attempt: a, current: map[string]*reservation{}, settled: map[string]bool{}}
}

// any reports whether some step holds a share.
func (b *reservations) any() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.current) > len(b.waiting)
}

func (b *reservations) serve(stream peer.StepService_ReserveServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	if err := b.attempt.steps.awaitOpen(stream.Context()); err != nil {
		return err
	}
	r, waits, err := b.find(first)
	if err != nil {
		return err
	}
	ended := r.client.attend(func() error {
		for {
			request, err := stream.Recv()
			if err != nil {
				return err
			}
			if result := request.GetResult(); result != nil {
				b.end(r, result)
				return nil
			}
		}
	})
	if waits {
		err = stream.Send(&peer.ReserveResponse{})
	}
	for placed := r.placed; err == nil; {
		select {
		case <-placed:
			placed, err = nil, stream.Send(&peer.ReserveResponse{Layout: r.layout})
		case <-r.over:
			return nil
		case err := <-ended:
			return err
		}
	}
	return err
}

// find returns the reservation for a request, which it makes unless the request is a repeat.
func (b *reservations) find(request *peer.ReserveRequest) (r *reservation, waits bool, err error) {
	if id := request.GetRequestId(); id == "" || len(id) > limits.RequestID || len(request.GetShape().GetName()) > limits.Label {
		return nil, false, status.Errorf(codes.InvalidArgument, "a step needs a request id, and a name of at most %d bytes", limits.Label)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if r := b.current[request.GetRequestId()]; r != nil {
		return r, r.layout == nil, nil
	}
	if b.closed || b.settled[request.GetRequestId()] || b.attempt.steps.closing() {
		return nil, false, errEnded
	}
	if b.pool == nil {
		b.pool = step.NewPool(b.attempt.key.Attempt, b.attempt.plan.GetLaunch())
	}
	r = &reservation{id: request.GetRequestId(), shape: request.GetShape(), placed: make(chan struct{}), over: make(chan struct{})}
	if err := b.place(r); errors.Is(err, step.ErrBusy) && !r.shape.GetImmediate() {
		b.waiting = append(b.waiting, r)
	} else if err != nil {
		return nil, false, status.Error(codes.ResourceExhausted, err.Error())
	}
	b.current[r.id], r.client = r, newPresence()
	go func() {
		select {
		case <-r.client.gone:
			b.end(r, killed)
		case <-r.over:
		}
	}()
	return r, r.layout == nil, nil
}

func (b *reservations) place(r *reservation) error {
	layout, err := b.pool.Take(r.shape)
	if err != nil {
		return err
	}
	a := b.attempt
	layout.Environment, layout.Elapsed = a.plan.GetJobEnvironment(), durationpb.New(time.Since(*a.started.Load()))
	r.layout, r.record = layout, &rpc.Step{
		JobId: a.key.Job, Attempt: a.key.Attempt, ClusterEpoch: a.key.Epoch, Number: layout.GetStep(), Name: strings.ToValidUTF8(layout.GetName(), "?"),
		State: rpc.JobState_JOB_STATE_RUNNING, Nodes: step.Nodes(layout), Totals: b.pool.Reach(layout), StartTime: timestamppb.Now(),
	}
	b.publish(r.record)
	close(r.placed)
	return nil
}

func (b *reservations) publish(record *rpc.Step) {
	if record.GetNumber() >= limits.Steps {
		return
	}
	if record.GetEndTime() != nil {
		b.ended = append(b.ended, record)
	}
	b.attempt.keeper.news.Put(&wire.Update{Steps: []*rpc.Step{record}})
}

// end takes a step's share back, and gives it to those that wait.
func (b *reservations) end(r *reservation, result *peer.StepResult) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.current[r.id] != r {
		return
	}
	b.settle(r, result)
	if r.layout != nil {
		b.pool.Return(r.layout)
	}
	// Steps that wait are often alike, and one that does not fit speaks for those that follow it.
	var unfit *peer.StepShape
	b.waiting = slices.DeleteFunc(b.waiting, func(other *reservation) bool {
		if other == r {
			return true
		}
		if r.layout == nil || unfit != nil && proto.Equal(other.shape, unfit) || b.place(other) != nil {
			unfit = other.shape
			return false
		}
		return true
	})
}

func (b *reservations) settle(r *reservation, result *peer.StepResult) {
	delete(b.current, r.id)
	b.settled[r.id] = true
	close(r.over)
	if r.layout == nil {
		return
	}
	record := proto.CloneOf(r.record)
	record.EndTime, record.Usage = timestamppb.Now(), total(result.GetUsage())
	record.ExitCode, record.ExitSignal = result.GetExit().GetCode(), result.GetExit().GetSignal()
	switch outcome := result.GetOutcome(); {
	case outcome.Finished():
		record.State = outcome
	case record.ExitSignal != 0:
		record.State = rpc.JobState_JOB_STATE_CANCELLED
	case record.ExitCode != 0:
		record.State = rpc.JobState_JOB_STATE_FAILED
	default:
		record.State = rpc.JobState_JOB_STATE_COMPLETED
	}
	if record.State == rpc.JobState_JOB_STATE_OUT_OF_MEMORY {
		b.attempt.starved.Store(true)
	}
	if node := result.GetNodeOutOfMemory(); b.attempt.runsOn(node) {
		b.attempt.nodeOutOfMemory.Store(&node)
	}
	b.publish(record)
}

// total adds up the nodes' times, and takes the highest of their peaks.
func total(nodes []*rpc.Usage) *rpc.Usage {
	var user, system time.Duration
	var peak uint64
	for _, used := range nodes {
		user, system = user+used.GetUserTime().AsDuration(), system+used.GetSystemTime().AsDuration()
		peak = max(peak, used.GetPeakMemoryBytes())
	}
	return &rpc.Usage{UserTime: durationpb.New(user), SystemTime: durationpb.New(system), PeakMemoryBytes: peak}
}

// close ends the steps that are left, and returns the record of every step.
func (b *reservations) close() []*rpc.Step {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, r := range b.current {
		b.settle(r, killed)
	}
	b.closed, b.waiting = true, nil
	slices.SortFunc(b.ended, func(x, y *rpc.Step) int { return cmp.Compare(x.GetNumber(), y.GetNumber()) })
	return b.ended
}
