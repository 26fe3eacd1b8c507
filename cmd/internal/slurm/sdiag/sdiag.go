package sdiag

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

type command struct {
	*console.Console
	json, reset bool
	callKey     func(*rpc.CallCount) int64 // nil leaves the most frequent first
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
	return console.Command{
		Usage:   "[OPTIONS]",
		Summary: "Print the leader's statistics since it was elected, or since they were reset.",
		Options: slices.Concat(getopt.Table{
			getopt.New("--json", getopt.Flag(&s.json), "print JSON"),
			getopt.New("-a --all", func(string) error { s.reset = false; return nil }, "print the statistics; the default"),
			getopt.New("-r --reset", getopt.Flag(&s.reset), "set the counts to zero; for operators"),
			getopt.New("-i --sort-by-id", s.sortBy(byID), "sort the calls by the method's number and by uid"),
			getopt.New("-t --sort-by-time", s.sortBy(byTotalTime), "sort them by their total time"),
			getopt.New("-T --sort-by-time2", s.sortBy(byMeanTime), "sort them by their mean time"),
			getopt.Ignore("--no-trunc", "no line is cut"),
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
	if s.reset {
		return s.resetCounts(ctx, cluster)
	}
	r, err := cluster.GetStatistics(ctx, &rpc.GetStatisticsRequest{})
	if err != nil {
		return err
	}
	passes := max(r.GetPasses(), 1)
	st := statistics{
		Since: r.GetStartTime().AsTime().Truncate(time.Second), Now: r.GetNow().AsTime().Truncate(time.Second),
		CallsInFlight: r.GetCallsInFlight(), HistoryBacklog: r.GetHistoryBacklog(), Started: r.GetStarted(), Backfilled: r.GetBackfilled(),
		PendingJobs: r.GetJobsPending(), RunningJobs: r.GetJobsRunning(), Passes: r.GetPasses(),
		LastPass: r.GetLastPass().AsDuration().Microseconds(), LongestPass: r.GetLongestPass().AsDuration().Microseconds(),
		MeanPass: r.GetTotalPassTime().AsDuration().Microseconds() / int64(passes), MeanGroups: r.GetGroupsConsidered() / passes,
	}
	if s.json {
		return console.JSON(s.Console, "statistics", []statistics{st})
	}
	s.print(r)
	return nil
}

func (s *command) resetCounts(ctx context.Context, cluster *client.Client) error {
	const refused = 255 // Slurm's
	_, err := cluster.ResetStatistics(ctx, new(rpc.ResetStatisticsRequest))
	if exit, failed := errors.AsType[*console.ExitError](s.CallFailed("slurm_reset_statistics: ", err)); failed {
		return console.Exit(refused, exit.Lines...)
	}
	if err == nil {
		fmt.Fprintln(s.Out, "Reset scheduling statistics")
	}
	return err
}
