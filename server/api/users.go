package api

import (
	"context"
	"errors"
	"strconv"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/server/admission"
	"github.com/quorate/quorate/server/directory"
	"github.com/quorate/quorate/server/validate"
)

// resolveOwner returns a user as admission needs them. Their groups may lack names only if nothing in
// the cluster document, and no reservation, goes by those.
func (s *Server) resolveOwner(ctx context.Context, view *fsm.State, uid, gid uint32) (*rpc.User, error) {
	owner, err := s.users.Owner(ctx, uid, gid)
	if errors.Is(err, directory.ErrNoGroupNames) && !admission.UsesGroupNames(view.Layout()) && !view.ReservesForGroups() {
		return owner, nil
	}
	return owner, err
}

// callerAsOwner returns the caller as the owner of a new job, if they may have one.
func (s *Server) callerAsOwner(ctx context.Context, view *fsm.State) (*rpc.User, error) {
	if failure := s.checkHistoryQuota(view, callOf(ctx)); failure != nil {
		return nil, failure.Err()
	}
	caller := callOf(ctx).user
	owner, err := s.resolveOwner(ctx, view, caller.Uid, caller.Group.Gid)
	if err != nil {
		return nil, unresolved(caller.Uid, err)
	}
	return owner, nil
}

// unresolved refuses a job whose owner is not known, since no account, group or limit could be applied to it.
// The name service may be back in a moment, so the call is worth repeating.
func unresolved(uid uint32, cause error) error {
	return status.Errorf(codes.Unavailable, "cannot admit a job of uid %d: %v", uid, cause)
}

func isUID(user string) bool {
	_, err := strconv.ParseUint(user, 10, 32)
	return err == nil
}

func checkUserCount(field string, users []string) error {
	if len(users) > limits.Users {
		return rpc.Problem_PROBLEM_TOO_LARGE.Refuse(field, "a request may name at most %d users", limits.Users).Err()
	}
	return nil
}

// ownersNamed turns the users of a filter into uids, so that it finds their jobs under whatever name those
// were submitted. A name that the name service does not know stays, if some job in the queue has it: the user
// has been removed, or the name service is down. Any other is refused, since it is most likely misspelt.
func (s *Server) ownersNamed(ctx context.Context, view *fsm.State, field string, users []string) ([]string, error) {
	if err := checkUserCount(field, users); err != nil {
		return nil, err
	}
	owners := make([]string, len(users))
	for i, name := range users {
		owners[i] = name
		if isUID(name) {
			continue
		}
		account, err := s.findUser(ctx, field, name)
		switch {
		case err == nil:
			owners[i] = strconv.FormatUint(uint64(account.UID), 10)
		case !ownsJobs(view, name):
			return nil, err
		}
	}
	return owners, nil
}

func ownsJobs(view *fsm.State, name string) bool {
	for range view.Select(&rpc.JobFilter{Users: []string{name}}, 0) {
		return true
	}
	return false
}

// addPastOwners adds the uids of a filter's users, for a search of the history. The names stay, since that
// also holds the jobs of users who are long gone.
func (s *Server) addPastOwners(ctx context.Context, filter *rpc.JobFilter) error {
	if err := checkUserCount("filter.users", filter.GetUsers()); err != nil {
		return err
	}
	for _, name := range filter.GetUsers() {
		if isUID(name) || validate.Label("filter.users", name) != nil {
			continue
		}
		if account, _ := s.users.Find(ctx, name, directory.BriefWait); account != nil { // or else the name must do
			filter.Users = append(filter.Users, strconv.FormatUint(uint64(account.UID), 10))
		}
	}
	return nil
}

// checkUsers refuses names that the name service does not know, since they are most likely misspelt.
func (s *Server) checkUsers(ctx context.Context, field string, users []string) error {
	if err := checkUserCount(field, users); err != nil {
		return err
	}
	for _, name := range users {
		if isUID(name) {
			continue
		}
		if _, err := s.findUser(ctx, field, name); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) findUser(ctx context.Context, field, name string) (*directory.Account, error) {
	if failure := validate.Label(field, name); failure != nil {
		return nil, failure.Err()
	}
	account, err := s.users.Find(ctx, name, directory.FullWait)
	switch {
	case err != nil:
		return nil, status.Error(codes.Unavailable, err.Error())
	case account == nil:
		return nil, rpc.Problem_PROBLEM_UNKNOWN_USER.Refuse(field, "there is no user %s", name).Err()
	}
	return account, nil
}
