package fleet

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
)

// queueLength bounds the messages that wait in each direction of a session.
const queueLength = 64

// session is one node's stream.
type session struct {
	fleet  *Fleet
	node   string
	hello  *peer.Hello
	stream peer.NodeService_SessionServer
	// The session ends if the node's epoch or the cluster's leaves these.
	epoch, clusterEpoch uint64

	admitted bool // guarded by fleet.mu
	cancel   context.CancelCauseFunc
	detached chan struct{}

	news      bell                       // the state or the suggestion may have changed
	outbox    chan *peer.SessionResponse // leases and queries
	suggested atomic.Pointer[[]string]
}

func (f *Fleet) serve(ctx context.Context, node string, stream peer.NodeService_SessionServer) error {
	first, err := receive(stream)
	if err != nil {
		return err
	}
	if err := checkHello(first.Hello); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	s := &session{
		fleet: f, node: node, hello: first.Hello, stream: stream, cancel: cancel,
		detached: make(chan struct{}), news: newBell(), outbox: make(chan *peer.SessionResponse, queueLength),
	}
	if err := f.attach(ctx, s); err != nil {
		return err
	}
	defer f.detach(s)
	if err := s.register(ctx); err != nil {
		return err
	}

	// Send and Recv can block until this function returns, so they cannot be waited for here.
	inbox := make(chan *peer.SessionRequest, queueLength)
	inbox <- first
	go func() { cancel(s.feed(ctx)) }()
	go func() { cancel(s.listen(ctx, inbox)) }()
	cancel(s.handle(ctx, inbox))
	return context.Cause(ctx)
}

// receive drops the fields that this release does not know. Parts of the message go into the log,
// where a newer controller would otherwise see more in them than this one does.
func receive(stream peer.NodeService_SessionServer) (*peer.SessionRequest, error) {
	request, err := stream.Recv()
	if err != nil {
		return nil, err
	}
	encoded, err := proto.Marshal(request)
	if err != nil {
		return nil, err
	}
	return request, proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(encoded, request)
}

func checkHello(hello *peer.Hello) error {
	switch hardware := hello.GetHardware(); {
	case hardware.GetCpus() == 0 || hello.SpoolId == "" || hello.BootId == "":
		return status.Error(codes.InvalidArgument, "a session begins with a hello that gives the CPUs, the spool id and the boot id")
	case hardware.Cpus > limits.CPUsPerNode || hardware.MemoryMb > limits.MemoryPerNode || len(hardware.Gpus) > limits.GPUsPerNode:
		return status.Errorf(codes.InvalidArgument, "a node has at most %d CPUs, %d MiB and %d GPUs",
			limits.CPUsPerNode, limits.MemoryPerNode, limits.GPUsPerNode)
	case proto.Size(hello) > 16*limits.Label:
		return status.Error(codes.InvalidArgument, "the hello is too large")
	default:
		return nil
	}
}

// register puts the node on record, in a state that is newer than its hello.
func (s *session) register(ctx context.Context) error {
	f := s.fleet
	view, err := f.term.Read(ctx)
	if err != nil {
		return err
	}
	if err := release.Check(s.hello.Program, view.ClusterVersion()); err != nil {
		return status.Error(codes.FailedPrecondition, err.Error())
	}
	known := view.Node(s.node)
	// Without its records the node cannot say which attempts ran. Unless it has rebooted they may
	// even be running still, under a keeper that it can no longer reach.
	if old := known.GetHello(); old != nil && old.SpoolId != s.hello.SpoolId && old.BootId == s.hello.BootId && len(view.Shares(s.node)) > 0 {
		return status.Errorf(codes.FailedPrecondition, "node %s has lost the records of %d attempts that may still run; "+
			"it can join once it has rebooted, its lease has run out, or an operator has declared it off", s.node, len(view.Shares(s.node)))
	}
	if err := f.admit(s); err != nil {
		return err
	}
	if !proto.Equal(known.GetHello(), s.hello) || known.GivenUp != nil {
		f.log.Info("a node has joined", "node", s.node)
		err := f.propose(ctx, &fsm.Command{Op: &fsm.Command_RegisterNode{RegisterNode: &fsm.RegisterNode{Node: s.node, Hello: s.hello}}})
		if err != nil {
			return err
		}
	}
	s.clusterEpoch = view.Epoch()
	view, _ = f.term.State()
	s.epoch = view.Node(s.node).GetEpoch()
	f.changed.ring()
	return nil
}

// record returns the node's record, or an error if it has been given up since the session began.
func (s *session) record(view *fsm.State) (*fsm.Node, error) {
	node := view.Node(s.node)
	if view.Epoch() != s.clusterEpoch {
		return nil, status.Error(codes.Unavailable, "the cluster has been restored, so the node must register again")
	}
	if node.GivenUp != nil || node.Epoch != s.epoch {
		return nil, errGivenUp
	}
	return node, nil
}

// offer queues a message that will be asked for or sent again, so it may be dropped.
func (s *session) offer(message *peer.SessionResponse) {
	select {
	case s.outbox <- message:
	default:
	}
}
