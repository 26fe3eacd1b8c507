package api

import (
	"context"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/peer"
)

const defaultTokenLifetime = time.Hour

// IssueToken implements rpc.TokenServiceServer.
func (s *Server) IssueToken(ctx context.Context, request *rpc.IssueTokenRequest) (*rpc.IssueTokenResponse, error) {
	c := callOf(ctx)
	if c.token != nil || c.node != "" { // either could make its access last for ever
		return nil, notPermitted.Refuse("", "tokens are issued only to users on a controller or login host").Err()
	}
	if failure := s.rates.admitLogged(c); failure != nil {
		return nil, failure.Err()
	}
	lifetime := defaultTokenLifetime
	if request.Lifetime != nil {
		lifetime = request.Lifetime.AsDuration()
	}
	if lifetime < time.Second || lifetime > limits.TokenLifetime {
		return nil, invalid.Refuse("lifetime", "a token lasts from 1s to %s", units.FormatDuration(limits.TokenLifetime)).Err()
	}
	token, err := s.tokenFor(ctx, request.User)
	if err != nil {
		return nil, err
	}
	if err := s.limitToken(ctx, &token, request); err != nil {
		return nil, err
	}
	if c.administers {
		if err := c.auditOnly(ctx, ""); err != nil {
			return nil, err
		}
	}
	view, err := c.term.Read(ctx)
	if err != nil {
		return nil, err
	}
	token.ReadOnly, token.Index = request.ReadOnly, view.Index()
	token.Host, token.Enrolment = c.caller.Via.Name, view.Trust().Next(0)
	if len(token.Scopes) > 0 {
		token.Lifetime = lifetime
		if token.UID != c.user.Uid {
			token.Sponsor = &auth.Sponsor{UID: c.user.Uid, HostOwner: c.hostOwner}
		}
	}
	return s.signToken(c, token, lifetime)
}

func (s *Server) signToken(c *call, token auth.Token, lifetime time.Duration) (_ *rpc.IssueTokenResponse, err error) {
	until := time.Now().Add(lifetime + time.Second).Truncate(time.Second) // tokens count in whole seconds
	response := &rpc.IssueTokenResponse{ExpireTime: timestamppb.New(until), Authority: s.tokens.Authority}
	for _, controller := range s.replica.Members() {
		response.Addresses = append(response.Addresses, peer.RemoteAddress(controller.Address))
	}
	s.log.Info("a token was issued", "by", c.user.Name, "uid", token.UID, "read_only", token.ReadOnly, "scopes", rpc.ScopeNames(token.Scopes), "until", until)
	response.Token, err = s.tokens.Issue(token, until)
	return response, err
}

// tokenFor returns a token of the named user, or of the caller, if the caller may act for them.
func (s *Server) tokenFor(ctx context.Context, user string) (auth.Token, error) {
	c := callOf(ctx)
	if user == "" || user == c.user.Name {
		return auth.Token{UID: c.user.Uid, GID: c.user.Group.Gid, HostOwner: c.hostOwner, Name: c.user.Name}, nil
	}
	if err := c.needAdmin(); err != nil {
		return auth.Token{}, err
	}
	account, err := s.findUser(ctx, "user", user)
	if err != nil {
		return auth.Token{}, err
	}
	return auth.Token{UID: account.UID, GID: account.GID, HostOwner: account.UID == 0, Name: account.Name}, nil
}

// RevokeTokens implements rpc.TokenServiceServer.
func (s *Server) RevokeTokens(ctx context.Context, request *rpc.RevokeTokensRequest) (*rpc.RevokeTokensResponse, error) {
	c := callOf(ctx)
	if err := c.needJobRights(); err != nil {
		return nil, err
	}
	if failure := s.rates.admitLogged(c); failure != nil {
		return nil, failure.Err()
	}
	// A user who has been removed from the name service can still be named by uid.
	uid, err := strconv.ParseUint(request.User, 10, 32)
	if err != nil || !c.admin {
		token, err := s.tokenFor(ctx, request.User)
		uid = uint64(token.UID)
		if err != nil {
			return nil, err
		}
	}
	c.administers = uint32(uid) != c.user.Uid
	if _, err := c.propose(ctx, request.RequestId, &fsm.Command{Op: &fsm.Command_RevokeTokens{RevokeTokens: &fsm.RevokeTokens{Uid: uint32(uid)}}}); err != nil {
		return nil, err
	}
	s.log.Info("tokens were revoked", "by", c.user.Name, "uid", uid)
	return new(rpc.RevokeTokensResponse), nil
}

// GetCaller implements rpc.TokenServiceServer.
func (s *Server) GetCaller(ctx context.Context, _ *rpc.GetCallerRequest) (*rpc.GetCallerResponse, error) {
	c := callOf(ctx)
	user, err := s.users.Owner(ctx, c.user.Uid, c.user.Group.Gid)
	if user == nil {
		s.log.Debug("the caller's groups are not known", "uid", c.user.Uid, "cause", err)
		user = c.user
	}
	response := &rpc.GetCallerResponse{User: user, Administrator: c.admin, ReadOnly: c.readOnly()}
	response.Operator, response.CoordinatedAccounts = c.rights.Operator(), c.rights.Coordinated()
	if c.token != nil {
		response.ExpireTime, response.Scopes = timestamppb.New(c.token.ExpiresAt.Time), c.token.Scopes
	}
	return response, nil
}
