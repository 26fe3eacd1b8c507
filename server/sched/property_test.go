package sched

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/testseed"
)

// TestAgainstTwin puts random jobs through small random clusters, and holds every pass to the twin.
// For other cases than the usual ones, set TEST_SEED and give -rapid.checks.
func TestAgainstTwin(t *testing.T) { againstTwin(t, false, nil) }

// TestBlocksAgainstTwin does the same with blocks, segments and jobs that take whole blocks.
func TestBlocksAgainstTwin(t *testing.T) {
	if seen := againstTwin(t, true, nil); min(seen.severalBlocks, seen.severalSegments, seen.wholeBlocks, seen.severalRequired) == 0 {
		t.Error("some kind of job was never placed")
	}
}

// TestSharingAgainstTwin does the same with jobs that keep other users off their nodes, beside reservations of cores.
func TestSharingAgainstTwin(t *testing.T) {
	againstTwin(t, false, func(r *trial) {
		r.exclusiveUsers = true
		for i := range 3 {
			node, from := int32(r.someNode()), r.now+oneOf[int64](r.t, "start", 0, 10, 45)*int64(time.Minute)
			to, hardware := from+oneOf[int64](r.t, "length", 20, 90)*int64(time.Minute), r.twin.nodes[node]
			reservation := &rpc.Reservation{
				Name: fmt.Sprint("r", i), Users: []string{"carol"}, StartTime: fsm.Timestamp(from), EndTime: fsm.Timestamp(to),
				Nodes: twinName(int(node)), Cpus: []*rpc.ReservedCpus{{Nodes: twinName(int(node)), Cpus: 1}},
			}
			if r.attempt(&fsm.Command{Op: &fsm.Command_PutReservation{PutReservation: &fsm.PutReservation{Reservation: reservation}}}).Failure == nil {
				core := holding{node: node, Vector: resource.Vector{CPUs: 1, MemoryMB: int64(hardware.MemoryMb) / int64(hardware.Cpus)}}
				r.reserved = append(r.reserved, occupancy{&fsm.Job{Shape: fsm.ShapeOf(&rpc.JobSpec{Resources: new(rpc.Resources)})}, from, to, []holding{core}})
			}
		}
	})
}

func againstTwin(t *testing.T, withBlocks bool, prepare func(*trial)) (seen coverage) {
	testseed.Rapid(t)
	rapid.Check(t, func(t *rapid.T) {
		r := newTrial(t, &seen, withBlocks)
		if prepare != nil {
			prepare(r)
		}
		for range r.events {
			r.happen()
			for r.checkPass() {
			}
			r.checkRest()
		}
	})
	t.Logf("%+v", seen)
	if min(seen.reserved, seen.backfilled, seen.waiting, seen.alternatives, seen.openings, seen.promises) == 0 {
		t.Error("some property was never put to the test")
	}
	return seen
}

// coverage counts the cases that the properties had to hold for.
type coverage struct {
	reserved, backfilled, waiting, alternatives, openings, promises int
	severalBlocks, severalSegments, wholeBlocks, severalRequired    int
	matching, counted, contiguous, listedCounts, overcommitted      int
}

func (c *coverage) count(b *booking) {
	terms := cmp.Or(b.demand.terms, new(setTerms))
	for counter, applies := range map[*int]bool{
		&c.matching: len(terms.options) > 1, &c.counted: terms.counts != nil, &c.contiguous: terms.contiguous && len(b.holdings) > 1,
		&c.listedCounts: len(terms.nodeCounts) > 1, &c.overcommitted: int64(b.holdings[0].tasks) > b.holdings[0].CPUs,
		&c.severalBlocks: b.demand.blockLimit.blocks > 1, &c.wholeBlocks: b.demand.exclusiveBlocks,
		&c.severalSegments: b.demand.segment > 1 && int64(len(b.holdings)) > b.demand.segment,
		&c.severalRequired: b.demand.required > 1 && int64(len(b.holdings)) > b.demand.required,
	} {
		if applies {
			*counter++
		}
	}
}

// trial is one random cluster and its twin.
type trial struct {
	*cluster
	t    *rapid.T
	twin *twin
	seen *coverage

	events         int
	exclusiveUsers bool
	withTerms      bool
	reserved       []occupancy // by advance reservations

	inOrder  bool             // no job can get ahead of an earlier one
	promised map[uint64]int64 // the start that a job was given at the head of the queue
}

func oneOf[T any](t *rapid.T, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, label)
}

func (r *trial) rarely(label string) bool {
	return oneOf(r.t, label, false, false, false, false, false, true)
}

