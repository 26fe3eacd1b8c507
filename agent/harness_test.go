package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	grpccredentials "google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/gossip"
	"github.com/quorate/quorate/rpc/peer"
)

func TestMain(m *testing.M) {
	Intercept()
	os.Exit(m.Run())
}

const patience = time.Minute

// testCluster is real agents and keepers under a leader that a test plays, over real TLS.
type testCluster struct {
	*testing.T
	peer.UnimplementedNodeServiceServer
	peer.UnimplementedControllerServiceServer
	authority *auth.Authority
	top       string
	address   string
	config    *rpc.Config
	shutDown  func()
	nodes     sync.Map // of *testNode, by name
}

type testNode struct {
	*testCluster
	settings config.Daemon
	sessions chan *testSession
	stop     func()
}

// testSession confirms renewals by itself, and leaves the rest to the test.
type testSession struct {
	*testCluster
	hello    *peer.Hello
	requests chan *peer.SessionRequest
	outbox   chan *peer.SessionResponse
	end      context.CancelFunc
	silent   atomic.Bool
	reports  map[uint64]*peer.Report
}

var hosts atomic.Uint32

// freeAddress gives each daemon a loopback address of its own, so that no port can be taken.
func freeAddress() string {
	pid := os.Getpid()
	return fmt.Sprintf("127.%d.%d.%d:16800", 1+pid>>8%254, pid%256, hosts.Add(1)%254+1)
}

func newTestCluster(t *testing.T, lease time.Duration) *testCluster {
	t.Parallel()
	s := &testCluster{T: t, top: t.TempDir(), address: freeAddress()}
	s.config = &rpc.Config{
		Name: "lab", NodeTimeout: durationpb.New(lease), KillWait: durationpb.New(patience),
		UnkillableTimeout: durationpb.New(patience), EpilogTimeout: durationpb.New(patience),
	}
	var err error
	s.authority, err = auth.NewAuthority()
	s.check(err)
	keys := filepath.Join(s.top, "keys")
	s.check(s.authority.Issue(keys, auth.Host{Name: "ctl", Role: auth.RoleController}))
	creds, err := auth.Load(keys)
	s.check(err)
	listener, err := net.Listen("tcp", s.address)
	s.check(err)
	server := grpc.NewServer(append(peer.ServerOptions(), grpc.Creds(grpccredentials.NewTLS(creds.ServerTLS(auth.RoleNode))))...)
	peer.RegisterNodeServiceServer(server, s)
	peer.RegisterControllerServiceServer(server, s)
	go func() { _ = server.Serve(listener) }()
	member, err := gossip.Start(gossip.Options{Credentials: creds, Listen: peer.GossipAddress(s.address), Log: slog.New(slog.DiscardHandler)})
	s.check(err)
	s.shutDown = sync.OnceFunc(func() { server.Stop(); s.check(member.Close()) })
	t.Cleanup(s.shutDown)
	return s
}

func (s *testCluster) check(errs ...error) {
	s.Helper()
	if err := errors.Join(errs...); err != nil {
		s.Fatal(err)
	}
}

func (s *testCluster) WatchLeader(_ *peer.WatchLeaderRequest, stream grpc.ServerStreamingServer[peer.WatchLeaderResponse]) error {
	err := stream.Send(&peer.WatchLeaderResponse{LeadingTerm: 1})
	<-stream.Context().Done()
	return err
}

