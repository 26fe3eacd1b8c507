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
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	grpcpeer "google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/limits"
)

// The calls that the local socket passes on: to the controllers, and to nodes.
const (
	publicPrefix   = "/quorate.v1."
	standardPrefix = "/grpc." // reflection and health
	stepPrefix     = "/quorate.peer.v1.StepService/"
)

// MaxSocketPath is the length in bytes of the longest path that a Unix socket can have.
const MaxSocketPath = len(unix.RawSockaddrUnix{}.Path) - 1

// ServeSocket serves the public API to every local user at path, vouching for each to the cluster.
// It returns nil once ctx ends, having removed the socket.
func ServeSocket(ctx context.Context, path string, link *Link) error {
	listener, err := listenSocket(path)
	if err != nil {
		return fmt.Errorf("serve the local socket %s: %w", path, err)
	}
	nodes := &nodeRelay{creds: link.creds, serving: ctx, conns: map[Node]*nodeConn{}}
	server := grpc.NewServer(
		grpc.Creds(kernelCredentials{insecure.NewCredentials()}),
		grpc.MaxRecvMsgSize(limits.Message),
		grpc.ForceServerCodecV2(rawCodec{}),
		grpc.StaticStreamWindowSize(limits.Window), grpc.StaticConnWindowSize(limits.Window),
		grpc.UnknownServiceHandler(func(_ any, local grpc.ServerStream) error {
			method, _ := grpc.MethodFromServerStream(local)
			caller, err := localCallerOf(local.Context())
			switch {
			case err != nil:
				return err
			case strings.HasPrefix(method, publicPrefix), strings.HasPrefix(method, standardPrefix):
				return link.proxy(method, caller, local)
			case strings.HasPrefix(method, stepPrefix):
				return nodes.proxy(method, caller, local)
			}
			return status.Errorf(codes.Unimplemented, "%q is not part of the quorate.v1 API", method)
		}),
	)
	defer server.Stop()
	defer context.AfterFunc(ctx, server.Stop)()
	if err := server.Serve(listener); err != nil && ctx.Err() == nil {
		return fmt.Errorf("serve the local socket %s: %w", path, err)
	}
	return nil
}

func listenSocket(path string) (net.Listener, error) {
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
		return errors.Join(errors.New(`another daemon serves it; the second daemon of a host needs the setting socket: ""`), conn.Close())
	case errors.Is(err, unix.ECONNREFUSED):
		return os.Remove(path)
	default:
		return err
	}
}

// kernelCredentials is plain gRPC that asks the kernel who made each connection.
type kernelCredentials struct {
	credentials.TransportCredentials
}

func (k kernelCredentials) Clone() credentials.TransportCredentials { return k }

func (kernelCredentials) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, nil, fmt.Errorf("a %T is not a Unix socket", conn)
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, nil, err
	}
	var user *unix.Ucred
	var userErr error
	err = raw.Control(func(fd uintptr) { user, userErr = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err := errors.Join(err, userErr); err != nil {
		return nil, nil, fmt.Errorf("ask the kernel who is calling: %w", err)
	}
	owner := user.Uid == 0 || int(user.Uid) == os.Geteuid()
	return conn, localCaller{UID: user.Uid, GID: user.Gid, HostOwner: owner}, nil
}

// localCaller is the credentials.AuthInfo of a connection to the local socket.
type localCaller auth.Caller

func (localCaller) AuthType() string { return "peercred" }

func localCallerOf(ctx context.Context) (auth.Caller, error) {
	if remote, ok := grpcpeer.FromContext(ctx); ok {
		if caller, ok := remote.AuthInfo.(localCaller); ok {
			return auth.Caller(caller), nil
		}
	}
	return auth.Caller{}, status.Error(codes.Unauthenticated, "the kernel did not say who is calling")
}
