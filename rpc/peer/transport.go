package peer

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/quota"
)

const (
	// pingAfter is the silence after which a peer is pinged. gRPC allows a client no less.
	pingAfter = 10 * time.Second
	// pingTimeout is how long a ping, or any data, may go unacknowledged.
	pingTimeout = 5 * time.Second
	// headerSize bounds the metadata of a call in bytes.
	headerSize = 8 << 10
	// UserWindow is limits.Window for the streams of a port that users connect to, and of a connection that is made for them.
	// So much of a request that waits, or of answers that are not read, is in memory.
	UserWindow = 128 << 10
)

// errLost ends the calls to a controller that no longer leads or can no longer be reached.
var errLost = status.Error(codes.Unavailable, "the controller was lost or superseded")

var errStopping = status.Error(codes.Unavailable, "this daemon is stopping")

// ServerOptions returns the message sizes and keepalive that match a Link's.
func ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.MaxRecvMsgSize(limits.Message), grpc.MaxHeaderListSize(headerSize), grpc.ConnectionTimeout(quota.GreetingTime),
		grpc.ReadBufferSize(0), // TLS has one, and there is a connection for each node
		grpc.StaticStreamWindowSize(limits.Window), grpc.StaticConnWindowSize(limits.Window),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingAfter, Timeout: pingTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingAfter / 2, PermitWithoutStream: true}),
	}
}

// ServerTLS returns the credentials of a server that serves a quota.Listener.
func ServerTLS(config *tls.Config) grpc.ServerOption {
	return grpc.Creds(quota.TLS(config, pingTimeout))
}

// dial returns a connection that holds up to window bytes of each stream's answers until they are read.
func dial(config *tls.Config, address string, window int32) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(credentials.NewTLS(config)),
		// gRPC's own dialer also opens Unix sockets, and the address of a step's node comes from a user.
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}),
		grpc.WithIdleTimeout(0),
		grpc.WithStaticStreamWindowSize(window), grpc.WithStaticConnWindowSize(limits.Window),
		// A lease may be as short as 2 s, so a controller that returns must be found well within that.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 25 * time.Millisecond, Multiplier: 1.5, Jitter: 0.2, MaxDelay: 400 * time.Millisecond},
			MinConnectTimeout: 3 * time.Second,
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingAfter, Timeout: pingTimeout, PermitWithoutStream: true}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(limits.Message)),
		grpc.WithUnaryInterceptor(unaryLoss),
		grpc.WithStreamInterceptor(streamLoss),
	)
}

// asLoss turns the CANCELLED of a call that the Link ended into UNAVAILABLE, which callers repeat.
func asLoss(ctx context.Context, err error) error {
	if status.Code(err) == codes.Canceled && errors.Is(context.Cause(ctx), errLost) {
		return errLost
	}
	return err
}

func unaryLoss(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	return asLoss(ctx, invoke(ctx, method, request, reply, conn, options...))
}

func streamLoss(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string,
	open grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	stream, err := open(ctx, desc, conn, method, options...)
	if err != nil {
		return nil, asLoss(ctx, err)
	}
	return lossStream{ClientStream: stream, ctx: ctx}, nil
}

type lossStream struct {
	grpc.ClientStream
	ctx context.Context
}

func (s lossStream) RecvMsg(message any) error {
	return asLoss(s.ctx, s.ClientStream.RecvMsg(message))
}
