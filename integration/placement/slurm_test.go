//go:build slurm

package placement

import (
	"os"
	"os/exec"
	"testing"
)

// TestSlurmGivesTheRecordedLayouts needs SLURM_LAB, a program that starts a private Slurm with "up", runs a command on it with
// "run", and stops it with "down".
func TestSlurmGivesTheRecordedLayouts(t *testing.T) {
	t.Setenv("SLURM_LAB_DIR", t.TempDir())
	lab := func(args ...string) string {
		command := exec.Command(os.Getenv("SLURM_LAB"), args...)
		command.Stderr = os.Stderr
		output, err := command.Output()
		if err != nil {
			t.Fatalf("%s %s: %v\n%s", command.Path, args[0], err, output)
		}
		return string(output)
	}
	t.Cleanup(func() { lab("down") })
	lab("up", "--tuned")
	requests := readRequests(t)
	for i, got := range layoutsIn(lab("run", "sh", "-c", script(requests)), len(requests)) {
		if got != requests[i].slurm {
			t.Errorf("%s\n  slurm   %s\n     want %s", requests[i].command, got, requests[i].slurm)
		}
	}
}
