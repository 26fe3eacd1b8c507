package sched

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// ownFigures are the ways in which each of a user's jobs may differ from all the others. Each needs over an hour.
var ownFigures = map[string]func(i int, spec *rpc.JobSpec){
	"time": func(i int, spec *rpc.JobSpec) { spec.Resources.TimeLimit = seconds(7200 + i) },
	"memory": func(i int, spec *rpc.JobSpec) {
		spec.Resources.Memory = &rpc.Resources_MemoryPerNodeMb{MemoryPerNodeMb: uint64(1000 + i)}
	},
	"memory-per-cpu": func(i int, spec *rpc.JobSpec) {
		spec.Resources.Memory = &rpc.Resources_MemoryPerCpuMb{MemoryPerCpuMb: uint64(1000 + i*7919%100_003)}
	},
	"more-time-less-memory": func(i int, spec *rpc.JobSpec) {
		spec.Resources.TimeLimit = seconds(7200 + i)
		spec.Resources.Memory = &rpc.Resources_MemoryPerNodeMb{MemoryPerNodeMb: uint64(900_000 - i)}
	},
	"min-time": func(i int, spec *rpc.JobSpec) {
		spec.Resources.TimeLimit, spec.Resources.MinTime = seconds(1_000_000), seconds(7200+i)
	},
	"deadline": func(i int, spec *rpc.JobSpec) { spec.Resources.Deadline = fsm.Timestamp(epoch + int64(7300+i)*second) },
	"only-deadline": func(i int, spec *rpc.JobSpec) {
		spec.Resources.TimeLimit, spec.Resources.Deadline = nil, fsm.Timestamp(epoch+int64(7300+i)*second)
	},
	"switch-wait": func(i int, spec *rpc.JobSpec) {
		spec.Resources.MaxSwitches, spec.Resources.SwitchWait = 1, seconds(1+i)
	},
	"nice": func(i int, spec *rpc.JobSpec) { spec.Nice = int32(i) },
}

// obstructions are the ways in which a cluster may have no room for those jobs.
var obstructions = map[string]func(c *cluster, nodes int){
	"full": func(c *cluster, nodes int) { c.occupy(nodes, 1000) },
	"no-memory": func(c *cluster, nodes int) {
		for range nodes {
			resources := minutes(1000)
			resources.Memory = &rpc.Resources_MemoryPerNodeMb{MemoryPerNodeMb: 999_999}
			c.mustSubmit("resident", resources)
		}
	},
	"reserved": func(c *cluster, nodes int) {
		c.occupy(nodes/2, 60)
		c.settle()
		wide := minutes(100_000)
		wide.MinNodes, wide.Exclusive = uint32(nodes), true
		c.mustSubmit("resident", wide)
	},
	"limit": func(c *cluster, _ int) {
		c.putAccounts(`qos { name: "normal" per_user { running_jobs: 1 } }`)
		c.mustSubmit("alice", minutes(1000))
	},
}

func seconds(n int) *durationpb.Duration { return fsm.Duration(int64(n) * second) }

func (c *cluster) occupy(nodes, length int) {
	for range nodes {
		resources := minutes(length)
		resources.Exclusive = true
		c.mustSubmit("resident", resources)
	}
}

// obstructedCluster has nodes of 32 CPUs, and no room for the jobs of ownFigures.
func obstructedCluster(t failer, nodes int, obstruction string) *cluster {
	c := newCluster(t)
	c.configure("priority: {fairshare: 0, size: 0}")
	c.join(fmt.Sprintf("node[1-%d]", nodes), &rpc.Hardware{Cpus: 32, MemoryMb: 1_000_000})
	obstructions[obstruction](c, nodes)
	c.settle()
	c.now += second
	return c
}

