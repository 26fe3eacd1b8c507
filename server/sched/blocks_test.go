package sched

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/testseed"
)

// TestBlocksHoldThroughPreemptionAndFailures covers what the twin does not know: preemption, spares, ranges of nodes and
// jobs that resume. No running job ever breaks its terms, and every job runs in the end.
func TestBlocksHoldThroughPreemptionAndFailures(t *testing.T) {
	testseed.Rapid(t)
	const racks, rackSize = 3, 4
	hardware := &rpc.Hardware{Cpus: 2, MemoryMb: 4000}
	var preemptions, resumed int
	rapid.Check(t, func(t *rapid.T) {
		s := &scenario{cluster: newCluster(t)}
		spares := oneOf(t, "spares", 0, 1, 2)
		s.configure(fmt.Sprintf(`partitions: [{name: low, preempt: requeue}, {name: high, tier: 2, spares: %d}]
requeue: {node_failure: unlimited, auto_resume: unlimited, preemption: unlimited}
topology: {blocks: [{name: a, nodes: "n[0-3]"}, {name: b, nodes: "n[4-7]"}, {name: c, nodes: "n[8-11]"}]}`, spares))
		s.join("n[0-11]", hardware)
		settle := func() {
			for schedule := s.plan().Schedule; schedule != nil; schedule = s.plan().Schedule {
				preemptions += len(schedule.Preemptions)
				checkBlocks(t, s.state, racks, rackSize)
			}
		}
		for range 30 {
			s.now += int64(time.Second)
			switch running := s.running(); oneOf(t, "event", "submit", "submit", "end", "fail") {
			case "submit":
				r := minutes(oneOf(t, "minutes", 10, 60))
				r.SegmentNodes, r.ExclusiveBlocks = oneOf[uint32](t, "segment", 0, 0, 1, 2, 3), oneOf(t, "whole blocks", false, false, true)
				r.MinNodes, r.Exclusive = max(1, r.SegmentNodes)*rapid.Uint32Range(1, 3).Draw(t, "segments"), rapid.Bool().Draw(t, "whole nodes")
				r.MaxNodes = r.MinNodes + oneOf[uint32](t, "range", 0, 0, 4)
				spec := &rpc.JobSpec{Resources: r, Partitions: []string{oneOf(t, "partition", "low", "high")}, AutoResume: rapid.Bool().Draw(t, "resumes")}
				closesEveryRack := r.ExclusiveBlocks && r.MinNodes > (racks-1)*(rackSize-rackSize%max(1, r.SegmentNodes))
				if _, failure := s.submit("alice", spec, false); (failure != nil) != (closesEveryRack && spares > 0 && spec.Partitions[0] == "high") {
					t.Fatalf("the submission of {%v} gives: %v", r, failure)
				}
			case "end":
				if len(running) > 0 {
					s.end(oneOf(t, "job", running...).Job, peer.Ending_ENDING_EXITED)
				}
			case "fail":
				node := twinName(rapid.IntRange(0, racks*rackSize-1).Draw(t, "node"))
				s.powerOff(node)
				settle()
				for _, run := range s.running() {
					if run.Job.Run.Stop != nil {
						s.confirmEnd(run.Job)
					}
				}
				waiting := slices.Collect(s.state.Keeping())
				settle()
				for _, job := range waiting {
					if s.state.Job(job.Id).Run != nil {
						resumed++
					}
				}
				s.update(node, rpc.NodeAction_NODE_ACTION_RESUME, "")
				s.join(node, hardware)
			}
			settle()
		}
		for range 1000 {
			if running := s.running(); len(running) > 0 {
				s.end(running[0].Job, peer.Ending_ENDING_EXITED)
			} else if len(s.pending()) > 0 {
				s.now += int64(time.Hour)
				s.tick()
			} else {
				return
			}
			settle()
		}
		t.Fatalf("job %d waits in an empty cluster: %q", s.pending()[0].Id, NewForecast(s.state, s.now).ExplainJob(s.pending()[0]).Sentences)
	})
	if preemptions == 0 || resumed == 0 {
		t.Errorf("%d jobs preempted others, and %d resumed", preemptions, resumed)
	}
}

