package api

import (
	"context"
	"slices"
	"strings"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/validate"
)

// needAccountRights refuses a caller who may not make a change of this kind to any account.
func (c *call) needAccountRights(changes *rpc.AccountChanges) error {
	if err := c.needScope(scopeAccounts); err != nil {
		return err
	}
	if len(changes.GetPut().GetUserLevels())+len(changes.GetDelete().GetUserLevels()) > 0 {
		return c.needAdmin()
	}
	if !c.rights.Operator() && len(c.rights.Coordinated()) == 0 {
		return c.lacks("a coordinator, an operator or an administrator")
	}
	c.administers = true
	return nil
}

// commitAccounts commits a valid change if the caller may make it. A coordinator's is checked against one revision of
// the accounts, and takes effect only on that one.
func (s *Server) commitAccounts(ctx context.Context, request *rpc.ChangeAccountsRequest) (result *fsm.Result, err error) {
	c := callOf(ctx)
	commit := func(revision *uint64) (err error) {
		change := &fsm.ChangeAccounts{Changes: request.Changes, Revision: revision}
		result, err = c.propose(ctx, request.RequestId, &fsm.Command{Op: &fsm.Command_ChangeAccounts{ChangeAccounts: change}})
		return err
	}
	if c.rights.Operator() {
		err = commit(request.Revision)
		return result, err
	}
	err = untilNoConflict(func() error {
		view := c.view()
		if result = c.earlierAnswer(request.RequestId); result != nil {
			return nil
		}
		revision := view.AccountsRevision()
		if request.Revision != nil && *request.Revision != revision {
			return rpc.Problem_PROBLEM_CONFLICT.Refuse("revision", "the accounts have changed: they are at revision %d, not %d", revision, *request.Revision).Err()
		}
		if failure := view.CheckStorageOf(c.actor()); failure != nil {
			return failure.Err()
		}
		used, err := s.usedAccounts(ctx, view, request.Changes)
		if err != nil {
			return err
		}
		if failure := c.rights.At(view).CheckChange(view, request.Changes, used); failure != nil {
			return failure.Err()
		}
		return commit(&revision)
	})
	return result, err
}

// usedAccounts says of each account that a change would add whether the history has jobs under its name.
func (s *Server) usedAccounts(ctx context.Context, view *fsm.State, changes *rpc.AccountChanges) (map[string]bool, error) {
	var added []string
	for _, account := range changes.GetPut().GetAccounts() {
		if view.Accounts().Account(account.Name) == nil {
			added = append(added, account.Name)
		}
	}
	if len(added) == 0 {
		return nil, nil
	}
	used, err := s.history.UsedAccounts(ctx, view, callOf(ctx).user.Uid, added)
	return used, historyError(err)
}

// checkDelegates checks the coordinators and levels that a change puts, and sorts each list of coordinators.
func checkDelegates(put *rpc.Accounts) *rpc.Failure {
	for _, account := range put.GetAccounts() {
		slices.Sort(account.Coordinators)
		account.Coordinators = slices.Compact(account.Coordinators)
		for _, user := range account.Coordinators {
			if failure := checkName(inPut+"accounts.coordinators", user, userName); failure != nil {
				return failure
			}
		}
	}
	for _, level := range put.GetUserLevels() {
		if failure := checkName(inPut+"user_levels.user", level.User, userName); failure != nil {
			return failure
		}
		if failure := validate.Enum(inPut+"user_levels.level", level.Level); failure != nil {
			return failure
		}
		if level.Level == rpc.AdminLevel_ADMIN_LEVEL_UNSPECIFIED {
			return invalid.Refuse(inPut+"user_levels.level", "user %s is given no level; to take one away, delete it", level.User)
		}
	}
	return nil
}

// managedFields are those of a job, besides its resources, that decide only when and where it runs. The name is not one,
// since %x puts it into the paths of the job's files.
var managedFields = []string{
	"partitions", "account", "qos", "comment", "extra", "nice", "priority", "begin_time", fsm.FieldDependencies,
	"no_requeue", "requeue", "requeue_limits", "auto_resume", "stall_timeout", "no_kill", fieldThrottle,
}

// checkMayControl refuses a job that is not the caller's to manage.
func (c *call) checkMayControl(view *fsm.State, job *fsm.Job) *rpc.Failure {
	if failure := c.rights.CheckWithin(job); failure != nil {
		return failure
	}
	if !view.MayControl(c.controller(), job) {
		return notPermitted.Refuse("", "the job belongs to %s", job.Owner.Name)
	}
	return nil
}

// checkManagedUpdate refuses a change to a job that the caller may not make. Whoever does not act as the job's owner
// could otherwise have it run or overwrite what they please.
func (c *call) checkManagedUpdate(view *fsm.State, job *fsm.Job, request *rpc.UpdateJobRequest) *rpc.Failure {
	if c.actsAsOwner(job) {
		return nil
	}
	if failure := c.checkMayControl(view, job); failure != nil {
		return failure
	}
	for _, path := range request.UpdateMask.Paths {
		if !slices.Contains(managedFields, path) && !strings.HasPrefix(path, "resources.") {
			return notPermitted.Refuse(path, "only the job's owner, %s, or an administrator may change its %s, and not with a token that has a scope", job.Owner.Name, path)
		}
	}
	// The account and the QOS go into the job's environment, so they must be names that the site has chosen.
	catalog, account, qos := view.Accounts(), request.Spec.GetAccount(), request.Spec.GetQos()
	changes := func(path string) bool { return slices.Contains(request.UpdateMask.Paths, path) }
	switch {
	case changes("account") && !c.rights.Operator() && !c.rights.Coordinates(account):
		return notPermitted.Refuse("spec.account", "%s does not coordinate account %.64q, and so cannot move a job there", c.user.Name, account)
	case changes("account") && account != "" && catalog.Account(account) == nil:
		return rpc.Problem_PROBLEM_INVALID_ACCOUNT.Refuse("spec.account", "there is no account %.64q", account)
	case changes("qos") && qos != "" && catalog.Qos(qos) == nil:
		return rpc.Problem_PROBLEM_INVALID_QOS.Refuse("spec.qos", "there is no QOS %.64q", qos)
	default:
		return nil
	}
}