// submitOwn adds alice's jobs from one number up to another, and returns the last.
func (c *cluster) submitOwn(from, to int, differ func(int, *rpc.JobSpec)) *fsm.Job {
	var id uint64
	for i := from; i < to; i++ {
		spec := &rpc.JobSpec{Resources: minutes(120)}
		differ(i, spec)
		var failure *rpc.Failure
		if id, failure = c.submit("alice", spec, false); failure != nil {
			c.t.Fatalf("%s", failure.Message)
		}
	}
	return c.state.Job(id)
}

func TestOwnFiguresCostNoLookAtTheNodes(t *testing.T) {
	const nodes, jobs = 8, 1500
	for obstruction := range obstructions {
		for figure, differ := range ownFigures {
			t.Run(obstruction+"/"+figure, func(t *testing.T) {
				t.Parallel()
				c := obstructedCluster(t, nodes, obstruction)
				last := c.submitOwn(0, jobs, differ)
				if s := Plan(c.state, c.now).Schedule; s != nil {
					t.Fatalf("the pass decides %v", s)
				}
				f := NewForecast(c.state, c.now)
				f.Outlook(last, true)
				// Memory for each CPU fits on a node in 32 ways. The 32 reserved starts take a demand each, and most of the looks.
				p := f.pass
				if compiled := p.site.shapeCache.compiled; compiled > 36 || len(p.demands) > 200 || p.looks > 500*nodes {
					t.Errorf("%d jobs take %d compiled shapes, %d demands and %d looks at a node", jobs, compiled, len(p.demands), p.looks)
				}
			})
		}
	}
}

func TestAListingKeepsNoDemandForEachJobsFigures(t *testing.T) {
	for obstruction := range obstructions {
		for figure, differ := range ownFigures {
			t.Run(obstruction+"/"+figure, func(t *testing.T) {
				t.Parallel()
				c := obstructedCluster(t, 8, obstruction)
				c.submitOwn(0, 400, differ)
				listing, explaining := NewForecast(c.state, c.now), NewForecast(c.state, c.now)
				for match := range c.state.Select(&rpc.JobFilter{States: []rpc.JobState{rpc.JobState_JOB_STATE_PENDING}}, 0) {
					got, want := listing.Outlook(match.Job, false), explaining.Outlook(match.Job, true)
					if got.Reason != want.Reason || got.Detail != want.Detail || got.Priority != want.Priority || got.Totals.GetMemoryMb() != want.Totals.GetMemoryMb() {
						t.Fatalf("job %d is listed as %+v, and with details as %+v", match.Job.Id, got, want)
					}
				}
				if demands, causes := len(listing.pass.demands), len(listing.waitCauses); demands > 200 || causes > 200 {
					t.Errorf("the forecast keeps %d demands and %d causes", demands, causes)
				}
			})
		}
	}
}

// A cause may cost a look at every node or at every holder of a licence.
func TestAListingWorksOutTheCauseOfLikeJobsOnlyTwice(t *testing.T) {
	c := newCluster(t)
	c.join("n0", &rpc.Hardware{Cpus: 4, MemoryMb: 16000})
	var jobs []*fsm.Job
	for n := range uint64(20) {
		id, failure := c.submit("alice", &rpc.JobSpec{Resources: &rpc.Resources{Memory: &rpc.Resources_MemoryPerNodeMb{MemoryPerNodeMb: 100 + n%2}}}, true)
		if failure != nil {
			t.Fatal(failure.Message)
		}
		jobs = append(jobs, c.state.Job(id))
	}
	f := NewForecast(c.state, c.now)
	for i, job := range jobs {
		f.Outlook(job, false)
		if kept, want := len(f.waitCauses), min(max(i-1, 0), 2); kept != want {
			t.Fatalf("after %d jobs of two kinds, the forecast keeps %d causes, and should keep %d", i+1, kept, want)
		}
	}
}

