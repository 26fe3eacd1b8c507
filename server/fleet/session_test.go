package fleet

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/release"
	"github.com/quorate/quorate/server/fleet/tracker"
)

const testNode, mebibyte = "node1", 1 << 20

// testSession is a leader that commits at once, and the stream of its one node, which takes a message only when asked to.
type testSession struct {
	peer.NodeService_SessionServer
	t     *testing.T
	fleet *Fleet
	up    chan *peer.SessionRequest
	down  chan *peer.SessionResponse

	reportsMayCommit chan struct{}
	mu               sync.Mutex
	state            *fsm.State
	largestCommand   int
}

func newTestSession(t *testing.T) *testSession {
	s := &testSession{t: t, state: fsm.New(), up: make(chan *peer.SessionRequest), down: make(chan *peer.SessionResponse), reportsMayCommit: make(chan struct{})}
	s.fleet = &Fleet{paths: newPathChecks(), tracker: tracker.New(tracker.Options{
		Term: s, Log: slog.New(slog.DiscardHandler), Now: func() time.Duration { return 0 }, Changed: func() {},
	})}
	document, err := config.Parse([]byte("partitions: [{name: batch, nodes: node1, default: true}]"))
	if err != nil {
		t.Fatal(err)
	}
	s.commit(&fsm.Command{Op: &fsm.Command_Init{Init: &fsm.Init{ClusterVersion: fsm.Version, Config: document}}})
	s.connect()
	s.next()
	s.commit(&fsm.Command{Op: &fsm.Command_SetResponding{SetResponding: &fsm.SetResponding{Nodes: []string{testNode}, Responding: true}}})
	return s
}

func (s *testSession) connect() {
	go func() { _ = s.fleet.serve(s.t.Context(), testNode, s) }() // It ends with the test or the stream.
	s.up <- &peer.SessionRequest{Hello: &peer.Hello{
		Hardware: &rpc.Hardware{Cpus: 100, MemoryMb: 100}, Agent: new(rpc.AgentInfo), Program: release.Program(), BootId: "boot", SpoolId: "spool",
	}}
}

func (s *testSession) Recv() (*peer.SessionRequest, error) {
	select {
	case request := <-s.up:
		if request == nil {
			return nil, io.EOF
		}
		return request, nil
	case <-s.t.Context().Done():
		return nil, context.Canceled
	}
}

func (s *testSession) Send(response *peer.SessionResponse) error {
	select {
	case s.down <- response:
		return nil
	case <-s.t.Context().Done():
		return context.Canceled
	}
}

// next returns the message that the leader is sending, or nil.
func (s *testSession) next() *peer.SessionResponse {
	synctest.Wait()
	select {
	case response := <-s.down:
		if size := proto.Size(response); size > mebibyte && len(response.Assignments) > 1 {
			s.t.Errorf("a message has %d bytes in %d assignments", size, len(response.Assignments))
		}
		synctest.Wait()
		return response
	default:
		return nil
	}
}

// messagesUntil returns the number of messages up to the first that is wanted.
func (s *testSession) messagesUntil(wanted func(*peer.SessionResponse) bool) int {
	s.t.Helper()
	for count := 1; ; count++ {
		switch response := s.next(); {
		case response == nil:
			s.t.Fatal("the message never comes")
		case wanted(response):
			return count
		}
	}
}

func (s *testSession) State() (*fsm.State, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state, nil
}

func (s *testSession) Read(context.Context) (*fsm.State, error) {
	state, _ := s.State()
	return state, nil
}

func (s *testSession) Propose(_ context.Context, cmd *fsm.Command) (*fsm.Result, error) {
	if cmd.GetReportAttempts() != nil {
		<-s.reportsMayCommit
		s.largestCommand = max(s.largestCommand, proto.Size(cmd))
	}
	return s.commit(cmd), nil
}

func (s *testSession) commit(cmd *fsm.Command) *fsm.Result {
	s.mu.Lock()
	s.state, cmd.Time = s.state.Fork(), time.Now().UnixNano()
	result, effects := s.state.Apply(s.state.Index()+1, 1, cmd)
	s.mu.Unlock()
	if result.Failure != nil {
		s.t.Error(result.Failure)
	}
	s.fleet.tracker.Notify(effects)
	return result
}

// start starts some jobs of a user on the node, and returns the id of the last.
func (s *testSession) start(uid uint32, count, script int) (last uint64) {
	schedule, blob := new(fsm.Schedule), fsm.NewBlob(make([]byte, script))
	for range count {
		last = s.commit(&fsm.Command{Op: &fsm.Command_Submit{Submit: &fsm.Submit{
			Spec: &rpc.JobSpec{Partitions: []string{"batch"}, Resources: new(rpc.Resources)}, Owner: &rpc.User{Uid: uid}, Script: blob, Environment: fsm.NewBlob(nil),
		}}}).Id
		schedule.Starts = append(schedule.Starts, &fsm.Start{JobId: last, Attempt: 1, Partition: "batch", Allocations: []*rpc.Allocation{{Node: testNode, Cpus: 1}}})
	}
	state, _ := s.State()
	schedule.PlannedAt = state.Index()
	if started := s.commit(&fsm.Command{Op: &fsm.Command_Schedule{Schedule: schedule}}).Jobs.GetChanged(); int(started) != count {
		s.t.Fatalf("%d of %d jobs have started", started, count)
	}
	synctest.Wait()
	return last
}

