package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/server/sim"
)

// candidate is a configuration to replay under.
type candidate struct {
	name   string
	config *rpc.Config
}

func simulateCommand() *cobra.Command {
	long := "Replay a trace in Standard Workload Format, gzipped or not, through the real scheduler on virtual\n" +
		"time. That needs no cluster. Without --policy or --config it uses an empty cluster document.\n\n" +
		"With --history, replay the cluster's own jobs instead, beside what really happened.\n\nPolicies:"
	for _, policy := range sim.Policies() {
		long += fmt.Sprintf("\n  %-12s%s", policy.Name, policy.Summary)
	}
	cmd := &cobra.Command{
		Use:   "simulate {TRACE | --history FROM..TO}",
		Short: "Replay a job trace, or the cluster's past, under one or more policies",
		Long:  long,
		Args:  cobra.MaximumNArgs(1),
	}
	var machine sim.Machine
	flags := cmd.Flags()
	policies := flags.StringSlice("policy", nil, "replay under the policy of this `NAME`; give several to compare them")
	files := flags.StringArray("config", nil, "replay under the cluster document in `FILE`; give several to compare them")
	flags.Uint32Var(&machine.CPUs, "cpus", 0, "the machine's CPUs (default: the trace's MaxProcs)")
	flags.Uint32Var(&machine.NodeCPUs, "node-cpus", 0, "the CPUs of each node (default: from the trace's MaxNodes)")
	period := flags.String("history", "", "replay the cluster's jobs of `FROM..TO`, such as now-7days..now")
	plotFile := flags.String("plot", "", "draw use and queue length over time as SVG in `FILE`")
	asJSON := flags.Bool("json", false, "print JSON: an object, or a list of them for several replays")
	cmd.MarkFlagsMutuallyExclusive("history", "cpus")
	cmd.MarkFlagsMutuallyExclusive("history", "node-cpus")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if (len(args) == 0) == (*period == "") {
			return errors.New("give either a trace or --history FROM..TO")
		}
		if *period != "" && len(*policies)+len(*files) == 0 {
			return errors.New("give the policy to try with --config FILE; quorate config get prints the one in force")
		}
		candidates, err := readCandidates(*policies, *files, cmd.ErrOrStderr())
		if err != nil {
			return err
		}
		var c comparison
		if *period != "" {
			c, err = readHistory(cmd.Context(), *period, candidates[0].config)
		} else {
			c.trace, err = readTrace(args[0], machine)
		}
		if err != nil {
			return err
		}
		replays, err := replayAll(cmd.Context(), c.trace, candidates, cmd.ErrOrStderr())
		if err != nil {
			return err
		}
		c.series = append(c.series, replays...)
		if *asJSON {
			return errors.Join(c.printJSON(cmd.OutOrStdout()), c.plot(*plotFile))
		}
		return errors.Join(c.print(cmd.OutOrStdout()), c.plot(*plotFile))
	}
	return cmd
}

func readCandidates(policies, files []string, warnings io.Writer) (candidates []candidate, err error) {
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
		candidates = append(candidates, candidate{known[i].Name, parsed})
	}
	for _, file := range files {
		_, parsed, err := readDocument(file, warnings)
		if err != nil {
			return nil, err
		}
		candidates = append(candidates, candidate{console.Printable(file), parsed})
	}
	return candidates, nil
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

// readHistory fetches the jobs that were in the cluster at any time in a period. If the cluster knows of no node, they are
// taken to have run on those of a document.
func readHistory(ctx context.Context, period string, document *rpc.Config) (c comparison, err error) {
	fromText, toText, found := strings.Cut(period, "..")
	from, fromErr := notation.ParsePast(fromText, time.Now())
	to, toErr := notation.ParsePast(cmp.Or(toText, "now"), time.Now())
	if !found || fromErr != nil || toErr != nil || to.Before(from) {
		return c, fmt.Errorf("--history %q is not an earlier and a later time, such as 2026-01-01..2026-02-01 or now-7days..now", period)
	}
	cluster, err := client.New()
	if err != nil {
		return c, err
	}
	defer cluster.Close()

	accounts, err := cluster.GetAccounts(ctx, &rpc.GetAccountsRequest{})
	if err != nil {
		return c, err
	}
	history := sim.History{Accounts: accounts.Accounts, Document: document}
	for node, err := range cluster.Nodes(ctx, &rpc.ListNodesRequest{}) {
		if err != nil {
			return c, err
		}
		history.Nodes = append(history.Nodes, node)
	}
	request := &rpc.ListHistoryRequest{StartTime: timestamppb.New(from), EndTime: timestamppb.New(to), ShareSpecs: true}
	for more := true; more; more = request.PageToken != "" {
		page, err := cluster.ListHistory(ctx, request)
		if err != nil {
			return c, err
		}
		for _, job := range page.Jobs {
			history.Jobs = append(history.Jobs, job.Job)
		}
		request.PageToken, history.Now = page.NextPageToken, page.Now.AsTime().UnixNano()
	}
	trace, actual, err := history.Trace()
	return comparison{trace: trace, series: []sim.Series{{Name: "actual", Result: actual}}, byAccount: true}, err
}

func replayAll(ctx context.Context, trace *sim.Trace, candidates []candidate, stderr io.Writer) ([]sim.Series, error) {
	bar := newProgressBar(trace.Jobs()*len(candidates), stderr)
	defer bar.erase()
	series := make([]sim.Series, len(candidates))
	replays, ctx := errgroup.WithContext(ctx)
	replays.SetLimit(runtime.GOMAXPROCS(0))
	for i, c := range candidates {
		replays.Go(func() error {
			result, err := sim.Replay(ctx, trace, c.config, bar.step)
			series[i] = sim.Series{Name: c.name, Result: result}
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			return nil
		})
	}
	return series, replays.Wait()
}
