package agent

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/reconcile"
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
	decider  *reconcile.Node
	keepers  *keepers
	health   *healthCheck
	hardware *hardwareCheck
	rebooter rebooter
	outbox   *outbox // nil between sessions
	seekers  []*seeker
}

func runNode(ctx context.Context, settings config.Daemon, creds *auth.Credentials, link *peer.Link, log *slog.Logger) error {
	spool, err := openSpool(settings.DataDir)
	if err != nil {
		return err
	}
	host, detected := survey(ctx, settings, log)
	hello, err := introduce(settings, spool.id, host)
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
	if n.keepers, err = findKeepers(running, n, settings.DataDir); err != nil {
		return err
	}
	defer n.keepers.close()
	n.decider = reconcile.New(surroundings{n.keepers, spool, member}, saved, slices.Collect(maps.Keys(n.keepers.handles)), log)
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
	n.hardware = &hardwareCheck{node: n, claims: settings, latest: detected, due: proc.Uptime() + hardwareCheckTime}
	n.workers.Go(func() { watchDisk(running, n, settings.DataDir) })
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
		n.hardware.tick(ctx, proc.Uptime())
		next := n.decider.Act()
		now := proc.Uptime()
		n.answerSeekers(now)
		// Timers stand still while the host is suspended, and leases do not.
		timer.Reset(min(next-now, time.Second))
	}
}

func (n *node) fromLeader(ctx context.Context, event leaderEvent) {
	response := event.response
	n.outbox = event.outbox
	if response == nil {
		n.decider.SessionEnded()
		return
	}
	if response.GetWelcome() != nil {
		n.log.Info("joined the leader", "attempts", len(response.GetWelcome().GetAttempts()))
	}
	if settings := response.GetSettings(); settings != nil {
		n.planner.settings = settings
		n.keepers.patience.Store(int64(settings.GetConfig().GetUnkillableTimeout().AsDuration()))
		n.health.configure(ctx, settings.GetConfig())
		n.hardware.judge(proc.Uptime())
		n.rebooter.configure(n, settings)
	}
	n.decider.FromLeader(response)
}
