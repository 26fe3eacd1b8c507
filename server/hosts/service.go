package hosts

import (
	"log/slog"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/replica"
)

// Roles holds the role in a certificate for each role of the API.
var Roles = map[rpc.HostRole]auth.Role{
	rpc.HostRole_HOST_ROLE_CONTROLLER: auth.RoleController,
	rpc.HostRole_HOST_ROLE_NODE:       auth.RoleNode,
	rpc.HostRole_HOST_ROLE_LOGIN:      auth.RoleLogin,
}

// Service is the DaemonService of one controller. It outlasts terms, and hands each daemon to the
// current Registry.
type Service struct {
	peer.UnimplementedDaemonServiceServer

	replica   *replica.Replica
	authority *auth.Authority
	creds     *auth.Credentials
	log       *slog.Logger
	current   atomic.Pointer[Registry]
}

// NewService returns a service that turns every daemon away until Begin.
func NewService(member *replica.Replica, authority *auth.Authority, creds *auth.Credentials, log *slog.Logger) *Service {
	return &Service{replica: member, authority: authority, creds: creds, log: log}
}

// Begin starts to take daemons for a term. The caller must Run the Registry.
func (s *Service) Begin(term *replica.Term) *Registry {
	view, _ := term.State()
	reconnectedBy := time.Now().Add(peer.AnnounceTime(view.NodeCount()) + reconnectWait)
	registry := &Registry{service: s, term: term, reconnectedBy: reconnectedBy, streams: map[*daemonStream]bool{}, answered: make(chan struct{})}
	registry.Publish()
	s.current.Store(registry)
	return registry
}

// Registry returns the registry of the latest term in which this controller led, or nil.
func (s *Service) Registry() *Registry { return s.current.Load() }

// TrustBundle returns what every host should know, given a state.
func (s *Service) TrustBundle(view *fsm.State) *auth.TrustBundle {
	bundle := TrustBundleOf(view, s.authority)
	for _, member := range s.replica.Members() {
		bundle.Controllers = append(bundle.Controllers, member.Address)
	}
	return bundle
}

// TrustBundleOf returns a state's trust bundle, without its controllers.
func TrustBundleOf(view *fsm.State, authority *auth.Authority) *auth.TrustBundle {
	trust := view.Trust()
	return &auth.TrustBundle{Revision: trust.GetRevision(), Revocations: trust.GetRevocations(), GossipKeys: authority.GossipKeys(trust.Generations()...)}
}

// Sync serves one daemon until it leaves or the term ends.
func (s *Service) Sync(stream peer.DaemonService_SyncServer) error {
	member, err := auth.EnrolmentOf(stream.Context())
	if err != nil {
		return err
	}
	registry := s.Registry()
	if registry == nil {
		return status.Error(codes.Unavailable, "this controller does not lead")
	}
	ctx, cancel := registry.term.Bind(stream.Context())
	defer cancel()
	d := &daemonStream{registry: registry, member: member, stream: stream, orders: new(peer.SyncResponse), wakeups: make(chan struct{}, 1), left: make(chan struct{})}
	return d.serve(ctx)
}
