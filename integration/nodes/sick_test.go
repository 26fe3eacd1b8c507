package nodes

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

func TestAHealthCheckMakesRunningJobsLeave(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 3})
	check := harness.WriteScript(t, fmt.Sprintf(`cd '%s'
[ "$SLURMD_NODENAME" = node2 ] || exit 0
[ -e status ] || { echo passed >>passes; exit 0; }
echo 'GPU 3 has fallen off the bus'; exit "$(cat status)"`, c.Work))
	c.Run("quorate", "config", "apply", c.WriteFile("cluster.yaml", "{health_check_interval: 1s, health_check: "+check+"}"))
	id := c.Submit("-N2", "--auto-resume", "--wrap", "srun sh -c '"+harness.Gate("task${SLURM_RESTART_COUNT:-0}.$SLURM_PROCID")+"'")
	task := c.AwaitGate("task0.1")

	// Any other status only drains, and a node that is drained already can still evict.
	c.WriteFile("status", "1")
	harness.Await(t, "node2 to be drained", func() bool { return c.Node("node2").GetDrain() != nil })
	if job := c.Job(id); job.GetState().Name() != "RUNNING" || !harness.Running(task) {
		t.Fatalf("a plain drain has disturbed the job: %v", job)
	}
	c.WriteFile("status", "86")
	c.Open("task1.0")
	c.Open("task1.1")
	job := c.AwaitState(id, "COMPLETED")
	if first := job.GetAttempts()[0]; first.GetFailedNode() != "node2" || job.GetNodes() != "node[1,3]" || harness.Running(task) {
		t.Errorf("its attempts are %v", job.GetAttempts())
	}
	harness.ExpectText(t, job.GetAttempts()[0].GetDetail(), "GPU 3 has fallen off the bus")

	passes := func() int { return strings.Count(c.ReadFile("passes"), "passed") }
	before := passes()
	if err := os.Remove(filepath.Join(c.Work, "status")); err != nil {
		t.Fatal(err)
	}
	harness.Await(t, "two checks to pass", func() bool { return passes() >= before+2 })
	c.Run("scontrol", "update", "NodeName=node2", "State=RESUME")
	later := c.Submit("--mem=256M", "-w", "node2", "--wrap", harness.Gate("later"))
	c.AwaitGate("later")
	c.Dev("kill", "ctl1")
	c.Dev("start", "ctl1")
	c.Run("sbatch", "--wait", "--mem=256M", "-w", "node2", "--wrap", "true")
	c.Open("later")
	c.AwaitOneRun(later, "COMPLETED")
}
