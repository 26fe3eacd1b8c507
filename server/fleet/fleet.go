package fleet

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/lease"
	"github.com/quorate/quorate/server/replica"
)

// Fleet is the nodes as one term's leader knows them.
type Fleet struct {
	service *Service
	term    *replica.Term
	log     *slog.Logger
	began   time.Time
	changed bell // something that Run looks at may have changed

	mu       sync.Mutex
	sessions map[string]*session
	seen     map[string]bool // nodes that have had a session in this term
	leases   *lease.Table
	verdicts []*fsm.GiveUpNode // waiting to be proposed
	// nodeConfig is the part of fullConfig that nodes are sent.
	fullConfig, nodeConfig *rpc.Config
}

func newFleet(service *Service, term *replica.Term) *Fleet {
	return &Fleet{
		service: service, term: term, log: service.log, began: time.Now(), changed: newBell(),
		sessions: map[string]*session{}, seen: map[string]bool{}, leases: lease.NewTable(),
	}
}

// now is the lease table's clock.
func (f *Fleet) now() time.Duration { return time.Since(f.began) }

func (f *Fleet) wakeSessions(effects fsm.Effects) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if effects.AllNodes {
		f.changed.ring()
		for _, s := range f.sessions {
			s.news.ring()
		}
	}
	for _, name := range effects.Nodes {
		if s := f.sessions[name]; s != nil {
			s.news.ring()
		}
	}
}

// attach makes a session its node's only one, and waits for the one before it to end.
func (f *Fleet) attach(ctx context.Context, s *session) error {
	for {
		f.mu.Lock()
		old := f.sessions[s.node]
		if old == nil {
			f.sessions[s.node] = s
		}
		f.mu.Unlock()
		if old == nil {
			return nil
		}
		if old.hello.SpoolId != s.hello.SpoolId {
			return status.Errorf(codes.FailedPrecondition, "another agent, at %s, is connected as node %s",
				old.hello.Agent.GetAddress(), s.node)
		}
		old.cancel(status.Error(codes.Unavailable, "the node has opened another session"))
		select {
		case <-old.detached:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// admit counts an attached session's node as heard from. It fails while the node is being given up.
func (f *Fleet) admit(s *session) error {
	if err := f.confirm(s.node); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	s.admitted, f.seen[s.node] = true, true
	return nil
}

func (f *Fleet) detach(s *session) {
	f.mu.Lock()
	delete(f.sessions, s.node)
	f.mu.Unlock()
	close(s.detached)
	f.changed.ring()
}

var errGivenUp = status.Error(codes.Unavailable, "the node has been given up, and must register again")

// confirm restarts a node's lease clock. Nothing may be granted to the node if it fails.
func (f *Fleet) confirm(node string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.leases.Confirm(node, f.now()) {
		return errGivenUp
	}
	return nil
}

// propose commits a decision, and turns its refusal into an error.
func (f *Fleet) propose(ctx context.Context, cmd *fsm.Command) error {
	result, err := f.term.Propose(ctx, cmd)
	if err != nil {
		return err
	}
	return result.Failure.Err()
}
