package bench

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

// BenchmarkSweep queues jobs that differ in one variable of a 5 kB environment, and measures what each adds to a
// controller's resident memory between 100,000 and 200,000. As with sbatch, each job is a call with a request id
// of its own, whose answer the controllers keep.
func BenchmarkSweep(b *testing.B) {
	const step = 100_000
	c := startFourNodes(b)
	like := template(b, c)
	c.Run("scontrol", "update", "NodeName=node[1-4]", "State=DRAIN", "Reason=benchmark")
	like.Hold, like.Environment = false, nil
	for i := range 100 {
		like.Environment = append(like.Environment, fmt.Appendf(nil, "VARIABLE_%02d=%037d", i, i))
	}
	var seeds atomic.Int64
	vary := func(request *rpc.SubmitJobRequest) {
		variable := fmt.Appendf(nil, "SEED=%d", seeds.Add(1))
		request.Environment[50] = variable
		request.Spec.SubmitLine = fmt.Appendf(nil, "sbatch --export=ALL,%s sweep.sh", variable)
	}

	var sizes [2][]float64
	for round := range sizes {
		b.ReportMetric(submitVaried(b, c.Client, like, step, vary), "jobs/s")
		var peaks []float64
		sizes[round], peaks = residentAtRest(b, c)
		b.Logf("with %d jobs: %.0f MB, and at most %.0f MB", (round+1)*step, sizes[round], peaks)
	}
	if pending := c.Status().PendingJobs; pending != 2*step+1 {
		b.Fatalf("%d jobs wait", pending)
	}
	most := 0.0
	for i := range sizes[0] {
		most = max(most, sizes[1][i]-sizes[0][i])
	}
	b.ReportMetric(most*1e6/step, "resident-B/job")
	b.ReportMetric(0, "ns/op")
}

// residentAtRest reads each of three controllers' resident megabytes once a second for 45 seconds, and returns the median
// and the peak. One reading might fall within a snapshot, whose garbage is returned only some seconds later.
func residentAtRest(b *testing.B, c *harness.Cluster) (medians, peaks []float64) {
	b.Helper()
	var readings [3][]float64
	for range 45 {
		<-time.After(time.Second)
		for i := range readings {
			size, err := memoryMB(c.PID(fmt.Sprint("ctl", i+1)), "VmRSS:")
			if err != nil {
				b.Fatal(err)
			}
			readings[i] = append(readings[i], size)
		}
	}
	for _, sizes := range readings {
		medians, peaks = append(medians, median(sizes)), append(peaks, slices.Max(sizes))
	}
	return medians, peaks
}
