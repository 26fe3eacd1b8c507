package api

import (
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/server/access"
	"github.com/quorate/quorate/server/directory"
	"github.com/quorate/quorate/server/validate"
)

// limitToken gives a new token the scopes and accounts that a request asks for.
func (s *Server) limitToken(ctx context.Context, token *auth.Token, request *rpc.IssueTokenRequest) error {
	if len(request.Scopes)+len(request.Accounts) == 0 {
		return nil
	}
	view := callOf(ctx).view()
	if view.AtVersion1() {
		return rpc.Problem_PROBLEM_CLUSTER_NOT_READY.Refuse("scopes", "a token with a scope needs cluster version 2, and the cluster is at 1 until quorate upgrade finalize is run").Err()
	}
	token.Scopes = slices.Compact(slices.Sorted(slices.Values(request.Scopes)))
	token.Accounts = slices.Compact(slices.Sorted(slices.Values(request.Accounts)))
	if failure := checkScopes(token); failure != nil {
		return failure.Err()
	}
	name, err := s.serviceName(ctx, token.UID)
	if err != nil {
		return err
	}
	rights := access.Of(view, access.Caller{UID: token.UID, Name: name, HostOwner: token.HostOwner})
	for _, account := range token.Accounts {
		if !rights.Operator() && !rights.Coordinates(account) {
			return notPermitted.Refuse("accounts", "%s does not coordinate account %.64q, and a token gives no more rights than its user has", name, account).Err()
		}
		if view.Accounts().Account(account) == nil {
			return rpc.Problem_PROBLEM_INVALID_ACCOUNT.Refuse("accounts", "there is no account %.64q", account).Err()
		}
	}
	return nil
}

func checkScopes(token *auth.Token) *rpc.Failure {
	if len(token.Scopes) == 0 {
		return invalid.Refuse("scopes", "a token for some accounts needs the scope accounts or jobs")
	}
	if len(token.Accounts) > limits.TokenAccounts {
		return rpc.Problem_PROBLEM_TOO_LARGE.Refuse("accounts", "a token may name at most %d accounts; name one that is above them", limits.TokenAccounts)
	}
	for _, scope := range token.Scopes {
		switch failure := validate.Enum("scopes", scope); {
		case failure != nil:
			return failure
		case scope == rpc.TokenScope_TOKEN_SCOPE_UNSPECIFIED:
			return invalid.Refuse("scopes", "a scope is empty")
		case len(token.Accounts) > 0 && scope != scopeAccounts && scope != scopeJobs:
			return invalid.Refuse("scopes", "the scope %s cannot be limited to accounts", scope.Name())
		}
	}
	return nil
}

// serviceName returns the name of a renewable token's user or sponsor. It fails for one who has left the name service, whose
// access would otherwise never end.
func (s *Server) serviceName(ctx context.Context, uid uint32) (string, error) {
	name, err := s.users.Name(ctx, uid, directory.FullWait)
	switch {
	case err != nil:
		return "", status.Errorf(codes.Unavailable, "cannot tell who uid %d is: %v", uid, err)
	case isUID(name):
		return "", rpc.Problem_PROBLEM_UNKNOWN_USER.Refuse("", "the name service does not know uid %d", uid).Err()
	}
	return name, nil
}

// RenewToken implements rpc.TokenServiceServer. The new token keeps the old one's place in the log and its host, so a
// revocation ends it even if the two calls cross.
func (s *Server) RenewToken(ctx context.Context, _ *rpc.RenewTokenRequest) (*rpc.RenewTokenResponse, error) {
	c := callOf(ctx)
	if !c.scoped() {
		return nil, notPermitted.Refuse("", "only a token that has a scope can be renewed, and only with that token; see quorate token --help").Err()
	}
	if failure := s.rates.admitLogged(c); failure != nil {
		return nil, failure.Err()
	}
	if _, err := s.serviceName(ctx, c.token.UID); err != nil {
		return nil, err
	}
	if err := s.checkSponsor(ctx, c.token.Sponsor); err != nil {
		return nil, err
	}
	issued, err := s.signToken(c, *c.token, c.token.Lifetime)
	return &rpc.RenewTokenResponse{Issued: issued}, err
}

// checkSponsor refuses a renewal once the user who issued the token for another could no longer do so.
func (s *Server) checkSponsor(ctx context.Context, sponsor *auth.Sponsor) error {
	if sponsor == nil || sponsor.HostOwner {
		return nil
	}
	name, err := s.serviceName(ctx, sponsor.UID)
	if err != nil {
		return err
	}
	if !access.Of(callOf(ctx).view(), access.Caller{UID: sponsor.UID, Name: name}).Administrator() {
		return notPermitted.Refuse("", "the token was issued by %s, who is no longer an administrator; ask one for a new token", name).Err()
	}
	return nil
}
