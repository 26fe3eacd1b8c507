package api

import (
	"log/slog"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/directory"
	"github.com/quorate/quorate/server/history"
	"github.com/quorate/quorate/server/replica"
	"github.com/quorate/quorate/server/sched"
)

// Server is one controller's end of the API.
type Server struct {
	rpc.UnimplementedJobServiceServer
	rpc.UnimplementedClusterServiceServer
	rpc.UnimplementedAccountingServiceServer
	peer.UnimplementedControllerServiceServer

	settings  config.Daemon
	replica   *replica.Replica
	link      *peer.Link
	users     *directory.Directory
	history   *history.Store
	log       *slog.Logger
	started   time.Time
	forecasts forecastCache
	rules     ruleCache

	// Statistics is for the leader's loop to fill in.
	Statistics Statistics
}

// New returns a server. Its Gate must be the unary interceptor of the gRPC server that it joins.
func New(settings config.Daemon, member *replica.Replica, link *peer.Link, past *history.Store, log *slog.Logger) *Server {
	return &Server{settings: settings, replica: member, link: link, history: past, users: directory.New(), log: log, started: time.Now()}
}

// Register adds the services to a gRPC server.
func (s *Server) Register(server *grpc.Server) {
	rpc.RegisterJobServiceServer(server, s)
	rpc.RegisterClusterServiceServer(server, s)
	rpc.RegisterAccountingServiceServer(server, s)
	peer.RegisterControllerServiceServer(server, s)
}

// forecastLife is how long readers of an unchanged state share one dry pass of the scheduler.
const forecastLife = time.Second

type forecastCache struct {
	mu       sync.Mutex
	view     *fsm.State
	made     time.Time
	forecast *sched.Forecast
}

func (c *forecastCache) of(view *fsm.State) *sched.Forecast {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.view != view || time.Since(c.made) > forecastLife {
		c.view, c.made = view, time.Now()
		c.forecast = sched.NewForecast(view, c.made.UnixNano())
	}
	return c.forecast
}