func isLease(response *peer.SessionResponse) bool { return response.Lease != nil }

func launches(id uint64) func(*peer.SessionResponse) bool {
	return func(response *peer.SessionResponse) bool {
		return slices.ContainsFunc(response.Assignments, func(a *peer.Assignment) bool { return a.Id.JobId == id && a.Launch != nil })
	}
}

func TestALeaseAndAnotherUsersJobPassOneUsersLargeScripts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newTestSession(t)
		s.start(1, 20, 4*mebibyte)
		last := s.start(1, 20, mebibyte/4)
		// In each case the first message was already on its way.
		s.up <- &peer.SessionRequest{Renewal: new(peer.Renewal)}
		if count := s.messagesUntil(isLease); count > 2 {
			t.Errorf("the lease is message %d", count)
		}
		if count := s.messagesUntil(launches(s.start(2, 50, 100))); count > 2 {
			t.Errorf("the last of another user's jobs is in message %d", count)
		}
		s.messagesUntil(launches(last))
	})
}

func TestALeaseDoesNotWaitForReportsWhichAreCommittedInPieces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newTestSession(t)
		steps := slices.Repeat([]*rpc.Step{{Name: strings.Repeat("n", 60<<10)}}, 100)
		s.up <- &peer.SessionRequest{Steps: steps, Renewal: new(peer.Renewal)}
		s.messagesUntil(isLease)
		close(s.reportsMayCommit)
		synctest.Wait()
		if s.largestCommand == 0 || s.largestCommand > mebibyte/2 {
			t.Errorf("the largest report has %d bytes", s.largestCommand)
		}
	})
}

func TestAnAttemptThatEndsBetweenTheWelcomeAndItsAssignmentIsReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newTestSession(t)
		last := s.start(1, 5, 4*mebibyte)
		s.messagesUntil(launches(last))
		s.up <- nil // The node hangs up.
		synctest.Wait()
		s.connect()
		welcome := s.next().GetWelcome().GetAttempts()
		ended := &peer.Report{Id: welcome[len(welcome)-1], Phase: peer.Phase_PHASE_ENDED, Ending: peer.Ending_ENDING_EXITED}
		s.commit(&fsm.Command{Op: &fsm.Command_ReportAttempts{ReportAttempts: &fsm.ReportAttempts{Node: testNode, Reports: []*peer.Report{ended}}}})
		s.messagesUntil(func(response *peer.SessionResponse) bool {
			return len(response.Released) == 1 && response.Released[0].JobId == last
		})
	})
}

func TestALeaseAndAnotherJobsReportPassABacklogOfSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newTestSession(t)
		busy, quiet := s.start(1, 1, 0), s.start(2, 1, 0)
		s.messagesUntil(launches(quiet))
		job := func(id uint64) *fsm.Job {
			synctest.Wait()
			state, _ := s.State()
			return state.Job(id)
		}
		end := func(id uint64) *peer.Report {
			attempt := &peer.AttemptId{JobId: id, Attempt: 1, ClusterEpoch: job(id).Run.Epoch}
			return &peer.Report{Id: attempt, Phase: peer.Phase_PHASE_ENDED, Ending: peer.Ending_ENDING_EXITED}
		}
		const steps = 200
		name, epoch := strings.Repeat("n", 60<<10), job(busy).Run.Epoch
		for number := range uint32(steps) {
			s.up <- &peer.SessionRequest{Steps: []*rpc.Step{{JobId: busy, Attempt: 1, ClusterEpoch: epoch, Number: number, Name: name}}}
		}
		s.up <- &peer.SessionRequest{Reports: []*peer.Report{end(busy), end(quiet)}, Renewal: new(peer.Renewal)}
		s.messagesUntil(isLease)

		s.reportsMayCommit <- struct{}{} // This command was on its way.
		s.reportsMayCommit <- struct{}{}
		if job(quiet).Run != nil || job(busy).Run == nil {
			t.Errorf("after two commands, the job without steps is %v, and the other %v", job(quiet).State, job(busy).State)
		}
		close(s.reportsMayCommit)
		if got := job(busy); got.Run != nil || got.Steps != steps || s.fleet.inboxBytes.Load() != 0 {
			t.Errorf("the job is %v with %d steps, and the inboxes hold %d bytes", got.State, got.Steps, s.fleet.inboxBytes.Load())
		}
	})
}

func TestAnInboxHasOnlyItsOwnRoomOnceTheSharedRoomIsTaken(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	var shared atomic.Int64
	first, second := newInbox(&shared), newInbox(&shared)
	request := &peer.SessionRequest{Steps: []*rpc.Step{{Name: strings.Repeat("n", mebibyte)}}}
	fill := func(b *inbox) (mebibytes int) {
		for ; !b.full(); mebibytes++ {
			b.put(ctx, request)
		}
		return mebibytes
	}
	if a, b := fill(first), fill(second); a != sharedInboxBytes/mebibyte || b != ownInboxBytes/mebibyte {
		t.Errorf("the inboxes take %d and %d MiB", a, b)
	}
	cancel()
	first.close()
	first.put(ctx, request)
	if second.full() || shared.Load() != second.bytes {
		t.Errorf("%d bytes are counted, and %d are held", shared.Load(), second.bytes)
	}
}
