package sched

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// beginPower does what the leader would, with programs that end at once. They succeed unless a failure is given.
func (c *cluster) beginPower(failure string) *fsm.BeginPower {
	begin := &fsm.BeginPower{Suspend: NodesToSuspend(c.state, c.now), Resume: NodesToResume(c.state)}
	for node := range c.state.Nodes() {
		if node.State().Has(fsm.NodePoweringUp) && fsm.Nanos(node.Power.Deadline) <= c.now {
			begin.Suspend = append(begin.Suspend, node.Name)
		}
	}
	c.apply(&fsm.Command{Op: &fsm.Command_BeginPower{BeginPower: begin}})
	end := &fsm.EndPower{Nodes: slices.Concat(begin.Suspend, begin.Resume), Failure: failure}
	for _, name := range end.Nodes {
		run := c.state.Node(name).Power.Run
		if run == 0 {
			c.t.Fatalf("the state machine passed over %s in %v", name, begin)
		}
		end.Runs = append(end.Runs, run)
	}
	c.apply(&fsm.Command{Op: &fsm.Command_SetResponding{SetResponding: &fsm.SetResponding{Nodes: begin.Suspend}}})
	c.apply(&fsm.Command{Op: &fsm.Command_EndPower{EndPower: end}})
	return begin
}

func (s *scenario) runPower(failure string) {
	begin := s.beginPower(failure)
	if len(begin.Suspend) > 0 {
		s.say("%s suspend %s", clock(s.now), hostlist.Compress(begin.Suspend))
	}
	if len(begin.Resume) > 0 {
		s.say("%s resume %s", clock(s.now), hostlist.Compress(begin.Resume))
	}
}

// TestEveryJobRunsOnceOnNodesThatSleep lets nodes come early, late or never. The state machine must take every decision, the
// scheduler must come to rest, and in the end every job must have run and every node sleep.
func TestEveryJobRunsOnceOnNodesThatSleep(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		draw := func(least, most int) int { return rapid.IntRange(least, most).Draw(t, "") }
		c := newCluster(t)
		c.configure(fmt.Sprintf(`{min_job_age: 1000h, nodes: [{names: "c[1-3]", cpus: 4, memory: 4G}],
			partitions: [{name: low, preempt: requeue}, {name: high, tier: 2}],
			power: {nodes: "c[1-5]", idle_time: 3m, resume_timeout: 2m, suspend_timeout: %ds, suspend_program: /down, resume_program: /up}}`, draw(1, 100)))
		hardware := &rpc.Hardware{Cpus: 4, MemoryMb: 4096}
		c.join("n1", hardware)
		var jobs []uint64
		for minute := range 400 {
			if calm := minute >= 20; !calm && draw(0, 1) == 0 {
				resources := &rpc.Resources{Tasks: uint32(draw(1, 14)), Exclusive: draw(0, 3) == 0, TimeLimit: fsm.Duration(int64(draw(1, 5)) * int64(time.Minute))}
				id, failure := c.submit("alice", &rpc.JobSpec{Resources: resources, Partitions: []string{[]string{"low", "high"}[draw(0, 1)]}}, false)
				if failure != nil {
					t.Fatalf("%s", failure.Message)
				}
				jobs = append(jobs, id)
			} else if pending, running := c.state.JobCounts(); calm && pending+running == 0 && !slices.ContainsFunc(c.expand("c[1-5]"), func(name string) bool {
				return !c.state.Node(name).State().Has(fsm.NodePoweredDown)
			}) {
				for _, id := range jobs {
					for _, attempt := range c.state.Job(id).Attempts {
						if attempt.Cause != rpc.RequeueCause_REQUEUE_CAUSE_UNSPECIFIED && attempt.Cause != rpc.RequeueCause_REQUEUE_CAUSE_PREEMPTION {
							t.Fatalf("job %d was requeued: %v", id, attempt)
						}
					}
				}
				return
			}
			c.settle()
			c.beginPower("")
			for _, job := range c.pending() {
				if len(NewForecast(c.state, c.now).ExplainJob(job).Sentences) == 0 {
					t.Fatalf("job %d cannot say why it waits", job.Id)
				}
			}
			c.now += int64(time.Minute)
			c.tick()
			for _, node := range slices.Collect(c.state.Nodes()) {
				switch state := node.State(); {
				case state.Has(fsm.NodePoweringUp) && (minute >= 20 || draw(0, 1) == 0):
					c.join(node.Name, hardware)
				case state.Has(fsm.NodeDown) && minute >= 20:
					c.update(node.Name, rpc.NodeAction_NODE_ACTION_RESUME, "")
				}
			}
			for _, running := range c.running() {
				if running.End <= c.now || running.Job.Run.Stop != nil {
					c.end(running.Job, peer.Ending_ENDING_EXITED)
				}
			}
		}
		t.Fatalf("%d jobs still wait, or some node is still awake", len(c.pending()))
	})
}