func (r *trial) someNode() int { return rapid.IntRange(0, len(r.twin.nodes)-1).Draw(r.t, "node") }

func newTrial(t *rapid.T, seen *coverage, withBlocks bool) *trial {
	size := rapid.IntRange(2, 6).Draw(t, "nodes")
	if withBlocks {
		size += 2
	}
	w := &twin{seats: 3, partitions: map[string]uint{"a": 1<<size - 1, "b": rapid.UintRange(1, 1<<size-1).Draw(t, "b")}}
	r := &trial{cluster: newCluster(t), t: t, twin: w, seen: seen, events: 25, promised: map[uint64]int64{}}

	wired := rapid.Bool().Draw(t, "wired")
	var entries []string
	for node := range size {
		n := twinNode{feature: oneOf(t, "feature", "x", "y"), Hardware: &rpc.Hardware{
			Cpus: oneOf[uint32](t, "cpus", 4, 2, 8), MemoryMb: oneOf[uint64](t, "memory", 8000, 4000),
			GpuTypes: oneOf(t, "gpus", nil, []string{"g", "g"}, []string{"g", "h", "h"}),
		}}
		if wired {
			n.leaf = rapid.IntRange(0, 3).Draw(t, "leaf")
			n.fabric = n.leaf / 3
		}
		w.nodes = append(w.nodes, n)
		entries = append(entries, fmt.Sprintf("{names: %s, features: %s, weight: %d}", twinName(node), n.feature, oneOf(t, "weight", 1, 2)))
	}
	tier, priority := oneOf(t, "tier", 1, 1, 2), oneOf(t, "priority", "fairshare: 0", "fairshare: 10000", "small_area: 10000")
	r.inOrder = tier == 1 && priority == "fairshare: 0"
	document := fmt.Sprintf("nodes: [%s]\npartitions: [{name: a}, {name: b, nodes: %q, tier: %d}]\nlicenses: [{name: l, count: %d}]\n"+
		"scheduler: {reservations: %d, backfill: %s}\npriority: {%s}\n", strings.Join(entries, ", "), w.list(w.partitions["b"]), tier, w.seats,
		oneOf(t, "reservations", 1, 2, 32), oneOf(t, "backfill", "shortest_first", "priority"), priority)
	var topology []string
	if wired {
		topology = append(topology, w.switchKey())
	}
	if withBlocks {
		w.blocks = drawBlocks(t, size)
		topology = append(topology, w.blockKeys())
	}
	document += "topology: {" + strings.Join(topology, ", ") + "}\n"
	t.Log(document)
	r.configure(document)
	for node, n := range w.nodes {
		r.join(twinName(node), n.Hardware)
	}
	return r
}

func (w *twin) switchKey() string {
	var switches []string
	var leaves [4]uint
	var below [2][]string
	for node, n := range w.nodes {
		if leaves[n.leaf] == 0 {
			below[n.fabric] = append(below[n.fabric], fmt.Sprint("s", n.leaf))
		}
		leaves[n.leaf] |= 1 << node
	}
	for leaf, set := range leaves {
		if set != 0 {
			switches = append(switches, fmt.Sprintf("{name: s%d, nodes: %q}", leaf, w.list(set)))
		}
	}
	for fabric, names := range below {
		if names != nil {
			switches = append(switches, fmt.Sprintf("{name: core%d, switches: %q}", fabric, strings.Join(names, ",")))
		}
	}
	return "switches: [" + strings.Join(switches, ", ") + "]"
}

func (r *trial) drawResources() *rpc.Resources {
	t := r.t
	res := &rpc.Resources{
		MinNodes: oneOf[uint32](t, "nodes", 0, 1, 2, 3), CpusPerTask: oneOf[uint32](t, "cpus", 1, 1, 2), Exclusive: r.rarely("exclusive"),
		Memory: &rpc.Resources_MemoryPerNodeMb{MemoryPerNodeMb: oneOf[uint64](t, "memory", 500, 3000, 6000)},
	}
	res.Tasks = max(res.MinNodes, oneOf[uint32](t, "tasks", 1, 2, 3, 4, 6, 10))
	if !res.Exclusive && r.rarely("memory per CPU") {
		res.Memory = &rpc.Resources_MemoryPerCpuMb{MemoryPerCpuMb: 1500}
	}
	if !r.rarely("no limit") {
		res.TimeLimit = fsm.Duration(oneOf[int64](t, "minutes", 10, 60, 5, 30, 200) * int64(time.Minute))
	}
	if r.rarely("GPUs") {
		res.GpusPerNode, res.GpuType = oneOf[uint32](t, "gpus", 1, 2), oneOf(t, "type", "", "g", "h")
	}
	if r.rarely("constraint") {
		res.Constraint = r.twin.nodes[r.someNode()].feature
	}
	if r.rarely("required") {
		res.RequiredNodes = twinName(r.someNode())
	}
	if r.rarely("excluded") {
		res.ExcludedNodes = twinName(r.someNode())
	}
	if r.rarely("switches") {
		res.MaxSwitches = oneOf[uint32](t, "switches", 1, 2)
	}
	if r.rarely("licence") {
		res.Licenses = []*rpc.License{{Name: "l", Count: 2}}
	}
	res.ExclusiveUser = r.exclusiveUsers && oneOf(t, "exclusive user", false, false, true)
	if r.twin.blocks.sets != nil {
		r.drawBlockTerms(res)
	}
	if r.withTerms {
		r.drawTerms(res)
	}
	return res
}

