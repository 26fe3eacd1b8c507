package peer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/quota"
)

// The calls that the local socket passes on: to the controllers, and to nodes.
const (
	publicPrefix   = "/quorate.v1."
	standardPrefix = "/grpc." // reflection and health
	stepPrefix     = "/quorate.peer.v1.StepService/"
)

// socketReadBuffer holds most requests whole. There is one for each connection.
const socketReadBuffer = 4 << 10

// MaxSocketPath is the length in bytes of the longest path that a Unix socket can have.
const MaxSocketPath = len(unix.RawSockaddrUnix{}.Path) - 1

// ServeSocket serves the public API to every local user at path, vouching for each to the cluster.
// It returns nil once ctx ends, having removed the socket. The own node is zero unless the daemon is a compute node's agent.
func ServeSocket(ctx context.Context, path string, own Node, link *Link, users *quota.Users) error {
	listener, err := ListenSocket(path)
	if errors.Is(err, errSocketServed) {
		err = fmt.Errorf(`%w; the second daemon of a host needs the setting socket: ""`, err)
	}
	if err != nil {
		return fmt.Errorf("serve the local socket %s: %w", path, err)
	}
	nodes := newNodeRelay(ctx, link.creds, users)
	nodes.own = own
	server := grpc.NewServer(
		grpc.MaxRecvMsgSize(limits.Message), grpc.MaxHeaderListSize(headerSize), grpc.ConnectionTimeout(quota.GreetingTime),
		grpc.ForceServerCodecV2(rawCodec{}),
		grpc.ReadBufferSize(socketReadBuffer),
		grpc.StaticStreamWindowSize(UserWindow), grpc.StaticConnWindowSize(limits.Window),
		grpc.UnknownServiceHandler(func(_ any, local grpc.ServerStream) error {
			method, _ := grpc.MethodFromServerStream(local)
			pass := link.proxy
			switch {
			case strings.HasPrefix(method, stepPrefix):
				pass = nodes.proxy
			case !strings.HasPrefix(method, publicPrefix) && !strings.HasPrefix(method, standardPrefix):
				return status.Errorf(codes.Unimplemented, "%q is not part of the quorate.v1 API", method)
			}
			conn := quota.ConnOf(local.Context())
			uid, gid := conn.Process.Uid, conn.Process.Gid
			user := quota.User{UID: uid, Local: true}
			if err := users.Connect(conn, user); err != nil {
				return err
			}
			caller := auth.Caller{UID: uid, GID: gid, HostOwner: uid == 0 || int(uid) == os.Geteuid()}
			return passCounted(users, user, local, func(local *countedStream) error { return pass(method, caller, local) })
		}),
	)
	defer server.Stop()
	defer context.AfterFunc(ctx, server.Stop)()
	if err := server.Serve(socketListener{quota.Limit(listener), users}); err != nil && ctx.Err() == nil {
		return fmt.Errorf("serve the local socket %s: %w", path, err)
	}
	return nil
}

// socketListener counts each connection against the user whom the kernel names, before it has said anything.
type socketListener struct {
	*quota.Listener
	users *quota.Users
}

func (l socketListener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	conn := accepted.(*quota.Conn)
	user := quota.User{UID: conn.Process.Uid, Local: true}
	_ = l.users.Connect(conn, user) // Each call on the connection gets the error.
	return l.users.CountPartial(conn, user), nil
}

var errSocketServed = errors.New("another daemon serves it")

// ListenSocket makes a Unix socket that every user may connect to.
func ListenSocket(path string) (net.Listener, error) {
	if len(path) > MaxSocketPath {
		return nil, fmt.Errorf("the path has %d bytes, and Linux allows %d", len(path), MaxSocketPath)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	if err := removeStaleSocket(path); err != nil {
		return nil, err
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o666); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// removeStaleSocket removes what a daemon that was killed left behind, and nothing else.
func removeStaleSocket(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().Type() != fs.ModeSocket:
		return errors.New("a file that is not a socket is in the way")
	}
	conn, err := net.Dial("unix", path)
	switch {
	case err == nil:
		return errors.Join(errSocketServed, conn.Close())
	case errors.Is(err, unix.ECONNREFUSED):
		return os.Remove(path)
	default:
		return err
	}
}
