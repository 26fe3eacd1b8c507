package fleet

import (
	"log/slog"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/replica"
)

// Service is the NodeService of one controller. It outlasts terms, and hands each session to the
// current Fleet.
type Service struct {
	peer.UnimplementedNodeServiceServer

	log     *slog.Logger
	current atomic.Pointer[Fleet]
	alive   sync.Map // by name, whether gossip finds a member alive
}

// NewService returns a service that turns every node away until Begin.
func NewService(log *slog.Logger) *Service { return &Service{log: log} }

// Begin starts to take sessions for a term. The caller must Run the Fleet.
func (s *Service) Begin(term *replica.Term) *Fleet {
	fleet := newFleet(s, term)
	s.current.Store(fleet)
	return fleet
}

// Notify wakes the sessions of the nodes for which the state has changed. It does not block.
func (s *Service) Notify(effects fsm.Effects) {
	if fleet := s.current.Load(); fleet != nil {
		fleet.tracker.Notify(effects)
	}
}

// Load returns how busy a node is, or nil if this controller does not lead or has not heard that.
func (s *Service) Load(node string) *rpc.NodeLoad {
	if fleet := s.current.Load(); fleet != nil {
		return fleet.tracker.Load(node)
	}
	return nil
}

// SetHealth takes in whether gossip finds a member alive. It does not block.
func (s *Service) SetHealth(name string, alive bool) {
	s.alive.Store(name, alive)
	if fleet := s.current.Load(); fleet != nil {
		fleet.changed.notify()
	}
}

func (s *Service) foundDead(name string) bool {
	alive, known := s.alive.Load(name)
	return known && !alive.(bool)
}

func (s *Service) foundAlive(name string) bool {
	alive, known := s.alive.Load(name)
	return known && alive.(bool)
}

// Session serves one node until it leaves or the term ends.
func (s *Service) Session(stream peer.NodeService_SessionServer) error {
	host, err := auth.HostOf(stream.Context())
	if err != nil {
		return err
	}
	if host.Role != auth.RoleNode {
		return status.Errorf(codes.PermissionDenied, "%s has the certificate of a %s host, not of a node", host.Name, host.Role)
	}
	fleet := s.current.Load()
	if fleet == nil {
		return status.Error(codes.Unavailable, "this controller does not lead")
	}
	ctx, cancel := fleet.term.Bind(stream.Context())
	defer cancel()
	return fleet.serve(ctx, host.Name, stream)
}

// wakeup wakes one goroutine, once, however often notify is called before it runs.
type wakeup chan struct{}

func newWakeup() wakeup { return make(wakeup, 1) }

func (w wakeup) notify() {
	select {
	case w <- struct{}{}:
	default:
	}
}
