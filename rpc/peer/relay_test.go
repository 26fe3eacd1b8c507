package peer

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc/auth"
)

// fakeNode answers Hold with the job's id and the host that vouched, and reports how the stream ends.
type fakeNode struct {
	UnimplementedStepServiceServer
	ends chan error
}

func (f fakeNode) Hold(stream grpc.BidiStreamingServer[HoldRequest, HoldResponse]) error {
	caller, err := auth.CallerOf(stream.Context())
	if err != nil {
		return err
	}
	if _, err := stream.Recv(); err != nil {
		return err
	}
	said := metadata.ValueFromIncomingContext(stream.Context(), JobKey)[0] + " via " + caller.Via.Name
	if err := stream.Send(&HoldResponse{Environment: [][]byte{[]byte(said)}}); err != nil {
		return err
	}
	_, err = stream.Recv()
	f.ends <- err
	return nil
}

func TestANodeLearnsWhetherItsCallerOrOnlyTheDaemonHasGone(t *testing.T) {
	t.Parallel()
	member := newCluster(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	node := fakeNode{ends: make(chan error, 2)}
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(member("node1", auth.RoleNode).ServerTLS(auth.RoleLogin))))
	RegisterStepServiceServer(server, node)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	daemon, stopDaemon := context.WithCancel(t.Context())
	defer stopDaemon()
	steps := NewStepServiceClient(serve(daemon, t, &Link{creds: member("login", auth.RoleLogin)}, socketPath(t)))
	hold := func(ctx context.Context, name string) (grpc.BidiStreamingClient[HoldRequest, HoldResponse], error) {
		stream, err := steps.Hold(ToNode(ctx, Node{name, listener.Addr().String()}, 7))
		if err != nil {
			return nil, err
		}
		_ = stream.Send(new(HoldRequest)) // Recv gives the cause.
		reply, err := stream.Recv()
		if err == nil && string(reply.Environment[0]) != "7 via login" {
			t.Errorf("the node saw %s", reply.Environment[0])
		}
		return stream, err
	}

	if _, err := hold(t.Context(), "node2"); status.Code(err) != codes.Unavailable {
		t.Errorf("node1 answered for node2: %v", err)
	}

	caller, die := context.WithCancel(t.Context())
	_, err = hold(caller, "node1")
	die()
	if err != nil || !errors.Is(<-node.ends, io.EOF) {
		t.Errorf("the caller's end was not a half-close: %v", err)
	}

	stream, err := hold(t.Context(), "node1")
	if err != nil {
		t.Fatal(err)
	}
	stopDaemon()
	if _, err := stream.Recv(); status.Code(err) != codes.Unavailable || errors.Is(<-node.ends, io.EOF) {
		t.Errorf("the daemon's end was taken for the caller's, which got %v", err)
	}
}
