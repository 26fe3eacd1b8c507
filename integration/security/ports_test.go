package security

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/peer"
)

// listeningPorts returns the addresses on which one process listens, by a protocol's table in /proc.
func listeningPorts(t *testing.T, pid, protocol string) (addresses []string) {
	t.Helper()
	own := map[string]bool{}
	descriptors, _ := filepath.Glob("/proc/" + pid + "/fd/*")
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor)
		own[target] = true
	}
	for _, table := range []string{protocol, protocol + "6"} {
		text, _ := os.ReadFile("/proc/" + pid + "/net/" + table)
		for line := range strings.Lines(string(text)) {
			const local, remote, inode = 1, 2, 9
			fields := strings.Fields(line)
			if !own["socket:["+fields[inode]+"]"] || !strings.HasSuffix(fields[remote], ":0000") {
				continue
			}
			var host uint32
			var port uint16
			_, err := fmt.Sscanf(fields[local], "%8X:%X", &host, &port)
			ip := netip.AddrFrom4([4]byte(binary.NativeEndian.AppendUint32(nil, host)))
			if err != nil || !ip.IsLoopback() {
				t.Fatalf("process %s listens beyond its own address: %s", pid, line)
			}
			addresses = append(addresses, netip.AddrPortFrom(ip, port).String())
		}
	}
	return addresses
}

// admits reports whether a TLS port keeps this client. In TLS 1.3 a refusal comes after the handshake.
func admits(t *testing.T, address string, config *tls.Config) bool {
	t.Helper()
	raw, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	defer raw.Close()
	config = config.Clone()
	config.NextProtos = []string{"h2"}
	conn := tls.Client(raw, config)
	if err := errors.Join(raw.SetDeadline(time.Now().Add(harness.Patience)), conn.Handshake()); err != nil {
		return false
	}
	_ = conn.CloseWrite() // so that a server that has admitted it hangs up, rather than waits
	_, err = conn.Read(make([]byte, 1))
	return err == nil || errors.Is(err, io.EOF)
}

// gossiper is a member that knows the cluster's label, and has this key or none.
func gossiper(t *testing.T, label string, key []byte) *memberlist.Memberlist {
	t.Helper()
	config := memberlist.DefaultLocalConfig()
	config.Name, config.BindAddr, config.BindPort, config.LogOutput = "visitor", "127.0.0.1", 0, io.Discard
	config.Label, config.SecretKey, config.TCPTimeout = label, key, harness.Patience
	member, err := memberlist.Create(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = member.Shutdown() })
	return member
}

// checkRemotePort checks the one port that takes any handshake. No certificate stands in for a token there.
func checkRemotePort(t *testing.T, address string, configs ...*tls.Config) {
	t.Helper()
	for _, config := range configs {
		conn, ctx := harness.DialTLS(t, address, config), harness.AsThisUser(t)
		_, statusErr := rpc.NewClusterServiceClient(conn).GetStatus(ctx, &rpc.GetStatusRequest{})
		_, listErr := rpc.NewJobServiceClient(conn).ListJobs(auth.WithToken(ctx, "made-up"), &rpc.ListJobsRequest{})
		watch, watchErr := rpc.NewEventServiceClient(conn).Watch(ctx, &rpc.WatchRequest{})
		if watchErr == nil {
			_, watchErr = watch.Recv()
		}
		for _, err := range []error{statusErr, listErr, watchErr} {
			if status.Code(err) != codes.Unauthenticated {
				t.Errorf("a call without a good token got %v", err)
			}
		}
		for _, service := range []grpc.ServiceDesc{peer.ControllerService_ServiceDesc, peer.NodeService_ServiceDesc} {
			err := conn.Invoke(ctx, "/"+service.ServiceName+"/Any", &peer.DescribeRequest{}, &peer.DescribeResponse{})
			if status.Code(err) != codes.Unimplemented || !strings.Contains(err.Error(), "unknown service") {
				t.Errorf("%s on the remote port got %v", service.ServiceName, err)
			}
		}
	}
}

