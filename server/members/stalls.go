package members

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/server/stall"
)

// stallCheckInterval is how often a leader looks whether it should hand over.
const stallCheckInterval = time.Second

// Stalls returns this controller's work that is overdue.
func (g *Group) Stalls() []stall.Stall { return slices.Concat(g.replica.Stalls(), g.history.Stalls()) }

// HandOverIfStalled hands over whenever this controller cannot write its history or a snapshot and another
// can lead, until the term ends. Such a leader can still commit, so it goes on while there is no better one.
// One that cannot write or apply its log withdraws without asking; see package replica.
func (g *Group) HandOverIfStalled(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(stallCheckInterval):
		}
		if !slices.ContainsFunc(g.Stalls(), func(s stall.Stall) bool { return s.Work == stall.History || s.Work == stall.Snapshot }) {
			continue
		}
		_, err := g.HandOver(ctx, "", func() error { return nil })
		if err != nil && ctx.Err() == nil {
			g.log.Debug("this controller is stalled, and cannot hand over", "cause", status.Convert(err).Message())
		}
	}
}
