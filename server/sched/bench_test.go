package sched

import (
	"fmt"
	"maps"
	"math"
	"runtime"
	"slices"
	"strings"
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
	runtime.GC()
	before := cpuMilliseconds(b)
	for b.Loop() {
		op()
	}
	b.ReportMetric((cpuMilliseconds(b)-before)/float64(b.N), "cpu-ms/op")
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

// BenchmarkBlocks is BenchmarkPass in blocks of 18 nodes, each of which frees its nodes at different times. The large
// jobs of the queue have no segments, or segments of two nodes, or take whole blocks.
func BenchmarkBlocks(b *testing.B) {
	busy := busyCluster(b, racksOf18(10_000), 10_000)
	for _, terms := range []*rpc.Resources{{}, {SegmentNodes: 2}, {ExclusiveBlocks: true}} {
		b.Run(fmt.Sprintf("segment=%d,whole=%t", terms.SegmentNodes, terms.ExclusiveBlocks), func(b *testing.B) {
			c := busy.fork()
			for i := range 99 {
				resources := minutes(200 - i)
				resources.Tasks, resources.SegmentNodes, resources.ExclusiveBlocks = uint32(64+24*i), terms.SegmentNodes, terms.ExclusiveBlocks
				c.mustSubmit(fmt.Sprint("user", i), resources)
			}
			c.mustSubmit("last", minutes(10))
			measure(b, c.mustStartSomething)
		})
	}
}

// BenchmarkNamedBlock finds the reserved start of a job that names a node, whose block is free only after 10,000 other jobs have ended.
func BenchmarkNamedBlock(b *testing.B) {
	busy := waitingForOneBlock(b, 10_000)
	for name, r := range jobsNamingFirstNode {
		b.Run(name, func(b *testing.B) {
			c := busy.fork()
			c.mustSubmit("alice", r)
			measure(b, func() { NewForecast(c.state, c.now).lock() })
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

// BenchmarkOwnFigures has one user's jobs wait for 1,000 nodes, each with its own figures or its own shape. It reports the CPU
// time of each kind of work with 100,000 jobs, and how many times as much that is as with 10,000.
func BenchmarkOwnFigures(b *testing.B) {
	differences := maps.Clone(ownFigures)
	differences["shape"] = func(i int, spec *rpc.JobSpec) {
		spec.Resources.ExcludedNodes = fmt.Sprintf("node%d,node%d", 1+i%1000, 1+i/1000)
	}
	for _, obstruction := range slices.Sorted(maps.Keys(obstructions)) {
		for _, figure := range slices.Sorted(maps.Keys(differences)) {
			b.Run(obstruction+"/"+figure, func(b *testing.B) {
				c := obstructedCluster(b, 1000, obstruction)
				small := c.costs(c.submitOwn(0, 10_000, differences[figure]))
				for work, cost := range c.costs(c.submitOwn(10_000, 100_000, differences[figure])) {
					b.ReportMetric(cost, work+"-ms")
					b.ReportMetric(cost/small[work], work+"-growth")
				}
				b.ReportMetric(0, "ns/op")
			})
		}
	}
}

// costs returns the least milliseconds of CPU time that each kind of work takes in a few tries.
func (c *cluster) costs(job *fsm.Job) map[string]float64 {
	jobs, costs := c.pending(), map[string]float64{}
	try := func(work string, tries int, prepare, do func()) {
		costs[work] = math.Inf(1)
		for range tries {
			prepare()
			before := cpuMilliseconds(c.t)
			do()
			costs[work] = min(costs[work], cpuMilliseconds(c.t)-before)
		}
	}
	pass := func() { new(Planner).Plan(c.state, c.now) }
	try("first-pass", 2, func() { sites.Clear(); runtime.GC() }, pass)
	try("pass", 5, func() {}, pass)
	try("one-job", 3, runtime.GC, func() { NewForecast(c.state, c.now).Outlook(job, true) })
	try("why", 3, runtime.GC, func() {
		f := NewForecast(c.state, c.now)
		f.ExplainJob(job)
		f.ExplainNode("node1000")
	})
	try("listing", 1, runtime.GC, func() {
		f := NewForecast(c.state, c.now)
		for _, job := range jobs {
			f.Outlook(job, false)
		}
	})
	try("estimates", 1, runtime.GC, func() {
		f := NewForecast(c.state, c.now)
		for _, job := range jobs {
			f.Outlook(job, true)
		}
	})
	return costs
}

func cpuMilliseconds(t failer) float64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		t.Fatalf("%v", err)
	}
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e6
}

// BenchmarkLargestJobs plans for 10,000 nodes, of which half are busy, with 2,000 of one user's jobs that are each costly in some way.
func BenchmarkLargestJobs(b *testing.B) {
	for name, differ := range map[string]func(int, *rpc.JobSpec){
		"wide": func(i int, spec *rpc.JobSpec) {
			spec.Resources.MinNodes, spec.Resources.Exclusive, spec.Resources.TimeLimit = 9000, true, seconds(7200+i)
		},
		"names": func(i int, spec *rpc.JobSpec) {
			spec.Resources.ExcludedNodes = strings.Repeat("node[1-1000],", 99) + fmt.Sprint("node", 1001+i)
		},
		"constraint": func(i int, spec *rpc.JobSpec) {
			spec.Resources.Constraint, spec.Resources.TmpDiskMb = strings.Repeat("x&", 511)+"x", uint64(i)
		},
		"tasks": func(i int, spec *rpc.JobSpec) { spec.Resources.Tasks = uint32(200_000 + i) },
	} {
		b.Run(name, func(b *testing.B) {
			c := newCluster(b)
			c.configure(`nodes: [{names: "node[1-10000]", features: x}]`)
			c.join("node[1-10000]", &rpc.Hardware{Cpus: 32, MemoryMb: 1_000_000, TmpDiskMb: 10_000})
			obstructions["reserved"](c, 10_000)
			c.settle()
			c.now += second
			for i := range 2000 { // Admission is left out, since it would take most of the time.
				spec := &rpc.JobSpec{Partitions: []string{"batch"}, Resources: minutes(120), Nice: 100_000}
				differ(i, spec)
				c.apply(&fsm.Command{Op: &fsm.Command_Submit{Submit: &fsm.Submit{Spec: spec, Owner: c.user("alice"), Script: emptyBlob, Environment: emptyBlob}}})
			}
			c.submit("bob", &rpc.JobSpec{Resources: minutes(1), Nice: 200_000}, false)
			var planner Planner
			before := cpuMilliseconds(b)
			planner.Plan(c.state, c.now)
			first := cpuMilliseconds(b) - before
			measure(b, func() {
				if len(planner.Plan(c.state, c.now).Schedule.GetStarts()) == 0 {
					b.Fatal("the other user's job does not start")
				}
			})
			b.ReportMetric(first, "first-cpu-ms")
		})
	}
}
