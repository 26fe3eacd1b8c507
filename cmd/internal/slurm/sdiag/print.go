package sdiag

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/rpc"
)

// The keys by which calls can be sorted, the lowest first.
func byID(c *rpc.CallCount) int64        { return int64(c.GetId()) }
func byTotalTime(c *rpc.CallCount) int64 { return -totalTime(c) }
func byMeanTime(c *rpc.CallCount) int64  { return -meanTime(c) }

// totalTime and meanTime are in microseconds.
func totalTime(c *rpc.CallCount) int64 { return c.GetTotalTime().AsDuration().Microseconds() }
func meanTime(c *rpc.CallCount) int64  { return totalTime(c) / int64(max(c.GetCount(), 1)) }

func (s *command) sortBy(key func(*rpc.CallCount) int64) getopt.Setter {
	return func(string) error {
		s.callKey = key
		return nil
	}
}

func moment(t *timestamppb.Timestamp) string {
	if t == nil {
		return "N/A"
	}
	return fmt.Sprintf("%s (%d)", t.AsTime().Local().Format("Mon Jan 02 15:04:05 2006"), t.GetSeconds())
}

func (s *command) print(r *rpc.GetStatisticsResponse) {
	const stars = "*******************************************************"
	fmt.Fprintf(s.Out, "%s\nsdiag output at %s\nData since      %s\n%[1]s\n", stars, moment(r.GetNow()), moment(r.GetStartTime()))
	// Nodes fetch their own work, so no message is ever queued for one.
	fmt.Fprintf(s.Out, "Server thread count:  %d\nAgent queue size:     0\nAgent count:          0\nAgent thread count:   0\nDBD Agent queue size: %d\n\n",
		r.GetCallsInFlight(), r.GetHistoryBacklog())
	fmt.Fprintf(s.Out, "Jobs submitted: %d\nJobs started:   %d\nJobs completed: %d\nJobs canceled:  %d\nJobs failed:    %d\n\n",
		r.GetJobsSubmitted(), r.GetStarted(), r.GetJobsCompleted(), r.GetJobsCancelled(), r.GetJobsFailed())
	fmt.Fprintf(s.Out, "Job states ts:  %s\nJobs pending:   %d\nJobs running:   %d\n\n", moment(r.GetNow()), r.GetJobsPending(), r.GetJobsRunning())
	s.printPasses(r)
	s.printCalls("message type", "%-40s(%5d)", r.GetCallsByMethod())
	s.printCalls("user", "%-16s(%8d)", r.GetCallsByUser())
	fmt.Fprint(s.Out, "\nPending RPC statistics\n\tNo pending RPCs\n")
}

func (s *command) printPasses(r *rpc.GetStatisticsResponse) {
	passes := max(r.GetPasses(), 1)
	last, longest := r.GetLastPass().AsDuration().Microseconds(), r.GetLongestPass().AsDuration().Microseconds()
	mean, meanGroups := r.GetTotalPassTime().AsDuration().Microseconds()/int64(passes), r.GetGroupsConsidered()/passes
	seconds := max(r.GetNow().AsTime().Sub(r.GetStartTime().AsTime())/time.Second, 1)

	fmt.Fprintf(s.Out, "Main schedule statistics (microseconds):\n\tLast cycle:   %d\n\tMax cycle:    %d\n\tTotal cycles: %d\n\tMean cycle:   %d\n",
		last, longest, r.GetPasses(), mean)
	fmt.Fprintf(s.Out, "\tMean depth cycle:  %d\n\tCycles per minute: %d\n\tLast queue length: %d\n\n",
		meanGroups, r.GetPasses()*60/uint64(seconds), r.GetLastGroups())

	fmt.Fprintf(s.Out, "Backfilling stats\n\tTotal backfilled jobs (since last slurm start): %d\n"+
		"\tTotal backfilled jobs (since last stats cycle start): %d\n\tTotal backfilled heterogeneous job components: 0\n",
		r.GetBackfilledInTerm(), r.GetBackfilled())
	fmt.Fprintf(s.Out, "\tTotal cycles: %d\n\tLast cycle when: %s\n\tLast cycle: %d\n\tMax cycle:  %d\n\tMean cycle: %d\n",
		r.GetPasses(), moment(r.GetLastPassTime()), last, longest, mean)
	fmt.Fprintf(s.Out, "\tLast depth cycle: %d\n\tDepth Mean: %d\n\tLast queue length: %[1]d\n", r.GetLastGroups(), meanGroups)
}

func (s *command) printCalls(by, nameFormat string, calls []*rpc.CallCount) {
	if s.callKey != nil {
		slices.SortStableFunc(calls, func(a, b *rpc.CallCount) int { return cmp.Compare(s.callKey(a), s.callKey(b)) })
	}
	fmt.Fprintf(s.Out, "\nRemote Procedure Call statistics by %s\n", by)
	for _, c := range calls {
		name := fmt.Sprintf(nameFormat, console.Printable(c.GetName()), c.GetId())
		fmt.Fprintf(s.Out, "\t%s count:%-6d ave_time:%-6d total_time:%d\n", name, c.GetCount(), meanTime(c), totalTime(c))
	}
}
