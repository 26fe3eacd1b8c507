package harness

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
)

// The functions here call a daemon's port directly, without the SDK and its repeats.

// Keys returns the credentials of one of the cluster's daemons.
func (c *Cluster) Keys(daemon string) *auth.Credentials {
	c.t.Helper()
	creds, err := auth.Load(filepath.Join(c.Dir, daemon, "keys"))
	if err != nil {
		c.t.Fatal(err)
	}
	return creds
}

// AsThisUser returns a context whose calls name the user who runs the test as their caller.
func AsThisUser(t testing.TB) context.Context {
	return auth.WithCaller(t.Context(), auth.Caller{UID: uint32(os.Getuid()), GID: uint32(os.Getgid())})
}

// DialTLS connects to a port of the test's cluster, in plain text if config is nil.
func DialTLS(t testing.TB, address string, config *tls.Config) *grpc.ClientConn {
	t.Helper()
	transport := insecure.NewCredentials()
	if config != nil {
		transport = credentials.NewTLS(config)
	}
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(transport), grpc.WithNoProxy())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// DialWithToken connects as any gRPC program would. The returned context carries the token.
func DialWithToken(t testing.TB, issued *rpc.IssueTokenResponse) (context.Context, *grpc.ClientConn) {
	t.Helper()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(issued.Authority))
	conn := DialTLS(t, issued.Addresses[0], &tls.Config{RootCAs: roots, ServerName: "controller.quorate.internal"})
	return auth.WithToken(t.Context(), issued.Token), conn
}

// RepeatWhileUnavailable makes a call until it is answered, and ends the test if the answer is an error.
func RepeatWhileUnavailable[Request, Reply any](ctx context.Context, t testing.TB,
	call func(context.Context, Request, ...grpc.CallOption) (Reply, error), request Request,
) (reply Reply) {
	t.Helper()
	var err error
	Await(t, "an answer", func() bool {
		reply, err = call(ctx, request)
		return status.Code(err) != codes.Unavailable
	})
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

// ErrorOf returns the error of a call, and drops its reply.
func ErrorOf[Reply any](_ Reply, err error) error { return err }
