package api

import (
	"context"
	"strings"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc/quota"
	"github.com/quorate/quorate/server/replica"
)

// takeTurn waits until a call may be worked on. Those of AdminService, health and reflection take no turn.
func takeTurn(ctx context.Context, method string, writes bool) error {
	if strings.HasPrefix(method, adminPrefix) || strings.HasPrefix(method, standardPrefix) {
		return nil
	}
	return quota.CallOf(ctx).TakeTurn(ctx, writes)
}

// callTerm is a term as a call uses it. The call has no turn while it waits for Raft, so one user's calls still share barriers and commits.
type callTerm struct{ *replica.Term }

// termOf returns nil unless this controller leads.
func termOf(leadership replica.Leadership) *callTerm {
	if leadership.Term == nil {
		return nil
	}
	return &callTerm{leadership.Term}
}

// Read takes the state only once the call has its turn again, so that calls which wait keep no old states in memory.
func (t *callTerm) Read(ctx context.Context) (*fsm.State, error) {
	quota.CallOf(ctx).EndTurn()
	if _, err := t.Term.Read(ctx); err != nil {
		return nil, err
	}
	if err := quota.CallOf(ctx).ResumeTurn(ctx); err != nil {
		return nil, err
	}
	view, _ := t.State()
	return view, nil
}

// Propose ends the call's turn for good. From here on, the log's own turns pace the call.
func (t *callTerm) Propose(ctx context.Context, cmd *fsm.Command) (*fsm.Result, error) {
	quota.CallOf(ctx).EndTurn()
	return t.Term.Propose(ctx, cmd)
}
