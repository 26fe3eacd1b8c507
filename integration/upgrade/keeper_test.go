//go:build upgrade

package upgrade

import (
	"path/filepath"
	"syscall"
	"testing"

	"github.com/quorate/quorate/agent"
	"github.com/quorate/quorate/integration/harness"
)

// The last release's keeper stays with its jobs, and takes a shorter lease even if that has run out.
func TestLoweringNodeTimeoutSparesTheJobsOfAnOldKeeper(t *testing.T) {
	c := harness.Start(t, harness.Options{Nodes: 2, CPUs: 2, Quorate: filepath.Join(buildOld(t), "quorate")})
	harness.Await(t, "node1 to have a witness", func() bool { return len(c.Node("node1").GetWitnesses()) == 1 })
	jobs := map[string]uint64{}
	for _, option := range []string{"requeue", "no-requeue"} {
		jobs[option] = c.Submit("--"+option, "-w", "node1", "--wrap", harness.Gate(option))
		c.AwaitGate(option)
	}
	slow, err := agent.KeeperPIDs(filepath.Join(c.Dir, "node1"))
	if err != nil {
		t.Fatal(err)
	}
	install(t, c, filepath.Dir(harness.Quorate(t)))
	c.Run("quorate", "upgrade")

	c.Run("sbatch", "--wait", "-w", "node2", "--wrap", "sleep 4") // until the keeper's last request is older than the new lease
	if err := syscall.Kill(slow[0], syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	c.Run("quorate", "config", "apply", c.WriteFile("shorter.yaml", "node_timeout: 3s"))
	c.Run("sbatch", "--wait", "-w", "node2", "--wrap", "true")
	if err := syscall.Kill(slow[0], syscall.SIGCONT); err != nil {
		t.Fatal(err)
	}
	c.Run("sbatch", "--wait", "-w", "node2", "--wrap", "sleep 1")
	for option, id := range jobs {
		c.Open(option)
		if attempts := c.AwaitState(id, "COMPLETED").GetAttempts(); len(attempts) != 1 {
			t.Errorf("the job with --%s has the attempts %v", option, attempts)
		}
	}
}
