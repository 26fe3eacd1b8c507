package replica

import (
	"context"
	"sync"

	"github.com/hashicorp/raft"
)

// Run calls lead for each term in which this controller leads, once the state holds everything that
// earlier leaders committed. The context ends with the term, and the next term's call waits for lead
// to return. If lead fails while its term lasts, leadership is handed to another controller.
//
// Run returns nil when ctx ends, or an error once the log holds something that cannot be applied.
func (r *Replica) Run(ctx context.Context, lead func(context.Context, *Term) error) error {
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
	for {
		_, leader := started.LeaderWithID()
		r.updateStanding(func(s *Standing) { s.Following = leader != "" && started.State() == raft.Follower })
		select {
		case <-ctx.Done():
			return nil
		case <-r.machine.halted:
			return r.machine.cause
		case <-observations:
		case leading := <-started.LeaderCh(): // two trues in a row mean that it was lost and regained
			endTerm()
			if leading {
				endTerm = r.beginTerm(ctx, lead)
			}
		}
	}
}

// beginTerm runs lead in the background, and returns a function that ends it and waits.
func (r *Replica) beginTerm(ctx context.Context, lead func(context.Context, *Term) error) (end func()) {
	ctx, cancel := context.WithCancel(ctx)
	term := newTerm(ctx, r)
	var running sync.WaitGroup
	running.Go(term.serveBarriers)
	running.Go(func() {
		defer r.updateStanding(func(s *Standing) { s.Term = nil })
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
	return func() {
		cancel()
		running.Wait()
	}
}

func (r *Replica) updateStanding(change func(*Standing)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	old, _ := r.standing.get()
	updated := old
	if change(&updated); updated != old {
		r.standing.set(updated)
	}
}
