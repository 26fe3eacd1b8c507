package members

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/server/replica"
	"github.com/quorate/quorate/server/stall"
)

const (
	// stallCheckInterval is how often a leader looks whether it should hand over.
	stallCheckInterval = time.Second
	// Every call waits for a few writes of the leader's log. A leader whose writes usually take slowWrite
	// makes way for a member whose writes are all fasterFactor times as fast.
	slowWrite, fasterFactor = time.Second, 4
)

// Stalls returns this controller's work that is overdue.
func (g *Group) Stalls() []stall.Stall { return slices.Concat(g.replica.Stalls(), g.history.Stalls()) }

// HandOverIfStalled hands over whenever this controller cannot write its history or a snapshot, has yet to copy the
// history, or is slow to write its log, until the term ends. Such a leader can still commit, so it goes on while there is no better one.
// One that cannot write or apply its log withdraws without asking; see package replica.
func (g *Group) HandOverIfStalled(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(stallCheckInterval):
		}
		stalled := slices.ContainsFunc(g.Stalls(), func(s stall.Stall) bool {
			return s.Work == stall.History || s.Work == stall.HistoryCopy || s.Work == stall.Snapshot
		})
		successor := g.fasterMember(ctx)
		if !stalled && successor == "" {
			continue
		}
		_, err := g.HandOver(ctx, successor, func() error { return nil })
		if err != nil && ctx.Err() == nil {
			g.log.Debug("this controller is stalled, and cannot hand over", "cause", status.Convert(err).Message())
		}
	}
}

// fasterMember names a member that should lead because this controller's disk is slow and its own is not, or
// returns "".
func (g *Group) fasterMember(ctx context.Context) string {
	own, _ := g.replica.WriteTimes()
	if own < slowWrite {
		return ""
	}
	p := g.poll(ctx)
	at := slices.IndexFunc(p.reports, func(r Report) bool { return r.canLead(p) && r.outpaces(p.leader, own) })
	if at < 0 {
		return ""
	}
	g.log.Warn("this controller's disk is slow", "write", own, "faster", p.reports[at].Name)
	return p.reports[at].Name
}

// outpaces reports whether a member has written all that a leader has, in much less than the leader's time for
// a write. A member that is behind does not count: the two may share a disk, and it may not have written since that slowed down.
func (r Report) outpaces(leader replica.Progress, write time.Duration) bool {
	return r.SlowestWrite != nil && r.LastIndex >= leader.LastIndex && fasterFactor*r.SlowestWrite.AsDuration() <= write
}
