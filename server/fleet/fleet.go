package fleet

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/server/fleet/tracker"
	"github.com/quorate/quorate/server/program"
	"github.com/quorate/quorate/server/replica"
)

// After a review, Run rests for restFactor times as long as the review took, up to longestRest.
const restFactor, longestRest = 4, 250 * time.Millisecond

// Fleet is the compute nodes during one term. It runs that term's tracker.
type Fleet struct {
	service *Service
	term    *replica.Term
	tracker *tracker.Tracker
	paths   *pathChecks
	changed wakeup // something that Run looks at may have changed

	inboxBytes atomic.Int64 // what the inboxes of all sessions hold
}

func newFleet(service *Service, term *replica.Term) *Fleet {
	began, changed := time.Now(), newWakeup()
	return &Fleet{service: service, term: term, paths: newPathChecks(), changed: changed, tracker: tracker.New(tracker.Options{
		Term: term, Log: service.log, FoundDead: service.foundDead, FoundAlive: service.foundAlive, Changed: changed.notify,
		Now:   func() time.Duration { return time.Since(began) },
		Clock: time.Now,
		RunProgram: func(run tracker.ProgramRun) {
			go func() {
				ctx, cancel := term.Bind(context.Background())
				defer cancel()
				run.Done(program.Command{Path: run.Program, Arguments: []string{run.Nodes}, Timeout: run.Timeout}.Run(ctx))
			}()
		},
	})}
}

// Run has the tracker review the nodes whenever that is due. It returns when ctx ends or a commit fails.
func (f *Fleet) Run(ctx context.Context) error {
	defer f.service.current.CompareAndSwap(f, nil)
	for {
		began := time.Now()
		pause, err := f.tracker.Review(ctx)
		if err != nil {
			return err
		}
		due := time.After(pause)
		// A review looks at every node. While thousands come and go, it must leave the processor to them.
		time.Sleep(min(restFactor*time.Since(began), pause, longestRest))
		select {
		case <-ctx.Done():
			return nil
		case <-f.changed:
		case <-due:
		}
	}
}
