package srun

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/term"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/slurm/allocation"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc/peer"
)

const attachFailed = "sattach: error: Could not get job step info: "

// sattach joins a step that another srun runs.
type sattach struct {
	*console.Console
	inputRank, outputRank, errorRank *uint32 // nil for all
	layout, label, pty               bool
	quiet, verbose                   bool
}

// NewAttach returns sattach.
func NewAttach(c *console.Console) console.Command {
	s := &sattach{Console: c}
	standard := c.Standard("-h --help")
	standard[slices.IndexFunc(standard, func(o getopt.Option) bool { return o.Long[0] == "usage" })].Short = 'u'
	return console.Command{
		Usage:   "[OPTIONS] JOB.STEP",
		Summary: "Show a running step's latest output and all that follows, and pass input to its tasks.",
		Options: slices.Concat(getopt.Table{
			getopt.New("--layout", getopt.Flag(&s.layout), "only print which tasks are on which node"),
			getopt.New("-l --label", getopt.Flag(&s.label), "begin each line of output with its task's rank"),
			getopt.New("--input-filter=RANK", getopt.Parsed(&s.inputRank, parseRank), "only this task gets the input"),
			getopt.New("--output-filter=RANK", getopt.Parsed(&s.outputRank, parseRank), "print only this task's standard output"),
			getopt.New("--error-filter=RANK", getopt.Parsed(&s.errorRank, parseRank), "print only this task's standard error"),
			getopt.New("--pty", getopt.Flag(&s.pty), "pass every key to rank 0 of a step that srun --pty has started"),
			getopt.New("-Q --quiet", getopt.Flag(&s.quiet), "print only errors"),
			getopt.New("-v --verbose", getopt.Flag(&s.verbose), "say when each node is attached, and when each task ends"),
		}, standard),
		Topics: []console.Topic{{
			Title: "Variables", Columns: []string{"Variable", "Meaning"},
			Rows: [][]string{{"SLURM_EXIT_ERROR", "the exit status when sattach itself fails"}},
		}},
		CallFailed: attachFailed,
		Run:        s.run,
	}
}

func parseRank(value string) (*uint32, error) {
	rank, err := strconv.ParseUint(value, 10, 32)
	if err != nil {
		return nil, fmt.Errorf("%.40q is not the number of a task", value)
	}
	return new(uint32(rank)), nil
}

func (s *sattach) run(ctx context.Context, line getopt.Line) error {
	status, err := s.attach(ctx, line.Operands)
	if err == nil && status != 0 {
		return console.Exit(status)
	}
	return allocation.WithExitStatus(s.Console, attachFailed, err)
}

// attach returns the highest exit status of the step's tasks.
func (s *sattach) attach(ctx context.Context, operands []string) (int, error) {
	if len(operands) != 1 || !strings.Contains(operands[0], ".") {
		return 0, errors.New("name one step, as in sattach 12.0; squeue -s lists them")
	}
	if s.pty && (s.inputRank != nil || s.outputRank != nil || s.errorRank != nil) {
		return 0, errors.New("--pty is for rank 0, and cannot go with a filter")
	}
	target, err := allocation.ParseTarget(operands[0])
	if err != nil {
		return 0, err
	}
	job, err := target.Find(ctx, s.Console)
	if err != nil {
		return 0, err
	}
	nodes, err := job.Locate(ctx, target.Step)
	if err != nil {
		return 0, err
	}
	var ranks []uint32
	for _, node := range nodes {
		ranks = append(ranks, node.GetRanks()...)
	}
	if s.layout {
		s.printLayout(nodes, len(ranks))
		return 0, nil
	}
	for _, rank := range []*uint32{s.inputRank, s.outputRank, s.errorRank} {
		if rank != nil && !slices.Contains(ranks, *rank) {
			return 0, fmt.Errorf("a filter names task %d, but the step has %d", *rank, len(ranks))
		}
	}
	if s.pty && !term.IsTerminal(syscall.Stdin) {
		return 0, errors.New("--pty needs a terminal as standard input")
	}
	a, err := s.newAttachment(job, *target.Step, len(ranks))
	if err != nil {
		return 0, err
	}
	defer a.terminal.restore()
	signals := allocation.Interrupts()
	defer signal.Stop(signals)
	err = allocation.UntilSignal(ctx, signals, func(ctx context.Context) error { return a.run(ctx, nodes) })
	return a.status(), err
}

func (s *sattach) printLayout(nodes []*peer.Placement, tasks int) {
	fmt.Fprintf(s.Out, "Job step layout:\n\t%d tasks, %d nodes (%s)\n\n", tasks, len(nodes), hostlist.Compress(view.Each(nodes, (*peer.Placement).GetNode)))
	for i, node := range nodes {
		fmt.Fprintf(s.Out, "\tNode %d (%s), %d task(s): ", i, node.GetNode(), len(node.GetRanks()))
		for _, rank := range node.GetRanks() {
			fmt.Fprintf(s.Out, "%d ", rank)
		}
		fmt.Fprintln(s.Out)
	}
}
