package members

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

const (
	// historyPoll is how often the members are asked while their histories are awaited.
	historyPoll = 100 * time.Millisecond
	// historyGrace is how long Verify lets a member's history catch up. A job may leave the state once a
	// majority has stored it, which is a moment before the rest have.
	historyGrace = 5 * time.Second
)

// AwaitHistory waits until this controller, and a majority of the voters, have stored this history up to
// its index.
func (g *Group) AwaitHistory(ctx context.Context, past fsm.History) error {
	_, err := g.surveyUntil(ctx, func(reports []Report) bool {
		var voters, complete int
		for _, report := range reports {
			has := report.DescribeResponse != nil && report.HistoryId == past.ID && report.HistoryLacks(past.ID, past.Index) == 0
			if report.ID == g.replica.ID() && !has {
				return false
			}
			if report.Voter {
				voters++
			}
			if report.Voter && has {
				complete++
			}
		}
		return 2*complete > voters
	})
	return err
}

// findMissingHistory notes in each member's row how many of the jobs that have left the state it lacks.
func (g *Group) findMissingHistory(ctx context.Context, rows []*rpc.StateHash) {
	view, _ := g.replica.State()
	past := view.History()
	missing := func(report Report) uint64 {
		if report.DescribeResponse == nil {
			return 0
		}
		return report.HistoryLacks(past.ID, past.Purged)
	}
	ctx, cancel := context.WithTimeout(ctx, historyGrace)
	defer cancel()
	reports, _ := g.surveyUntil(ctx, func(reports []Report) bool { // when time is up, the last reports are used
		return !slices.ContainsFunc(reports, func(report Report) bool { return missing(report) > 0 })
	})
	for _, row := range rows {
		at := slices.IndexFunc(reports, func(report Report) bool { return report.Name == row.Controller })
		if at >= 0 {
			row.MissingHistory = missing(reports[at])
		}
	}
}

// surveyUntil surveys the members until their reports suffice or ctx ends, and returns the last reports.
func (g *Group) surveyUntil(ctx context.Context, suffices func([]Report) bool) ([]Report, error) {
	for {
		reports := g.Survey(context.WithoutCancel(ctx)) // a survey that was cut short would show members as unreachable
		if suffices(reports) {
			return reports, nil
		}
		select {
		case <-ctx.Done():
			return reports, status.FromContextError(ctx.Err()).Err()
		case <-time.After(historyPoll):
		}
	}
}
