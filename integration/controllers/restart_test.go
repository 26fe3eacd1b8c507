package controllers

import (
	"slices"
	"testing"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

func TestAllControllersRestart(t *testing.T) {
	t.Parallel()
	t.Run("from the log", func(t *testing.T) {
		t.Parallel()
		restartAllControllers(t, nil, func(c *rpc.Controller) bool { return c.SnapshotIndex == 0 })
	})
	t.Run("from a snapshot", func(t *testing.T) {
		t.Parallel()
		eager := []string{"QUORATE_SNAPSHOT_ENTRIES=1", "QUORATE_TRAILING_ENTRIES=1", "QUORATE_SNAPSHOT_INTERVAL=50ms"}
		restartAllControllers(t, eager, func(c *rpc.Controller) bool { return c.SnapshotIndex >= c.AppliedIndex })
	})
}

// restartAllControllers fills a queue, and kills the controllers once each of them is ready.
func restartAllControllers(t *testing.T, env []string, ready func(*rpc.Controller) bool) {
	c := harness.Start(t, harness.Options{Controllers: 3, CPUs: 2, Env: env, Config: "name: kept"})
	ender := c.Submit("-J", "ender", "--wrap", harness.Gate("ender")+"; exit 3")
	stayer := c.Submit("-J", "stayer", "--wrap", harness.Gate("stayer"))
	pid := c.AwaitGate("ender")
	c.AwaitGate("stayer")
	c.Submit("-J", "held", "--hold", "--array", "1-1000:3%2", "--time", "5", "--wrap", "true")
	wide := c.Submit("-J", "wide", "-c", "2", "--export", "ALL,WORD=remembered", "--wrap", "echo $WORD > wide")
	queue := func() string {
		return c.Run("squeue", "--noheader", "--sort", "i", "--name", "stayer,held,wide", "-o", "%i %j %T %N %C %l %V %u")
	}
	before := queue()
	c.AwaitControllers()
	harness.Await(t, "the controllers' storage", func() bool {
		return !slices.ContainsFunc(c.Status().Controllers, func(c *rpc.Controller) bool { return !c.Reachable || !ready(c) })
	})

	for _, name := range harness.ThreeControllers {
		c.Dev("kill", name)
	}
	c.Open("ender")
	harness.Await(t, "a job to exit", func() bool { return !harness.Running(pid) })
	for _, name := range harness.ThreeControllers {
		c.Dev("start", name)
	}

	if job := c.AwaitOneRun(ender, "FAILED"); job.Attempts[0].ExitCode != 3 {
		t.Errorf("the exit status is %d", job.Attempts[0].ExitCode)
	}
	if after := queue(); after != before || before == "" {
		t.Errorf("the queue was\n%s\nand is\n%s", before, after)
	}
	c.Open("stayer")
	c.AwaitOneRun(stayer, "COMPLETED")
	c.AwaitOneRun(wide, "COMPLETED")
	if word, name, next := c.ReadFile("wide"), c.Status().Cluster, c.Submit("--wrap", "true"); word != "remembered" || name != "kept" || next <= wide {
		t.Errorf("the job's variable is %q, the cluster's name %q, and the next id %d", word, name, next)
	}
}

func TestJobsAndTheirExitStatusesOutliveTheAgent(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	during := c.Submit("--wrap", harness.Gate("during")+"; exit 5")
	after := c.Submit("--wrap", harness.Gate("after")+"; exit 6")
	pid := c.AwaitGate("during")
	c.AwaitGate("after")

	c.Dev("kill", "node1")
	c.Open("during")
	harness.Await(t, "a job to exit", func() bool { return !harness.Running(pid) })
	c.Dev("start", "node1")
	first := c.AwaitOneRun(during, "FAILED").Attempts[0].ExitCode
	c.Open("after")
	second := c.AwaitOneRun(after, "FAILED").Attempts[0].ExitCode
	if first != 5 || second != 6 {
		t.Errorf("the exit statuses are %d and %d", first, second)
	}
}

func TestADeadNodeTakesNoWorkAndItsJobFails(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 2, Config: "nodes: [{names: node2, weight: 9}]"})
	lost := c.Submit("--no-requeue", "-w", "node1", "--wrap", harness.Gate("lost"))
	pid := c.AwaitGate("lost")

	c.Dev("crash", "node1")
	harness.Await(t, "the job to die with its node", func() bool { return !harness.Running(pid) })
	harness.Await(t, "node1 to be missed", func() bool { return !c.Node("node1").Responding })
	harness.ExpectText(t, c.Run("quorate", "status"), "1 of 2 in service", "not responding: node1")
	harness.ExpectText(t, c.Run("sinfo", "--noheader", "--nodes", "node1", "-o", "%t"), "*")
	if job := c.AwaitState(c.Submit("--wrap", "true"), "COMPLETED"); job.Nodes != "node2" {
		t.Errorf("a new job ran on %s", job.Nodes)
	}

	c.Dev("start", "node1")
	c.AwaitOneRun(lost, "NODE_FAIL")
	c.AwaitState(c.Submit("-w", "node1", "--wrap", "true"), "COMPLETED")
}

// A frozen agent keeps its connection, so only gossip can tell that it is gone.
func TestGossipFindsAFrozenNode(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	c.Dev("kill", "node1", "--signal", "STOP")
	harness.Await(t, "node1 to be missed", func() bool { return !c.Node("node1").Responding })
	id := c.Submit("--wrap", "true")
	c.AwaitState(id, "PENDING")
	c.Dev("kill", "node1", "--signal", "CONT")
	c.AwaitOneRun(id, "COMPLETED")
}