func TestNoPortServesAClientWithoutTheClustersKeys(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	own := c.Keys("ctl1")
	other := harness.Start(t, harness.Options{}).Keys("ctl1")
	anonymous, foreign := own.ClientTLS(), own.ClientTLS()
	anonymous.GetClientCertificate = nil
	foreign.GetClientCertificate = other.ClientTLS().GetClientCertificate
	keyless, wrongKey := gossiper(t, own.ClusterID, nil), gossiper(t, own.ClusterID, other.TrustBundle().GossipKeys[0])
	rightKey := gossiper(t, own.ClusterID, own.TrustBundle().GossipKeys[0])
	api := c.Status().Controllers[0].Address

	// Each kind of probe also shows that it succeeds with the right keys.
	if !admits(t, api, own.ClientTLS()) || !admits(t, peer.RaftAddress(api), own.ClientTLS()) {
		t.Error("a controller's own certificate is not admitted")
	}
	if admits(t, peer.RaftAddress(api), c.Keys("node1").ClientTLS()) {
		t.Error("Raft admits a node")
	}
	if _, err := rpc.NewClusterServiceClient(harness.DialTLS(t, api, nil)).GetStatus(harness.AsThisUser(t), &rpc.GetStatusRequest{}); status.Code(err) != codes.Unavailable {
		t.Errorf("a call in plain text got %v", err)
	}

	probed := 0
	for _, daemon := range []string{"ctl1", "login", "node1"} {
		gossip := map[string]bool{}
		for _, address := range listeningPorts(t, c.PID(daemon), "udp") {
			gossip[address] = true
			ping := func(from *memberlist.Memberlist) bool {
				_, err := from.Ping(strings.Replace(daemon, "ctl", "controller:ctl", 1), net.UDPAddrFromAddrPort(netip.MustParseAddrPort(address)))
				return err == nil
			}
			harness.Await(t, daemon+" to answer a member's ping", func() bool { return ping(rightKey) })
			if ping(keyless) || ping(wrongKey) {
				t.Errorf("%s answers a stranger's ping on %s", daemon, address)
			}
		}
		for _, address := range listeningPorts(t, c.PID(daemon), "tcp") {
			probed++
			if address == peer.RemoteAddress(api) {
				checkRemotePort(t, address, anonymous, foreign, own.ClientTLS())
				continue
			}
			if !gossip[address] {
				if admits(t, address, anonymous) || admits(t, address, foreign) {
					t.Errorf("%s admits a stranger on %s", daemon, address)
				}
				continue
			}
			for _, stranger := range []*memberlist.Memberlist{keyless, wrongKey} {
				if _, err := stranger.Join([]string{address}); err == nil || stranger.NumMembers() > 1 {
					t.Errorf("%s lets a stranger join on %s", daemon, address)
				}
			}
		}
	}
	if probed < 5 {
		t.Errorf("found only %d ports", probed)
	}
}

func TestANodeCannotActForWhomItPleases(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	conn := harness.DialTLS(t, c.Status().Controllers[0].Address, c.Keys("node1").ClientTLS())
	ctx := auth.WithCaller(t.Context(), auth.Caller{HostOwner: true, Via: auth.Host{Name: "ctl1", Role: auth.RoleController}})

	request := c.Request("true")
	request.RequestId = "submit"
	_, submitErr := rpc.NewJobServiceClient(conn).SubmitJob(ctx, request)
	_, applyErr := rpc.NewClusterServiceClient(conn).ApplyConfig(ctx, &rpc.ApplyConfigRequest{RequestId: "apply"})
	if status.Code(submitErr) != codes.PermissionDenied || status.Code(applyErr) != codes.PermissionDenied {
		t.Errorf("as root, SubmitJob got %v and ApplyConfig got %v", submitErr, applyErr)
	}
}
