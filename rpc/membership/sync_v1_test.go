package membership

import (
	"errors"
	"log/slog"
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/peer"
)

// methodV1 is spelled out here, so that no rename can change it together with the code under test.
const methodV1 = "/quorate.peer.v1.UpkeepService/Attend"

var bothWays = &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}

// fakeLeader claims to lead, and tells each daemon that reports to it to restart.
type fakeLeader struct {
	peer.UnimplementedControllerServiceServer
	peer.UnimplementedDaemonServiceServer
}

func (fakeLeader) WatchLeader(_ *peer.WatchLeaderRequest, stream peer.ControllerService_WatchLeaderServer) error {
	err := stream.Send(&peer.WatchLeaderResponse{LeadingTerm: 1})
	<-stream.Context().Done()
	return err
}

func (fakeLeader) Sync(stream peer.DaemonService_SyncServer) error { return orderRestart(stream) }

func orderRestart(stream grpc.ServerStream) error {
	if err := stream.RecvMsg(new(peer.SyncRequest)); err != nil {
		return err
	}
	return stream.SendMsg(&peer.SyncResponse{Restart: true})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// connect starts a leader with the services that register adds, and returns a node's keys and its link to that leader.
func connect(t *testing.T, register func(*grpc.Server), options ...grpc.ServerOption) (*auth.Credentials, *peer.Link) {
	t.Helper()
	authority, err := auth.NewAuthority()
	must(t, err)
	issue := func(name string, role auth.Role) *auth.Credentials {
		dir := t.TempDir()
		must(t, authority.Issue(dir, auth.Host{Name: name, Role: role}))
		creds, err := auth.Load(dir)
		must(t, err)
		return creds
	}
	tls := credentials.NewTLS(issue("ctl1", auth.RoleController).ServerTLS(auth.RoleNode))
	server := grpc.NewServer(append(options, grpc.Creds(tls))...)
	peer.RegisterControllerServiceServer(server, fakeLeader{})
	register(server)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	go func() { _ = server.Serve(listener) }() // it returns when the test stops it
	t.Cleanup(server.Stop)

	creds := issue("node1", auth.RoleNode)
	link, err := peer.NewLink(creds, []string{listener.Addr().String()}, slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(link.Close)
	return creds, link
}

func TestSyncReachesALeaderOfVersion1(t *testing.T) {
	onlyV1 := grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		if method, _ := grpc.MethodFromServerStream(stream); method != methodV1 {
			return status.Error(codes.Unimplemented, method)
		}
		return orderRestart(stream)
	})
	creds, link := connect(t, func(*grpc.Server) {}, onlyV1)
	s := &syncer{creds: creds, link: link, log: slog.New(slog.DiscardHandler)}
	if err := s.syncOnce(t.Context()); !errors.Is(err, ErrRestart) {
		t.Errorf("want the leader's order to restart, got %v", err)
	}
}

func TestLeaderServesADaemonOfVersion1(t *testing.T) {
	_, link := connect(t, func(server *grpc.Server) { peer.RegisterDaemonServiceServerV1(server, fakeLeader{}) })
	conn, ctx, done, err := link.Leader(t.Context())
	must(t, err)
	defer done()
	stream, err := conn.NewStream(ctx, bothWays, methodV1)
	must(t, err)
	must(t, stream.SendMsg(new(peer.SyncRequest)))
	response := new(peer.SyncResponse)
	must(t, stream.RecvMsg(response))
	if !response.Restart {
		t.Errorf("want the leader's order to restart, got %v", response)
	}
}
