package sacct

import (
	"context"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/slurmjson"
)

// Search is one run of sacct by a server, on an embedded console. The server sets options, and then runs it.
type Search struct {
	// Options are those of sacct.
	Options getopt.Table
	command *command
}

// NewSearch returns a search with sacct's defaults.
func NewSearch(c *console.Console) *Search {
	s := newCommand(c)
	return &Search{Options: s.describe(c).Options, command: s}
}

// Run returns what sacct --json would print, and the number of jobs in it.
func (s *Search) Run(ctx context.Context, e *slurmjson.Encoder) (*slurmjson.DBJobsResponse, int, error) {
	return s.command.encode(ctx, e)
}
