package keeper

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/quorate/quorate/agent/launch"
	"github.com/quorate/quorate/agent/lease"
	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc/peer"
)

// clockCheck bounds every wait for a lease's end, because timers stand still while the host is suspended.
const clockCheck = 200 * time.Millisecond

var errFenced = &launch.EndingError{Ending: peer.Ending_ENDING_FENCED, Detail: "the node's lease ran out"}

// fence enforces the lease: it admits attempts while that is live, and ends them when it runs out.
// It tells the watchdog by when it must have done so.
type fence struct {
	setDeadline func(time.Duration) // zero for none

	mu       sync.Mutex
	lease    lease.Lease
	guarded  map[*attempt]time.Duration // the requeueable attempts; for each, when it became due to be killed, or zero
	renewed  chan struct{}              // closed and replaced at every grant
	deadline time.Duration
	timer    *time.Timer
}

func newFence(setDeadline func(time.Duration)) *fence {
	f := &fence{setDeadline: setDeadline, guarded: map[*attempt]time.Duration{}, renewed: make(chan struct{})}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.timer = time.AfterFunc(0, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.enforce(proc.Uptime())
	})
	return f
}

func (f *fence) request() *wire.LeaseRequest {
	nonce := make([]byte, lease.NonceSize)
	_, _ = rand.Read(nonce) // It never fails.
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.lease.Request(nonce, proc.Uptime())
}

func (f *fence) renew(grant *wire.Grant) {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := proc.Uptime()
	f.enforce(now)
	f.lease.Renew(grant, now)
	f.enforce(now)
	close(f.renewed)
	f.renewed = make(chan struct{})
}

// admit waits for a live lease of the attempt's epoch, and from then on guards the attempt.
func (f *fence) admit(ctx context.Context, a *attempt) error {
	for ctx.Err() == nil {
		f.mu.Lock()
		superseded, renewed := f.lease.Supersedes(a.plan.GetEpoch()), f.renewed
		admitted := f.lease.Admits(a.plan.GetEpoch(), proc.Uptime())
		_, guarded := f.guarded[a]
		if admitted && !guarded && !a.plan.GetNoRequeue() {
			f.guarded[a] = 0
		}
		f.mu.Unlock()
		if admitted {
			return nil
		}
		if superseded {
			return errFenced
		}
		select {
		case <-renewed:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// unguard stops guarding an attempt whose processes are gone or have been sent SIGKILL.
func (f *fence) unguard(a *attempt) {
	f.mu.Lock()
	defer f.mu.Unlock()
	wasDue := f.guarded[a] != 0
	delete(f.guarded, a)
	if wasDue {
		f.enforce(proc.Uptime())
	}
}

// enforce aborts the attempts that the lease no longer allows. The watchdog's deadline is the end of the lease, or while some
// aborted attempt is still guarded, the moment when that became due. The caller holds f.mu.
func (f *fence) enforce(now time.Duration) {
	var deadline time.Duration
	if f.lease.Deadline() > now {
		deadline = f.lease.Deadline()
		f.timer.Reset(min(deadline-now, clockCheck))
	}
	for a, since := range f.guarded {
		if since == 0 && f.lease.MustKill(a.plan.GetEpoch(), now) {
			since = min(now, f.lease.Expiry())
			f.guarded[a] = since
			a.abort(errFenced)
		}
		if since != 0 && (deadline == 0 || since < deadline) {
			deadline = since
		}
	}
	if deadline != f.deadline {
		f.deadline = deadline
		f.setDeadline(deadline)
	}
}
