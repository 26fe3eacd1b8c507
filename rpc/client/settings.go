package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
)

// controllerName is in the certificate of every controller, whatever its address.
const controllerName = "controller.quorate.internal"

// A silent controller is pinged after pingAfter, which is the least that gRPC allows, and dropped after pingTimeout more.
const pingAfter, pingTimeout = 10 * time.Second, 5 * time.Second

// An Option changes how New connects.
type Option func(*settings)

type settings struct {
	socket   string
	remote   *Remote
	patience time.Duration
	// awaitsOutcome is set if nobody has chosen a patience.
	awaitsOutcome bool
	repeatLimit   time.Duration
	notify        func(notice string)
}

// Remote is the way into a cluster from a machine outside it. "quorate token" gives all three parts.
type Remote struct {
	// Addresses are the controllers' remote addresses, as HOST:PORT.
	Addresses []string
	// Authority is the certificate of the cluster's authority, as PEM.
	Authority []byte
	// Token says who is calling. A program that calls for many users leaves it empty, and gives each call the metadata
	// "authorization: Bearer TOKEN".
	Token string
}

// WithSocket names the local daemon's socket, in place of whatever the environment says.
func WithSocket(path string) Option {
	return func(s *settings) { s.socket, s.remote = path, nil }
}

// WithRemote connects over TLS with a token, in place of whatever the environment says.
func WithRemote(remote Remote) Option {
	return func(s *settings) { s.socket, s.remote = "", &remote }
}

// WithPatience sets how long a call may take with all its repeats, in place of $QUORATE_PATIENCE or
// DefaultPatience. Like that variable, it also bounds a change that may have reached a leader.
func WithPatience(patience time.Duration) Option {
	return func(s *settings) { s.patience = patience }
}

// WithNotices sets the function that is told when a change may have reached a leader, and the Client waits
// past its patience for the outcome. By default that notice is a line on standard error.
func WithNotices(notify func(notice string)) Option {
	return func(s *settings) { s.notify = notify }
}

func printNotice(notice string) {
	fmt.Fprintf(os.Stderr, "%s: %s\n", filepath.Base(os.Args[0]), notice)
}

func (s *settings) fillFromEnvironment() (err error) {
	if text := os.Getenv("QUORATE_PATIENCE"); text != "" && s.patience == 0 {
		s.patience, err = time.ParseDuration(text)
		if err != nil || s.patience <= 0 {
			return fmt.Errorf("QUORATE_PATIENCE is %q, which is not a duration such as 30s or 5m", text)
		}
	}
	if s.patience == 0 {
		s.patience, s.awaitsOutcome = DefaultPatience, true
	}

	token := strings.TrimSpace(os.Getenv("QUORATE_TOKEN"))
	switch {
	case s.socket != "" || s.remote != nil:
	case token == "":
		s.socket = cmp.Or(os.Getenv("QUORATE_SOCKET"), DefaultSocket)
	case os.Getenv("QUORATE_ADDRESSES") == "" || os.Getenv("QUORATE_CA") == "":
		return errors.New("QUORATE_TOKEN is set, so QUORATE_ADDRESSES and QUORATE_CA must be too")
	default:
		s.remote, err = RemoteFromEnvironment()
	}
	return err
}

// RemoteFromEnvironment returns what QUORATE_ADDRESSES, QUORATE_CA and QUORATE_TOKEN say.
func RemoteFromEnvironment() (*Remote, error) {
	authority, err := readAuthority(os.Getenv("QUORATE_CA"))
	if err != nil {
		return nil, fmt.Errorf("QUORATE_CA: %w", err)
	}
	separator := func(r rune) bool { return r == ',' || unicode.IsSpace(r) }
	addresses := strings.FieldsFunc(os.Getenv("QUORATE_ADDRESSES"), separator)
	return &Remote{Addresses: addresses, Authority: authority, Token: strings.TrimSpace(os.Getenv("QUORATE_TOKEN"))}, nil
}

// readAuthority takes either a certificate as PEM, or the path of a file that holds one.
func readAuthority(pemOrPath string) ([]byte, error) {
	if strings.Contains(pemOrPath, "-----BEGIN ") {
		return []byte(pemOrPath), nil
	}
	return os.ReadFile(pemOrPath)
}

// route returns gRPC's target, and how to dial it.
func (s *settings) route() (string, []grpc.DialOption, error) {
	if s.remote == nil {
		return "passthrough:///localhost", []grpc.DialOption{
			grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
				return new(net.Dialer).DialContext(ctx, "unix", s.socket)
			}),
		}, nil
	}

	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(bytes.TrimPrefix(s.remote.Authority, []byte("\ufeff"))) {
		return "", nil, errors.New("the cluster's authority is not a certificate in PEM")
	}
	var known resolver.State
	for _, address := range s.remote.Addresses {
		if _, _, err := net.SplitHostPort(address); err != nil {
			return "", nil, fmt.Errorf("a controller's remote %w", err)
		}
		known.Endpoints = append(known.Endpoints, resolver.Endpoint{Addresses: []resolver.Address{{Addr: address}}})
	}
	if len(known.Endpoints) == 0 {
		return "", nil, errors.New("no controller's address is given")
	}
	controllers := manual.NewBuilderWithScheme("quorate")
	controllers.InitialState(known)
	return "quorate:///" + controllerName, []grpc.DialOption{
		grpc.WithResolvers(controllers),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`), // so a repeat goes elsewhere
		grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS13})),
		// A controller that is frozen or has lost power would otherwise keep its turn, and delay every such call.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingAfter, Timeout: pingTimeout, PermitWithoutStream: true}),
		grpc.WithPerRPCCredentials(bearer(s.remote.Token)),
		grpc.WithNoProxy(),
	}, nil
}

type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	if b == "" {
		return nil, nil
	}
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

func (bearer) RequireTransportSecurity() bool { return true }
