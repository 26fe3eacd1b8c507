package quota

import (
	"context"
	"crypto/tls"
	"net"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/credentials"
)

// identifyHost takes a connection off the unidentified if its handshake has shown a certificate of the cluster.
func (c *Conn) identifyHost(state tls.ConnectionState) {
	if len(state.VerifiedChains) > 0 {
		c.unidentified.removeHost(c)
	}
}

// TLS is credentials.NewTLS for a gRPC server that serves a Listener. The kernel ends a connection whose data has gone
// unacknowledged for the timeout, which gRPC arranges only for a bare *net.TCPConn.
func TLS(config *tls.Config, timeout time.Duration) credentials.TransportCredentials {
	return tlsCredentials{credentials.NewTLS(config), timeout}
}

type tlsCredentials struct {
	credentials.TransportCredentials
	timeout time.Duration
}

func (t tlsCredentials) Clone() credentials.TransportCredentials { return t }

func (t tlsCredentials) ServerHandshake(accepted net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn := accepted.(*Conn)
	err := conn.control(func(fd int) error {
		return unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(t.timeout.Milliseconds()))
	})
	if err != nil {
		return nil, nil, err
	}
	secure, info, err := t.TransportCredentials.ServerHandshake(conn)
	if err == nil {
		conn.identifyHost(info.(credentials.TLSInfo).State)
	}
	return secure, info, err
}

// ListenTLS is tls.Listen with a Listener. It accepts a *tls.Conn, whose handshake goes on in the background.
func ListenTLS(address string, config *tls.Config) (net.Listener, error) {
	listener, err := Listen(address)
	if err != nil {
		return nil, err
	}
	return tlsListener{listener, config}, nil
}

type tlsListener struct {
	*Listener
	config *tls.Config
}

func (l tlsListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	secure := tls.Server(conn, l.config)
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), GreetingTime)
		defer cancel()
		if secure.HandshakeContext(ctx) == nil { // Otherwise the connection's reader gets the error.
			conn.(*Conn).identifyHost(secure.ConnectionState())
		}
	}()
	return secure, nil
}
