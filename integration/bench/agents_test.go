package bench

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/release"
)

const (
	// briefJob names the jobs that end as soon as they start. Others run until they are stopped.
	briefJob            = "brief"
	agentCPUs           = 32
	certificateLifetime = 365 * 24 * time.Hour
)

// agent is a node that speaks the real protocol under a certificate of its own, and runs no process. Like a
// real one it watches every controller, and holds a session and a Sync stream with the leader. It does not gossip.
type agent struct {
	name string
	// serving is held for a session.
	serving sync.Mutex
	// reported holds the last report of each attempt, which a new leader is told again.
	reported map[uint64]*peer.Report
}

// agentsPerProcess keeps a process's connections below common limits on open files.
const agentsPerProcess = 2501

// startAgents adds nodes named sim1 and so on to a cluster, and returns when they are in service.
func startAgents(b *testing.B, c *harness.Cluster, count int) {
	b.Helper()
	before := c.Status()
	for first := 1; first <= count; first += agentsPerProcess {
		args := []string{"agents", filepath.Join(c.Dir, "ctl1", "keys"), fmt.Sprintf("sim[%d-%d]", first, min(first+agentsPerProcess-1, count))}
		for _, controller := range before.Controllers {
			args = append(args, controller.Address)
		}
		cmd := exec.CommandContext(b.Context(), os.Args[0], args...)
		cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		if err := cmd.Start(); err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { _ = cmd.Wait() }) // it is killed
	}
	if err := until("the nodes", time.Second, func() bool { return c.Status().NodesInService == before.NodesInService+uint32(count) }); err != nil {
		b.Fatal(err)
	}
}

// runAgents runs the agents of a host list for ever, with certificates from a controller's keys.
func runAgents(keys, hosts string, controllers []string) error {
	names, namesErr := hostlist.Expand(hosts)
	authority, authorityErr := auth.LoadAuthority(keys)
	creds, credsErr := auth.Load(keys)
	key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(namesErr, authorityErr, credsErr, keyErr); err != nil {
		return err
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return err
	}
	ctx := context.Background()
	for _, name := range names {
		a := &agent{name: name, reported: map[uint64]*peer.Report{}}
		grant, err := authority.Admit(auth.Enrolment{Host: auth.Host{Name: name, Role: auth.RoleNode}}, public, certificateLifetime)
		if err != nil {
			return err
		}
		config := creds.ClientTLS()
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &tls.Certificate{Certificate: [][]byte{grant.Certificate}, PrivateKey: key}, nil
		}
		for _, address := range controllers {
			if err := a.connect(ctx, address, config); err != nil {
				return err
			}
		}
	}
	select {}
}

func (a *agent) connect(ctx context.Context, address string, config *tls.Config) error {
	// Thousands that dialled a dead controller again would take the machine from the live ones.
	never := grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: time.Hour, MaxDelay: time.Hour}, MinConnectTimeout: workWait}
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(credentials.NewTLS(config)), grpc.WithNoProxy(),
		grpc.WithConnectParams(never), grpc.WithReadBufferSize(0), grpc.WithWriteBufferSize(0))
	if err != nil {
		return err
	}
	updates, err := peer.NewControllerServiceClient(conn).WatchLeader(ctx, new(peer.WatchLeaderRequest))
	if err == nil {
		go a.follow(ctx, conn, updates)
	}
	return err
}

// follow holds a session with a controller for each term in which it says that it leads.
func (a *agent) follow(ctx context.Context, conn *grpc.ClientConn, updates peer.ControllerService_WatchLeaderClient) {
	for leadership, err := updates.Recv(); err == nil; leadership, err = updates.Recv() {
		if leadership.LeadingTerm != 0 {
			term, end := context.WithCancel(ctx)
			a.serving.Lock()
			_ = a.serve(term, conn) // it ends with the term
			a.serving.Unlock()
			end()
		}
	}
}

func (a *agent) serve(ctx context.Context, conn *grpc.ClientConn) error {
	syncing, err := peer.NewDaemonServiceClient(conn).Sync(ctx)
	if err != nil {
		return err
	}
	daemon := &rpc.Daemon{Instance: a.name, Running: release.Program(), CertificateExpireTime: timestamppb.New(time.Now().Add(certificateLifetime))}
	session, err := peer.NewNodeServiceClient(conn).Session(ctx)
	if err := errors.Join(err, syncing.Send(&peer.SyncRequest{Daemon: daemon})); err != nil {
		return err
	}
	var sending sync.Mutex
	send := func(request *peer.SessionRequest) {
		sending.Lock()
		defer sending.Unlock()
		_ = session.Send(request) // Recv gives the cause
	}
	send(&peer.SessionRequest{Hello: &peer.Hello{
		Hardware: &rpc.Hardware{Cpus: agentCPUs, MemoryMb: 128_000}, BootId: a.name, SpoolId: a.name, Program: release.Program(),
	}})
	for {
		response, err := session.Recv()
		if err != nil {
			return err
		}
		if response.Welcome != nil {
			go renew(ctx, response.Settings.Config.NodeTimeout, send)
		}
		if answer := a.answer(response); answer != nil {
			send(answer)
		}
	}
}

func renew(ctx context.Context, lease *durationpb.Duration, send func(*peer.SessionRequest)) {
	for ctx.Err() == nil {
		send(&peer.SessionRequest{Renewal: &peer.Renewal{Nonce: []byte(rand.Text()), Held: lease}})
		select {
		case <-ctx.Done():
		case <-time.After(lease.AsDuration() / 6):
		}
	}
}

func (a *agent) answer(response *peer.SessionResponse) *peer.SessionRequest {
	answer := &peer.SessionRequest{Witnesses: response.Settings.GetSuggestedWitnesses()}
	if query := response.WitnessQuery; query != nil {
		answer.WitnessAnswer = &peer.WitnessAnswer{Nonce: query.Nonce, Quiet: slices.Repeat([]*durationpb.Duration{durationpb.New(time.Hour)}, len(query.Nodes))}
	}
	for _, id := range response.Released {
		delete(a.reported, id.JobId)
	}
	for _, assignment := range response.Assignments {
		report := a.reported[assignment.Id.JobId]
		switch {
		case report.GetPhase() == peer.Phase_PHASE_ENDED:
		case assignment.Stop != nil:
			report = &peer.Report{Id: assignment.Id, Phase: peer.Phase_PHASE_ENDED, Ending: peer.Ending_ENDING_STOPPED, Ran: true}
		case assignment.Launch.GetSpec().GetName() == briefJob:
			report = &peer.Report{Id: assignment.Id, Phase: peer.Phase_PHASE_ENDED, Ending: peer.Ending_ENDING_EXITED, Ran: true}
		default:
			report = &peer.Report{Id: assignment.Id, Phase: peer.Phase_PHASE_RUNNING}
		}
		a.reported[assignment.Id.JobId] = report
		if report.Phase > assignment.Phase {
			answer.Reports = append(answer.Reports, report)
		}
	}
	if answer.Witnesses == nil && answer.WitnessAnswer == nil && answer.Reports == nil {
		return nil
	}
	return answer
}
