package auth

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

var (
	controller = Host{"ctl1", RoleController}
	node       = Host{"node1", RoleNode}
	login      = Host{"login", RoleLogin}
)

func mustAuthority(t *testing.T) *Authority {
	t.Helper()
	authority, err := NewAuthority()
	if err != nil {
		t.Fatal(err)
	}
	return authority
}

func issue(t *testing.T, authority *Authority, host Host) (creds *Credentials, dir string) {
	t.Helper()
	dir = filepath.Join(t.TempDir(), "keys")
	if err := authority.Issue(dir, host); err != nil {
		t.Fatal(err)
	}
	creds, err := Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	return creds, dir
}

func TestOnlyControllersHoldTheAuthority(t *testing.T) {
	first, firstDir := issue(t, mustAuthority(t), controller)
	reloaded, err := LoadAuthority(firstDir)
	if err != nil {
		t.Fatal(err)
	}
	second, secondDir := issue(t, reloaded, node)
	if second.Host != node || second.ClusterID == "" || second.ClusterID != first.ClusterID || !bytes.Equal(first.TrustBundle().GossipKeys[0], second.TrustBundle().GossipKeys[0]) {
		t.Errorf("%v of cluster %q is not a node of cluster %q", second.Host, second.ClusterID, first.ClusterID)
	}
	if _, err := LoadAuthority(secondDir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("loading the authority from a node's keys: %v", err)
	}
	files, _ := filepath.Glob(filepath.Join(firstDir, "*"))
	for _, file := range append(files, firstDir) {
		if info, err := os.Stat(file); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is open to others: %v, %v", file, info, err)
		}
	}
}

func TestLoadNamesTheFileAtFault(t *testing.T) {
	_, foreign := issue(t, mustAuthority(t), node)
	for file, want := range map[string]string{"host.key": "is not the key of", "ca.crt": "host.crt: x509"} {
		_, dir := issue(t, mustAuthority(t), node)
		if err := os.Rename(filepath.Join(foreign, file), filepath.Join(dir, file)); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with another cluster's %s: %v", file, err)
		}
	}
}

// handshake reports whether both ends accept a connection.
func handshake(t *testing.T, client, server *tls.Config) bool {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	served := make(chan error)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			err = errors.Join(tls.Server(conn, server).Handshake(), conn.Close())
		}
		served <- err
	}()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	return errors.Join(tls.Client(conn, client).Handshake(), <-served) == nil
}

func TestWhoMayConnect(t *testing.T) {
	authority := mustAuthority(t)
	ctl, _ := issue(t, authority, controller)
	member, _ := issue(t, authority, node)
	stranger, _ := issue(t, mustAuthority(t), controller)
	anonymous, foreign := member.ClientTLS(), member.ClientTLS()
	anonymous.GetClientCertificate = nil
	foreign.GetClientCertificate = stranger.ClientTLS().GetClientCertificate
	for name, test := range map[string]struct {
		client, server *tls.Config
		want           bool
	}{
		"an admitted role":             {member.ClientTLS(), ctl.ServerTLS(RoleController, RoleNode), true},
		"another role":                 {member.ClientTLS(), ctl.ServerTLS(RoleController), false},
		"no certificate":               {anonymous, ctl.ServerTLS(RoleNode), false},
		"another cluster's client":     {foreign, ctl.ServerTLS(RoleController), false},
		"a node as server":             {ctl.ClientTLS(), member.ServerTLS(RoleController), false},
		"the node that is wanted":      {ctl.NodeTLS("node1"), member.ServerTLS(RoleController), true},
		"another node":                 {ctl.NodeTLS("node2"), member.ServerTLS(RoleController), false},
		"a controller as a node":       {member.NodeTLS("ctl1"), ctl.ServerTLS(RoleNode), false},
		"another cluster's controller": {member.ClientTLS(), stranger.ServerTLS(RoleNode), false},
	} {
		if got := handshake(t, test.client, test.server); got != test.want {
			t.Errorf("%s: connected is %v", name, got)
		}
	}
}

func TestEnvelopes(t *testing.T) {
	authority := mustAuthority(t)
	author, _ := issue(t, authority, node)
	reader, _ := issue(t, authority, login)
	stranger, _ := issue(t, mustAuthority(t), node)
	envelope, err := author.Sign([]byte("vouch"))
	if err != nil {
		t.Fatal(err)
	}
	if host, message, err := reader.Verify(envelope); host != node || string(message) != "vouch" || err != nil {
		t.Errorf("Verify = %v, %q, %v", host, message, err)
	}
	if _, _, err := stranger.Verify(envelope); err == nil {
		t.Error("another cluster accepted the envelope")
	}
	for name, damaged := range map[string][]byte{
		"message":  bytes.Replace(envelope, []byte("vouch"), []byte("couch"), 1),
		"author":   bytes.Replace(envelope, []byte("node1"), []byte("node2"), 1),
		"length":   envelope[:len(envelope)-1],
		"trailing": append(bytes.Clone(envelope), 0),
	} {
		if _, _, err := reader.Verify(damaged); err == nil {
			t.Errorf("an envelope with a changed %s was accepted", name)
		}
	}
}

// arrival is the context in which a call that from made with ctx is handled.
func arrival(ctx context.Context, from *Credentials) context.Context {
	md, _ := metadata.FromOutgoingContext(ctx)
	state := tls.ConnectionState{VerifiedChains: [][]*x509.Certificate{{from.certificate.Load()}}}
	return peer.NewContext(metadata.NewIncomingContext(ctx, md), &peer.Peer{AuthInfo: credentials.TLSInfo{State: state}})
}

func TestOnlyAControllerSpeaksForAnotherHost(t *testing.T) {
	authority := mustAuthority(t)
	ctl, _ := issue(t, authority, controller)
	member, _ := issue(t, authority, node)
	for _, test := range []struct {
		from       *Credentials
		said, want Host
	}{{ctl, login, login}, {ctl, Host{}, controller}, {member, login, node}, {member, Host{}, node}} {
		ctx := WithCaller(t.Context(), Caller{HostOwner: true, Via: controller})
		ctx = WithCaller(ctx, Caller{UID: 7, GID: 8, Via: test.said})
		if got, err := CallerOf(arrival(ctx, test.from)); got != (Caller{UID: 7, GID: 8, Via: test.want}) || err != nil {
			t.Errorf("%v says %v: got %v, %v", test.from.Host, test.said, got, err)
		}
	}
	for name, ctx := range map[string]context.Context{
		"no user":  arrival(t.Context(), ctl),
		"two uids": arrival(metadata.AppendToOutgoingContext(WithCaller(t.Context(), Caller{UID: 7}), uidKey, "0"), ctl),
		"no TLS":   metadata.NewIncomingContext(t.Context(), metadata.Pairs(uidKey, "0", gidKey, "0")),
	} {
		if _, err := CallerOf(ctx); status.Code(err) != codes.Unauthenticated {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