// TestFiguresInACachedShape compares a shape that was compiled for another job's memory with the job's own.
func TestFiguresInACachedShape(t *testing.T) {
	c, random := newCluster(t), rand.New(rand.NewPCG(1, 1))
	c.configure("partitions: [{name: batch, max_memory_per_node: 900M}]")
	c.join("a[1-2]", &rpc.Hardware{Cpus: 8, MemoryMb: 1000, Sockets: 2, ThreadsPerCore: 2, SocketCores: []uint32{2, 2}, GpuTypes: []string{"g", "g", "g"}})
	c.join("b[1-2]", &rpc.Hardware{Cpus: 6, MemoryMb: 700, GpuTypes: []string{"g"}})
	c.join("c", &rpc.Hardware{Cpus: 3, MemoryMb: 350})
	s := siteOf(c.state.Layout())
	describe := func(s shape) string {
		var nodes []int32
		if s.pool != nil {
			nodes = s.pool.nodes
		}
		return fmt.Sprint(s.request, s.totals, nodes, s.whyRefused())
	}
	const jobs = 20_000
	for range jobs {
		r, memory := &rpc.Resources{Tasks: 1 + 4*random.Uint32N(4), TasksPerSocket: 2 * random.Uint32N(2), Exclusive: random.IntN(4) == 0}, 1+random.Uint64N(1100)
		switch random.IntN(3) {
		case 0:
			r.Memory = &rpc.Resources_MemoryPerNodeMb{MemoryPerNodeMb: memory}
		case 1:
			r.Memory = &rpc.Resources_MemoryPerCpuMb{MemoryPerCpuMb: memory}
		default:
			r.Memory, r.Gpus = &rpc.Resources_MemoryPerGpuMb{MemoryPerGpuMb: memory}, 4
		}
		src := sourceOf("batch", r)
		if got, want := describe(s.compiled(src, nil).with(src.figures)), describe(*s.compile(src, nil)); got != want {
			t.Fatalf("%v is\n%s\nand should be\n%s", r, got, want)
		}
	}
	if s.shapeCache.compiled > jobs/20 {
		t.Errorf("%d shapes were compiled", s.shapeCache.compiled)
	}
}

// TestFrontiersChangeNoDecision compares passes over long random queues with ones that try every group.
func TestFrontiersChangeNoDecision(t *testing.T) {
	passedOver, decided := 0, map[bookingKind]int{}
	for seed := range uint64(30) {
		c := randomQueue(t, rand.New(rand.NewPCG(seed, 1)), 80)
		for range 4 {
			var bookings [2][]string
			var starts []string
			for exhaustive := range 2 {
				p := newPass(c.state, c.now, turn{whole: true}, new(workspace))
				p.forecasting = true
				p.settleClaims()
				p.openCursors()
				for i := range p.cursors[:exhaustive*len(p.cursors)] {
					p.cursors[i].class.groups = 0
				}
				p.serveQueue()
				for _, b := range p.booked.all {
					decided[b.kind]++
					if b.kind == starting && exhaustive == 1 {
						starts = append(starts, fmt.Sprint(b.job.Id))
					}
					bookings[exhaustive] = append(bookings[exhaustive], fmt.Sprint(b.job.Id, b.kind, b.start, b.end, b.nodes()))
				}
				passedOver += len(slices.DeleteFunc(p.cursors, func(c cursor) bool { return c.demand != nil }))
			}
			if diff := cmp.Diff(bookings[1], bookings[0]); diff != "" {
				t.Fatalf("seed %d (-every group tried +with frontiers):\n%s", seed, diff)
			}
			var planned []string
			for _, start := range Plan(c.state, c.now).Schedule.GetStarts() {
				planned = append(planned, fmt.Sprint(start.JobId))
			}
			if !slices.Equal(planned, starts) && len(Plan(c.state, c.now).Schedule.GetDroppedClaims()) == 0 {
				t.Fatalf("seed %d: Plan starts %v, and a pass that tries every group %v", seed, planned, starts)
			}
			c.settle()
			c.now += int64(7 * time.Minute)
			for _, running := range c.running() {
				if running.End <= c.now || running.Job.Run.Stop != nil {
					c.end(running.Job, peer.Ending_ENDING_TIME_LIMIT)
				}
			}
		}
	}
	if passedOver == 0 || decided[starting] == 0 || decided[reserved] == 0 || decided[preempting] == 0 {
		t.Errorf("%d groups were passed over, and the bookings by kind were %v", passedOver, decided)
	}
}

