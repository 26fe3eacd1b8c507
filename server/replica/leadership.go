package replica

import (
	"context"
	"sync"

	"github.com/hashicorp/raft"
	"golang.org/x/sync/errgroup"
)

// Run calls lead for each term in which this controller leads, once the state holds everything that
// earlier leaders committed. The context ends with the term, and the next term's call waits for lead
// to return. If lead fails while its term lasts, leadership is handed to another controller.
// A term also ends when this controller stalls.
//
// Run returns nil when ctx ends, or an error once the log holds something that cannot be applied.
func (r *Replica) Run(ctx context.Context, lead func(context.Context, *Term) error) error {
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return r.runTerms(ctx, lead) })
	parts.Go(func() error { return r.tune(ctx) })
	parts.Go(func() error {
		r.watch(ctx)
		return nil
	})
	parts.Go(func() error {
		r.compact(ctx, r.settings)
		return nil
	})
	return parts.Wait()
}

func (r *Replica) runTerms(ctx context.Context, lead func(context.Context, *Term) error) error {
	started := r.raft.Load()
	observations := make(chan raft.Observation, 1)
	observer := raft.NewObserver(observations, false, func(o *raft.Observation) bool {
		_, ok := o.Data.(raft.LeaderObservation)
		return ok
	})
	started.RegisterObserver(observer)
	defer started.DeregisterObserver(observer)

	endTerm := func() {}
	defer func() { endTerm() }()
	var lastNumber uint64
	withdrawn, withdrawnChanged := r.withdrawn.get()
	for {
		_, leader := started.LeaderWithID()
		r.updateLeadership(func(s *Leadership) { s.Following = leader != "" && started.State() == raft.Follower })
		var leading bool
		select {
		case <-ctx.Done():
			return nil
		case <-r.machine.halted:
			return r.machine.cause
		case <-observations:
			continue
		case leading = <-started.LeaderCh(): // two trues in a row mean that it was lost and regained
		case <-withdrawnChanged:
			withdrawn, withdrawnChanged = r.withdrawn.get()
			leading = started.State() == raft.Leader
		}
		endTerm()
		if leading && !withdrawn {
			lastNumber, endTerm = r.beginTerm(ctx, lead, lastNumber)
		}
	}
}

// beginTerm runs lead in the background, and returns the term's number and a function that ends it and waits.
func (r *Replica) beginTerm(ctx context.Context, lead func(context.Context, *Term) error, lastNumber uint64) (number uint64, end func()) {
	ctx, cancel := context.WithCancel(ctx)
	term := newTerm(ctx, r)
	var running sync.WaitGroup
	running.Go(term.serveBarriers)
	running.Go(func() {
		defer r.updateLeadership(func(s *Leadership) { s.Term = nil })
		if term.Number == lastNumber {
			// The last Term had the same number, so its decisions are still valid if they commit late. They must all be
			// in the log before this Term's barrier.
			term.awaitEarlierCalls()
		}
		_, err := term.Read(ctx)
		if err == nil {
			err = lead(ctx, term)
		}
		if err != nil && ctx.Err() == nil && r.leads(term.Number) {
			r.log.Error("cannot act as the leader; handing over", "error", err)
			r.raft.Load().LeadershipTransfer() // its outcome arrives on LeaderCh
		}
		cancel()
	})
	return term.Number, func() {
		cancel()
		running.Wait()
	}
}

func (r *Replica) updateLeadership(change func(*Leadership)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	old, _ := r.leadership.get()
	updated := old
	change(&updated)
	if updated.Withdrawn {
		updated = Leadership{Withdrawn: true}
	}
	if updated != old {
		r.leadership.set(updated)
	}
}
