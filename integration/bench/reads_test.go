package bench

import (
	"bytes"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/taskset"
)

func init() {
	maps.Copy(heavyUses, map[string]heavyUse{
		"PastJobs":       {do: listPastJobs, config: "min_job_age: 0"},
		"SharedByTasks":  {do: listTasksThatShareMuch},
		"SlowQueries":    {do: queryInALoop, config: "min_job_age: 0"},
		"FillTheHistory": {do: fillTheHistory, config: "min_job_age: 0\ndaily_history_per_user: 100M"},
	})
}

func (h *heavyUser) cancelAll() {
	h.run("scancel", "--me")
	harness.Await(h.b, "the jobs to leave the queue", func() bool { return h.run("squeue", "--me", "-h", "-t", "all") == "" })
}

func listPastJobs(h *heavyUser) {
	var costs [2]map[string]time.Duration
	submitted := 0
	for i, count := range []int{10_000, 100_000} {
		last := h.submitWaiting(0, count-submitted, func(_ int, request *rpc.SubmitJobRequest) { request.Spec.Name = "past" })
		submitted = count
		h.cancelAll()
		ids := make([]string, count/10)
		for n := range ids {
			ids[n] = fmt.Sprint(last - uint64(n))
		}
		costs[i] = map[string]time.Duration{
			"sacct":         h.timeOf("sacct", "-S", "now-1hour"),
			"sacct-a":       h.timeOf("sacct", "-a", "-S", "now-1hour"),
			"sacct-name":    h.timeOf("sacct", "-S", "now-1hour", "--name", "past"),
			"sacct-nothing": h.timeOf("sacct", "-a", "-S", "now-1hour", "-A", "none"),
			"sacct-j":       h.timeOf("sacct", "-j", strings.Join(ids, ",")),
			"sreport":       h.timeOf("sreport", "user", "TopUsage", "Start=now-1hour", "End=now"),
			"seff":          h.timeOf("seff", ids[0]),
		}
	}
	for what, small := range costs[0] {
		h.expectGrowth(what, small, costs[1][what])
	}
}

func listTasksThatShareMuch(h *heavyUser) {
	const tasks, conditions = 2000, 10_000
	first := h.submitWaiting(0, 1, plain)
	array := h.submitWaiting(0, 1, func(_ int, request *rpc.SubmitJobRequest) {
		request.Spec.Array = &rpc.ArraySpec{Tasks: []*rpc.TaskRange{{First: 1, Last: tasks, Step: 1}}}
		request.Spec.Arguments, request.Spec.Dependencies = [][]byte{bytes.Repeat([]byte("x"), 900_000)}, new(rpc.Dependencies)
		for range conditions {
			condition := &rpc.Dependency{Kind: rpc.DependencyKind_DEPENDENCY_KIND_AFTER_OK, JobId: first}
			request.Spec.Dependencies.Conditions = append(request.Spec.Dependencies.Conditions, condition)
		}
	})
	for task := range uint32(tasks) {
		filter := &rpc.JobFilter{Jobs: []*rpc.JobRef{{Id: array, Tasks: taskset.One(task + 1)}}}
		if _, err := h.sdk.HoldJobs(h.b.Context(), &rpc.HoldJobsRequest{Filter: filter}); err != nil {
			h.b.Fatal(err)
		}
	}
	for name, args := range map[string][]string{"squeue": {"squeue"}, "squeue-o": {"squeue", "-o", "%i %Z"}, "sacct": {"sacct", "-o", "JobID,WorkDir"}} {
		h.b.ReportMetric(milliseconds(h.timeOf(args...)), name+"-ms")
	}
}

func queryInALoop(h *heavyUser) {
	h.submitWaiting(0, 30_000, plain)
	h.cancelAll()
	h.loop(16, func(int64) error {
		return harness.ErrorOf(h.sdk.ListHistory(h.b.Context(), &rpc.ListHistoryRequest{Filter: &rpc.JobFilter{Accounts: []string{"none"}}}))
	})
}

func fillTheHistory(h *heavyUser) {
	for n := range 1000 {
		request := h.Request("true")
		request.Hold, request.Spec.Arguments = true, [][]byte{fmt.Append(bytes.Repeat([]byte("x"), 1_000_000), n)}
		_, err := h.sdk.SubmitJob(h.b.Context(), request)
		if err != nil && strings.Contains(err.Error(), "daily_history_per_user") {
			h.b.ReportMetric(diskUse(h.b, h.Cluster, "history.db")/1e6, "history-MB")
			return
		} else if err != nil {
			h.b.Fatal(err)
		}
		h.run("scancel", "--me")
	}
	h.b.Error("no job was refused")
}
