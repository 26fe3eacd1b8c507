package tracker

import (
	"context"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/release"
	"github.com/quorate/quorate/rpc/schema"
)

// Stream is a session's stream. No method may block.
type Stream interface {
	// Wake asks for an Update.
	Wake()
	// Offer queues a message, to follow the first Update. It will be asked for or sent again, so it may be dropped.
	Offer(*peer.SessionResponse)
	// End ends the session.
	End(cause error)
}

// Session is one node's stream. Attach and Register come first. After them Update, Receive and Handle may
// each run on a goroutine of its own, and an error from any ends the session.
type Session struct {
	tracker *Tracker
	node    string
	hello   *peer.Hello
	stream  Stream
	// The session ends if the node's epoch or the cluster's leaves these.
	epoch, clusterEpoch uint64
	clusterVersion      uint32 // at which the hello was put on record

	waitReason string // set by Register if the node is not let in

	admitted  bool             // guarded by tracker.mu
	reviewed  suggestionInputs // only for Review
	sent      sentState
	suggested atomic.Pointer[peer.WitnessSet]
}

// Open returns a session for a node that has said hello.
func (t *Tracker) Open(node string, hello *peer.Hello, stream Stream) (*Session, error) {
	if err := checkHello(hello); err != nil {
		return nil, err
	}
	return &Session{tracker: t, node: node, hello: hello, stream: stream, sent: sentState{assignments: map[uint64]sentAssignment{}}}, nil
}

func checkHello(hello *peer.Hello) error {
	switch hardware := hello.GetHardware(); {
	case hardware.GetCpus() == 0 || hello.SpoolId == "" || hello.BootId == "":
		return status.Error(codes.InvalidArgument, "a session begins with a hello that gives the CPUs, the spool id and the boot id")
	case hardware.Cpus > limits.CPUsPerNode || hardware.MemoryMb > limits.MemoryPerNode || len(hardware.GpuTypes) > limits.GPUsPerNode:
		return status.Errorf(codes.InvalidArgument, "a node has at most %d CPUs, %d MiB and %d GPUs",
			limits.CPUsPerNode, limits.MemoryPerNode, limits.GPUsPerNode)
	case proto.Size(hello) > 16*limits.Label:
		return status.Error(codes.InvalidArgument, "the hello is too large")
	default:
		return nil
	}
}

// Register puts the node on record, in a state that is newer than its hello, or has it wait.
func (s *Session) Register(ctx context.Context) error {
	t := s.tracker
	view, err := t.Term.Read(ctx)
	if err != nil {
		return err
	}
	if err := release.Check(s.hello.Program, view.ClusterVersion()); err != nil {
		return status.Error(codes.FailedPrecondition, err.Error())
	}
	if s.mustWait(view) {
		s.wait(view)
		return nil
	}
	if err := t.admit(s); err != nil {
		return err
	}
	if err := s.recordHello(ctx, view, 0); err != nil {
		return err
	}
	s.clusterEpoch = view.Epoch()
	view, _ = t.Term.State()
	s.epoch = view.Node(s.node).GetEpoch()
	t.Changed()
	return nil
}

// recordHello commits the hello and the least epoch that the node must have, unless the view has both.
// The agent may be newer than the cluster, and say more than the log may hold yet.
func (s *Session) recordHello(ctx context.Context, view *fsm.State, epoch uint64) error {
	s.clusterVersion = view.ClusterVersion()
	hello := proto.CloneOf(s.hello)
	schema.Trim(hello, s.clusterVersion)
	if known := view.Node(s.node); proto.Equal(known.GetHello(), hello) && known.GivenUp == nil && known.Epoch >= epoch {
		return nil
	}
	s.tracker.Log.Info("a node has joined", "node", s.node)
	return s.tracker.propose(ctx, &fsm.Command{Op: &fsm.Command_RegisterNode{RegisterNode: &fsm.RegisterNode{Node: s.node, Hello: hello, Epoch: epoch}}})
}

// record returns the node's record, or an error if it has been given up since the session began.
func (s *Session) record(view *fsm.State) (*fsm.Node, error) {
	node := view.Node(s.node)
	if view.Epoch() != s.clusterEpoch {
		return nil, status.Error(codes.Unavailable, "the cluster has been restored, so the node must register again")
	}
	if node.GivenUp != nil || node.Epoch != s.epoch {
		return nil, errGivenUp
	}
	return node, nil
}
