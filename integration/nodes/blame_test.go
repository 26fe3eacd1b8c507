package nodes

import (
	"fmt"
	"testing"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

func awaitHeld(t *testing.T, c *harness.Cluster, id uint64) (job *rpc.Job) {
	t.Helper()
	harness.Await(t, fmt.Sprint("the hold of job ", id), func() bool {
		job = c.Job(id)
		return job.Reason == rpc.JobReason_JOB_REASON_JOB_HOLD_MAX_REQUEUE
	})
	return job
}

func awaitDrain(t *testing.T, c *harness.Cluster, node string) string {
	t.Helper()
	harness.Await(t, "the drain of "+node, func() bool { return c.Node(node).Drain != nil })
	return c.Node(node).Drain.Reason
}

// The case comes from report 520 in the tracker of ROCm/spur.
func TestANodeThatFailsEveryLaunchIsDrainedAndNoJobPays(t *testing.T) {
	t.Parallel()
	prolog := harness.WriteScript(t, `[ "$SLURMD_NODENAME" != node1 ] || { echo scratch is not mounted; exit 1; }`)
	c := harness.Start(t, harness.Options{Nodes: 2, Config: "{nodes: [{names: node2, weight: 10}], prolog: " + prolog + "}"})
	var ids []uint64
	for range 20 {
		ids = append(ids, c.Submit("-o", "/dev/null", "--wrap", "true"))
	}
	for _, id := range ids {
		c.AwaitState(id, "COMPLETED")
	}
	// A fast cluster may finish them all during the node's first back-off, which is no evidence yet.
	harness.Await(t, "the drain", func() bool {
		c.Run("sbatch", "--wait", "-o", "/dev/null", "--wrap", "true")
		return c.Node("node1").Drain != nil
	})
	harness.ExpectText(t, c.Node("node1").Drain.Reason, "launched elsewhere", "scratch is not mounted")
	if drain := c.Node("node2").Drain; drain != nil {
		t.Errorf("the good node is drained: %v", drain)
	}
}

// The case comes from report 243 in the tracker of ROCm/spur.
func TestAJobWhosePrologFailsEverywhereIsHeldAndDrainsNothing(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 10, CPUs: 1, Config: "prolog: " + harness.WriteScript(t, `[ "$SLURM_JOB_ID" != 1 ]`)})
	id := c.Submit("--wrap", "echo ran > ran")
	c.Run("sbatch", "--wait", "-a", "1-20", "-o", "/dev/null", "--wrap", "true")
	if job := awaitHeld(t, c, id); harness.RequeueCounts(job) != "launch_failure=6" || c.ReadFile("ran") != "" {
		t.Errorf("the job is %v", job)
	}
	c.Run("sbatch", "--wait", "-N", "10", "--wrap", "true")
	if drained := c.Run("sinfo", "-h", "-R"); drained != "" {
		t.Errorf("drained: %s", drained)
	}
}

func TestAPrologThatHangsOrIsMissingSaysSo(t *testing.T) {
	t.Parallel()
	for prolog, said := range map[string]string{"/no/such/prolog": "is missing", harness.WriteScript(t, "echo waiting; sleep 600"): "waiting"} {
		c := harness.Start(t, harness.Options{Config: "{prolog_timeout: 1s, requeue: {launch_failure: 0}, prolog: " + prolog + "}"})
		harness.ExpectText(t, awaitHeld(t, c, c.Submit("--wrap", "true")).Attempts[0].Detail, "prolog", said)
	}
}

func TestAFailedHealthCheckDrainsItsNode(t *testing.T) {
	t.Parallel()
	check := harness.WriteScript(t, `[ "$SLURMD_NODENAME" != node2 ] || { echo fan 3 has stopped; exit 1; }`)
	c := harness.Start(t, harness.Options{Nodes: 2})
	c.Run("quorate", "config", "apply", c.WriteFile("cluster.yaml", "{health_check_interval: 1s, health_check: "+check+"}"))
	harness.ExpectText(t, awaitDrain(t, c, "node2"), "fan 3 has stopped")
	if drain := c.Node("node1").Drain; drain != nil {
		t.Errorf("the healthy node is drained: %v", drain)
	}
}

// The second half of toil 5452. The first takes several users, and so root.
func TestOneUsersFailingScriptDrainsNothing(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 4, CPUs: 2})
	if result := c.Try("sbatch", "--wait", "-a", "1-100", "-o", "/dev/null", "--wrap", "exit 1"); result.Code != 1 {
		t.Fatalf("sbatch gave %v", result)
	}
	if drained := c.Run("sinfo", "-h", "-R"); drained != "" {
		t.Errorf("drained: %s", drained)
	}
}
