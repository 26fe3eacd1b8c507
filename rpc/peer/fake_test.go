package peer

import (
	"context"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/quota"
)

// fakeController says of itself what a test tells it to, and signs its answers with its name.
type fakeController struct {
	UnimplementedControllerServiceServer
	rpc.UnimplementedJobServiceServer
	rpc.UnimplementedClusterServiceServer

	creds      *auth.Credentials
	address    string
	server     *grpc.Server
	leadership chan *WatchLeaderResponse
	// calls gets the context of each SubmitJob and WaitJob.
	calls chan context.Context
	// hangs, once closed, makes GetStatus hang.
	hangs chan struct{}
}

func (f *fakeController) start(t *testing.T) {
	t.Helper()
	listener, err := net.Listen("tcp", f.address)
	if err != nil {
		t.Fatal(err)
	}
	f.address = listener.Addr().String()
	server := grpc.NewServer(append(ServerOptions(), grpc.WaitForHandlers(true), grpc.Creds(credentials.NewTLS(f.creds.ServerTLS(auth.RoleLogin))))...)
	RegisterControllerServiceServer(server, f)
	rpc.RegisterJobServiceServer(server, f)
	rpc.RegisterClusterServiceServer(server, f)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	f.server = server
}

func (f *fakeController) lead(term uint64) { f.leadership <- &WatchLeaderResponse{LeadingTerm: term} }

func (f *fakeController) WatchLeader(_ *WatchLeaderRequest, stream grpc.ServerStreamingServer[WatchLeaderResponse]) error {
	for {
		select {
		case leadership := <-f.leadership:
			if err := stream.Send(leadership); err != nil {
				return err
			}
		case <-stream.Context().Done():
			return nil
		}
	}
}

func (f *fakeController) SubmitJob(ctx context.Context, r *rpc.SubmitJobRequest) (*rpc.SubmitJobResponse, error) {
	f.calls <- ctx
	if len(r.Script) == 0 {
		return nil, rpc.Problem_PROBLEM_INVALID_VALUE.Refuse("script", "it is empty").Err()
	}
	return &rpc.SubmitJobResponse{Cluster: f.creds.Host.Name, JobId: uint64(len(r.Script))}, nil
}

func (f *fakeController) WaitJob(ctx context.Context, _ *rpc.WaitJobRequest) (*rpc.WaitJobResponse, error) {
	f.calls <- ctx
	<-ctx.Done()
	return nil, ctx.Err()
}

func (f *fakeController) GetStatus(ctx context.Context, _ *rpc.GetStatusRequest) (*rpc.GetStatusResponse, error) {
	select {
	case <-f.hangs:
		<-ctx.Done()
	default:
	}
	return &rpc.GetStatusResponse{Cluster: f.creds.Host.Name}, ctx.Err()
}

// newCluster returns a function that makes members of a new cluster.
func newCluster(t *testing.T) func(name string, role auth.Role) *auth.Credentials {
	t.Helper()
	authority, err := auth.NewAuthority()
	if err != nil {
		t.Fatal(err)
	}
	return func(name string, role auth.Role) *auth.Credentials {
		dir := t.TempDir()
		if err := authority.Issue(dir, auth.Host{Name: name, Role: role}); err != nil {
			t.Fatal(err)
		}
		creds, err := auth.Load(dir)
		if err != nil {
			t.Fatal(err)
		}
		return creds
	}
}

// newLink returns a login host's link to two controllers, a and b, which have yet to say anything.
func newLink(t *testing.T) (link *Link, a, b *fakeController) {
	t.Helper()
	member := newCluster(t)
	controller := func(name string) *fakeController {
		f := &fakeController{
			// Connections take their own ports on 127.0.0.1, so this one stays free for a restart.
			creds: member(name, auth.RoleController), address: "127.0.0.2:0",
			leadership: make(chan *WatchLeaderResponse), calls: make(chan context.Context, 10), hangs: make(chan struct{}),
		}
		f.start(t)
		return f
	}
	a, b = controller("a"), controller("b")
	link, err := NewLink(member("login", auth.RoleLogin), []string{a.address, b.address}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(link.Close)
	return link, a, b
}

// socketPath is shorter than a path in t.TempDir, as a socket's must be.
func socketPath(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "peer")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return filepath.Join(dir, "s")
}

// serve serves the local socket at path, and connects to it with no retries of any kind.
func serve(ctx context.Context, t *testing.T, link *Link, path string) *grpc.ClientConn {
	t.Helper()
	done := make(chan error)
	go func() { done <- ServeSocket(ctx, path, Node{}, link, quota.NewUsers(quota.Settings{})) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	// The window is the SDK's. One that gRPC may grow would take in answers that a test means to leave unread.
	conn, err := grpc.NewClient("unix://"+path, grpc.WithStaticStreamWindowSize(limits.Window), grpc.WithStaticConnWindowSize(limits.Window),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.WaitForReady(true)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}
