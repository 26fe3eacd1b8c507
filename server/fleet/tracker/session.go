package tracker

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/release"
	"github.com/quorate/quorate/rpc/schema"
)

// Stream is a session's stream. No method may block.
type Stream interface {
	// Wake asks for an Update.
	Wake()
	// Offer queues a message, to follow the first Update. It may be dropped, since leases and queries are repeated.
	Offer(*peer.SessionResponse)
	// End ends the session.
	End(cause error)
}

// Session is one node's stream. Attach and Register come first. After them Update, Receive, Handle and Renew may
// each run on a goroutine of its own, and an error from any ends the session.
type Session struct {
	tracker *Tracker
	node    string
	hello   *peer.Hello
	stream  Stream
	// The node's epoch and the cluster's when the session began. It ends if either changes.
	epoch, clusterEpoch uint64
	clusterVersion      uint32 // at which the hello was put on record

	waitReason string        // set by Register if the node is not let in
	gossipDue  time.Duration // set by Register if the node has slept: until then, gossip may not know that it is back

	admitted  bool             // guarded by tracker.mu
	reviewed  suggestionInputs // only for Review
	probed    time.Duration    // only for Review: when it last asked for a sign of life
	heard     atomic.Int64     // when the node last spoke
	leaving   atomic.Bool
	sent      sentState
	suggested atomic.Pointer[peer.WitnessSet]
	load      atomic.Pointer[rpc.NodeLoad]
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
	case len(hardware.Gres) > 0:
		return status.Error(codes.InvalidArgument, "only the cluster document gives a node counted resources")
	case !wellShaped(hardware):
		return status.Error(codes.InvalidArgument, "the sockets, cores and threads in the hello do not hold its CPUs, or are too many")
	case proto.Size(hello) > 16*limits.Label:
		return status.Error(codes.InvalidArgument, "the hello is too large")
	default:
		return nil
	}
}

// wellShaped reports whether the hardware of a hello has no shape, or one that a layout can be worked out from.
func wellShaped(hardware *rpc.Hardware) bool {
	if len(hardware.SocketCores) == 0 {
		return true
	}
	var cores uint64
	for _, count := range hardware.SocketCores {
		cores += uint64(count)
	}
	threads := cores * uint64(hardware.ThreadsPerCore)
	return len(hardware.SocketCores) <= limits.SocketsPerNode && slices.Min(hardware.SocketCores) > 0 &&
		cores <= limits.CPUsPerNode && threads <= limits.CPUsPerNode && threads >= uint64(hardware.Cpus)
}

// Register commits the node's hello, or makes the session wait. Its barrier ensures that the node is told of no state
// that is older than its hello.
func (s *Session) Register(ctx context.Context) error {
	t := s.tracker
	if view, _ := t.Term.State(); view.Node(s.node).GetHello() == nil && view.IsDeletedAgent(s.node, s.hello) {
		return errDeleted
	}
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
	if view.Node(s.node).State().Has(fsm.NodePoweredDown | fsm.NodePoweringUp) {
		s.gossipDue = t.Now() + gossipGrace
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
// It first trims the hello, since an agent that is newer than the cluster may send fields that the log cannot hold yet.
func (s *Session) recordHello(ctx context.Context, view *fsm.State, epoch uint64) error {
	s.clusterVersion = view.ClusterVersion()
	hello := proto.CloneOf(s.hello)
	schema.Trim(hello, s.clusterVersion)
	known := view.Node(s.node)
	wakes := known.State().Has(fsm.NodePoweringUp) || known.State().Has(fsm.NodePoweredDown) && !known.Responding
	if proto.Equal(known.GetHello(), hello) && known.GivenUp == nil && known.LostTime == 0 && known.Epoch >= epoch && !wakes {
		return nil
	}
	s.tracker.Log.Info("a node has joined", "node", s.node)
	return s.tracker.propose(ctx, &fsm.Command{Op: &fsm.Command_RegisterNode{RegisterNode: &fsm.RegisterNode{Node: s.node, Hello: hello, Epoch: epoch}}})
}

// record returns the node's record, or an error if it has been given up or deleted since the session began, or is being woken.
func (s *Session) record(view *fsm.State) (*fsm.Node, error) {
	node := view.Node(s.node)
	if view.Epoch() != s.clusterEpoch {
		return nil, status.Error(codes.Unavailable, "the cluster has been restored, so the node must register again")
	}
	switch {
	case node.GetHello() == nil:
		return nil, errDeleted
	case node.GivenUp != nil || node.Epoch != s.epoch:
		return nil, errGivenUp
	case node.State().Has(fsm.NodePoweringUp):
		return nil, status.Error(codes.Unavailable, "the node is being woken, and must register again")
	}
	return node, nil
}
