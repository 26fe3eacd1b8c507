package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/gossip"
	"github.com/quorate/quorate/rpc/membership"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/quota"
	"github.com/quorate/quorate/rpc/release"
	"github.com/quorate/quorate/server/api"
	"github.com/quorate/quorate/server/fleet"
	"github.com/quorate/quorate/server/history"
	"github.com/quorate/quorate/server/hosts"
	"github.com/quorate/quorate/server/mail"
	"github.com/quorate/quorate/server/members"
	"github.com/quorate/quorate/server/metrics"
	"github.com/quorate/quorate/server/replica"
)

// Run runs a controller until ctx ends, it cannot go on, or the leader tells it to restart or stop. In the last
// case the error is membership.ErrRestart or membership.ErrRemoved.
func Run(ctx context.Context, settings config.Daemon, log *slog.Logger) (err error) {
	creds, authority, err := loadKeys(settings)
	if err != nil {
		return err
	}
	sharedKey, err := api.ReadSharedKey(settings.JWTKeyFile)
	if err != nil {
		return err
	}
	nodes := fleet.NewService(log)
	mailer := mail.New(log)
	member, err := replica.Open(settings, creds, func(effects fsm.Effects) {
		nodes.Notify(effects)
		mailer.Notify(effects.Notices)
	}, log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, member.Close()) }()

	link, err := peer.NewLink(creds, settings.ControllerAddresses(), log)
	if err != nil {
		return err
	}
	defer link.Close()

	past, err := history.Open(ctx, historyPath(settings))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, past.Close()) }()

	gossiper, err := gossip.Start(gossipOptions(settings, creds, nodes, log))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, gossiper.Close()) }()

	group, daemons := members.New(member, link, past, log), hosts.NewService(member, authority, creds, log)
	quotas := quota.NewUsers(settings.Quotas())
	calls := api.New(settings, api.Parts{
		Replica: member, Link: link, Group: group, Hosts: daemons, History: past, Authority: authority, NodeLoad: nodes.Load, Quotas: quotas,
		SharedKey: sharedKey,
	}, log)
	meter, err := metrics.New(member, group)
	if err != nil {
		return err
	}
	forHosts := calls.NewGRPC(creds.ServerTLS(auth.RoleController, auth.RoleNode, auth.RoleLogin), meter.ObserveCall)
	peer.RegisterControllerServiceServer(forHosts, calls)
	peer.RegisterNodeServiceServer(forHosts, nodes)
	peer.RegisterDaemonServiceServer(forHosts, daemons)
	peer.RegisterDaemonServiceServerV1(forHosts, daemons)
	forPrograms := calls.NewGRPC(creds.RemoteTLS(), meter.ObserveCall, grpc.StaticStreamWindowSize(peer.UserWindow))
	recorder := history.NewRecorder(past, group, log)
	leading := &leader{
		nodes: nodes, hosts: daemons, group: group, recorder: recorder, mailer: mailer, calls: calls,
		statistics: &calls.Statistics, meter: meter, verifyInterval: settings.VerifyInterval, socket: settings.Socket, log: log,
	}

	log.Info("the controller is starting", "name", settings.Name, "address", settings.Listen, "version", release.Version)
	// The parts outlive ctx, since a leader needs them to hand over.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	parts, running := errgroup.WithContext(running)
	parts.Go(func() error { return serve(running, forHosts, settings.Listen) })
	parts.Go(func() error { return serve(running, forPrograms, peer.RemoteAddress(settings.Listen)) })
	parts.Go(func() error { return meter.Serve(running, settings) })
	parts.Go(func() error { return paceMemory(running, member.State, calls.Statistics.Listing) })
	parts.Go(func() error { return member.Run(running, leading.lead) })
	parts.Go(func() error { return recorder.Follow(running, member.State) })
	parts.Go(func() error { return group.Follow(running) })
	parts.Go(func() error { return quota.LogLackOfFiles(running, log) })
	if settings.Socket != "" {
		parts.Go(func() error { return peer.ServeSocket(running, settings.Socket, peer.Node{}, link, quotas) })
	}

	syncing, leave := context.WithCancel(ctx)
	defer leave()
	context.AfterFunc(running, leave)
	ended := membership.Sync(syncing, creds, link, log)
	if running.Err() == nil {
		group.StepDown(running)
	}
	stop()
	return errors.Join(parts.Wait(), ended)
}

func loadKeys(settings config.Daemon) (*auth.Credentials, *auth.Authority, error) {
	authority, authorityErr := auth.LoadAuthority(settings.KeysDir())
	if authorityErr == nil {
		authorityErr = authority.RenewIfExpired(settings.KeysDir())
	}
	creds, err := auth.Load(settings.KeysDir())
	if err != nil {
		return nil, nil, err
	}
	if creds.Host != (auth.Host{Name: settings.Name, Role: auth.RoleController}) {
		return nil, nil, fmt.Errorf("the keys in %s are those of %s %s, not of controller %s",
			settings.KeysDir(), creds.Host.Role, creds.Host.Name, settings.Name)
	}
	// The authority's error comes last, since a host with no keys or with a node's keys lacks the authority too.
	if authorityErr != nil {
		return nil, nil, authorityErr
	}
	return creds, authority, settings.CheckCluster(creds.ClusterID)
}

func historyPath(settings config.Daemon) string { return filepath.Join(settings.DataDir, "history.db") }

func serve(ctx context.Context, server *grpc.Server, address string) error {
	listener, err := quota.Listen(address)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, server.Stop)
	if err := server.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

func gossipOptions(settings config.Daemon, creds *auth.Credentials, nodes *fleet.Service, log *slog.Logger) gossip.Options {
	options := gossip.Options{Credentials: creds, Listen: peer.GossipAddress(settings.Listen), OnHealth: nodes.SetHealth, Log: log}
	for _, controller := range settings.Controllers {
		if controller.Name != settings.Name {
			options.Seeds = append(options.Seeds, peer.GossipAddress(controller.Address))
		}
	}
	return options
}
