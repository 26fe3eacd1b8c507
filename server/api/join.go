package api

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/hosts"
	"github.com/quorate/quorate/server/replica"
)

const invalidToken = rpc.Problem_PROBLEM_INVALID_TOKEN

// Join implements peer.JoinServiceServer. The token is the caller's only credential, and alone decides
// the role.
func (s *Server) Join(ctx context.Context, request *peer.JoinRequest) (*peer.JoinResponse, error) {
	invitation, err := s.authority.VerifyInvitation(request.Token)
	if err != nil {
		return nil, invalidToken.Refuse("token", "%v", err).Err()
	}
	if err := config.CheckHostName(request.Name); err != nil {
		return nil, invalid.Refuse("name", "%v", err).Err()
	}
	leadership, _ := s.replica.Leadership()
	if leadership.Term == nil {
		conn, ctx, done, err := s.toLeader(ctx)
		if err != nil {
			return nil, err
		}
		defer done()
		return peer.NewJoinServiceClient(conn).Join(ctx, request)
	}
	view, err := leadership.Term.Read(ctx)
	if err != nil {
		return nil, err
	}
	if err := hosts.CheckInvitation(view, invitation, request.Name); err != nil {
		return nil, invalidToken.Refuse("token", "%v", err).Err()
	}
	host := auth.Host{Name: request.Name, Role: invitation.Role}
	if _, err := s.grant(view, host, request.PublicKey); err != nil { // a trial, before anything changes
		return nil, invalid.Refuse("public_key", "%v", err).Err()
	}

	response := new(peer.JoinResponse)
	response.MemberId, err = s.enrol(ctx, leadership.Term, host, request)
	if err != nil {
		return nil, err
	}
	for _, member := range s.replica.Members() {
		response.Controllers = append(response.Controllers, member.Name+"="+member.Address)
	}
	view, _ = s.replica.State()
	response.Grant, err = s.grant(view, host, request.PublicKey)
	return response, err
}

func (s *Server) grant(view *fsm.State, host auth.Host, publicKey []byte) (*auth.Grant, error) {
	member := auth.Enrolment{Host: host, Number: view.Trust().Next(time.Now().UnixNano())}
	grant, err := s.authority.Admit(member, publicKey, view.Config().CertificateLifetime.AsDuration())
	if err == nil {
		grant.TrustBundle = s.hosts.TrustBundle(view)
	}
	return grant, err
}

// enrol records that a host joins, and returns a controller's id in the group.
func (s *Server) enrol(ctx context.Context, term *replica.Term, host auth.Host, request *peer.JoinRequest) (memberID string, err error) {
	record := func(replaces bool) error {
		cmd := &fsm.Command{
			Audit: &rpc.Act{Host: host.Name, Call: "Join", Request: fmt.Sprintf(`{"role":"%s","replace":%t}`, host.Role, replaces)},
			Op:    &fsm.Command_Note{Note: new(fsm.Note)},
		}
		if replaces {
			cmd.Op = &fsm.Command_ChangeTrust{ChangeTrust: &fsm.ChangeTrust{Revocations: []*auth.Revocation{{Name: host.Name, Role: string(host.Role)}}}}
		}
		result, err := term.Propose(ctx, cmd)
		if err != nil {
			return err
		}
		s.log.Info("a host joins", "name", host.Name, "role", host.Role)
		s.hosts.Registry().Publish()
		return result.Failure.Err()
	}
	if host.Role == auth.RoleController {
		address, err := config.Server.ParseAddress(request.Address)
		if err != nil {
			return "", invalid.Refuse("address", "%v", err).Err()
		}
		return s.group.Admit(ctx, host.Name, address, request.Replace, record)
	}
	running, err := s.isRunning(ctx, term, host, request.Replace)
	if err != nil {
		return "", err
	}
	// Every node's image may hold the token, so it must not be able to push out a host that works.
	if running {
		return "", notReady.Refuse("name", "a %s named %s is running; join under another name, or first stop its agent or run quorate hosts revoke %[2]s",
			host.Role, host.Name).Err()
	}
	return "", record(request.Replace)
}

// isRunning reports whether a host's daemon is connected. Before a host is replaced, the daemons get their
// time to find a new leader.
func (s *Server) isRunning(ctx context.Context, term *replica.Term, host auth.Host, replace bool) (bool, error) {
	registry := s.hosts.Registry()
	if replace {
		registry.AwaitReconnects(ctx)
		if _, err := term.Read(ctx); err != nil {
			return false, err
		}
	}
	return slices.ContainsFunc(registry.Daemons(), func(daemon *rpc.Daemon) bool {
		return daemon.Name == host.Name && hosts.Roles[daemon.Role] == host.Role
	}), nil
}
