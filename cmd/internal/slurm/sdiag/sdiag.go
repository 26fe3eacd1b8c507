package sdiag

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/rpc"
)

type command struct {
	*console.Console
	json bool
}

// statistics is also the output of --json.
type statistics struct {
	Since          time.Time `json:"since"`
	Now            time.Time `json:"now"`
	CallsInFlight  uint32    `json:"calls_in_flight"`
	HistoryBacklog uint64    `json:"history_backlog"`
	Started        uint64    `json:"started"`
	Backfilled     uint64    `json:"backfilled"`
	PendingJobs    uint64    `json:"pending_jobs"`
	RunningJobs    uint64    `json:"running_jobs"`
	Passes         uint64    `json:"passes"`
	LastPass       int64     `json:"last_pass_microseconds"`
	LongestPass    int64     `json:"longest_pass_microseconds"`
	MeanPass       int64     `json:"mean_pass_microseconds"`
	MeanGroups     uint64    `json:"mean_groups"`
}

// New returns sdiag.
func New(c *console.Console) console.Command {
	s := &command{Console: c}
	const noCalls = "calls are not listed"
	return console.Command{
		Usage:   "[OPTIONS]",
		Summary: "Print the leader's statistics since it was elected.",
		Options: slices.Concat(getopt.Table{
			getopt.New("--json", getopt.Flag(&s.json), "print JSON"),
			getopt.Ignore("-a --all", "it is the default"),
			getopt.Ignore("-i --sort-by-id", noCalls),
			getopt.Ignore("-t --sort-by-time", noCalls),
			getopt.Ignore("-T --sort-by-time2", noCalls),
			getopt.Refuse("-r --reset", "the counts start afresh with each leader"),
		}, c.Standard("-h --help")),
		CallFailed: "slurm_get_statistics: ",
		Run:        s.run,
	}
}

func (s *command) run(ctx context.Context, line getopt.Line) error {
	if err := console.NoOperands(line); err != nil {
		return err
	}
	cluster, err := s.Client(ctx)
	if err != nil {
		return err
	}
	r, err := cluster.GetStatistics(ctx, &rpc.GetStatisticsRequest{})
	if err != nil {
		return err
	}
	status, err := cluster.GetStatus(ctx, &rpc.GetStatusRequest{})
	if err != nil {
		return err
	}
	passes := max(r.GetPasses(), 1)
	st := statistics{
		Since: r.GetStartTime().AsTime().Truncate(time.Second), Now: r.GetNow().AsTime().Truncate(time.Second),
		CallsInFlight: r.GetCallsInFlight(), HistoryBacklog: r.GetHistoryBacklog(), Started: r.GetStarted(), Backfilled: r.GetBackfilled(),
		PendingJobs: status.GetPendingJobs(), RunningJobs: status.GetRunningJobs(), Passes: r.GetPasses(),
		LastPass: r.GetLastPass().AsDuration().Microseconds(), LongestPass: r.GetLongestPass().AsDuration().Microseconds(),
		MeanPass: r.GetTotalPassTime().AsDuration().Microseconds() / int64(passes), MeanGroups: r.GetGroupsConsidered() / passes,
	}
	if s.json {
		return console.JSON(s.Console, "statistics", []statistics{st})
	}
	s.print(st)
	return nil
}

func (s *command) print(st statistics) {
	const stars = "*******************************************************"
	moment := func(t time.Time) string {
		return fmt.Sprintf("%s (%d)", t.Local().Format("Mon Jan 02 15:04:05 2006"), t.Unix())
	}
	cycles := fmt.Sprintf("\tLast cycle:   %d\n\tMax cycle:    %d\n\tTotal cycles: %d\n\tMean cycle:   %d\n", st.LastPass, st.LongestPass, st.Passes, st.MeanPass)
	fmt.Fprintf(s.Out, "%s\nsdiag output at %s\nData since      %s\n%[1]s\n", stars, moment(st.Now), moment(st.Since))
	// Nodes fetch their own work, so no message is ever queued for one.
	fmt.Fprintf(s.Out, "Server thread count:  %d\nAgent queue size:     0\nDBD Agent queue size: %d\n\n", st.CallsInFlight, st.HistoryBacklog)
	fmt.Fprintf(s.Out, "Jobs started:   %d\nJobs pending:   %d\nJobs running:   %d\n\n", st.Started, st.PendingJobs, st.RunningJobs)
	fmt.Fprintf(s.Out, "Main schedule statistics (microseconds):\n%s\tMean depth cycle:  %d\n\tCycles per minute: %d\n\n",
		cycles, st.MeanGroups, st.Passes*60/uint64(max(st.Now.Sub(st.Since)/time.Second, 1)))
	fmt.Fprintf(s.Out, "Backfilling stats\n\tTotal backfilled jobs (since last slurm start): %d\n"+
		"\tTotal backfilled jobs (since last stats cycle start): %[1]d\n\tTotal backfilled heterogeneous job components: 0\n%s\tDepth Mean: %d\n",
		st.Backfilled, cycles, st.MeanGroups)
}
