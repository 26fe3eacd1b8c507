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

	lost           []string // the nodes that the attempt goes on without
	dropped        []string // those that it has given up
	resized        [][]byte // the job's variables that have changed with that
	lostByStep     string   // see Set.LostNode
	autoResume     bool     // the job has it, or a step has turned it on
	assignedResume bool     // what the last assignment said of that

	placements int // the bytes that the ended steps have had for their tasks' places
	hostLists  int // the bytes that the steps have had for their nodes

	limitChanges int // how often a step's time limit has been changed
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

	timeLimit *durationpb.Duration // nil for none; guarded by reservations.mu

	// These are set before over is closed.
	refusal  error // why a step that waited can no longer fit
	stopsJob bool  // see Set.LostNode

	news    *peer.ReserveResponse // what the client must know besides its layout; guarded by reservations.mu
	changed chan struct{}         // closed and replaced along with news
}

// tell changes the news for a step's client. The caller holds reservations.mu.
func (r *reservation) tell(change func(*peer.ReserveResponse)) {
	r.news = &peer.ReserveResponse{LostNodes: r.news.GetLostNodes(), WarningSignal: r.news.GetWarningSignal()}
	change(r.news)
	close(r.changed)
	r.changed = make(chan struct{})
}

// killed is the result of a step whose client has gone without giving one. Its nodes kill such a step.
var killed = &peer.StepResult{Outcome: rpc.JobState_JOB_STATE_CANCELLED, Exit: &peer.Exit{Signal: uint32(syscall.SIGKILL)}}

func newReservations(set *Set) *reservations {
	return &reservations{set: set, current: map[string]*reservation{}, autoResume: set.attempt.Plan.GetLaunch().GetSpec().GetAutoResume()}
}

// anyPlaced reports whether some step holds a share.
func (rs *reservations) anyPlaced() bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return len(rs.current) > len(rs.waiting)
}

// anyClientAway reports whether the client of some step that holds a share has no stream.
func (rs *reservations) anyClientAway() bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for _, r := range rs.current {
		if r.layout != nil && r.client.away() {
			return true
		}
	}
	return false
}

// warn has the client of each step that holds a share send its tasks a signal.
func (rs *reservations) warn(signal uint32) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for _, r := range rs.current {
		if r.layout != nil {
			r.tell(func(news *peer.ReserveResponse) { news.WarningSignal = signal })
		}
	}
}

// lose is Set.Follow for lost nodes, on the first node.
func (rs *reservations) lose(nodes []string) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for _, node := range nodes {
		if slices.Contains(rs.lost, node) {
			continue
		}
		rs.lost = append(rs.lost, node)
		rs.makePool()
		rs.pool.Lose(node)
		for _, r := range rs.current {
			if slices.ContainsFunc(r.layout.GetNodes(), func(share *peer.Placement) bool { return share.GetNode() == node }) {
				r.tell(func(news *peer.ReserveResponse) { news.LostNodes = append(slices.Clip(news.LostNodes), node) })
			}
		}
		rs.placeWaiting()
	}
}

func (rs *reservations) makePool() {
	if a := &rs.set.attempt; rs.pool == nil {
		rs.pool = layout.NewPool(a.Key.Attempt, a.Plan.GetLaunch(), a.Plan.GetCpuConfig())
	}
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
	ended := r.client.track(func() error { return rs.read(stream, r) })
	if waits {
		err = stream.Send(&peer.ReserveResponse{})
	}
	placed := r.placed
	var changed <-chan struct{}
	for err == nil {
		select {
		case <-placed:
			placed = nil
			if err = stream.Send(&peer.ReserveResponse{Layout: r.layout}); err == nil {
				changed, err = rs.sendNews(stream, r)
			}
		case <-changed:
			changed, err = rs.sendNews(stream, r)
		case <-r.over:
			if r.stopsJob { // The client is kept waiting for its SIGTERM, so that the script runs no further command.
				return <-ended
			}
			return r.refusal
		case err := <-ended:
			return err
		}
	}
	return err
}

// read takes a client's requests after its first.
func (rs *reservations) read(stream peer.StepService_ReserveServer, r *reservation) error {
	for {
		request, err := stream.Recv()
		if err != nil {
			return err
		}
		if request.GetActive() {
			rs.set.active.Store(true)
		}
		if result := request.GetResult(); result != nil {
			rs.end(r, result)
			if !r.stopsJob {
				return nil
			}
		}
	}
}

