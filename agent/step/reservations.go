package step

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

	"github.com/quorate/quorate/agent/step/layout"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/cores"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/usage"
)

// reservations is the first node's list of an attempt's steps: what each holds, and how each has ended.
type reservations struct {
	set *Set

	mu       sync.Mutex
	pool     *layout.Pool            // made for the first step
	current  map[string]*reservation // by request id
	finished recent[string]          // the request ids of those that have ended
	waiting  []*reservation          // oldest first
	ended    []*rpc.Step
	closed   bool

	placements int // the bytes that the ended steps have had for their tasks' places
	hostLists  int // the bytes that the steps have had for their nodes
}

// keptPlacements bounds the bytes in which an attempt's records say where its steps' tasks ran.
const keptPlacements = 256 << 10

// reservation is one step, from its request to its result.
type reservation struct {
	id     string
	shape  *peer.StepShape
	client *client
	share  *share

	placed chan struct{}
	layout *peer.Layout // set before placed is closed
	record *rpc.Step    // nil if it has none
	over   chan struct{}
}

// killed is the result of a step whose client has gone without giving one. Its nodes kill such a step.
var killed = &peer.StepResult{Outcome: rpc.JobState_JOB_STATE_CANCELLED, Exit: &peer.Exit{Signal: uint32(syscall.SIGKILL)}}

func newReservations(set *Set) *reservations {
	return &reservations{set: set, current: map[string]*reservation{}}
}

// anyPlaced reports whether some step holds a share.
func (rs *reservations) anyPlaced() bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return len(rs.current) > len(rs.waiting)
}

func (rs *reservations) serve(stream peer.StepService_ReserveServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	if err := rs.set.awaitOpen(stream.Context()); err != nil {
		return err
	}
	r, waits, err := rs.find(first)
	if err != nil {
		return err
	}
	ended := r.client.track(func() error {
		for {
			request, err := stream.Recv()
			if err != nil {
				return err
			}
			if result := request.GetResult(); result != nil {
				rs.end(r, result)
				return nil
			}
		}
	})
	if waits {
		err = stream.Send(&peer.ReserveResponse{})
	}
	placed := r.placed
	for err == nil {
		select {
		case <-placed:
			placed = nil
			err = stream.Send(&peer.ReserveResponse{Layout: r.layout})
		case <-r.over:
			return nil
		case err := <-ended:
			return err
		}
	}
	return err
}

// find returns the reservation for a request, which it makes unless the request is a repeat.
func (rs *reservations) find(request *peer.ReserveRequest) (r *reservation, waits bool, err error) {
	if id := request.GetRequestId(); id == "" || len(id) > limits.RequestID || len(request.GetShape().GetName()) > limits.Label {
		return nil, false, status.Errorf(codes.InvalidArgument, "a step needs a request id, and a name of at most %d bytes", limits.Label)
	}
	if size := proto.Size(request.GetShape()); size > limits.StepShape {
		return nil, false, status.Errorf(codes.ResourceExhausted, "a step's options have %d bytes, and the limit is %d", size, limits.StepShape)
	}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r := rs.current[request.GetRequestId()]; r != nil {
		return r, r.layout == nil, nil
	}
	if rs.closed || rs.finished.has(request.GetRequestId()) || isClosed(rs.set.closed) {
		return nil, false, errEnded
	}
	if len(rs.current) >= limits.OpenSteps {
		return nil, false, status.Errorf(codes.ResourceExhausted, "the job has %d steps that run or wait, which is the limit", limits.OpenSteps)
	}
	if rs.pool == nil {
		rs.pool = layout.NewPool(rs.set.attempt.Key.Attempt, rs.set.attempt.Plan.GetLaunch(), rs.set.attempt.Plan.GetCpuConfig())
	}
	r = &reservation{id: request.GetRequestId(), shape: request.GetShape(), share: rs.set.newShare(), placed: make(chan struct{}), over: make(chan struct{})}
	// Its layout will have a copy of the shape.
	if err := r.share.take(holding{bytes: reservationBytes + 2*decodedSize(r.shape)}); err != nil {
		return nil, false, err
	}
	err = rs.place(r)
	if errors.Is(err, layout.ErrBusy) && !r.shape.GetImmediate() {
		rs.waiting = append(rs.waiting, r)
	} else if err != nil {
		r.share.close()
		return nil, false, status.Error(codes.ResourceExhausted, err.Error())
	}
	r.client = newClient()
	rs.current[r.id] = r
	go func() {
		select {
		case <-r.client.gone:
			rs.end(r, killed)
		case <-r.over:
		}
	}()
	return r, r.layout == nil, nil
}

