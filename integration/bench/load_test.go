package bench

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

// BenchmarkPolling is batchtools 201: 10,000 jobs are queued, 200 loops poll squeue, and another user runs
// jobs. The loops are niced, since they stand for processes on other hosts.
func BenchmarkPolling(b *testing.B) {
	c := startFourNodes(b)
	submitThroughSDK(b, c.Client, template(b, c), 10_000)
	var done atomic.Bool
	var polls, failedPolls atomic.Int64
	var loops sync.WaitGroup
	defer loops.Wait()
	defer done.Store(true)
	for range 200 {
		loops.Go(func() {
			for !done.Load() {
				polls.Add(1)
				if harness.Execute(b, c.Command("/usr/bin/nice", "-n19", "squeue", "-h", "-o", "%i", "-t", "PD,R")).Code != 0 {
					failedPolls.Add(1)
				}
			}
		})
	}
	harness.Await(b, "the loops to get going", func() bool { return polls.Load() > 250 })
	var times []time.Duration
	for range 21 {
		sbatch := c.Command("sbatch", "--wait", "-o", "/dev/null", "--wrap", "true")
		if os.Geteuid() == 0 {
			sbatch.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		}
		began := time.Now()
		harness.Execute(b, sbatch).Succeeded(b)
		times = append(times, time.Since(began))
	}
	b.ReportMetric(milliseconds(median(times)), "median-job-ms")
	b.ReportMetric(milliseconds(slices.Max(times)), "worst-job-ms")
	b.ReportMetric(float64(failedPolls.Load()), "failed-polls")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkBatches is flux-core 3583: fifteen batches of 4,096 jobs run to their end, on simulated nodes.
func BenchmarkBatches(b *testing.B) {
	const size = 4096
	s := newScale(b, 128)
	var rates []float64
	for range 15 {
		began := time.Now()
		s.submitMany(size, func(n int) *rpc.SubmitJobRequest {
			request := s.job(n)
			request.Spec.Name, request.Spec.Resources.CpusPerTask = briefJob, 1
			return request
		})
		err := until("the batch", 10*time.Millisecond, func() bool {
			status := s.Status()
			return status.PendingJobs+status.RunningJobs == 1 // the template
		})
		rates = append(rates, size/time.Since(began).Seconds())
		if err != nil {
			b.Fatal(err)
		}
	}
	b.Logf("jobs/s: %.0f", rates)
	b.ReportMetric(rates[0], "first-jobs/s")
	b.ReportMetric(rates[len(rates)-1], "last-jobs/s")
}

// BenchmarkDisk submits and cancels jobs that share an environment of 100 kB, and watches one controller's log
// and snapshots. They are compacted sixteen times as often as by default, so that many rounds fit in.
func BenchmarkDisk(b *testing.B) {
	c := harness.Start(b, harness.Options{
		Config: "min_job_age: 0", Env: []string{"QUORATE_SNAPSHOT_ENTRIES=4096", "QUORATE_TRAILING_ENTRIES=4096", "QUORATE_SNAPSHOT_INTERVAL=200ms"},
	})
	like := template(b, c)
	like.Environment = append(like.Environment, []byte("LARGE="+strings.Repeat("x", 100_000)))
	submitThroughSDK(b, c.Client, like, 1)
	before := diskUse(b, c, "raft.db")
	submitThroughSDK(b, c.Client, like, 2000)
	b.ReportMetric((diskUse(b, c, "raft.db")-before)/2000, "log-bytes/job")

	like.Environment = like.Environment[:len(like.Environment)-1]
	for round := 1; round <= 30; round++ {
		c.Run("scancel", "-n", jobName)
		submitThroughSDK(b, c.Client, like, 5000)
		if round%10 == 0 {
			b.ReportMetric(diskUse(b, c, "raft.db")/1e6, fmt.Sprint("log-MB-after-", round*5, "k"))
			b.ReportMetric(diskUse(b, c, "snapshots")/1e6, fmt.Sprint("snapshots-MB-after-", round*5, "k"))
		}
	}
	b.ReportMetric(0, "ns/op")
}

func diskUse(b *testing.B, c *harness.Cluster, name string) (bytes float64) {
	b.Helper()
	_ = filepath.Walk(filepath.Join(c.Dir, "ctl1", name), func(_ string, info fs.FileInfo, err error) error { // snapshots come and go
		if err == nil {
			bytes += float64(info.Sys().(*syscall.Stat_t).Blocks) * 512
		}
		return nil
	})
	return bytes
}