func TestSharedEstimatesGiveEachJobItsOwnStart(t *testing.T) {
	shared := 0
	for seed := range uint64(6) {
		c := randomQueue(t, rand.New(rand.NewPCG(seed, 2)), 400)
		f := NewForecast(c.state, c.now)
		p := f.lock()
		for _, job := range c.pending() {
			d, _ := p.demandOf(job, job.Shape.Partitions[0])
			got, want := f.earliest(d), p.earliest(d, p.now)
			if (got == nil) != (want == nil) || got != nil && got.start != want.start {
				t.Fatalf("seed %d: job %d is estimated at %+v, and would start at %+v", seed, job.Id, got, want)
			}
		}
		shared += len(f.probes)
	}
	if shared == 0 {
		t.Error("no estimate was shared")
	}
}

func randomQueue(t *testing.T, random *rand.Rand, classSize int) *cluster {
	pick := func(values ...string) string { return values[random.IntN(len(values))] }
	c := newCluster(t)
	c.configure(fmt.Sprintf(`partitions: [{name: low, preempt: requeue}, {name: high, tier: 2, default_time: 1h}]
topology: {switches: [{name: s1, nodes: "a[1-3]"}, {name: s2, nodes: "b[1-3]"}, {name: top, switches: "s[1-2]"}]%s}
scheduler: {reservations: %s, backfill: %s}
priority: {%s}`, pick("", `, blocks: [{name: x, nodes: "a[1-2]"}, {name: y, nodes: "a3,b1"}, {name: z, nodes: "b[2-3]"}]`), pick("1", "4", "32"), pick("shortest_first", "priority"), pick("fairshare: 0", "small_area: 10000")))
	c.join("a[1-3]", &rpc.Hardware{Cpus: 8, MemoryMb: 8000})
	c.join("b[1-3]", &rpc.Hardware{Cpus: 4, MemoryMb: 12000})
	c.putAccounts(fmt.Sprintf(`qos { name: "normal" per_user { %s } }`, pick("", "", "cpus: 20", "memory_mb: 20000", `running_minutes {name: "cpu" count: 1500}`)))
	for class := range 4 {
		shared := &rpc.Resources{Tasks: 1 + random.Uint32N(10)}
		perCPU, deadlines, switches := random.IntN(2) == 0, random.IntN(2) == 0, random.IntN(3) == 0
		partition := pick("low", "low", "high")
		for range classSize {
			r := proto.CloneOf(shared)
			r.Memory = &rpc.Resources_MemoryPerNodeMb{MemoryPerNodeMb: 500 + random.Uint64N(9000)}
			if perCPU {
				r.Memory = &rpc.Resources_MemoryPerCpuMb{MemoryPerCpuMb: 200 + random.Uint64N(2500)}
			}
			if random.IntN(5) > 0 {
				r.TimeLimit = seconds(600 + random.IntN(7200))
			}
			if random.IntN(5) == 0 {
				r.MinTime = seconds(60 + random.IntN(500))
			}
			if deadlines {
				r.Deadline = fsm.Timestamp(c.now + random.Int64N(int64(4*time.Hour)))
			}
			if switches {
				r.MaxSwitches, r.SwitchWait = 1, seconds(1+random.IntN(1000))
			}
			c.submit(fmt.Sprint("user", class%3), &rpc.JobSpec{Partitions: []string{partition}, Resources: r, Nice: random.Int32N(3)}, false)
			c.now += int64(time.Millisecond)
		}
		if class < 2 {
			c.settle()
		}
	}
	return c
}
