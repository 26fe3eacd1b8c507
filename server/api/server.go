package api

import (
	"crypto/tls"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/quota"
	"github.com/quorate/quorate/server/directory"
	"github.com/quorate/quorate/server/history"
	"github.com/quorate/quorate/server/hosts"
	"github.com/quorate/quorate/server/members"
	"github.com/quorate/quorate/server/replica"
)

// Server is one controller's end of the API.
type Server struct {
	rpc.UnimplementedJobServiceServer
	rpc.UnimplementedClusterServiceServer
	rpc.UnimplementedAccountingServiceServer
	rpc.UnimplementedEventServiceServer
	rpc.UnimplementedTokenServiceServer
	rpc.UnimplementedAdminServiceServer
	peer.UnimplementedControllerServiceServer
	peer.UnimplementedJoinServiceServer

	settings  config.Daemon
	replica   *replica.Replica
	link      *peer.Link
	group     *members.Group
	hosts     *hosts.Service
	authority *auth.Authority
	users     *directory.Directory
	history   *history.Store
	nodeLoad  func(node string) *rpc.NodeLoad
	log       *slog.Logger
	tokens    *auth.Tokens
	rates     rateLimiter
	quotas    *quota.Users
	nodeTurns *rate.Limiter // to hear of a change of leadership
	restoring sync.Mutex
	importer  importer
	forecasts forecastCache

	// Statistics is for the leader's loop to fill in.
	Statistics Statistics
}

// Parts is what else of a controller its API works with.
type Parts struct {
	Replica   *replica.Replica
	Link      *peer.Link
	Group     *members.Group
	Hosts     *hosts.Service
	History   *history.Store
	Authority *auth.Authority
	Quotas    *quota.Users
	NodeLoad  func(node string) *rpc.NodeLoad
	// SharedKey is what jwt_key_file holds, if that is set.
	SharedKey []byte
}

// New returns a server.
func New(settings config.Daemon, parts Parts, log *slog.Logger) *Server {
	tokens := parts.Authority.Tokens()
	tokens.SharedKey = parts.SharedKey
	return &Server{
		settings: settings, replica: parts.Replica, link: parts.Link, group: parts.Group, hosts: parts.Hosts, history: parts.History,
		authority: parts.Authority, tokens: tokens, users: directory.New(log), log: log,
		nodeTurns: rate.NewLimiter(rate.Every(peer.AnnounceInterval), nodesAtOnce), nodeLoad: parts.NodeLoad, quotas: parts.Quotas,
	}
}

// NewGRPC returns a gRPC server of the public API, with reflection and health. The calls between
// daemons are not part of it, and may be added where only the cluster's hosts can connect. Every
// unary call that is within its user's quotas passes through observe first. It must serve a quota.Listener.
func (s *Server) NewGRPC(config *tls.Config, observe grpc.UnaryServerInterceptor, options ...grpc.ServerOption) *grpc.Server {
	server := grpc.NewServer(slices.Concat(peer.ServerOptions(), options, []grpc.ServerOption{
		peer.ServerTLS(config), grpc.ForceServerCodecV2(codec), grpc.ChainUnaryInterceptor(observe, s.gate), grpc.StreamInterceptor(s.streamGate),
	})...)
	public := undecoded{counted{server, s.beginUnary}}
	rpc.RegisterJobServiceServer(public, s)
	rpc.RegisterClusterServiceServer(public, s)
	rpc.RegisterAccountingServiceServer(public, s)
	rpc.RegisterEventServiceServer(public, s)
	rpc.RegisterTokenServiceServer(public, s)
	rpc.RegisterAdminServiceServer(public, s)
	peer.RegisterJoinServiceServer(counted{server, s.beginJoin}, s)
	grpc_health_v1.RegisterHealthServer(public, health{replica: s.replica})

	listed := reflection.ServerOptions{Services: publicServices{server}}
	grpc_reflection_v1.RegisterServerReflectionServer(server, reflection.NewServerV1(listed))
	grpc_reflection_v1alpha.RegisterServerReflectionServer(server, reflection.NewServer(listed)) // most clients still ask this one
	return server
}

// publicServices keeps the calls between daemons out of reflection's list.
type publicServices struct{ server *grpc.Server }

func (p publicServices) GetServiceInfo() map[string]grpc.ServiceInfo {
	services := p.server.GetServiceInfo()
	maps.DeleteFunc(services, func(name string, _ grpc.ServiceInfo) bool { return strings.HasPrefix("/"+name, peerPrefix) })
	return services
}
