package dev

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

func TestOnlyTheRecordedProcessIsSignalled(t *testing.T) {
	cmd := exec.Command("sleep", "600")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	path := filepath.Join(t.TempDir(), "sleep.pid")
	started, _ := identify(cmd.Process.Pid)
	if err := started.write(path); err != nil {
		t.Fatal(err)
	}

	for name, stale := range map[string]process{
		"an earlier holder of the pid": {pid: started.pid, birth: "1" + started.birth},
		"a missing file":               readProcess(path + ".missing"),
	} {
		if err := stale.signal(syscall.SIGCONT); !errors.Is(err, os.ErrProcessDone) {
			t.Errorf("signalling %s: %v", name, err)
		}
	}

	// Nothing reaps the process here, so this also shows that a zombie counts as ended.
	recorded := readProcess(path)
	if err := errors.Join(recorded.signal(syscall.SIGKILL), recorded.awaitExit()); err != nil {
		t.Error(err)
	}
}