// place lays a step out, and publishes its first record.
func (rs *reservations) place(r *reservation) error {
	placed, err := rs.pool.Take(r.shape)
	if err != nil {
		return err
	}
	a := &rs.set.attempt
	placed.Environment, placed.Elapsed = a.Plan.GetJobEnvironment(), durationpb.New(time.Since(a.StartTime()))
	r.layout = placed
	r.share.add(holding{bytes: placementBytes*len(placed.GetNodes()) + 4*int(layout.Totals(placed).GetTasks())})
	record := &rpc.Step{
		JobId: a.Key.Job, Attempt: a.Key.Attempt, ClusterEpoch: a.Key.Epoch, Number: placed.GetStep(), Name: strings.ToValidUTF8(placed.GetName(), "?"),
		State: rpc.JobState_JOB_STATE_RUNNING, Nodes: layout.Nodes(placed), Totals: rs.pool.Usable(placed), StartTime: timestamppb.Now(),
	}
	// The cluster keeps only so many records of a job's steps.
	rs.hostLists += len(record.GetNodes())
	if record.GetNumber() < limits.Steps && rs.hostLists <= limits.StepRecords {
		r.record = record
		a.Publish(record)
	}
	close(r.placed)
	return nil
}

// end takes a step's share back, and gives it to those that wait.
func (rs *reservations) end(r *reservation, result *peer.StepResult) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.current[r.id] != r {
		return
	}
	rs.finish(r, result)
	if r.layout != nil {
		rs.pool.Return(r.layout)
	}
	// Steps that wait often have the same shape. When one does not fit, those like it that follow are not tried.
	var unfit *peer.StepShape
	rs.waiting = slices.DeleteFunc(rs.waiting, func(other *reservation) bool {
		if other == r {
			return true
		}
		if r.layout == nil || unfit != nil && proto.Equal(other.shape, unfit) {
			return false
		}
		if err := rs.place(other); err != nil {
			unfit = other.shape
			return false
		}
		return true
	})
}

// finish ends a reservation, and publishes its step's final record.
func (rs *reservations) finish(r *reservation, result *peer.StepResult) {
	delete(rs.current, r.id)
	rs.finished.add(r.id)
	r.share.close()
	close(r.over)
	if r.layout == nil {
		return
	}
	if result.GetOutcome() == rpc.JobState_JOB_STATE_OUT_OF_MEMORY {
		rs.set.killedAtLimit.Store(true)
	}
	if node := result.GetNodeOutOfMemory(); rs.runsOn(node) {
		rs.set.nodeOutOfMemory.Store(&node)
	}
	if r.record == nil {
		return
	}
	record := proto.CloneOf(r.record)
	record.EndTime, record.Usage = timestamppb.Now(), usage.Sum(result.GetUsage()...)
	record.Placement = cores.KeptPlacement(result.GetPlacement())
	if rs.placements += proto.Size(record.Placement); rs.placements > keptPlacements && record.Placement != nil {
		record.Placement.Tasks = nil
	}
	record.ExitCode, record.ExitSignal = result.GetExit().GetCode(), result.GetExit().GetSignal()
	switch outcome := result.GetOutcome(); {
	case outcome == rpc.JobState_JOB_STATE_CANCELLED && rs.set.timedOut.Load():
		// The limit ends the script's srun too, which may cancel the step before its nodes do, or die without a result.
		record.State = rpc.JobState_JOB_STATE_TIMEOUT
	case outcome.Finished():
		record.State = outcome
	case record.ExitSignal != 0:
		record.State = rpc.JobState_JOB_STATE_CANCELLED
	case record.ExitCode != 0:
		record.State = rpc.JobState_JOB_STATE_FAILED
	default:
		record.State = rpc.JobState_JOB_STATE_COMPLETED
	}
	rs.ended = append(rs.ended, record)
	rs.set.attempt.Publish(record)
}

// runsOn reports whether a node is one of the attempt's.
func (rs *reservations) runsOn(node string) bool {
	return slices.ContainsFunc(rs.set.attempt.Plan.GetLaunch().GetAllocations(), func(a *rpc.Allocation) bool { return a.GetNode() == node })
}

// close ends the steps that are left, and returns the record of every step.
func (rs *reservations) close() []*rpc.Step {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for _, r := range rs.current {
		rs.finish(r, killed)
	}
	rs.closed, rs.waiting = true, nil
	slices.SortFunc(rs.ended, func(x, y *rpc.Step) int { return cmp.Compare(x.GetNumber(), y.GetNumber()) })
	return rs.ended
}
