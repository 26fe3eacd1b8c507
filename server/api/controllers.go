package api

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/peer"
)

// RemoveController implements rpc.AdminServiceServer. The certificate goes last, since a member that
// is cut off before it is removed would still count against the quorum.
func (s *Server) RemoveController(ctx context.Context, request *rpc.RemoveControllerRequest) (*rpc.RemoveControllerResponse, error) {
	c := callOf(ctx)
	if _, member := s.group.Member(request.Name); member || c.earlierAnswer(request.RequestId) == nil {
		if err := s.group.Remove(ctx, request.Name, func() error { return c.auditOnly(ctx, request.RequestId) }); err != nil {
			return nil, err
		}
	}
	registry := s.hosts.Registry()
	registry.StopRemoved(ctx, request.Name)
	change := &fsm.ChangeTrust{Revocations: []*auth.Revocation{{Name: request.Name, Role: string(auth.RoleController)}}}
	if err := c.decide(ctx, &fsm.Command{Op: &fsm.Command_ChangeTrust{ChangeTrust: change}}); err != nil {
		return nil, err
	}
	registry.Publish()
	return new(rpc.RemoveControllerResponse), nil
}

// TransferLeadership implements rpc.AdminServiceServer.
func (s *Server) TransferLeadership(ctx context.Context, request *rpc.TransferLeadershipRequest) (*rpc.TransferLeadershipResponse, error) {
	c := callOf(ctx)
	// A hand-over ends the term, and with it often the call, which is then repeated to the successor.
	handedOver := request.Name == "" && c.earlierAnswer(request.RequestId) != nil
	if handedOver || request.Name == s.settings.Name {
		return &rpc.TransferLeadershipResponse{Leader: s.settings.Name}, nil
	}
	leader, err := s.group.HandOver(ctx, request.Name, func() error { return c.auditOnly(ctx, request.RequestId) })
	if err == nil && request.Name != "" && leader != request.Name {
		err = status.Errorf(codes.Unavailable, "%s has taken over instead", leader)
	}
	return &rpc.TransferLeadershipResponse{Leader: leader}, err
}

// VerifyState implements rpc.AdminServiceServer.
func (s *Server) VerifyState(ctx context.Context, _ *rpc.VerifyStateRequest) (*rpc.VerifyStateResponse, error) {
	return s.group.Verify(ctx, callOf(ctx).term.Term)
}

// HashState implements peer.ControllerServiceServer.
func (s *Server) HashState(ctx context.Context, request *peer.HashStateRequest) (*peer.HashStateResponse, error) {
	if err := needController(ctx); err != nil {
		return nil, err
	}
	hash, err := s.replica.Hash(ctx, request.Index)
	return &peer.HashStateResponse{Hash: hash}, err
}

func needController(ctx context.Context) error {
	host, err := auth.HostOf(ctx)
	if err == nil && host.Role != auth.RoleController {
		return status.Error(codes.PermissionDenied, "this call is for controllers")
	}
	return err
}
