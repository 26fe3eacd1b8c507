package ops

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/sacctdump"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

// importSurvey is how the jobs of a dump fit the cluster before they are imported.
type importSurvey struct {
	nextID uint64
	lowIDs int // how many jobs have ids that the cluster is past

	// The number of jobs in each account and partition that the cluster lacks.
	accounts, partitions map[string]int
}

func surveyImport(ctx context.Context, cluster *client.Client, jobs *sacctdump.Jobs) (*importSurvey, error) {
	current, err := cluster.GetConfig(ctx, &rpc.GetConfigRequest{})
	if err != nil {
		return nil, err
	}
	known, err := cluster.GetAccounts(ctx, &rpc.GetAccountsRequest{})
	if err != nil {
		return nil, err
	}
	accounts, partitions := nameSet(known.GetAccounts().GetAccounts()), nameSet(current.GetConfig().GetPartitions())
	s := &importSurvey{nextID: current.GetNextJobId(), accounts: map[string]int{}, partitions: map[string]int{}}
	for past := range jobs.All() {
		job := past.GetJob()
		if job.GetId() < s.nextID {
			s.lowIDs++
		}
		if name := job.GetSpec().GetAccount(); name != "" && !accounts[name] {
			s.accounts[name]++
		}
		if attempts := job.GetAttempts(); len(attempts) > 0 {
			if name := attempts[len(attempts)-1].GetPartition(); name != "" && !partitions[name] {
				s.partitions[name]++
			}
		}
	}
	return s, nil
}

func (s *importSurvey) printDryRun(out io.Writer, jobs *sacctdump.Jobs) {
	fmt.Fprintf(out, "Finished jobs in the files: %d\n", jobs.Len())
	if jobs.Unfinished > 0 {
		fmt.Fprintf(out, "To be left out, since they had not finished: %d\n", jobs.Unfinished)
	}
	s.printMissing(out)
	if jobs.HighestID >= s.nextID {
		fmt.Fprintf(out, "The next new job would get id %d or higher; now it gets %d.\n", jobs.HighestID+1, s.nextID)
	}
	if s.lowIDs > 0 {
		fmt.Fprintf(out, "With ids below the next new job's: %d. If another job here has one of those, 100,000,000 is added to it, and new jobs go on above that.\n", s.lowIDs)
	}
	fmt.Fprintln(out, "Nothing was imported.")
}

func (s *importSurvey) printMissing(out io.Writer) {
	line := func(kind string, counts map[string]int) {
		total := 0
		for _, count := range counts {
			total += count
		}
		if total > 0 {
			names := slices.Sorted(maps.Keys(counts))
			fmt.Fprintf(out, "In %s that do not exist here: %d, such as %s\n", kind, total, console.Printable(strings.Join(names[:min(len(names), 5)], ", ")))
		}
	}
	line("accounts", s.accounts)
	line("partitions", s.partitions)
}

func nameSet[T interface{ GetName() string }](items []T) map[string]bool {
	set := make(map[string]bool, len(items))
	for _, item := range items {
		set[item.GetName()] = true
	}
	return set
}
