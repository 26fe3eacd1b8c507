package fleet

import (
	"context"
	"time"

	"github.com/quorate/quorate/server/fleet/muster"
	"github.com/quorate/quorate/server/replica"
)

const restFactor, longestRest = 4, 250 * time.Millisecond

// Fleet runs one term's roll of the nodes.
type Fleet struct {
	service *Service
	term    *replica.Term
	roll    *muster.Roll
	paths   *pathInquiries
	changed bell // something that Run looks at may have changed
}

func newFleet(service *Service, term *replica.Term) *Fleet {
	began, changed := time.Now(), newBell()
	return &Fleet{service: service, term: term, paths: newPathInquiries(), changed: changed, roll: muster.NewRoll(muster.Options{
		Term: term, Log: service.log, FoundDead: service.foundDead, Changed: changed.ring,
		Now: func() time.Duration { return time.Since(began) },
	})}
}

// Run reviews the roll whenever that is due. It returns when ctx ends or a commit fails.
func (f *Fleet) Run(ctx context.Context) error {
	defer f.service.current.CompareAndSwap(f, nil)
	for {
		began := time.Now()
		pause, err := f.roll.Review(ctx)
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