// sendNews sends a step's news, if it has any. The channel is closed when that changes.
func (rs *reservations) sendNews(stream peer.StepService_ReserveServer, r *reservation) (<-chan struct{}, error) {
	rs.mu.Lock()
	news, changed := r.news, r.changed
	rs.mu.Unlock()
	if news == nil {
		return changed, nil
	}
	return changed, stream.Send(news)
}

// find returns the reservation for a request, which it makes unless the request is a repeat.
func (rs *reservations) find(request *peer.ReserveRequest) (r *reservation, waits bool, err error) {
	if id := request.GetRequestId(); id == "" || len(id) > limits.RequestID || len(request.GetShape().GetName()) > limits.Label {
		return nil, false, status.Errorf(codes.InvalidArgument, "a step needs a request id, and a name of at most %d bytes", limits.Label)
	}
	if size := proto.Size(request.GetShape()); size > limits.StepShape {
		return nil, false, status.Errorf(codes.ResourceExhausted, "a step's options have %d bytes, and the limit is %d", size, limits.StepShape)
	}
	if request.GetShape().GetAutoResume() {
		if err := checkAutoResume(rs.set.attempt.Plan); err != nil {
			return nil, false, err
		}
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
	rs.makePool()
	r = &reservation{
		id: request.GetRequestId(), shape: request.GetShape(), share: rs.set.newShare(),
		placed: make(chan struct{}), over: make(chan struct{}), changed: make(chan struct{}),
	}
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
	placed.Environment, placed.Elapsed = append(slices.Clip(a.Plan.GetJobEnvironment()), rs.resized...), durationpb.New(time.Since(a.StartTime()))
	if interval := a.ActivityInterval(); interval > 0 {
		placed.ActivityInterval = durationpb.New(interval)
	}
	turnsOn := r.shape.GetAutoResume() && !rs.autoResume
	rs.autoResume = rs.autoResume || turnsOn
	placed.AutoResume = rs.autoResume
	placed.RunsContainers = a.Plan.GetContainerRuntime() != nil
	placed.KillOnBadExit, placed.WaitTime = a.Plan.GetTaskSettings().GetKillOnBadExit(), a.Plan.GetTaskSettings().GetWaitTime()
	r.layout, r.timeLimit = placed, recordedLimit(r.shape.GetTimeLimit().AsDuration())
	r.share.add(holding{bytes: placementBytes*len(placed.GetNodes()) + 4*int(layout.Totals(placed).GetTasks())})
	record := &rpc.Step{
		JobId: a.Key.Job, Attempt: a.Key.Attempt, ClusterEpoch: a.Key.Epoch, Number: placed.GetStep(), Name: strings.ToValidUTF8(placed.GetName(), "?"),
		State: rpc.JobState_JOB_STATE_RUNNING, Nodes: layout.Nodes(placed), Totals: rs.pool.Usable(placed), StartTime: timestamppb.Now(),
		AutoResume: r.shape.GetAutoResume(), TimeLimit: r.timeLimit,
	}
	// The cluster keeps only so many records of a job's steps, but it must hear of the one that turns on auto_resume.
	rs.hostLists += len(record.GetNodes())
	if record.GetNumber() < limits.Steps && rs.hostLists <= limits.StepRecords || turnsOn {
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
	rs.noteLoss(r, result.GetLostNode())
	rs.finish(r, result)
	if r.layout == nil {
		rs.waiting = slices.DeleteFunc(rs.waiting, func(other *reservation) bool { return other == r })
		return
	}
	rs.pool.Return(r.layout)
	rs.placeWaiting()
}

// placeWaiting places the waiting steps that fit now, and refuses those that never will, since the job has lost a node.
func (rs *reservations) placeWaiting() {
	// Steps that wait often have the same shape. When one does not fit, those like it that follow are not tried.
	var unfit *peer.StepShape
	rs.waiting = slices.DeleteFunc(rs.waiting, func(r *reservation) bool {
		if unfit != nil && proto.Equal(r.shape, unfit) {
			return false
		}
		err := rs.place(r)
		if errors.Is(err, layout.ErrBusy) {
			unfit = r.shape
			return false
		}
		if err != nil {
			r.refusal = status.Error(codes.ResourceExhausted, err.Error())
			rs.finish(r, killed)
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
