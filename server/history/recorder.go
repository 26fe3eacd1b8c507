package history

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/replica"
)

const (
	// pace is the time between rounds. Nobody waits for the history, since readers see the state too, so
	// many jobs can share one sync and one command.
	pace = 500 * time.Millisecond
	// A user waits for the state's backlog, so up to mostPutOff rounds in a row leave the processor to that.
	mostPutOff = 20
	// retryPause follows a round that failed.
	retryPause = 3 * time.Second
)

// Group is the other controllers.
type Group interface {
	Others() []peer.ControllerServiceClient
	OtherVoters() []peer.ControllerServiceClient
}

// Recorder fills one controller's store.
type Recorder struct {
	store *Store
	group Group
	log   *slog.Logger
}

// NewRecorder returns the recorder of a store, which can turn to the other controllers.
func NewRecorder(store *Store, group Group, log *slog.Logger) *Recorder {
	return &Recorder{store: store, group: group, log: log}
}

// Follow copies finished jobs from the state until ctx ends. It outlasts any fault of the disk, which
// only keeps jobs in the state for longer.
func (r *Recorder) Follow(ctx context.Context, state func() (*fsm.State, <-chan struct{})) error {
	for putOff := 0; ctx.Err() == nil; {
		view, _ := state()
		if view.HasBacklog() && putOff < mostPutOff && r.store.Holds(view.History()) {
			putOff++
			pause(ctx, pace)
			continue
		}
		switch more, err := r.advance(ctx, view); {
		case err != nil && ctx.Err() == nil:
			r.log.Error("cannot keep the history", "error", err)
			pause(ctx, retryPause)
		case !more:
			putOff = 0
			pause(ctx, pace)
		}
	}
	return nil
}

// advance does one piece of work, and reports whether there may be more.
func (r *Recorder) advance(ctx context.Context, view *fsm.State) (bool, error) {
	switch have, past := r.store.Index(), view.History(); {
	case r.store.ID() > past.ID:
		return false, nil // the log is still being replayed, from before a restore
	case !r.store.Holds(past):
		return true, r.store.copying.Do(func() error { return r.catchUp(ctx, past) })
	case have < past.Index:
		if err := r.store.Add(ctx, outbox(view, have), past.Index); err != nil {
			return false, err
		}
	case have > past.Index:
		return false, nil // the log is still being replayed, so the retention may be an old one
	}
	// In whole seconds, so that jobs which expire one after another share a sync.
	if retention := view.Config().GetHistoryRetention(); retention != nil {
		before := time.Now().Truncate(time.Second).Add(-retention.AsDuration()).UnixNano()
		if more, err := r.store.expire(ctx, before); more || err != nil {
			return more, err
		}
		if more, err := r.store.expirePeriods(ctx, before, view.LastPeriod()); more || err != nil {
			return more, err
		}
	}
	return r.store.noteAccounts(ctx)
}

// catchUp gets jobs that have left the state, from the backup of a restore or from any controller that is further on.
func (r *Recorder) catchUp(ctx context.Context, past fsm.History) error {
	if r.store.ID() < past.ID || r.store.HasSeed(past.ID) {
		err := r.store.begin(ctx, past)
		if err != nil && r.store.Holds(past) { // No copy follows, so an error would count as a stall for good.
			r.log.Warn("the history is restored, but its backup may be left beside it", "error", err)
			return nil
		}
		return err
	}
	have := r.store.Index()
	var failures error
	for _, other := range r.group.Others() {
		failures = errors.Join(failures, r.store.copyFrom(ctx, other))
		if r.store.Holds(past) {
			return nil
		}
	}
	switch {
	case failures != nil:
		return fmt.Errorf("copy from another controller: %w", failures)
	case r.store.Index() > have:
		return nil
	}
	r.log.Error("no controller has this part of the history any more; going on without it", "after", have, "through", past.Purged)
	return r.store.Add(ctx, noItems, past.Purged)
}

// Confirm records how far a majority of the voters' stores has come, until the term ends or a commit fails. The leader's
// own store must be among them, since it answers the queries.
func (r *Recorder) Confirm(ctx context.Context, term *replica.Term) error {
	for pause(ctx, pace); ctx.Err() == nil; pause(ctx, pace) {
		view, _ := term.State()
		past := view.History()
		if past.Confirmed == past.Index {
			continue
		}
		if through := r.majorityIndex(ctx, past.ID); through > past.Confirmed {
			confirmation := &fsm.Command_ConfirmHistory{ConfirmHistory: &fsm.ConfirmHistory{Through: through, HistoryId: past.ID}}
			if _, err := term.Propose(ctx, &fsm.Command{Op: confirmation}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Recorder) majorityIndex(ctx context.Context, id uint64) uint64 {
	ctx, cancel := context.WithTimeout(ctx, pace)
	defer cancel()
	others := r.group.OtherVoters()
	indexes := make([]uint64, len(others)+1)
	var own uint64
	if r.store.ID() == id {
		own = r.store.Index()
	}
	indexes[len(others)] = own
	var asking sync.WaitGroup
	for i, other := range others {
		asking.Go(func() {
			if reply, err := other.Describe(ctx, new(peer.DescribeRequest)); err == nil && reply.HistoryId == id {
				indexes[i] = reply.Controller.GetHistoryIndex()
			}
		})
	}
	asking.Wait()
	slices.Sort(indexes)
	return min(own, indexes[(len(indexes)-1)/2])
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
