package muster

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/lease"
)

// Term is one spell of leadership, as replica.Term describes it.
type Term interface {
	State() (*fsm.State, <-chan struct{})
	Read(context.Context) (*fsm.State, error)
	Propose(context.Context, *fsm.Command) (*fsm.Result, error)
}

// Options is what a Roll works with. None of the functions may block.
type Options struct {
	Term      Term
	Log       *slog.Logger
	Now       func() time.Duration   // since the term began, by a monotonic clock
	FoundDead func(node string) bool // gossip's verdict
	Changed   func()                 // asks for a Review
}

// Roll is the nodes as one term's leader knows them.
type Roll struct {
	Options
	layout atomic.Pointer[fsm.Layout] // for layoutWith
	// These are only for Review. The chooser is made of the candidates.
	chooser    *lease.Chooser
	candidates []lease.Candidate
	searches   *rate.Limiter
	nextSearch int // the candidate that comes first, so that each has its turn

	mu       sync.Mutex
	sessions map[string]*Session
	waiting  map[string]*Session // those of the sessions that wait to be let in
	seen     map[string]bool     // nodes that have had a session in this term
	leases   *lease.Table
	verdicts []*fsm.GiveUpNode // waiting to be proposed
	// nodeConfig is the part of fullConfig that nodes are sent.
	fullConfig, nodeConfig *rpc.Config
}

// NewRoll returns a roll on which no node has a session.
func NewRoll(options Options) *Roll {
	return &Roll{
		Options: options, sessions: map[string]*Session{}, waiting: map[string]*Session{}, seen: map[string]bool{},
		leases: lease.NewTable(), searches: rate.NewLimiter(searchesPerSecond, searchesPerSecond),
	}
}

// Notify wakes the sessions of the nodes that have something new to hear.
func (r *Roll) Notify(effects fsm.Effects) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if effects.AllNodes {
		r.Changed()
		for _, name := range slices.Sorted(maps.Keys(r.sessions)) {
			r.sessions[name].line.Wake()
		}
	}
	for _, name := range effects.Nodes {
		if s := r.sessions[name]; s != nil {
			s.line.Wake()
		}
	}
}

// Attach makes a session its node's only one. If there is another, it ends that one and returns its line
// instead; try again once that is detached.
func (s *Session) Attach() (Line, error) {
	view, _ := s.roll.Term.State()
	onRecord := sameRecords(view.Node(s.node).GetHello(), s.hello)
	s.roll.mu.Lock()
	defer s.roll.mu.Unlock()
	switch old := s.roll.sessions[s.node]; {
	case old == nil:
		s.roll.sessions[s.node] = s
		return nil, nil
	case !sameRecords(old.hello, s.hello) && (s.roll.waiting[s.node] == nil || !onRecord):
		return nil, status.Errorf(codes.FailedPrecondition, "another agent, at %s, is connected as node %s", old.hello.Agent.GetAddress(), s.node)
	default:
		old.line.End(status.Error(codes.Unavailable, "the node has opened another session"))
		return old.line, nil
	}
}

// admit counts an attached session's node as heard from. It fails while the node is being given up.
func (r *Roll) admit(s *Session) error {
	if err := r.confirm(s.node); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	s.admitted, r.seen[s.node] = true, true
	return nil
}

// Detach ends an attached session, once Register and Handle have returned.
func (s *Session) Detach() {
	s.roll.mu.Lock()
	delete(s.roll.sessions, s.node)
	delete(s.roll.waiting, s.node)
	s.roll.mu.Unlock()
	s.roll.Changed()
}

var errGivenUp = status.Error(codes.Unavailable, "the node has been given up, and must register again")

// confirm restarts a node's lease clock. Nothing may be granted to the node if it fails.
func (r *Roll) confirm(node string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.leases.Confirm(node, r.Now()) {
		return errGivenUp
	}
	return nil
}

// propose commits a decision, and turns its refusal into an error.
func (r *Roll) propose(ctx context.Context, cmd *fsm.Command) error {
	result, err := r.Term.Propose(ctx, cmd)
	if err != nil {
		return err
	}
	return result.Failure.Err()
}
