package integration

import (
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/quorate/quorate/integration/harness"
)

// BenchmarkFailover measures the time from SIGKILL of the leader until sbatch has had a job accepted.
func BenchmarkFailover(b *testing.B) {
	c := harness.Start(b, harness.Options{Controllers: 3})
	var times []time.Duration
	for b.Loop() {
		for range 5 {
			c.AwaitControllers()
			leader := c.AwaitLeader()
			pid, _ := strconv.Atoi(c.PID(leader))
			process, err := os.FindProcess(pid)
			if err != nil {
				b.Fatal(err)
			}
			start := time.Now()
			if err := process.Kill(); err != nil {
				b.Fatal(err)
			}
			c.Submit("-o", "/dev/null", "--wrap", "true")
			times = append(times, time.Since(start))
			c.Dev("start", leader)
		}
	}
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[len(times)/2].Seconds(), "median-s")
	b.ReportMetric(times[len(times)-1].Seconds(), "worst-s")
}

// BenchmarkSbatch measures one sbatch, from its start to its exit, on three controllers.
func BenchmarkSbatch(b *testing.B) {
	c := harness.Start(b, harness.Options{Controllers: 3})
	for b.Loop() {
		c.Submit("--hold", "--wrap", "true")
	}
}
