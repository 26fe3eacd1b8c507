package sacct

import (
	"context"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

// Search is one run of sacct by a server, on an embedded console. The server sets options, and then reads its pages.
type Search struct {
	// Options are those of sacct.
	Options getopt.Table
	command *command
	request *rpc.ListHistoryRequest // nil before the first page
}

// NewSearch returns a search with sacct's defaults.
func NewSearch(c *console.Console) *Search {
	s := newCommand(c)
	return &Search{Options: s.describe(c).Options, command: s}
}

// NextPage returns the next runs that the options pick, which may be none, and whether a page follows.
func (s *Search) NextPage(ctx context.Context) (runs []view.Run, more bool, err error) {
	if s.request == nil {
		s.request, err = s.command.historyRequest(ctx)
		if err != nil {
			return nil, false, err
		}
		s.request.PageSize = slurmjson.PageSize
	}
	err = view.HistoryPage(ctx, s.command.Console, s.command.style, s.request, func(job view.Job, steps []*rpc.Step) {
		runs = append(runs, s.command.pickRuns(job, steps)...)
	})
	view.SortRuns(runs)
	return runs, s.request.PageToken != "", err
}

// Encode returns what sacct --json would print of a page.
func (s *Search) Encode(ctx context.Context, e *slurmjson.Encoder, runs []view.Run) (*slurmjson.DBJobsResponse, error) {
	return s.command.encode(ctx, e, runs)
}
