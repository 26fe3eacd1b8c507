package sched

import (
	"slices"
	"testing"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// submitSmall queues jobs of one CPU, and returns the last.
func (c *cluster) submitSmall(user string, jobs int) (id uint64) {
	for range jobs {
		var failure *rpc.Failure
		if id, failure = c.submit(user, &rpc.JobSpec{Resources: &rpc.Resources{Tasks: 1}}, false); failure != nil {
			c.t.Fatalf("%s", failure.Message)
		}
	}
	return id
}

func TestAJobStaysPendingUntilItsPrologCanRun(t *testing.T) {
	c := newCluster(t)
	c.configure("controller_prolog: /before")
	c.join("n1", &rpc.Hardware{Cpus: fsm.MostHooksOfOneUser + 2, MemoryMb: 1 << 20})
	last := c.submitSmall("ann", fsm.MostHooksOfOneUser+1)
	c.now++
	beside, behind := c.submitSmall("bob", 1), c.submitSmall("bob", 1)
	c.settle()
	runs := func(id uint64) bool { return c.state.Job(id).Run != nil }
	if !runs(last-1) || runs(last) || !runs(beside) || runs(behind) {
		t.Fatalf("these run: %v, %v, %v, %v", runs(last-1), runs(last), runs(beside), runs(behind))
	}
	why := NewForecast(c.state, c.now).ExplainJob(c.state.Job(last))
	if why.Reason != rpc.JobReason_JOB_REASON_PROLOG || !slices.Equal(why.Sentences, []string{explainDeferral()}) {
		t.Errorf("it waits for %v", why)
	}

	if node := NewForecast(c.state, c.now).ExplainNode("n1"); node.ReservedFor != last {
		t.Errorf("of the node it says %v", node)
	}

	report := &fsm.HookReport{Id: c.state.Job(1).AttemptID()}
	c.apply(&fsm.Command{Op: &fsm.Command_ReportHooks{ReportHooks: &fsm.ReportHooks{Reports: []*fsm.HookReport{report}}}})
	c.settle()
	if !runs(last) {
		t.Error("it does not start once a prolog has ended")
	}
}

func TestAPassDefersOnlySoManyStarts(t *testing.T) {
	c := newCluster(t)
	c.configure("controller_prolog: /before")
	const booked = fsm.MostHooksOfOneUser + mostDeferred
	c.join("n1", &rpc.Hardware{Cpus: booked + 1, MemoryMb: 1 << 24})
	last := c.submitSmall("ann", booked+1)
	c.now++
	other := c.submitSmall("bob", 1)
	c.settle()
	why := NewForecast(c.state, c.now).ExplainJob(c.state.Job(last))
	if c.state.Job(other).Run == nil || why.Reason != rpc.JobReason_JOB_REASON_PROLOG {
		t.Errorf("the other user's job is %v, and the last waits for %v", c.state.Job(other).State, why)
	}
}

func TestAnEpilogThatTheDocumentHasDroppedHoldsNoNode(t *testing.T) {
	c := newCluster(t)
	c.configure("controller_epilog: /after")
	c.join("n1", &rpc.Hardware{Cpus: 1, MemoryMb: 1024})
	first := c.submitSmall("ann", 1)
	c.settle()
	report := &peer.Report{Id: c.state.Job(first).AttemptID(), Phase: peer.Phase_PHASE_ENDED, Ending: peer.Ending_ENDING_EXITED, Ran: true}
	c.apply(&fsm.Command{Op: &fsm.Command_ReportAttempts{ReportAttempts: &fsm.ReportAttempts{Node: "n1", Reports: []*peer.Report{report}}}})
	c.configure("")
	second := c.submitSmall("ann", 1)
	c.settle()
	if !c.state.Job(first).AwaitsEpilog() || c.state.Job(second).Run == nil {
		t.Errorf("the jobs are %v and %v", c.state.Job(first).State, c.state.Job(second).State)
	}
}
