package ops

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/server/sim"
)

// comparison is what simulate prints: how one trace fared under each policy.
type comparison struct {
	trace     *sim.Trace
	series    []sim.Series
	byAccount bool
}

type simulationReport struct {
	Policy string `json:"policy"`
	serviceReport
	Utilization float64                  `json:"utilization"`
	DroppedRows int                      `json:"dropped_rows"`
	RefusedJobs int                      `json:"refused_jobs"`
	Accounts    map[string]serviceReport `json:"accounts,omitempty"`
}

type serviceReport struct {
	Jobs                int     `json:"jobs"`
	MeanBoundedSlowdown float64 `json:"mean_bounded_slowdown"`
	MeanWaitSeconds     float64 `json:"mean_wait_seconds"`
	MaxWaitSeconds      float64 `json:"max_wait_seconds"`
}

func newServiceReport(s *sim.Service) serviceReport {
	return serviceReport{s.Jobs, s.MeanBoundedSlowdown(), s.MeanWait().Seconds(), s.MaxWait.Seconds()}
}

func (c *comparison) printJSON(out io.Writer) error {
	reports := make([]simulationReport, len(c.series))
	for i, s := range c.series {
		reports[i] = simulationReport{s.Name, newServiceReport(&s.Service), s.Utilization, c.trace.Dropped, s.Refused, map[string]serviceReport{}}
		for account, service := range s.Accounts {
			if c.byAccount {
				reports[i].Accounts[console.Printable(account)] = newServiceReport(service)
			}
		}
	}
	if len(reports) == 1 {
		return printJSON(out, reports[0])
	}
	return printJSON(out, reports)
}

func (c *comparison) print(out io.Writer) error {
	const headings = "POLICY\tJOBS\tMEAN BOUNDED SLOWDOWN\tMEAN WAIT\tMAX WAIT"
	columns := func(policy string, s *sim.Service) string {
		return fmt.Sprintf("%s\t%d\t%.2f\t%s\t%s", policy, s.Jobs, s.MeanBoundedSlowdown(),
			units.FormatDuration(s.MeanWait().Round(time.Second)), units.FormatDuration(s.MaxWait.Round(time.Second)))
	}
	nodes, cpus := c.trace.Size()
	table := newTable(out)
	fmt.Fprintf(table, "Jobs: %d; rows dropped: %d; CPUs: %d; nodes: %d\n\n%s\tUTILIZATION\n", c.trace.Jobs(), c.trace.Dropped, cpus, nodes, headings)
	for _, s := range c.series {
		fmt.Fprintf(table, "%s\t%.1f%%\n", columns(s.Name, &s.Service), 100*s.Utilization)
	}
	if c.byAccount {
		fmt.Fprintln(table, "\nACCOUNT\t"+headings)
		for _, account := range slices.Sorted(maps.Keys(c.series[0].Accounts)) {
			for _, s := range c.series {
				if service := s.Accounts[account]; service != nil {
					fmt.Fprintf(table, "%s\t%s\n", cmp.Or(console.Printable(account), "(none)"), columns(s.Name, service))
				}
			}
		}
	}
	if c.byAccount && c.trace.Dropped > 0 {
		fmt.Fprintln(table, "\nThe dropped rows are jobs that never started, or that wait to start again.")
	}
	if c.byAccount && c.series[0].Utilization > 1 {
		fmt.Fprintln(table, "\nThe actual utilization is above 100%, since the jobs ran on more CPUs than the replay's nodes have.")
	}
	for _, s := range c.series {
		if s.Refused > 0 {
			fmt.Fprintf(table, "\nUnder %s, %d of the jobs never ran. Of the first: %s\n", s.Name, s.Refused, console.Printable(s.Refusal))
		}
	}
	return table.Flush()
}

func (c *comparison) plot(path string) error {
	if path == "" {
		return nil
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(sim.Plot(file, c.series), file.Close())
}
