package api

import (
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/access"
)

// The scopes that a token may have.
const (
	scopeAccounts     = rpc.TokenScope_TOKEN_SCOPE_ACCOUNTS
	scopeJobs         = rpc.TokenScope_TOKEN_SCOPE_JOBS
	scopeNodes        = rpc.TokenScope_TOKEN_SCOPE_NODES
	scopeReservations = rpc.TokenScope_TOKEN_SCOPE_RESERVATIONS
)

// scoped reports whether the caller has a token for only some things. Such a caller passes only the checks that name a scope.
func (c *call) scoped() bool { return c.token != nil && len(c.token.Scopes) > 0 }

func (c *call) needScope(scope rpc.TokenScope) error {
	if c.scoped() && !slices.Contains(c.token.Scopes, scope) {
		return c.outOfScope()
	}
	return c.needFullToken()
}

func (c *call) outOfScope() error {
	return notPermitted.Refuse("", "the token is only for managing %s", rpc.ScopeNames(c.token.Scopes)).Err()
}

// lacks is the error for a caller who does not have a role, as far as can be told.
func (c *call) lacks(role string) error {
	if c.nameErr != nil && c.node == "" {
		return status.Errorf(codes.Unavailable, "cannot tell whether uid %d is %s: %v", c.user.Uid, role, c.nameErr)
	}
	return notPermitted.Refuse("", "this takes %s, which %s is not on this host", role, c.user.Name).Err()
}

// needAdmin is for a call by which the caller could act as another user, or widen their own rights.
func (c *call) needAdmin() error {
	if c.scoped() {
		return c.outOfScope()
	}
	if !c.admin {
		return c.lacks("an administrator")
	}
	c.administers = true
	return nil
}

// needOperator is for a call that manages things of one kind for the whole cluster.
func (c *call) needOperator(scope rpc.TokenScope) error {
	if err := c.needScope(scope); err != nil {
		return err
	}
	if c.scoped() && len(c.token.Accounts) > 0 {
		return notPermitted.Refuse("", "this takes an operator, and the token is only for some accounts").Err()
	}
	if !c.rights.Operator() {
		return c.lacks("an operator or an administrator")
	}
	c.administers = true
	return nil
}

// needJobControl is for a call that manages jobs which have been submitted. Which jobs is for controller to say.
func (c *call) needJobControl() error {
	if !c.ownsJobs {
		return notPermitted.Refuse("", "root on compute node %s may only read, and drain and resume that node", c.node).Err()
	}
	return c.needScope(scopeJobs)
}

// needJobRights is for a call in which the caller acts as their user in full, as in running code.
func (c *call) needJobRights() error {
	if c.scoped() {
		return c.outOfScope()
	}
	return c.needJobControl()
}

func (c *call) needFullToken() error {
	if c.token != nil && c.token.ReadOnly {
		return notPermitted.Refuse("", "the token is read-only").Err()
	}
	return nil
}

// actsAsOwner reports whether the caller may read a job's script, and decide what it runs and writes.
func (c *call) actsAsOwner(job *fsm.Job) bool {
	return !c.readOnly() && !c.scoped() && (c.admin || job.Owner.Uid == c.user.Uid)
}

func (c *call) readOnly() bool { return !c.ownsJobs || c.token != nil && c.token.ReadOnly }

// controller is the actor with all that decides which jobs they may control.
func (c *call) controller() *fsm.Actor {
	actor := c.actor()
	if !actor.Admin {
		actor.CoordinatedAccounts, actor.OthersHidden = c.rights.Coordinated(), c.rights.Hides(access.Jobs)
	}
	return actor
}
