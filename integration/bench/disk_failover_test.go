package bench

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/quorate/quorate/integration/harness"
)

// hungDiskTarget is the longest that a leader's hung disk may keep a job from being accepted.
const hungDiskTarget = 10 * time.Second

func reportFailovers(b *testing.B, times []time.Duration) {
	b.ReportMetric(median(times).Seconds(), "median-s")
	b.ReportMetric(slices.Max(times).Seconds(), "worst-s")
	b.ReportMetric(0, "ns/op")
}

func needRoot(b *testing.B) {
	if os.Geteuid() != 0 {
		b.Skip("delaying a daemon's syncs takes root and strace")
	}
}

// BenchmarkHungDisk hangs the leader's disk ten times, and times the next sbatch.
func BenchmarkHungDisk(b *testing.B) {
	needRoot(b)
	c := startFourNodes(b)
	var times []time.Duration
	for range 10 {
		leader := c.AwaitLeader()
		heal := c.DelaySyncs(leader, harness.SyncDelay{Delay: harness.Hung})
		began := time.Now()
		c.Submit("--hold", "--wrap", "true")
		times = append(times, time.Since(began))
		heal()
		c.AwaitControllers()
	}
	reportFailovers(b, times)
	if worst := slices.Max(times); worst > hungDiskTarget {
		b.Errorf("a job was accepted only after %v; the target is %v", worst, hungDiskTarget)
	}
}

// BenchmarkSlowDisks kills the leader ten times, with 100 ms added to each sync of each controller.
func BenchmarkSlowDisks(b *testing.B) {
	needRoot(b)
	slow := harness.SyncDelay{Delay: 100 * time.Millisecond}
	c := startFourNodes(b)
	for _, controller := range c.Status().Controllers {
		c.DelaySyncs(controller.Name, slow)
	}
	var times []time.Duration
	for range 10 {
		killed, took := killLeader(b, c)
		times = append(times, took)
		c.Dev("start", killed)
		c.DelaySyncs(killed, slow)
		c.AwaitControllers()
	}
	reportFailovers(b, times)
}