// happen makes one thing happen, or several at one time.
func (r *trial) happen() {
	switch running := r.running(); oneOf(r.t, "event", "submit", "submit", "submit", "submit", "wait", "wait", "end", "drain") {
	case "submit":
		r.submitSome()
	case "wait":
		r.now += oneOf[int64](r.t, "minutes", 1, 7) * int64(time.Minute)
		if len(running) > 0 && running[0].End != fsm.Never && (running[0].End < r.now || rapid.Bool().Draw(r.t, "until an end")) {
			r.now = running[0].End
		}
		for _, run := range running {
			if run.End <= r.now {
				r.end(run.Job, peer.Ending_ENDING_TIME_LIMIT)
			}
		}
		if r.state.UsageSampleDue() <= r.now {
			r.apply(&fsm.Command{Op: &fsm.Command_Tick{Tick: new(fsm.Tick)}})
		}
	case "end":
		if len(running) > 0 {
			r.end(running[rapid.IntRange(0, len(running)-1).Draw(r.t, "job")].Job, peer.Ending_ENDING_EXITED)
		}
	case "drain":
		node := r.someNode()
		if r.twin.drained != 0 {
			r.update(r.twin.list(r.twin.drained), rpc.NodeAction_NODE_ACTION_RESUME, "")
			r.twin.drained = 0
		} else {
			r.update(twinName(node), rpc.NodeAction_NODE_ACTION_DRAIN, "a test")
			r.twin.drained = 1 << node
		}
		clear(r.promised)
	}
}

// submitSome also checks that a job is refused just when the empty cluster could not run it.
func (r *trial) submitSome() {
	empty := *r.twin
	empty.drained = 0
	for range oneOf(r.t, "kinds", 1, 2) {
		res, partitions := r.drawResources(), oneOf(r.t, "partitions", []string{"a"}, []string{"a"}, []string{"b"}, []string{"b", "a"})
		possible := slices.ContainsFunc(partitions, func(partition string) bool { return empty.fits(res, partition, r.now) })
		for range oneOf(r.t, "copies", 1, 1, 3) {
			id, failure := r.submit(oneOf(r.t, "user", "alice", "bob"), &rpc.JobSpec{Resources: res, Partitions: slices.Clone(partitions)}, false)
			r.t.Logf("%s job %d in %v: %v", clock(r.now), id, partitions, res)
			if possible != (failure == nil) {
				r.t.Fatalf("the twin finds the job possible: %t, but its submission gave: %v", possible, failure)
			}
		}
	}
}

// occupancies returns what the running jobs hold, and then what a pass has booked, in its order. Only the
// order in which jobs without a limit are taken to end comes from the timeline.
func (r *trial) occupancies(p *pass) (running, booked []occupancy) {
	eras := map[uint64]int64{}
	for _, m := range slices.Concat(p.time.ends, p.time.planned) {
		if m.job != nil {
			eras[m.job.Id] = max(eras[m.job.Id], m.at)
		}
	}
	running = slices.DeleteFunc(slices.Clone(r.reserved), func(t occupancy) bool { return t.to <= r.now })
	endOf := func(job *fsm.Job, start int64) int64 {
		if limit := job.Shape.Resources.TimeLimit; limit != nil {
			return start + fsm.Span(limit)
		}
		return max(horizon, eras[job.Id])
	}
	for _, run := range r.running() {
		attempt := run.Job.LastAttempt()
		running = append(running, occupancy{run.Job, r.now, endOf(run.Job, fsm.Nanos(attempt.StartTime)), p.site.holdings(attempt.Allocations)})
	}
	for _, b := range p.booked.all {
		end := b.until
		if b.kind == starting || b.end < horizon {
			end = endOf(b.job, b.start)
		}
		booked = append(booked, occupancy{b.job, b.start, end, b.holdings})
	}
	return running, booked
}

