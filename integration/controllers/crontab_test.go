package controllers

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

// setCrontab installs a table of one entry, which runs in the cluster's working directory.
func setCrontab(c *harness.Cluster, schedule, script string) {
	file := c.WriteFile("entry.sh", script)
	c.Run("scrontab", c.WriteFile("table", fmt.Sprintf("#SCRON --chdir=%s\n%s sh %s\n", filepath.Dir(file), schedule, file)))
}

// awaitRuns waits until the entry has had so many jobs, and returns them.
func awaitRuns(t *testing.T, c *harness.Cluster, count int) (jobs []*rpc.Job) {
	t.Helper()
	harness.Await(t, fmt.Sprint("run ", count), func() bool {
		jobs = c.Jobs()
		return len(jobs) >= count
	})
	return jobs
}

// The run is moved forward, so that the test need not wait for a minute to begin.
func TestACrontabEntryFiresOnceThroughALeadersKill(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: 3, Nodes: 1})
	setCrontab(c, "0 0 29 2 *", "echo ran >> runs; "+harness.Gate("run"))
	first := c.Jobs()[0]
	c.Run("scontrol", "update", fmt.Sprint("JobId=", first.Id), "StartTime=now")
	c.AwaitGate("run")

	c.Dev("kill", "leader")
	c.Open("run")
	c.AwaitOneRun(first.Id, "COMPLETED")
	jobs := awaitRuns(t, c, 2)
	if next := jobs[1]; len(jobs) != 2 || next.State.Name() != "PENDING" || !next.Spec.BeginTime.AsTime().Equal(first.Spec.BeginTime.AsTime()) {
		t.Errorf("the entry has the jobs %v", jobs)
	}
	if runs := c.ReadFile("runs"); runs != "ran" {
		t.Errorf("it wrote %q", runs)
	}
}
