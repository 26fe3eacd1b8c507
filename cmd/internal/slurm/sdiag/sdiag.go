package sdiag

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

type command struct {
	*console.Console
	json    *slurmjson.Output
	reset   bool
	callKey func(*rpc.CallCount) int64 // nil leaves the most frequent first
}

// New returns sdiag.
func New(c *console.Console) console.Command {
	s := &command{Console: c, json: slurmjson.NewOutput(c)}
	return console.Command{
		Usage:   "[OPTIONS]",
		Summary: "Print the leader's statistics since it was elected, or since they were reset.",
		Options: slices.Concat(getopt.Table{
			getopt.New("-a --all", func(string) error { s.reset = false; return nil }, "print the statistics; the default"),
			getopt.New("-r --reset", getopt.Flag(&s.reset), "set the counts to zero; for operators"),
			getopt.New("-i --sort-by-id", s.sortBy(byID), "sort the calls by the method's number and by uid"),
			getopt.New("-t --sort-by-time", s.sortBy(byTotalTime), "sort them by their total time"),
			getopt.New("-T --sort-by-time2", s.sortBy(byMeanTime), "sort them by their mean time"),
			getopt.Ignore("--no-trunc", "no line is cut"),
		}, s.json.Options(), c.Standard("-h --help")),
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
	if s.json.Wanted() {
		return s.json.Print(ctx, func(e *slurmjson.Encoder) (slurmjson.Response, error) { return e.Statistics(r), nil })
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
