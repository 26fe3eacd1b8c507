package bench

import (
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/quorate/quorate/integration/harness"
)

// killLeader returns the leader's name, and the time from its SIGKILL until sbatch has had a job accepted.
func killLeader(b *testing.B, c *harness.Cluster) (string, time.Duration) {
	b.Helper()
	leader := c.AwaitLeader()
	pid, _ := strconv.Atoi(c.PID(leader))
	process, err := os.FindProcess(pid)
	began := time.Now()
	if err == nil {
		err = process.Kill()
	}
	if err != nil {
		b.Fatal(err)
	}
	c.Submit("--hold", "--wrap", "true")
	return leader, time.Since(began)
}

// BenchmarkFailover kills the leader twenty times under a loop of sbatch, and checks that every job ran once.
func BenchmarkFailover(b *testing.B) {
	c := startFourNodes(b)
	load := c.StartLoad()
	var times []time.Duration
	for range 20 {
		load.More()
		killed, took := killLeader(b, c)
		times = append(times, took)
		c.Dev("start", killed)
		awaitCatchUp(b, c, killed)
	}
	b.ReportMetric(float64(load.Finish()), "jobs-run-once")
	reportFailovers(b, times)
}

// awaitCatchUp waits until a controller is within a moment's work of the leader.
func awaitCatchUp(b *testing.B, c *harness.Cluster, name string) {
	b.Helper()
	err := until(name+" to catch up", 100*time.Millisecond, func() bool {
		status := c.Status()
		for _, controller := range status.Controllers {
			if controller.Name == name {
				return status.Leader != "" && controller.Reachable && controller.Lag < 50
			}
		}
		return false
	})
	if err != nil {
		b.Fatal(err)
	}
}
