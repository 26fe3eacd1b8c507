package agent

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/reconcile"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/quota"
)

// node is the agent of a compute node. Only the goroutine in run touches it; others post to its inbox.
type node struct {
	log          *slog.Logger
	inbox        *wire.Queue[func()]
	workers      sync.WaitGroup
	stop         context.CancelCauseFunc
	planner      planner
	reconciler   *reconcile.Node
	keepers      *keepers
	health       *healthCheck
	hardware     *hardwareCheck
	rebooter     rebooter
	outbox       *outbox // nil between sessions
	pendingCalls []*pendingCall
}

func runNode(ctx context.Context, settings config.Daemon, creds *auth.Credentials, link *peer.Link, quotas *quota.Users, log *slog.Logger) error {
	spool, err := openSpool(settings.DataDir)
	if err != nil {
		return err
	}
	host, detected, err := detectHost(ctx, settings, log)
	if err != nil {
		return err
	}
	hello, err := newHello(settings, spool.id, host)
	if err != nil {
		return err
	}
	running, stop := context.WithCancelCause(ctx)
	n := &node{
		log: log, inbox: wire.NewQueue[func()](), stop: stop,
		planner: planner{node: creds.Host.Name, socket: settings.Socket, host: host},
	}
	defer n.workers.Wait()
	defer stop(nil)
	saved, err := spool.witnesses()
	if err != nil {
		return err
	}
	member, err := startGossip(n, saved, settings, creds)
	if err != nil {
		return err
	}
	defer member.Close()
	hello.GossipAddress = member.OwnAddress()
	n.keepers, err = findKeepers(running, n, settings.DataDir)
	if err != nil {
		return err
	}
	defer n.keepers.close()
	n.health = &healthCheck{node: n, asked: make(chan struct{}, 1)}
	n.reconciler = reconcile.New(reconcileHost{n.keepers, spool, member, n.health}, saved, slices.Collect(maps.Keys(n.keepers.handles)), log)
	listener, err := quota.Listen(settings.Listen)
	if err != nil {
		return fmt.Errorf("serve steps: %w", err)
	}
	n.workers.Go(func() {
		if err := peer.ServeSteps(running, listener, creds, quotas, n.route, n.listProcesses); err != nil {
			stop(fmt.Errorf("serve steps: %w", err))
		}
	})
	n.hardware = &hardwareCheck{node: n, claims: settings, latest: detected, amd: host.amd, due: proc.Uptime() + hardwareCheckTime}
	n.workers.Go(func() { watchDisk(running, n, settings.DataDir) })
	n.workers.Go(func() {
		quota.WatchFiles(running, func(err error) { n.inbox.Put(func() { n.reconciler.Drain(err.Error()) }) })
	})
	n.workers.Go(func() {
		keepSessions(running, link, hello, func(event leaderEvent) { n.inbox.Put(func() { n.fromLeader(running, event) }) }, log)
	})
	host.logWhatIsMissing(log)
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
		n.hardware.tick(ctx, proc.Uptime())
		next := n.reconciler.Reconcile()
		now := proc.Uptime()
		n.routePendingCalls(now)
		// Wake at least once a second: timers stand still while the host is suspended, but leases run on.
		timer.Reset(min(next-now, time.Second))
	}
}

func (n *node) fromLeader(ctx context.Context, event leaderEvent) {
	response := event.response
	n.outbox = event.outbox
	if response == nil {
		n.reconciler.SessionEnded()
		return
	}
	if response.GetWelcome() != nil {
		n.log.Info("joined the leader", "attempts", len(response.GetWelcome().GetAttempts()))
	}
	if settings := response.GetSettings(); settings != nil {
		n.planner.settings = settings
		n.keepers.unkillableTimeout.Store(int64(settings.GetConfig().GetUnkillableTimeout().AsDuration()))
		n.health.configure(ctx, settings.GetConfig())
		n.hardware.drainIfMissing(proc.Uptime())
		n.rebooter.configure(n, settings)
	}
	n.reconciler.FromLeader(response)
}
