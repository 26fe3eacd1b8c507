package sched

import (
	"fmt"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

func (c *cluster) mustSubmit(user string, resources *rpc.Resources) {
	if _, failure := c.submit(user, &rpc.JobSpec{Resources: resources}, false); failure != nil {
		c.t.Fatalf("%s", failure.Message)
	}
}

func minutes(n int) *rpc.Resources {
	return &rpc.Resources{TimeLimit: fsm.Duration(int64(n) * int64(time.Minute))}
}

// busyCluster has nodes of two sockets and 32 CPUs that each run one job, but for the last.
func busyCluster(b *testing.B, document string, nodes int) *cluster {
	c := newCluster(b)
	c.configure(document)
	c.join(fmt.Sprintf("node[1-%d]", nodes), &rpc.Hardware{Cpus: 32, MemoryMb: 65536, Sockets: 2, ThreadsPerCore: 2, SocketCores: []uint32{8, 8}})
	for i := range nodes - 1 {
		resources := minutes(60 + i%50)
		resources.Exclusive = true
		c.mustSubmit("resident", resources)
	}
	c.settle()
	return c
}

// queue adds jobs of 100 shapes and as many users. All but the last shape need several nodes, so a pass
// gives out every reserved start and then backfills the idle node.
func (c *cluster) queue(jobs int) {
	for i := range jobs {
		resources := minutes(200 - i%100)
		resources.Tasks = uint32(64 + 8*(i%100))
		if i%100 == 99 {
			resources = minutes(10)
		}
		c.mustSubmit(fmt.Sprint("user", i%100), resources)
	}
}

func (c *cluster) mustStartSomething() {
	if len(Plan(c.state, c.now).Schedule.GetStarts()) == 0 {
		c.t.Fatalf("the pass starts nothing")
	}
}

// measure runs a benchmark's loop, and also reports CPU time, which other load disturbs less.
func measure(b *testing.B, op func()) {
	spent := func() float64 {
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			b.Fatal(err)
		}
		return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e6
	}
	runtime.GC()
	before := spent()
	for b.Loop() {
		op()
	}
	b.ReportMetric((spent()-before)/float64(b.N), "cpu-ms/op")
}

// BenchmarkPass plans for 10,000 nodes with ever more jobs pending.
func BenchmarkPass(b *testing.B) {
	c := busyCluster(b, "", 10_000)
	for _, size := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint("pending=", size), func(b *testing.B) {
			pending, _ := c.state.JobCounts()
			c.queue(size - int(pending))
			measure(b, c.mustStartSomething)
		})
	}
}

// BenchmarkTurnover ends one job of a full node of 32 CPUs and starts the next of a long array. It
// includes the state machine's part.
func BenchmarkTurnover(b *testing.B) {
	c := busyCluster(b, "min_job_age: 0", 1)
	for b.Loop() {
		if pending, _ := c.state.JobCounts(); pending == 0 {
			c.submit("alice", &rpc.JobSpec{Resources: minutes(1), Array: &rpc.ArraySpec{Tasks: []*rpc.TaskRange{{First: 1, Last: 100_000, Step: 1}}}}, false)
		}
		c.now += int64(time.Millisecond)
		c.settle()
		c.end(c.running()[0].Job, peer.Ending_ENDING_EXITED)
		c.tick()
	}
}

// BenchmarkRanking plans for 1,000 nodes, where 10,000 users have usage, with and without fairshare.
// Passes are 10 ms apart, so 5,000 of them include one ranking.
func BenchmarkRanking(b *testing.B) {
	c := busyCluster(b, "", 1000)
	for batch := range 10_000 / 25 {
		for i := range 25 {
			c.submit(fmt.Sprint("user", 25*batch+i), &rpc.JobSpec{Account: fmt.Sprint("account", i), Resources: minutes(1)}, false)
		}
		c.settle()
		for _, r := range c.running()[:25] {
			c.now += int64(time.Millisecond)
			c.end(r.Job, peer.Ending_ENDING_EXITED)
		}
	}
	c.queue(1000)
	for _, weight := range []int{0, 10_000} {
		c.configure(fmt.Sprintf("priority: {fairshare: %d}", weight))
		b.Run(fmt.Sprint("fairshare=", weight), func(b *testing.B) {
			measure(b, func() {
				c.now += int64(10 * time.Millisecond)
				c.apply(&fsm.Command{Op: &fsm.Command_Tick{Tick: new(fsm.Tick)}})
				c.mustStartSomething()
			})
		})
	}
	b.Run("alone", func(b *testing.B) {
		measure(b, func() {
			if leaves := new(ownerCache).tree(c.state.UsageSample(), "default").Leaves(); leaves < 10_000 {
				b.Fatalf("only %d are ranked", leaves)
			}
		})
	})
}