// checkPass checks and applies one pass, and reports whether that started anything.
func (r *trial) checkPass() bool {
	p := NewForecast(r.state, r.now).lock()
	running, booked := r.occupancies(p)
	held := slices.Clone(running)
	var foreseen, started []string
	for i, b := range p.booked.all {
		res, partition := b.job.Shape.Resources, b.demand.partition.Name
		if !r.twin.serves(res, partition, b.holdings) {
			r.t.Fatalf("job %d gets %v, which is not what it asked for within its fabric and blocks", b.job.Id, b.holdings)
		}
		r.seen.count(b)
		if p.booked.jobs[b.job.Id].first == b {
			held = append(held, booked[i])
		}
		if b.kind == starting {
			foreseen = append(foreseen, fmt.Sprint(b.job.Id, b.holdings))
			continue
		}
		r.seen.reserved++
		if want := r.twin.with(slices.Concat(running, booked[:i])).forJob(b.job).earliest(res, partition, r.now); min(b.start, horizon) != want {
			r.t.Fatalf("job %d is to start at %s, and the twin says %s", b.job.Id, clock(b.start), clock(want))
		}
	}
	if r.twin.with(held).overcommitted(r.now) {
		r.t.Fatalf("something is given out twice, now or at a reserved start: %v", held)
	}

	decisions := r.plan()
	r.seen.backfilled += decisions.Backfilled
	for _, start := range decisions.Schedule.GetStarts() {
		started = append(started, fmt.Sprint(start.JobId, p.site.holdings(start.Allocations)))
	}
	r.t.Logf("%s starts: %v", clock(r.now), started)
	if !slices.Equal(foreseen, started) {
		r.t.Fatalf("the forecast starts %v", foreseen)
	}
	return decisions.Schedule != nil
}

// checkRest checks a cluster in which the scheduler starts nothing more.
func (r *trial) checkRest() {
	f, waiting := NewForecast(r.state, r.now), r.pending()
	running, booked := r.occupancies(f.lock())
	f.mu.Unlock()
	for _, job := range waiting {
		r.seen.waiting++
		others := slices.DeleteFunc(slices.Concat(running, booked), func(t occupancy) bool { return t.job == job })
		for _, partition := range job.Shape.Partitions {
			if r.twin.with(others).forJob(job).fits(job.Shape.Resources, partition, r.now) {
				r.t.Fatalf("job %d waits, but fits in %s without delaying a reserved start", job.Id, partition)
			}
		}
	}
	if len(waiting) > 0 {
		r.checkPromise(f, waiting[0])
		job := waiting[rapid.IntRange(0, len(waiting)-1).Draw(r.t, "asked about")]
		e := f.ExplainJob(job)
		for _, smaller := range e.Alternatives {
			r.seen.alternatives++
			r.expectStart(job.Owner.Name, e.Partition, smaller, e.Sentences)
		}
	}
	e := f.ExplainNode(twinName(r.someNode()))
	for _, o := range e.Openings {
		r.seen.openings++
		res := &rpc.Resources{
			RequiredNodes: e.Node, MinNodes: 1, CpusPerTask: o.Cpus, GpusPerNode: o.Gpus, TimeLimit: o.TimeLimit,
			Memory: &rpc.Resources_MemoryPerNodeMb{MemoryPerNodeMb: o.MemoryMb},
		}
		if o.NeedsTimeLimit {
			res.TimeLimit = cmp.Or(o.TimeLimit, fsm.Duration(int64(1000*time.Hour)))
		}
		r.expectStart("alice", o.Partition, res, e.Sentences)
	}
}

// checkPromise checks that, whatever is backfilled, the start of the first job in the queue never slips.
func (r *trial) checkPromise(f *Forecast, first *fsm.Job) {
	if !r.inOrder {
		return
	}
	start := cmp.Or(f.Outlook(first, false).Start, fsm.Never)
	if promised := r.promised[first.Id]; promised != 0 && promised != fsm.Never {
		r.seen.promises++
		if start > promised {
			r.t.Fatalf("job %d was to start by %s, and now at %s", first.Id, clock(promised), clock(start))
		}
	}
	r.promised[first.Id] = start
}

func (r *trial) expectStart(user, partition string, res *rpc.Resources, said []string) {
	c := r.fork()
	id, failure := c.submit(user, &rpc.JobSpec{Partitions: []string{partition}, Resources: res}, false)
	c.settle()
	if c.state.Job(id).GetState() != rpc.JobState_JOB_STATE_RUNNING {
		r.t.Fatalf("%v does not start in %s (%v), after:\n%s", res, partition, failure, strings.Join(said, "\n"))
	}
}