// checkBlocks holds the running jobs to their terms, in racks of equal size that have the nodes in order.
func checkBlocks(t failer, state *fsm.State, racks, rackSize int) {
	jobsIn := make([][]*fsm.Job, racks)
	for run := range state.Running() {
		r, allocations := run.Job.Shape.Resources, run.Job.LastAttempt().Allocations
		nodesIn := map[int]int{}
		for _, allocation := range allocations {
			rack := state.Layout().Machine(allocation.Node).Index / rackSize
			nodesIn[rack]++
			if state.Assignment(allocation.Node, run.Job.Id) != nil && !slices.Contains(jobsIn[rack], run.Job) {
				jobsIn[rack] = append(jobsIn[rack], run.Job)
			}
		}
		for _, nodes := range nodesIn {
			if r.SegmentNodes > 0 && nodes%int(r.SegmentNodes) != 0 || r.SegmentNodes == 0 && (len(nodesIn)-1)*rackSize >= len(allocations) {
				t.Fatalf("job %d asked for {%v}, and runs on %s", run.Job.Id, r, fsm.NodeList(allocations))
			}
		}
	}
	for rack, jobs := range jobsIn {
		if len(jobs) > 1 && slices.ContainsFunc(jobs, func(job *fsm.Job) bool { return job.Shape.Resources.ExclusiveBlocks }) {
			t.Fatalf("%s share rack %d, which one should have to itself", jobList(jobs), rack)
		}
	}
}

// waitingForOneBlock has blocks of 18 nodes whose jobs all end at different times. The first node is free soonest, and the
// rest of its block last.
func waitingForOneBlock(t failer, nodes int) *cluster {
	c := newCluster(t)
	c.configure(racksOf18(nodes) + "partitions: [{name: gpu, exclusive: true}]")
	c.join(fmt.Sprintf("node[1-%d]", nodes), &rpc.Hardware{Cpus: 1, MemoryMb: 1000})
	run := func(length int, list string) {
		r := minutes(length)
		r.RequiredNodes = list
		c.mustSubmit("resident", r)
	}
	run(1, "node1")
	run(nodes+1, "node[2-18]")
	for node := 19; node <= nodes; node++ {
		run(node, fmt.Sprint("node", node))
	}
	c.settle()
	return c
}

func racksOf18(nodes int) string {
	document := "topology:\n  blocks:\n"
	for first := 1; first < nodes; first += 18 {
		document += fmt.Sprintf("    - {name: rack%d, nodes: 'node[%d-%d]'}\n", first, first, first+17)
	}
	return document
}

// jobsNamingFirstNode each need more of the first block than its first node.
var jobsNamingFirstNode = map[string]*rpc.Resources{
	"segment":    {MinNodes: 2, SegmentNodes: 2, RequiredNodes: "node1"},
	"two blocks": {MinNodes: 36, RequiredNodes: "node1"},
}

// TestReservedStartLooksAtEachNodeFewTimes is for jobs that other blocks would hold long before that of a node which they name.
func TestReservedStartLooksAtEachNodeFewTimes(t *testing.T) {
	const nodes = 360
	busy := waitingForOneBlock(t, nodes)
	for name, r := range jobsNamingFirstNode {
		c := busy.fork()
		c.mustSubmit("alice", r)
		p := NewForecast(c.state, c.now).lock()
		if len(p.booked.all) != 1 || p.booked.all[0].start != c.now+(nodes+1)*int64(time.Minute) {
			t.Errorf("%s: the job has no reserved start at the end of its block's last job", name)
		}
		if p.looks > 10*nodes {
			t.Errorf("%s: the pass took %d looks at %d nodes", name, p.looks, nodes)
		}
	}
}
