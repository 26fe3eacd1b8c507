package integration

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/quorate/quorate/agent"
	"github.com/quorate/quorate/integration/harness"
)

func TestNewBinaryGetsANewKeeperWhileTheOldOneDrains(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	old := c.Submit("--wrap", "echo $PPID >old; "+harness.Gate("job")+"; exit 7")
	c.AwaitGate("job")

	c.Dev("kill", "node1")
	binary := filepath.Join(c.Dir, "bin", "quorate")
	content, err := os.ReadFile(binary)
	syscall.ForkLock.RLock() // No other test's new child may hold the file open for writing.
	err = errors.Join(err, os.Remove(binary), os.WriteFile(binary, content, 0o755))
	syscall.ForkLock.RUnlock()
	if err != nil {
		t.Fatal(err)
	}
	c.Dev("start", "node1")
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
