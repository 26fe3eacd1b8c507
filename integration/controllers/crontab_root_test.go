//go:build root

package controllers

import (
	"fmt"
	"testing"
	"time"

	"github.com/quorate/quorate/integration/harness"
)

// It needs no root, but waits for a minute to begin, which make test cannot afford.
func TestRootALeaderThatDiesAsAnEntryComesDueLosesAndRepeatsNoRun(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: 3, Nodes: 1})
	setCrontab(c, "* * * * *", "echo $SLURM_JOB_ID >> runs")
	first := c.Jobs()[0]
	due := first.Spec.BeginTime.AsTime()
	<-time.After(time.Until(due) - 100*time.Millisecond)
	c.Dev("kill", "leader")

	ran := c.AwaitOneRun(first.Id, "COMPLETED")
	next := awaitRuns(t, c, 2)[1].Spec.BeginTime.AsTime()
	if ran.StartTime.AsTime().Before(due) || !next.After(ran.EndTime.AsTime()) || next.Second() != 0 {
		t.Errorf("the run for %s lasted from %s to %s, and the next is for %s", due, ran.StartTime.AsTime(), ran.EndTime.AsTime(), next)
	}
	if runs := c.ReadFile("runs"); time.Now().Before(next) && runs != fmt.Sprint(first.Id) {
		t.Errorf("these jobs ran: %q", runs)
	}
}
