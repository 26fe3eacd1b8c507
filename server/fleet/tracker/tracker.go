package tracker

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
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/lease"
)

// Term is one period of leadership, as replica.Term describes it.
type Term interface {
	State() (*fsm.State, <-chan struct{})
	Read(context.Context) (*fsm.State, error)
	Propose(context.Context, *fsm.Command) (*fsm.Result, error)
}

// Options is what a Tracker works with. None of the functions may block.
type Options struct {
	Term       Term
	Log        *slog.Logger
	Now        func() time.Duration   // since the term began, by a monotonic clock
	FoundDead  func(node string) bool // whether gossip finds the node dead
	FoundAlive func(node string) bool // neither holds of a node that gossip has never heard of
	Changed    func()                 // asks for a Review
	RunProgram func(ProgramRun)       // starts one of the site's programs
	Clock      func() time.Time       // the time of day, which only power saving needs
}

// ProgramRun is one run of the site's fence program, or of one of those for power saving.
type ProgramRun struct {
	Program string
	Nodes   string // a host list, which is its one argument
	Timeout time.Duration
	// Done takes how the program failed, or "" if it exited with status 0. It does not block.
	Done func(failure string)
}

// Tracker is the nodes as one term's leader knows them.
type Tracker struct {
	Options
	layout atomic.Pointer[layout.Layout] // for layoutWith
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
	giveUps  []*fsm.GiveUpNode // waiting to be proposed
	fencing  fencing
	power    powerSaving
	// nodeConfig is the part of fullConfig that nodes are sent.
	fullConfig, nodeConfig *rpc.Config
}

// New returns a tracker on which no node has a session.
func New(options Options) *Tracker {
	return &Tracker{
		Options: options, sessions: map[string]*Session{}, waiting: map[string]*Session{}, seen: map[string]bool{},
		leases: lease.NewTable(), searches: rate.NewLimiter(searchesPerSecond, searchesPerSecond),
		fencing: fencing{broken: map[string]time.Duration{}, left: map[string]bool{}, running: map[string]bool{}},
		power:   powerSaving{running: map[string]bool{}},
	}
}

// Notify wakes the sessions of the nodes for which the state has changed.
func (t *Tracker) Notify(effects fsm.Effects) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if effects.AllNodes {
		t.Changed()
		for _, name := range slices.Sorted(maps.Keys(t.sessions)) {
			t.sessions[name].stream.Wake()
		}
	}
	for _, name := range effects.Nodes {
		if s := t.sessions[name]; s != nil {
			s.stream.Wake()
		}
	}
}

// Attach makes a session its node's only one. If the node has another session, Attach ends that one and returns its
// stream instead, and the caller must try again once that session is detached. Attach fails if the other session belongs
// to another host, unless that one is waiting to be let in and this one has the node's records.
func (s *Session) Attach() (Stream, error) {
	view, _ := s.tracker.Term.State()
	onRecord := sameRecords(view.Node(s.node).GetHello(), s.hello)
	s.tracker.mu.Lock()
	defer s.tracker.mu.Unlock()
	switch old := s.tracker.sessions[s.node]; {
	case old == nil:
		s.tracker.sessions[s.node] = s
		return nil, nil
	case !sameRecords(old.hello, s.hello) && (s.tracker.waiting[s.node] == nil || !onRecord):
		return nil, status.Errorf(codes.FailedPrecondition, "another agent, at %s, is connected as node %s", old.hello.Agent.GetAddress(), s.node)
	default:
		old.stream.End(status.Error(codes.Unavailable, "the node has opened another session"))
		return old.stream, nil
	}
}

// admit counts an attached session's node as heard from. It fails while the node is being given up.
func (t *Tracker) admit(s *Session) error {
	if err := t.confirm(s.node); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	s.admitted, t.seen[s.node] = true, true
	delete(t.fencing.broken, s.node)
	delete(t.fencing.left, s.node)
	return nil
}

// Detach ends an attached session, once Register, Handle and Renew have returned.
func (s *Session) Detach() {
	s.tracker.mu.Lock()
	delete(s.tracker.sessions, s.node)
	delete(s.tracker.waiting, s.node)
	if s.leaving.Load() {
		s.tracker.fencing.left[s.node] = true
	} else if s.admitted && s.heard.Load() != 0 { // A session that was never read may have had a notice waiting.
		s.tracker.fencing.broken[s.node] = s.tracker.Now()
	}
	s.tracker.mu.Unlock()
	s.tracker.Changed()
}

var (
	errGivenUp = status.Error(codes.Unavailable, "the node has been given up, and must register again")
	errDeleted = status.Error(codes.FailedPrecondition, "the node has been deleted; stop this agent, or restart it to join as a new node")
	errSilent  = status.Error(codes.Unavailable, "gossip finds the node dead, and it does not answer the leader either")
)

// confirm restarts a node's lease clock. Nothing may be granted to the node if it fails.
func (t *Tracker) confirm(node string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.leases.Confirm(node, t.Now()) {
		return errGivenUp
	}
	return nil
}

// propose commits a decision, and turns its refusal into an error.
func (t *Tracker) propose(ctx context.Context, cmd *fsm.Command) error {
	result, err := t.Term.Propose(ctx, cmd)
	if err != nil {
		return err
	}
	return result.Failure.Err()
}
