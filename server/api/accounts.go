package api

import (
	"cmp"
	"context"
	"regexp"
	"strconv"
	"strings"

	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/names"
	"github.com/quorate/quorate/server/access"
	"github.com/quorate/quorate/server/validate"
)

// GetAccounts implements rpc.AccountingServiceServer.
func (s *Server) GetAccounts(ctx context.Context, request *rpc.GetAccountsRequest) (*rpc.GetAccountsResponse, error) {
	position, revision, _ := strings.Cut(request.PageToken, ".")
	room, err := callOf(ctx).windowAt(position)
	if err != nil {
		return nil, err
	}
	view, err := callOf(ctx).term.Read(ctx)
	if err != nil {
		return nil, err
	}
	current := strconv.FormatUint(view.AccountsRevision(), 10)
	if request.PageToken != "" && revision != current {
		return nil, rpc.Problem_PROBLEM_CONFLICT.Refuse("page_token", "the accounts have changed since the first page").Err()
	}
	rights := callOf(ctx).rights.At(view)
	part := rights.VisibleAccounts(view.Accounts().All)
	part.Accounts, part.Associations, part.Qos = take(room, part.Accounts), take(room, part.Associations), take(room, part.Qos)
	part.UserLevels, part.Grants = take(room, part.UserLevels), take(room, part.Grants)
	response := &rpc.GetAccountsResponse{Accounts: part, Revision: view.AccountsRevision(), Partial: rights.Hides(access.Accounts, access.Users)}
	next, err := room.nextToken()
	if next != "" {
		response.NextPageToken = next + "." + current
	}
	return response, err
}

// ChangeAccounts implements rpc.AccountingServiceServer. Apply checks how the parts fit together.
func (s *Server) ChangeAccounts(ctx context.Context, request *rpc.ChangeAccountsRequest) (*rpc.ChangeAccountsResponse, error) {
	c := callOf(ctx)
	if err := c.needAccountRights(request.Changes); err != nil {
		return nil, err
	}
	if failure := checkAccounts(request.Changes.GetPut()); failure != nil {
		return nil, failure.Err()
	}
	if failure := checkDelegates(request.Changes.GetPut()); failure != nil {
		return nil, failure.Err()
	}
	result, err := s.commitAccounts(ctx, request)
	if err != nil {
		return nil, err
	}
	s.log.Info("the accounts were changed", "by", c.user.Name, "revision", result.Id)
	return &rpc.ChangeAccountsResponse{Revision: result.Id}, nil
}

// Names go into lists of options, paths of trees and parsable output, so they hold no separators.
var (
	accountName   = names.Account()
	partitionName = regexp.MustCompile(`^[\w.+@-]{0,64}$`)
	userName      = names.User()
)

func checkName(field, name string, pattern *regexp.Regexp) *rpc.Failure {
	if !pattern.MatchString(name) {
		return invalid.Refuse(field, "%.80q is not a name: use up to 64 letters, digits, dots, dashes and underscores", name)
	}
	return nil
}

// inPut begins the path of each field that checkAccounts may refuse.
const inPut = "changes.put."

func checkAccounts(put *rpc.Accounts) *rpc.Failure {
	if len(put.GetAccounts())+len(put.GetAssociations())+len(put.GetQos())+len(put.GetGrants()) > limits.Accounts {
		return rpc.Problem_PROBLEM_TOO_LARGE.Refuse("changes.put", "there may be at most %d accounts, associations and QOS together", limits.Accounts)
	}
	for _, a := range put.GetAccounts() {
		if a.Name != accounts.RootAccount {
			a.Parent = cmp.Or(a.Parent, accounts.RootAccount)
		}
		if failure := checkAccount(a); failure != nil {
			return failure
		}
	}
	for _, a := range put.GetAssociations() {
		if failure := checkName(inPut+"associations.user", a.User, userName); failure != nil {
			return failure
		}
		if failure := checkName(inPut+"associations.partition", a.Partition, partitionName); failure != nil {
			return failure
		}
		if failure := checkTerms(inPut+"associations.terms", a.Terms); failure != nil {
			return failure
		}
	}
	for _, grant := range put.GetGrants() {
		if failure := checkGrant(inPut+"grants", grant); failure != nil {
			return failure
		}
	}
	for _, q := range put.GetQos() {
		if failure := checkQos(q); failure != nil {
			return failure
		}
	}
	return nil
}

func checkAccount(a *rpc.Account) *rpc.Failure {
	if failure := checkName(inPut+"accounts.name", a.Name, accountName); failure != nil {
		return failure
	}
	if failure := checkTerms(inPut+"accounts.terms", a.Terms); failure != nil {
		return failure
	}
	if failure := validate.Label(inPut+"accounts.description", a.Description); failure != nil {
		return failure
	}
	return validate.Label(inPut+"accounts.organization", a.Organization)
}

func checkQos(q *rpc.Qos) *rpc.Failure {
	if failure := checkName(inPut+"qos.name", q.Name, accountName); failure != nil {
		return failure
	}
	if failure := validate.Label(inPut+"qos.description", q.Description); failure != nil {
		return failure
	}
	if failure := validate.Enum(inPut+"qos.preempt_mode", q.PreemptMode); failure != nil {
		return failure
	}
	return checkQosLimits(inPut+"qos", q)
}
