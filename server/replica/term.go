package replica

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// errDeposed tells a client to try again: the outcome is unknown, and the next leader will know it.
var errDeposed = status.Error(codes.Unavailable, "this controller has stopped leading")

// Term is one period of leadership. Once it is over, its methods fail with UNAVAILABLE.
type Term struct {
	// Number is Raft's number for it. A leader that was stalled, and that none replaced, begins a new Term
	// with the same number.
	Number uint64

	replica   *Replica
	ctx       context.Context
	proposals *proposals

	mu     sync.Mutex
	next   *barrier // the barrier that has yet to begin, which new readers join
	wanted chan struct{}
}

// barrier is one round through the log, shared by all who asked for it before it began.
type barrier struct {
	done chan struct{}
	err  error
}

func newTerm(ctx context.Context, r *Replica) *Term {
	return &Term{
		Number: r.raft.Load().CurrentTerm(), replica: r, ctx: ctx,
		proposals: newProposals(), wanted: make(chan struct{}, 1),
	}
}

// Announce publishes this term in the replica's Leadership, so that calls begin to arrive.
func (t *Term) Announce() {
	t.replica.updateLeadership(func(s *Leadership) { s.Term = t })
}

// Bind returns a child of ctx that also ends with the term.
func (t *Term) Bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	unhook := context.AfterFunc(t.ctx, func() { cancel(errDeposed) })
	return ctx, func() {
		unhook()
		cancel(nil)
	}
}

// State is Replica.State. It holds all that was acknowledged in this term and before, but unlike
// Read it does not prove that no later term has begun.
func (t *Term) State() (*fsm.State, <-chan struct{}) { return t.replica.State() }

// Propose commits and applies a command, having set its time and its version. A command without an actor is a
// decision of this leader, and is void if it commits in another term. A user's command first waits for its
// turn (proposals.go). After an error the command may or may not take effect.
func (t *Term) Propose(ctx context.Context, cmd *fsm.Command) (*fsm.Result, error) {
	ctx, cancel := t.Bind(ctx)
	defer cancel()
	before, _ := t.State()
	release, err := t.proposals.admit(ctx, cmd, before.Steps(cmd))
	if err != nil {
		return nil, t.Interrupted(ctx)
	}
	if cmd.Actor == nil {
		cmd.Term = t.Number
	}
	cmd.Time = time.Now().UnixNano()
	state, _ := t.State()
	entry, err := state.Encode(cmd)
	if err != nil {
		release()
		if failure := rpc.FailureOf(err); failure != nil {
			return &fsm.Result{Failure: failure}, nil
		}
		return nil, err
	}

	var future raft.ApplyFuture
	err = t.await(ctx, func() error {
		defer release()
		future = t.replica.raft.Load().Apply(entry, 0)
		return future.Error()
	})
	if err != nil {
		return nil, err
	}
	result, applied := future.Response().(*fsm.Result)
	if !applied {
		return nil, errDeposed
	}
	return result, nil
}

// Read returns a state that holds everything acknowledged before the call, and proves that this
// controller still led at some moment during it. It commits a barrier, because raft's cheaper
// VerifyLeader can count a heartbeat that was answered before the call began.
func (t *Term) Read(ctx context.Context) (*fsm.State, error) {
	t.mu.Lock()
	if t.next == nil {
		t.next = &barrier{done: make(chan struct{})}
		t.wanted <- struct{}{}
	}
	mine := t.next
	t.mu.Unlock()

	select {
	case <-mine.done:
		state, _ := t.State()
		return state, mine.err
	case <-t.ctx.Done():
		return nil, errDeposed
	case <-ctx.Done():
		return nil, t.Interrupted(ctx)
	}
}

func (t *Term) serveBarriers() {
	for {
		select {
		case <-t.ctx.Done():
			return
		case <-t.wanted:
		}
		t.mu.Lock()
		current := t.next
		t.next = nil
		t.mu.Unlock()

		current.err = t.await(t.ctx, func() error { return t.replica.raft.Load().Barrier(0).Error() })
		if !t.replica.leads(t.Number) || t.replica.machine.err() != nil {
			current.err = errDeposed
		}
		close(current.done)
	}
}

// awaitEarlierCalls waits until raft has finished with every call of earlier Terms.
func (t *Term) awaitEarlierCalls() {
	done := make(chan struct{})
	go func() {
		t.replica.calling.Lock()
		defer t.replica.calling.Unlock()
		close(done)
	}()
	select {
	case <-done:
	case <-t.ctx.Done():
	}
}

// await runs a call into raft on a goroutine of its own, since raft's futures have no deadline.
func (t *Term) await(ctx context.Context, call func() error) error {
	done := make(chan error, 1)
	go func() {
		t.replica.calling.RLock()
		defer t.replica.calling.RUnlock()
		if t.ctx.Err() == nil {
			done <- call()
		}
	}()
	select {
	case err := <-done:
		if err != nil {
			return status.Errorf(codes.Unavailable, "cannot commit: %v", err)
		}
		return nil
	case <-t.ctx.Done():
		return errDeposed
	case <-ctx.Done():
		return t.Interrupted(ctx)
	}
}

// Interrupted returns the error for a wait that ended with ctx or with the term.
func (t *Term) Interrupted(ctx context.Context) error {
	if t.ctx.Err() != nil {
		return errDeposed
	}
	return status.FromContextError(ctx.Err()).Err()
}