func (s *testCluster) Session(stream grpc.BidiStreamingServer[peer.SessionRequest, peer.SessionResponse]) error {
	host, hostErr := auth.HostOf(stream.Context())
	first, err := stream.Recv()
	if err := errors.Join(hostErr, err); err != nil {
		return err
	}
	ctx, end := context.WithCancel(stream.Context())
	defer end()
	session := &testSession{
		testCluster: s, hello: first.GetHello(), end: end, reports: map[uint64]*peer.Report{},
		requests: make(chan *peer.SessionRequest, 10000), outbox: make(chan *peer.SessionResponse, 10000),
	}
	go func() {
		for request, err := stream.Recv(); err == nil; request, err = stream.Recv() {
			if renewal := request.GetRenewal(); renewal != nil && !session.silent.Load() {
				session.outbox <- &peer.SessionResponse{Lease: &peer.Lease{Nonce: renewal.GetNonce(), Length: s.config.GetNodeTimeout()}}
			}
			session.requests <- request
		}
	}()
	node, _ := s.nodes.Load(host.Name)
	node.(*testNode).sessions <- session
	for err == nil {
		select {
		case response := <-session.outbox:
			err = stream.Send(response)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

func (s *testCluster) node(name string) *testNode {
	n := &testNode{testCluster: s, sessions: make(chan *testSession, 100), settings: config.Daemon{
		Name: name, Listen: freeAddress(), DataDir: filepath.Join(s.top, name), Controllers: []config.Controller{{Name: "ctl", Address: s.address}},
	}}
	s.check(os.Mkdir(n.settings.DataDir, 0o700), s.authority.Issue(n.settings.KeysDir(), auth.Host{Name: name, Role: auth.RoleNode}))
	s.nodes.Store(name, n)
	s.Cleanup(func() { n.stop(); s.check(PowerCut(n.settings.DataDir)) })
	n.start()
	return n
}

func (n *testNode) start() {
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() {
		result <- Run(ctx, n.settings, slog.New(slog.NewTextHandler(n.Output(), nil)).With("node", n.settings.Name))
	}()
	ended := sync.OnceValue(func() error { cancel(); return <-result })
	n.stop = func() {
		n.check(ended())
		// A child of some other test has this agent's sockets open from its fork to its exec.
		n.until("the agent's ports are free", func() bool {
			return !listens(n.settings.Listen) && !listens(peer.GossipAddress(n.settings.Listen))
		})
	}
}

func listens(address string) bool {
	conn, err := net.Dial("tcp", address)
	if err == nil {
		_ = conn.Close() // Nothing was written.
	}
	return err == nil
}

func receive[T any](s *testCluster, from <-chan T, what string) T {
	s.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		s.Fatalf("no %s", what)
		panic("unreachable")
	}
}

// welcome answers the node's next session with these assignments.
func (n *testNode) welcome(assignments ...*peer.Assignment) *testSession {
	n.Helper()
	session := receive(n.testCluster, n.sessions, "session")
	welcome := &peer.Welcome{}
	for _, assignment := range assignments {
		welcome.Attempts = append(welcome.Attempts, assignment.GetId())
	}
	session.outbox <- &peer.SessionResponse{Welcome: welcome, Settings: &peer.NodeSettings{Config: n.config}, Assignments: assignments}
	return session
}

func (s *testSession) assign(assignments ...*peer.Assignment) {
	s.outbox <- &peer.SessionResponse{Assignments: assignments}
}

func (s *testSession) await(what string, wanted func(*peer.SessionRequest) bool) *peer.SessionRequest {
	s.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		request := receive(s.testCluster, s.requests, what)
		for _, report := range request.GetReports() {
			s.reports[report.GetId().GetJobId()] = report
		}
		if wanted(request) {
			return request
		}
	}
	s.Fatalf("no %s", what)
	return nil
}

func (s *testSession) reach(job uint64, phase peer.Phase) *peer.Report {
	s.Helper()
	if s.reports[job].GetPhase() < phase {
		s.await(phase.String(), func(*peer.SessionRequest) bool { return s.reports[job].GetPhase() >= phase })
	}
	return s.reports[job]
}

func (s *testSession) ends(job uint64, ending peer.Ending) *peer.Report {
	s.Helper()
	report := s.reach(job, peer.Phase_PHASE_ENDED)
	if report.GetEnding() != ending {
		s.Fatalf("got %v, want %v", report, ending)
	}
	return report
}

// changeWitnesses takes the node through a change of witnesses.
func (s *testSession) changeWitnesses(names ...string) {
	s.Helper()
	set := &peer.WitnessSet{Names: names}
	s.outbox <- &peer.SessionResponse{Settings: &peer.NodeSettings{Config: s.config, SuggestedWitnesses: set}}
	s.await("request for witnesses", func(r *peer.SessionRequest) bool { return slices.Equal(r.GetWitnesses().GetNames(), names) })
	s.outbox <- &peer.SessionResponse{Settings: &peer.NodeSettings{Config: s.config, Witnesses: set}}
}

func (s *testCluster) job(id uint64, script string) *peer.Assignment {
	allocation := &rpc.Allocation{Tasks: 1, Cpus: 1}
	return &peer.Assignment{Id: &peer.AttemptId{JobId: id, Attempt: 1}, MayRun: true, Launch: &peer.Launch{
		Spec:  &rpc.JobSpec{WorkDir: []byte(s.top)},
		Owner: &rpc.User{Uid: uint32(os.Getuid()), Name: "tester", Group: &rpc.Group{Gid: uint32(os.Getgid())}},
		First: true, Allocation: allocation, Allocations: []*rpc.Allocation{allocation},
		Script: []byte("#!/bin/sh\n" + script), Environment: [][]byte{[]byte("PATH=/usr/bin:/bin"), []byte("PRIVATE=yes")},
	}}
}

func (s *testCluster) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(s.top, name))
	return string(content)
}

// write returns a program that no new child of this process can still hold open for writing.
func (s *testCluster) write(name, script string) string {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	path := filepath.Join(s.top, name)
	s.check(os.WriteFile(path, []byte("#!/bin/sh\ncd '"+s.top+"'\n"+script), 0o755))
	return path
}

func (s *testCluster) until(what string, condition func() bool) {
	s.Helper()
	ticker, timeout := time.NewTicker(5*time.Millisecond), time.After(patience)
	defer ticker.Stop()
	for !condition() {
		select {
		case <-ticker.C:
		case <-timeout:
			s.Fatalf("timed out waiting until %s", what)
		}
	}
}

func (s *testCluster) awaitText(name, text string) {
	s.Helper()
	s.until(name+" holds "+text, func() bool { return strings.Contains(s.read(name), text) })
}

func (n *testNode) keepers() []int {
	pids, err := KeeperPIDs(n.settings.DataDir)
	n.check(err)
	return pids
}
