package api

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/server/access"
	"github.com/quorate/quorate/server/directory"
)

const (
	invalid      = rpc.Problem_PROBLEM_INVALID_VALUE
	notPermitted = rpc.Problem_PROBLEM_NOT_PERMITTED
)

// call is who is calling, and the term in which they are served.
type call struct {
	term *callTerm
	// user has a name, which is digits if the name service has none, and a gid. Only a job's owner needs more.
	user *rpc.User
	// nameErr is set if the name service gave no name, so that the caller may be an administrator after all.
	nameErr error
	// admin is set for an administrator whose token, if any, has no scope. rights has the other roles, and what is hidden.
	admin  bool
	rights *access.Rights
	// ownsJobs is false for a compute node's root, who may not submit or touch jobs: whoever broke
	// into one node could otherwise run as root on all of them.
	ownsJobs bool
	// node is the compute node that the caller is on, if any, and hostOwner says that they are root, or as
	// good as root, wherever they are.
	node      string
	hostOwner bool
	claim

	method  string
	request proto.Message
	// joinsParts says that the caller fetches the rest of an answer that is cut.
	joinsParts bool
	// digest tells the request from any other that has the same id.
	digest uint64
	// proposed is set once the call has offered the log a command, after which it may have had an effect.
	proposed bool
	// administers is set once the call has needed a role. What it commits then goes on record.
	administers bool
	log         *slog.Logger
}

type callKey struct{}

func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

// identify decides how far to believe whoever vouches for a caller.
func (s *Server) identify(ctx context.Context, view *fsm.State, claim claim, namePatience time.Duration) (*call, error) {
	c, vouched := &call{ownsJobs: true, claim: claim, log: s.log}, claim.caller
	if err := claim.checkRevocation(view); err != nil {
		return nil, err
	}
	if vouched.Via.Role == auth.RoleNode {
		c.node = vouched.Via.Name
		owner := jobOwnerOn(view, c.node, vouched.UID)
		c.ownsJobs = owner != nil && vouched.UID != 0
		if !c.ownsJobs && !vouched.HostOwner {
			return nil, notPermitted.Refuse("", "uid %d has no job on node %s; use a login host", vouched.UID, c.node).Err()
		}
		vouched.GID = owner.GetGroup().GetGid() // not the node's word, which could name any group
	}

	c.user = &rpc.User{Uid: vouched.UID, Group: &rpc.Group{Gid: vouched.GID}}
	c.user.Name, c.nameErr = s.users.Name(ctx, vouched.UID, namePatience)
	if c.nameErr == nil && isUID(c.user.Name) && len(view.Config().GetAdministrators())+len(view.Accounts().All.UserLevels) > 0 {
		c.nameErr = directory.ErrUnknownUser // a name service that is down knows nobody
	}
	c.hostOwner = vouched.HostOwner
	caller := access.Caller{UID: c.user.Uid, Name: c.user.Name, Node: c.node, HostOwner: c.hostOwner}
	caller.Groups = sync.OnceValue(func() []*rpc.Group {
		user, _ := s.users.Owner(ctx, vouched.UID, vouched.GID) // Without their groups, they see less.
		return user.GetGroups()
	})
	if claim.token != nil {
		caller.Within = claim.token.Accounts
	}
	c.rights = access.Of(view, caller)
	c.admin = c.rights.Administrator() && !c.scoped()
	return c, nil
}

// checkRevocation refuses a token whose user or sponsor, or the host that asked for it, has been revoked since.
func (c claim) checkRevocation(view *fsm.State) error {
	token := c.token
	if token == nil {
		return nil
	}
	if token.SelfSigned {
		return checkSelfSigned(view, token)
	}
	bundle := &auth.TrustBundle{Revocations: view.Trust().GetRevocations()}
	// With no role, it outlasts a join that only replaces the host's certificate.
	origin := auth.Enrolment{Host: auth.Host{Name: token.Host}, Number: token.Enrolment}
	revokedAt := view.TokensRevokedAt(token.UID)
	if token.Sponsor != nil {
		revokedAt = max(revokedAt, view.TokensRevokedAt(token.Sponsor.UID))
	}
	if token.Index < revokedAt || bundle.CheckRevoked(origin) != nil {
		return rpc.Problem_PROBLEM_INVALID_TOKEN.Refuse("", "the token has been revoked").Err()
	}
	return nil
}

// jobOwnerOn returns the user as some job of theirs on the node has them, or nil.
func jobOwnerOn(view *fsm.State, node string, uid uint32) *rpc.User {
	for _, assignment := range view.Assignments(node) {
		if owner := view.Job(assignment.JobId).Owner; owner.Uid == uid {
			return owner
		}
	}
	return nil
}

func (c *call) actor() *fsm.Actor {
	return &fsm.Actor{Uid: c.user.Uid, Name: c.user.Name, Admin: c.rights.Operator()}
}

// view returns the latest state without a barrier. It serves to prepare a command, which Apply checks
// again; what goes back to the caller comes from term.Read.
func (c *call) view() *fsm.State {
	view, _ := c.term.State()
	return view
}

// propose commits a command in the caller's name. A refusal comes back as an error.
func (c *call) propose(ctx context.Context, requestID string, cmd *fsm.Command) (*fsm.Result, error) {
	cmd.Actor, cmd.RequestId = c.actor(), requestID
	if cmd.GetControlJobs() != nil {
		cmd.Actor = c.controller()
	}
	if !c.view().AtVersion1() {
		cmd.RequestDigest = c.digest
	}
	c.proposed = true
	if c.administers {
		cmd.Audit = c.auditRecord()
	}
	result, err := c.term.Propose(ctx, cmd)
	if err != nil {
		return nil, err
	}
	if record := cmd.Audit; record != nil && result.Failure == nil {
		c.log.Info("an administrative act", "user", record.User, "host", record.Host, "call", record.Call, "request", record.Request)
	}
	return result, result.Failure.Err()
}

// decide commits a command in the leader's own name, as one step of a call.
func (c *call) decide(ctx context.Context, cmd *fsm.Command) error {
	c.proposed = true
	result, err := c.term.Propose(ctx, cmd)
	if err != nil {
		return err
	}
	return result.Failure.Err()
}

// untilNoConflict repeats a change that is prepared from one state and committed on another, for as
// long as that keeps changing under it, within reason.
func untilNoConflict(change func() error) (err error) {
	for range 10 {
		err = change()
		if rpc.FailureOf(err).GetProblem() != rpc.Problem_PROBLEM_CONFLICT {
			break
		}
	}
	return err
}
