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

// Service is the UpkeepService of one controller. It outlasts terms, and hands each daemon to the
// current Register.
type Service struct {
	peer.UnimplementedUpkeepServiceServer

	replica   *replica.Replica
	authority *auth.Authority
	creds     *auth.Credentials
	log       *slog.Logger
	current   atomic.Pointer[Register]
}

// NewService returns a service that turns every daemon away until Begin.
func NewService(member *replica.Replica, authority *auth.Authority, creds *auth.Credentials, log *slog.Logger) *Service {
	return &Service{replica: member, authority: authority, creds: creds, log: log}
}

// Begin starts to take daemons for a term. The caller must Run the Register.
func (s *Service) Begin(term *replica.Term) *Register {
	view, _ := term.State()
	gathered := time.Now().Add(peer.TimeToTell(view.NodeCount()) + gathering)
	register := &Register{service: s, term: term, gathered: gathered, attendees: map[*attendee]bool{}, heard: make(chan struct{})}
	register.Publish()
	s.current.Store(register)
	return register
}

// Register returns that of the latest term in which this controller led, or nil.
func (s *Service) Register() *Register { return s.current.Load() }

// Roster returns what every host should know, given a state.
func (s *Service) Roster(view *fsm.State) *auth.Roster {
	roster := RosterOf(view, s.authority)
	for _, member := range s.replica.Members() {
		roster.Controllers = append(roster.Controllers, member.Address)
	}
	return roster
}

// RosterOf returns a state's roster, without its controllers.
func RosterOf(view *fsm.State, authority *auth.Authority) *auth.Roster {
	trust := view.Trust()
	return &auth.Roster{Revision: trust.GetRevision(), Revocations: trust.GetRevocations(), GossipKeys: authority.GossipKeys(trust.Generations()...)}
}

// Attend serves one daemon until it leaves or the term ends.
func (s *Service) Attend(stream peer.UpkeepService_AttendServer) error {
	member, err := auth.EnrolmentOf(stream.Context())
	if err != nil {
		return err
	}
	register := s.Register()
	if register == nil {
		return status.Error(codes.Unavailable, "this controller does not lead")
	}
	ctx, cancel := register.term.Bind(stream.Context())
	defer cancel()
	a := &attendee{register: register, member: member, stream: stream, orders: new(peer.AttendResponse), bell: make(chan struct{}, 1), left: make(chan struct{})}
	return a.serve(ctx)
}
