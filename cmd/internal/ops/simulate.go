package ops

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"golang.org/x/term"

	"github.com/quorate/quorate/cmd/internal/slurm/console"
	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/sim"
)

// simulation is one replay's part of what simulate prints.
type simulation struct {
	Policy              string  `json:"policy"`
	Jobs                int     `json:"jobs"`
	DroppedRows         int     `json:"dropped_rows"`
	RefusedJobs         int     `json:"refused_jobs"`
	MeanBoundedSlowdown float64 `json:"mean_bounded_slowdown"`
	MeanWaitSeconds     float64 `json:"mean_wait_seconds"`
	MaxWaitSeconds      float64 `json:"max_wait_seconds"`
	Utilization         float64 `json:"utilization"`
}

// contender is a configuration to replay under.
type contender struct {
	name   string
	config *rpc.Config
}

func simulateCommand() *cobra.Command {
	long := "Replay a trace in Standard Workload Format, gzipped or not, through the real scheduler on virtual\n" +
		"time. It needs no cluster. Without --policy or --config it uses an empty cluster document.\n\nPolicies:"
	for _, policy := range sim.Policies() {
		long += fmt.Sprintf("\n  %-12s%s", policy.Name, policy.Summary)
	}
	cmd := &cobra.Command{Use: "simulate TRACE", Short: "Replay a job trace under one or more policies", Long: long, Args: cobra.ExactArgs(1)}
	var machine sim.Machine
	flags := cmd.Flags()
	policies := flags.StringSlice("policy", nil, "replay under the policy of this `NAME`; give several to compare them")
	files := flags.StringArray("config", nil, "replay under the cluster document in `FILE`; give several to compare them")
	flags.Uint32Var(&machine.CPUs, "cpus", 0, "the machine's CPUs (default: the trace's MaxProcs)")
	flags.Uint32Var(&machine.NodeCPUs, "node-cpus", 0, "the CPUs of each node (default: from the trace's MaxNodes)")
	plotFile := flags.String("plot", "", "draw use and queue length over time as SVG in `FILE`")
	asJSON := flags.Bool("json", false, "print JSON: an object, or a list of them for several replays")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		contenders, err := readContenders(*policies, *files, cmd.ErrOrStderr())
		if err != nil {
			return err
		}
		trace, err := readTrace(args[0], machine)
		if err != nil {
			return err
		}
		series, err := replayAll(cmd.Context(), trace, contenders, cmd.ErrOrStderr())
		if err != nil {
			return err
		}
		if *asJSON {
			err = printSimulations(cmd.OutOrStdout(), trace, series)
		} else {
			err = printComparison(cmd.OutOrStdout(), trace, series)
		}
		return errors.Join(err, writePlot(*plotFile, series))
	}
	return cmd
}

func readContenders(policies, files []string, warnings io.Writer) (contenders []contender, err error) {
	known := sim.Policies()
	if len(policies)+len(files) == 0 {
		known, policies = []sim.Policy{{Name: "default"}}, []string{"default"}
	}
	for _, name := range policies {
		i := slices.IndexFunc(known, func(p sim.Policy) bool { return strings.EqualFold(p.Name, name) })
		if i < 0 {
			var names []string
			for _, policy := range known {
				names = append(names, policy.Name)
			}
			return nil, fmt.Errorf("there is no policy %q; there are %s", name, strings.Join(names, ", "))
		}
		parsed, err := config.Parse([]byte(known[i].Document))
		if err != nil {
			return nil, err
		}
		contenders = append(contenders, contender{known[i].Name, parsed})
	}
	for _, file := range files {
		_, parsed, err := readDocument(file, warnings)
		if err != nil {
			return nil, err
		}
		contenders = append(contenders, contender{console.Printable(file), parsed})
	}
	return contenders, nil
}

func readTrace(path string, machine sim.Machine) (*sim.Trace, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	trace, err := sim.Read(file, machine)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return trace, nil
}

func replayAll(ctx context.Context, trace *sim.Trace, contenders []contender, stderr io.Writer) ([]sim.Series, error) {
	bar := &progressBar{out: io.Discard, total: trace.Jobs() * len(contenders)}
	if file, is := stderr.(*os.File); is && term.IsTerminal(int(file.Fd())) {
		bar.out = stderr
	}
	defer bar.erase()
	series := make([]sim.Series, len(contenders))
	replays, ctx := errgroup.WithContext(ctx)
	replays.SetLimit(runtime.GOMAXPROCS(0))
	for i, c := range contenders {
		replays.Go(func() error {
			result, err := sim.Replay(ctx, trace, c.config, bar.step)
			if series[i] = (sim.Series{Name: c.name, Result: result}); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			return nil
		})
	}
	return series, replays.Wait()
}

// progressBar redraws one line of a terminal as jobs are replayed.
type progressBar struct {
	mu          sync.Mutex
	out         io.Writer
	done, total int
	drawn       time.Time
}

func (b *progressBar) step() {
	const width = 40
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.done++; time.Since(b.drawn) > 100*time.Millisecond {
		b.drawn = time.Now()
		fmt.Fprintf(b.out, "\r[%-*s] %d of %d jobs", width, strings.Repeat("#", width*b.done/b.total), b.done, b.total)
	}
}

func (b *progressBar) erase() { fmt.Fprint(b.out, "\r\x1b[K") }

func printSimulations(out io.Writer, trace *sim.Trace, series []sim.Series) error {
	list := make([]simulation, len(series))
	for i, s := range series {
		list[i] = simulation{
			Policy: s.Name, Jobs: s.Jobs, DroppedRows: trace.Dropped, RefusedJobs: s.Refused, MeanBoundedSlowdown: s.MeanBoundedSlowdown,
			MeanWaitSeconds: s.MeanWait.Seconds(), MaxWaitSeconds: s.MaxWait.Seconds(), Utilization: s.Utilization,
		}
	}
	if len(list) == 1 {
		return printJSON(out, list[0])
	}
	return printJSON(out, list)
}

func printComparison(out io.Writer, trace *sim.Trace, series []sim.Series) error {
	fmt.Fprintf(out, "Jobs: %d; rows dropped: %d; CPUs: %d; nodes: %d\n\n", trace.Jobs(), trace.Dropped, trace.CPUs, trace.Nodes())
	table := newTable(out)
	fmt.Fprintln(table, "POLICY\tJOBS\tMEAN BOUNDED SLOWDOWN\tMEAN WAIT\tMAX WAIT\tUTILIZATION")
	for _, s := range series {
		fmt.Fprintf(table, "%s\t%d\t%.2f\t%s\t%s\t%.1f%%\n", s.Name, s.Jobs, s.MeanBoundedSlowdown,
			units.FormatDuration(s.MeanWait.Round(time.Second)), units.FormatDuration(s.MaxWait.Round(time.Second)), 100*s.Utilization)
	}
	err := table.Flush()
	for _, s := range series {
		if s.Refused > 0 {
			fmt.Fprintf(out, "\n%s refused %d of the jobs. Of the first: %s\n", s.Name, s.Refused, s.Refusal)
		}
	}
	return err
}

func writePlot(path string, series []sim.Series) error {
	if path == "" {
		return nil
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(sim.Plot(file, series), file.Close())
}
