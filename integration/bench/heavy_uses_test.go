package bench

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// loopTime is how long a case that is a loop lasts.
const loopTime = 15 * time.Second

func init() {
	maps.Copy(heavyUses, map[string]heavyUse{
		"UpdateLoop":      {do: updateInALoop},
		"StridedArray":    {do: cancelEveryThirdOfAMillion},
		"LargestArray":    {do: cancelEveryThirdOfTheMost, config: "max_array_size: 4000000"},
		"LongStepNames":   {do: runStepsWithLongNames, config: "min_job_age: 0"},
		"BigScripts":      {do: submitBigScripts, config: "min_job_age: 10s"},
		"ArrayArguments":  {do: runArrayWithArguments, config: "min_job_age: 0"},
		"CancelAndSacct":  {do: cancelAndListMany},
		"UnknownIDs":      {do: cancelUnknownIDs},
		"OwnTimeLimits":   {do: submitOwnTimeLimits},
		"IdleConnections": {do: holdConnections, wrapper: []string{"prlimit", "--nofile=4096:4096"}},
	})
}

// submitWaiting submits jobs to the partition that is full, and returns the last one's id.
func (h *heavyUser) submitWaiting(first, count int, vary func(n int, request *rpc.SubmitJobRequest)) (last uint64) {
	h.b.Helper()
	for n := first; n < first+count; {
		batch := new(rpc.SubmitJobsRequest)
		for ; n < first+count && len(batch.Jobs) < limits.Batch; n++ {
			request := h.Request("true")
			request.Spec.Partitions, request.Spec.Stdout = []string{"full"}, []byte("/dev/null")
			vary(n, request)
			batch.Jobs = append(batch.Jobs, request)
		}
		reply, err := h.sdk.SubmitJobs(h.b.Context(), batch)
		if err != nil {
			h.b.Fatal(err)
		}
		for _, submission := range reply.Submissions {
			if submission.Failure != nil {
				h.b.Fatal(submission.Failure.Message)
			}
			last = submission.JobId
		}
	}
	return last
}

func plain(int, *rpc.SubmitJobRequest) {}

func ownTimeLimit(n int, request *rpc.SubmitJobRequest) {
	request.Spec.Resources.TimeLimit = durationpb.New(time.Duration(n+1) * time.Minute)
}

func updateInALoop(h *heavyUser) {
	h.submitWaiting(0, 3000, ownTimeLimit)
	held := h.submitWaiting(0, 1, func(_ int, request *rpc.SubmitJobRequest) { request.Hold = true })
	h.loop(1, func(n int64) error {
		return harness.ErrorOf(h.sdk.UpdateJob(h.b.Context(), &rpc.UpdateJobRequest{
			Job: &rpc.JobRef{Id: held}, Spec: &rpc.JobSpec{Comment: fmt.Sprint(n)}, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"comment"}},
		}))
	})
}

func (h *heavyUser) cancelEveryThird(last int) {
	array := h.sbatch("-p", "full", "-a", fmt.Sprint("0-", last), "--wrap", "true")
	h.run("scancel", fmt.Sprintf("%s_[0-%d:3]", array, last))
	for range 40 {
		h.run("scontrol", "hold", array)
		h.run("scontrol", "release", array)
	}
	if waiting, want := h.Status().PendingJobs, uint64(last-last/3); waiting < want || waiting > want+1 { // One may be the second user's.
		h.b.Errorf("%d tasks wait, and %d should", waiting, want)
	}
}

func cancelEveryThirdOfAMillion(h *heavyUser) {
	h.cancelEveryThird(999_999)
	h.expectResident(150, 10*time.Second)
	h.everybodyLists("squeue")
}

func cancelEveryThirdOfTheMost(h *heavyUser) {
	h.cancelEveryThird(limits.ArrayIndex - 1)
	h.everybodyLists("squeue")
	h.everybodyLists("sacct", "-a")
}

func runStepsWithLongNames(h *heavyUser) {
	const steps = 17_000
	name := strings.Repeat("n", 1000)
	h.sbatch("--wait", "-n4", "--mem=1G", "--wrap", fmt.Sprintf("seq %d | nice xargs -P4 -I{} srun -n1 --exact --mem=100 -J %s true", steps, name))
	harness.Await(h.b, "the job to leave the queue", func() bool { return h.run("squeue", "--me", "-h", "-t", "all") == "" })
	if listed := strings.Count(h.everybodyLists("sacct", "-a", "-P", "-o", "JobName"), name); listed != steps {
		h.b.Errorf("sacct lists %d steps", listed)
	}

	// A follower that has lost its history must get it from the others.
	follower := harness.ControllersExcept(h.AwaitLeader())[0]
	h.Dev("kill", follower)
	files, _ := filepath.Glob(filepath.Join(h.Dir, follower, "history.db*"))
	for _, file := range files {
		if err := os.Remove(file); err != nil {
			h.b.Fatal(err)
		}
	}
	wanted := h.historyIndexOf(h.AwaitLeader())
	h.Dev("start", follower)
	harness.Await(h.b, "the history to be copied", func() bool { return len(files) > 0 && h.historyIndexOf(follower) >= wanted })
}

