package leases

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/quorate/quorate/agent"
	"github.com/quorate/quorate/integration/harness"
)

func restartWithNewBinary(t *testing.T, c *harness.Cluster, node string) {
	t.Helper()
	c.Dev("kill", node)
	binary := filepath.Join(c.Dir, "bin", "quorate")
	content, err := os.ReadFile(binary)
	syscall.ForkLock.RLock() // No other test's new child may hold the file open for writing.
	err = errors.Join(err, os.Remove(binary), os.WriteFile(binary, content, 0o755))
	syscall.ForkLock.RUnlock()
	if err != nil {
		t.Fatal(err)
	}
	c.Dev("start", node)
}

func TestNewBinaryGetsANewKeeperWhileTheOldOneDrains(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	old := c.Submit("--wrap", "echo $PPID >old; "+harness.Gate("job")+"; exit 7")
	c.AwaitGate("job")

	restartWithNewBinary(t, c, "node1")
	c.Run("sbatch", "--wait", "--wrap", "echo $PPID >new")
	if c.ReadFile("new") == c.ReadFile("old") {
		t.Error("the old keeper got a new job")
	}

	c.Open("job")
	if attempts := c.AwaitState(old, "FAILED").GetAttempts(); len(attempts) != 1 || attempts[0].GetExitCode() != 7 {
		t.Errorf("the old keeper's job has the attempts %v", attempts)
	}
	harness.Await(t, "the old keeper exits", func() bool {
		keepers, err := agent.KeeperPIDs(filepath.Join(c.Dir, "node1"))
		return err == nil && len(keepers) == 1 && !harness.Running(c.ReadFile("old"))
	})
}

// A lease that ended in the past would cost the requeueable job, and by way of the keeper's watchdog the other too.
func TestLoweringNodeTimeoutSparesTheJobsOfASlowKeeper(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 2, CPUs: 2})
	harness.Await(t, "node1 to have a witness", func() bool { return len(c.Node("node1").GetWitnesses()) == 1 })
	fenced := startLockedJob(t, c, "fenced", "-w", "node1")
	unfenced := startLockedJob(t, c, "unfenced", "--no-requeue", "-w", "node1")
	slow, err := agent.KeeperPIDs(filepath.Join(c.Dir, "node1"))
	if err != nil {
		t.Fatal(err)
	}
	restartWithNewBinary(t, c, "node1")
	c.Run("sbatch", "--wait", "-w", "node2", "--wrap", "sleep 4") // until the keepers' last requests are older than the new lease
	if err := syscall.Kill(slow[0], syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	c.Run("quorate", "config", "apply", c.WriteFile("shorter.yaml", "node_timeout: 3s"))
	c.Run("sbatch", "--wait", "-w", "node2", "--wrap", "true")
	if err := syscall.Kill(slow[0], syscall.SIGCONT); err != nil {
		t.Fatal(err)
	}
	c.Run("sbatch", "--wait", "-w", "node2", "--wrap", "sleep 1")
	fenced.finish(1)
	unfenced.finish(1)
}
