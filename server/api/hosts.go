package api

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/server/hosts"
	"github.com/quorate/quorate/server/validate"
)

const notReady = rpc.Problem_PROBLEM_CLUSTER_NOT_READY

// ListDaemons implements rpc.AdminServiceServer. A page token is the name that the page before ended with.
func (s *Server) ListDaemons(ctx context.Context, request *rpc.ListDaemonsRequest) (*rpc.ListDaemonsResponse, error) {
	registry := s.hosts.Registry()
	named := slices.Sorted(slices.Values(request.Names))
	if len(named) == 0 || request.Inspect {
		registry.AwaitReconnects(ctx)
	}
	view, err := callOf(ctx).term.Read(ctx)
	if err != nil {
		return nil, err
	}
	response := &rpc.ListDaemonsResponse{GossipKeyRotating: registry.Rotating(view)}
	for _, daemon := range registry.Daemons() {
		_, wanted := slices.BinarySearch(named, daemon.Name)
		if !wanted && len(named) > 0 || request.PageToken != "" && hostlist.Compare(daemon.Name, request.PageToken) <= 0 {
			continue
		}
		if n := len(response.Daemons); n >= pageItems && response.Daemons[n-1].Name != daemon.Name {
			response.NextPageToken = response.Daemons[n-1].Name
			break
		}
		response.Daemons = append(response.Daemons, daemon)
	}
	if request.Inspect {
		response.Daemons = registry.Inspect(ctx, response.Daemons)
		// A daemon that left because this controller stopped leading is not at fault, and the next leader must ask it.
		if _, err := callOf(ctx).term.Read(ctx); err != nil {
			return nil, err
		}
	}
	return response, nil
}

// CreateJoinToken implements rpc.AdminServiceServer.
func (s *Server) CreateJoinToken(ctx context.Context, request *rpc.CreateJoinTokenRequest) (*rpc.CreateJoinTokenResponse, error) {
	c := callOf(ctx)
	role, known := hosts.Roles[request.Role]
	lifetime := auth.InvitationLifetime
	if request.Lifetime != nil {
		lifetime = request.Lifetime.AsDuration()
	}
	switch {
	case !known:
		return nil, invalid.Refuse("role", "a host joins as a controller, a node or a login host").Err()
	case lifetime < time.Second || lifetime > limits.JoinTokenLifetime:
		return nil, invalid.Refuse("lifetime", "a join token lasts from 1s to %s", units.FormatDuration(limits.JoinTokenLifetime)).Err()
	case c.token != nil && role != auth.RoleNode: // root on either could make its access last for ever
		return nil, notPermitted.Refuse("role", "only a user on a controller or login host may invite another such host").Err()
	}
	if failure := checkInvitedHosts(c.view(), request.Hosts); failure != nil {
		return nil, failure.Err()
	}
	if err := c.auditOnly(ctx, request.RequestId); err != nil {
		return nil, err
	}
	view, now := c.view(), time.Now()
	until := now.Add(lifetime + time.Second).Truncate(time.Second) // tokens count in whole seconds
	token, err := s.authority.Invite(auth.Invitation{
		Role: role, Hosts: request.Hosts, Controllers: s.hosts.TrustBundle(view).Controllers, Enrolment: view.Trust().Next(now.UnixNano()),
	}, until)
	return &rpc.CreateJoinTokenResponse{Token: token, ExpireTime: timestamppb.New(until)}, err
}

// checkInvitedHosts checks the host list of a new join token, which may be empty.
func checkInvitedHosts(view *fsm.State, list string) *rpc.Failure {
	if list == "" {
		return nil
	}
	if view.AtVersion1() { // A controller of that version would admit any name.
		return notReady.Refuse("hosts", "a token for a list of hosts needs cluster version 2, and the cluster is at 1 until quorate upgrade finalize is run")
	}
	if failure := validate.Label("hosts", list); failure != nil {
		return failure
	}
	names, err := hostlist.Expand(list)
	if err != nil {
		return invalid.Refuse("hosts", "%v", err)
	}
	if len(names) == 0 {
		return invalid.Refuse("hosts", "%q holds no names", list)
	}
	for _, name := range names {
		if err := config.CheckHostName(name); err != nil {
			return invalid.Refuse("hosts", "%v", err)
		}
	}
	return nil
}

// RevokeHost implements rpc.AdminServiceServer.
func (s *Server) RevokeHost(ctx context.Context, request *rpc.RevokeHostRequest) (*rpc.RevokeHostResponse, error) {
	c := callOf(ctx)
	if err := config.CheckHostName(request.Name); err != nil {
		return nil, invalid.Refuse("name", "%v", err).Err()
	}
	if _, member := s.group.Member(request.Name); member {
		return nil, notReady.Refuse("name", "%[1]s is a controller; first run quorate controllers remove %[1]s", request.Name).Err()
	}
	known := c.view().Node(request.Name) != nil || c.view().WasDeleted(request.Name) || c.earlierAnswer(request.RequestId) != nil ||
		slices.ContainsFunc(s.hosts.Registry().Daemons(), func(daemon *rpc.Daemon) bool { return daemon.Name == request.Name })
	// A controller of cluster version 1 cannot limit a token as hosts.CheckInvitation does.
	void := request.VoidJoinTokens || c.view().AtVersion1()
	change := &fsm.ChangeTrust{Revocations: []*auth.Revocation{{Name: request.Name}}, VoidJoinTokens: void, RotateGossipKey: true}
	return &rpc.RevokeHostResponse{Known: known, JoinTokensVoid: void}, s.changeTrust(ctx, request.RequestId, change)
}

// RotateGossipKey implements rpc.AdminServiceServer.
func (s *Server) RotateGossipKey(ctx context.Context, request *rpc.RotateGossipKeyRequest) (*rpc.RotateGossipKeyResponse, error) {
	return new(rpc.RotateGossipKeyResponse), s.changeTrust(ctx, request.RequestId, &fsm.ChangeTrust{RotateGossipKey: true})
}

func (s *Server) changeTrust(ctx context.Context, requestID string, change *fsm.ChangeTrust) error {
	if _, err := callOf(ctx).propose(ctx, requestID, &fsm.Command{Op: &fsm.Command_ChangeTrust{ChangeTrust: change}}); err != nil {
		return err
	}
	s.hosts.Registry().Publish()
	return nil
}
