package agent

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/peer"
)

// node is the agent of a compute node. Only the goroutine in run touches it; others post to its inbox.
type node struct {
	log      *slog.Logger
	inbox    *wire.Queue[func()]
	workers  sync.WaitGroup
	stop     context.CancelCauseFunc
	planner  planner
	ledger   *ledger
	keepers  *keepers
	leases   *leases
	health   *healthCheck
	rebooter rebooter
	outbox   *outbox // nil between sessions
	seekers  []*seeker
	drainFor string // a reason to drain that no leader has been told
}

// These keep a message below limits.Message.
const reportsPerMessage, stepsPerMessage = 1000, 100

func runNode(ctx context.Context, settings config.Daemon, creds *auth.Credentials, link *peer.Link, log *slog.Logger) error {
	spool, err := openSpool(settings.DataDir)
	if err != nil {
		return err
	}
	host := survey(ctx, settings, log)
	hello, err := introduce(settings, spool.id, host)
	if err != nil {
		return err
	}
	running, stop := context.WithCancelCause(ctx)
	n := &node{
		log: log, inbox: wire.NewQueue[func()](), stop: stop, ledger: newLedger(),
		planner: planner{node: creds.Host.Name, socket: settings.Socket, host: host},
	}
	defer n.workers.Wait()
	defer stop(nil)
	if n.leases, err = startLeases(n, spool, settings, creds); err != nil {
		return err
	}
	defer n.leases.gossip.Close()
	if n.keepers, err = findKeepers(running, n, settings.DataDir); err != nil {
		return err
	}
	defer n.keepers.close()
	listener, err := net.Listen("tcp", settings.Listen)
	if err != nil {
		return fmt.Errorf("serve steps: %w", err)
	}
	n.workers.Go(func() {
		if err := peer.ServeSteps(running, listener, creds, n.route); err != nil {
			stop(fmt.Errorf("serve steps: %w", err))
		}
	})
	n.health = &healthCheck{node: n}
	n.workers.Go(func() {
		holdSessions(running, link, hello, func(event leaderEvent) { n.inbox.Put(func() { n.fromLeader(running, event) }) }, log)
	})
	log.Info("the node is up", "cpus", hello.GetHardware().GetCpus(), "memory_mb", hello.GetHardware().GetMemoryMb())
	n.run(running)
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(running)
}

func (n *node) run(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-n.inbox.Ready():
		}
		for _, event := range n.inbox.Take() {
			event()
		}
		now := proc.Uptime()
		next := min(n.keepers.ensure(ctx, now), n.leases.renew(now))
		n.reconcile()
		n.answerSeekers(now)
		// Timers stand still while the host is suspended, and leases do not.
		timer.Reset(min(next-now, time.Second))
	}
}

func (n *node) fromLeader(ctx context.Context, event leaderEvent) {
	response := event.response
	n.outbox = event.outbox
	if response == nil {
		n.leases.sessionEnded()
		return
	}
	if response.GetWelcome() != nil {
		n.log.Info("joined the leader", "attempts", len(response.GetWelcome().GetAttempts()))
	}
	if settings := response.GetSettings(); settings != nil {
		n.planner.settings = settings
		n.keepers.patience.Store(int64(settings.GetConfig().GetUnkillableTimeout().AsDuration()))
		n.leases.configure(settings)
		n.health.configure(ctx, settings.GetConfig())
		n.rebooter.configure(n, settings)
	}
	n.ledger.fromLeader(response)
	if lease := response.GetLease(); lease != nil {
		n.leases.confirmed(lease)
	}
	if query := response.GetWitnessQuery(); query != nil {
		n.tellLeader(&peer.SessionRequest{WitnessAnswer: n.leases.witness.answer(query, proc.Uptime())})
	}
}

// reconcile carries out what follows from the events since it last ran.
func (n *node) reconcile() {
	o := n.ledger.settle(situation{
		connected: n.outbox != nil, keeper: n.keepers.ready(), plan: n.planner.plan, now: timestamppb.Now(),
	})
	for id, request := range o.requests {
		n.keepers.send(id, request)
	}
	for steps := range slices.Chunk(o.steps, stepsPerMessage) {
		n.tellLeader(&peer.SessionRequest{Steps: steps})
	}
	for reports := range slices.Chunk(o.reports, reportsPerMessage) {
		n.tellLeader(&peer.SessionRequest{Reports: reports})
	}
	for _, id := range o.discard {
		n.keepers.discard(id)
	}
	if n.drainFor != "" && n.outbox != nil {
		n.tellLeader(&peer.SessionRequest{DrainReason: n.drainFor})
		n.drainFor = ""
	}
}

// tellLeader drops the request if there is no session.
func (n *node) tellLeader(request *peer.SessionRequest) {
	if n.outbox != nil {
		n.outbox.Put(request)
	}
}

// drain asks to be drained. A cause that lasts asks again, in case the request is lost with a leader.
func (n *node) drain(reason string) {
	n.log.Warn("asking to be drained", "reason", reason)
	n.drainFor = wire.Detail(reason)
}
