package peer

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	grpcpeer "google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/quota"
)

func mustSucceed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestACallBrokenOffForAQuotaCanBeRepeatedAndIsNotHalfClosed(t *testing.T) {
	t.Parallel()
	user := quota.User{UID: uint32(os.Geteuid()), Local: true}
	// Each uses up a quota by way of another connection.
	for name, useUp := range map[string]func(t *testing.T, users *quota.Users, near net.Conn, far *quota.Conn){
		"requests": func(t *testing.T, users *quota.Users, _ net.Conn, far *quota.Conn) {
			call, err := users.Begin(grpcpeer.NewContext(t.Context(), &grpcpeer.Peer{LocalAddr: far.LocalAddr()}), user)
			mustSucceed(t, err)
			mustSucceed(t, call.Receive(t.Context(), func() (int, error) { return 3 * limits.UserBytes, nil }))
		},
		"partial messages": func(_ *testing.T, users *quota.Users, near net.Conn, far *quota.Conn) {
			go func() {
				// A preface and HEADERS, and then DATA of 1 MiB each, of a message of 4 GiB.
				_, err := near.Write(append(make([]byte, 24), 0, 0, 0, 1, 0, 0, 0, 0, 1))
				data := make([]byte, 9+1<<20)
				copy(data, []byte{0x10, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0xff})
				for err == nil {
					_, err = near.Write(data)
				}
			}()
			_, _ = io.Copy(io.Discard, users.CountPartial(far, user)) // It fails at the limit.
		},
	} {
		t.Run(name, func(t *testing.T) {
			member, users, path := newCluster(t), quota.NewUsers(quota.Settings{}), socketPath(t)
			listener, err := quota.Listen("127.0.0.1:0")
			mustSucceed(t, err)
			near, err := net.Dial("tcp", listener.Addr().String())
			mustSucceed(t, err)
			defer near.Close()
			far, err := listener.Accept()
			mustSucceed(t, err)
			defer far.Close()

			node := fakeNode{ends: make(chan error, 1)}
			server := grpc.NewServer(grpc.Creds(credentials.NewTLS(member("node1", auth.RoleNode).ServerTLS(auth.RoleLogin))))
			RegisterStepServiceServer(server, node)
			go func() { _ = server.Serve(listener) }()
			defer server.Stop()
			daemon, stop := context.WithCancel(t.Context())
			link, stopped := &Link{creds: member("login", auth.RoleLogin)}, make(chan error)
			go func() { stopped <- ServeSocket(daemon, path, Node{}, link, users) }()
			defer func() { stop(); mustSucceed(t, <-stopped) }()
			conn, err := grpc.NewClient("unix://"+path, grpc.WithTransportCredentials(insecure.NewCredentials()))
			mustSucceed(t, err)
			defer conn.Close()

			stream, err := NewStepServiceClient(conn).Hold(ToNode(t.Context(), Node{"node1", listener.Addr().String()}, 7), grpc.WaitForReady(true))
			mustSucceed(t, err)
			mustSucceed(t, stream.Send(new(HoldRequest)))
			_, err = stream.Recv()
			mustSucceed(t, err)
			useUp(t, users, near, far.(*quota.Conn))
			_ = stream.SendMsg(&RunRequest{Input: make([]byte, 2*quota.SmallMessage)}) // Recv gives the cause.
			if _, err := stream.Recv(); status.Code(err) != codes.Unavailable {
				t.Errorf("the caller got %v", err)
			}
			if err := <-node.ends; err == nil || errors.Is(err, io.EOF) {
				t.Errorf("the node got %v", err)
			}
		})
	}
}
