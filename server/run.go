package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/gossip"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/release"
	"github.com/quorate/quorate/server/api"
	"github.com/quorate/quorate/server/fleet"
	"github.com/quorate/quorate/server/history"
	"github.com/quorate/quorate/server/mail"
	"github.com/quorate/quorate/server/metrics"
	"github.com/quorate/quorate/server/replica"
)

// Run runs a controller until ctx ends or it cannot go on.
func Run(ctx context.Context, settings config.Daemon, log *slog.Logger) (err error) {
	creds, err := auth.Load(settings.KeysDir())
	if err != nil {
		return err
	}
	if creds.Host != (auth.Host{Name: settings.Name, Role: auth.RoleController}) {
		return fmt.Errorf("the keys in %s are those of %s %s, not of controller %s",
			settings.KeysDir(), creds.Host.Role, creds.Host.Name, settings.Name)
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
	defer func() { err = errors.Join(err, link.Close()) }()

	past, err := history.Open(ctx, filepath.Join(settings.DataDir, "history.db"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, past.Close()) }()

	rumours, err := gossip.Start(gossipOptions(settings, creds, nodes, log))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rumours.Close()) }()

	authority, err := auth.LoadAuthority(settings.KeysDir())
	if err != nil {
		return err
	}
	tokens, err := authority.Tokens()
	if err != nil {
		return err
	}
	calls := api.New(settings, member, link, past, tokens, log)
	meter, err := metrics.New(member)
	if err != nil {
		return err
	}
	forHosts := calls.NewGRPC(creds.ServerTLS(auth.RoleController, auth.RoleNode, auth.RoleLogin), meter.ObserveCall)
	peer.RegisterControllerServiceServer(forHosts, calls)
	peer.RegisterNodeServiceServer(forHosts, nodes)

	log.Info("the controller is starting", "name", settings.Name, "address", settings.Listen, "version", release.Version)
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return serve(ctx, forHosts, settings.Listen) })
	forPrograms := calls.NewGRPC(creds.RemoteTLS(), meter.ObserveCall)
	parts.Go(func() error { return serve(ctx, forPrograms, peer.RemoteAddress(settings.Listen)) })
	parts.Go(func() error { return meter.Serve(ctx, settings) })
	archivist := history.NewArchivist(past, otherControllers(settings, link), log)
	office := &leader{nodes: nodes, archivist: archivist, mailer: mailer, statistics: &calls.Statistics, meter: meter, log: log}
	parts.Go(func() error { return member.Run(ctx, office.lead) })
	parts.Go(func() error { return archivist.Follow(ctx, member.State) })
	if settings.Socket != "" {
		parts.Go(func() error { return peer.ServeSocket(ctx, settings.Socket, link) })
	}
	return parts.Wait()
}

func serve(ctx context.Context, server *grpc.Server, address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, server.Stop)
	if err := server.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

func otherControllers(settings config.Daemon, link *peer.Link) (others []peer.ControllerServiceClient) {
	for _, controller := range settings.Controllers {
		if controller.Name != settings.Name {
			others = append(others, peer.NewControllerServiceClient(link.Conn(controller.Address)))
		}
	}
	return others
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
