package bench

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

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

	kinds := map[string]string{"anonymous-B/job": "RssAnon:", "resident-B/job": "VmRSS:"}
	sizes := map[string][2][3]float64{}
	for round := range 2 {
		b.ReportMetric(submitVaried(b, c.Client, like, step, vary), "jobs/s")
		<-time.After(15 * time.Second) // by when a controller has returned the garbage of the burst
		for unit, key := range kinds {
			size := sizes[unit]
			for i := range size[round] {
				var err error
				size[round][i], err = memoryMB(c.PID(fmt.Sprint("ctl", i+1)), key)
				if err != nil {
					b.Fatal(err)
				}
			}
			sizes[unit] = size
		}
	}
	if pending := c.Status().PendingJobs; pending != 2*step+1 {
		b.Fatalf("%d jobs wait", pending)
	}
	for unit, size := range sizes {
		b.Logf("%s from %.0f to %.0f MB", kinds[unit], size[0], size[1])
		most := max(size[1][0]-size[0][0], size[1][1]-size[0][1], size[1][2]-size[0][2])
		b.ReportMetric(most*1e6/step, unit)
	}
	b.ReportMetric(0, "ns/op")
}