func (h *heavyUser) historyIndexOf(name string) uint64 {
	for _, controller := range h.Status().Controllers {
		if controller.Name == name {
			return controller.HistoryIndex
		}
	}
	return 0
}

func submitBigScripts(h *heavyUser) {
	for n := range 100 {
		script := fmt.Appendf(nil, "#!/bin/sh\n# %d", n)
		h.WriteFile("big.sh", string(append(script, bytes.Repeat([]byte("x"), limits.Script-len(script))...)))
		h.run("scancel", h.sbatch("--hold", "big.sh"))
	}
	harness.Await(h.b, "the jobs to leave the queue", func() bool { return h.run("squeue", "--me", "-h", "-t", "all") == "" })
	h.expectResident(200, 40*time.Second)
	h.b.ReportMetric(diskUse(h.b, h.Cluster, "raft.db")/1e6, "log-MB")
}

func runArrayWithArguments(h *heavyUser) {
	const tasks = 2000
	args := []string{"--wait", "-a", fmt.Sprintf("1-%d%%6", tasks), "--mem=100", h.WriteFile("run.sh", "#!/bin/sh\n")}
	for n := range tasks {
		args = append(args, fmt.Sprintf("data/sample-%06d.fastq", n))
	}
	h.sbatch(args...)
	harness.Await(h.b, "the tasks to leave the queue", func() bool { return h.run("squeue", "--me", "-h", "-t", "all") == "" })
	size := (diskUse(h.b, h.Cluster, "history.db") + diskUse(h.b, h.Cluster, "history.db-wal")) / 1e6
	h.b.ReportMetric(size, "history-MB")
	if size > 10 { // The arguments have 50 kB, so a copy for each task would make 100 MB.
		h.b.Errorf("the history has %.0f MB", size)
	}
}

func cancelAndListMany(h *heavyUser) {
	var cancel, sacct [2]time.Duration
	for i, count := range []int{10_000, 100_000} {
		name := fmt.Sprint("of", count)
		h.submitWaiting(0, count, func(_ int, request *rpc.SubmitJobRequest) { request.Spec.Name = name })
		began := time.Now()
		h.run("scancel", "-u", "qalice")
		cancel[i] = time.Since(began)
		// The followers share this machine's cores, so their writing would be taken for the listing's cost.
		for _, name := range harness.ThreeControllers {
			harness.Await(h.b, "the history", func() bool { return h.historyIndexOf(name) >= uint64(count+i*10_000) })
		}
		sacct[i] = h.timeOf("sacct", "--name", name)
		if listed := strings.Count(h.run("sacct", "-n", "-P", "-o", "State", "--name", name), "CANCELLED"); listed != count {
			h.b.Errorf("%d of %d jobs are cancelled", listed, count)
		}
	}
	h.expectGrowth("scancel", cancel[0], cancel[1])
	h.expectGrowth("sacct", sacct[0], sacct[1])
}

func cancelUnknownIDs(h *heavyUser) {
	// One job that exists makes each call one whose answer must be kept.
	filter := &rpc.JobFilter{Jobs: []*rpc.JobRef{{Id: h.submitWaiting(0, 1, plain)}}}
	for n := range uint64(1000) {
		filter.Jobs = append(filter.Jobs, &rpc.JobRef{Id: 1_000_000 + n})
	}
	h.loop(64, func(n int64) error {
		return harness.ErrorOf(h.sdk.CancelJobs(h.b.Context(), &rpc.CancelJobsRequest{Filter: &rpc.JobFilter{Jobs: filter.Jobs[n%2:]}}))
	})
	h.expectResident(150, 40*time.Second)
}

func submitOwnTimeLimits(h *heavyUser) { h.growQueue(ownTimeLimit) }

// growQueue compares what commands cost with 10,000 waiting jobs and with 100,000.
func (h *heavyUser) growQueue(vary func(n int, request *rpc.SubmitJobRequest)) {
	var costs [2]map[string]time.Duration
	submitted := 0
	for i, count := range []int{10_000, 100_000} {
		last := fmt.Sprint(h.submitWaiting(submitted, count-submitted, vary))
		submitted = count
		costs[i] = map[string]time.Duration{
			"squeue-j": h.timeOf("squeue", "-j", last),
			"squeue":   h.timeOf("squeue"),
			"why":      h.timeOf("quorate", "why", last),
			"srun":     h.timeOf("srun", "true"),
		}
	}
	for what, small := range costs[0] {
		h.expectGrowth(what, small, costs[1][what])
	}
}

func holdConnections(h *heavyUser) {
	// That is more than the daemon may have files.
	for range 5000 {
		conn, err := harness.DialAs(harness.Alice, h.Socket("login"))
		if err != nil {
			h.b.Fatal(err)
		}
		h.b.Cleanup(func() { _ = conn.Close() })
	}
	<-time.After(loopTime)
}
