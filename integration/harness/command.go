package harness

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// Patience bounds every wait. It is long, so that only a fault exhausts it, and not a busy machine. The emulated
// host, which is the one that sets TEST_PROGRAMS, is many times slower.
var Patience = func() time.Duration {
	if os.Getenv("TEST_PROGRAMS") != "" {
		return 5 * time.Minute
	}
	return time.Minute
}()

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int
}

var schedulerVariable = regexp.MustCompile(`^(QUORATE|SLURM|SBATCH|SQUEUE|SINFO|SCANCEL|SCONTROL|SPRIO)_`)

// Environment returns this process's environment, without what would steer a daemon or a command.
func Environment() []string {
	return slices.DeleteFunc(os.Environ(), schedulerVariable.MatchString)
}

// Execute runs a command to its end, or for as long as Patience. Other goroutines may call it.
func Execute(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	return ExecuteWithin(t, cmd, Patience)
}

// ExecuteWithin is Execute with a patience of its own.
func ExecuteWithin(t testing.TB, cmd *exec.Cmd, patience time.Duration) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, Patience
	err := cmd.Start()
	if err == nil {
		defer time.AfterFunc(patience, func() { _ = cmd.Process.Kill() }).Stop()
		err = cmd.Wait()
	}
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		t.Errorf("%s: %v", cmd, err)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

// Succeeded returns the output without its last newline, or ends the test if the command failed.
func (r Result) Succeeded(t testing.TB) string {
	t.Helper()
	if r.Code != 0 {
		t.Fatalf("exit status %d\n%s%s", r.Code, r.Stdout, r.Stderr)
	}
	return strings.TrimSuffix(r.Stdout, "\n")
}

// Refused checks that the command failed, and said each of these things on standard error.
func (r Result) Refused(t testing.TB, said ...string) {
	t.Helper()
	if r.Code <= 0 || slices.ContainsFunc(said, func(text string) bool { return !strings.Contains(r.Stderr, text) }) {
		t.Errorf("want a failure that says %q; got exit status %d\n%s%s", said, r.Code, r.Stdout, r.Stderr)
	}
}

// ExpectText checks that a text contains each of these parts.
func ExpectText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// WriteScript writes a shell script that the cluster document can name, such as a prolog, and returns its path.
func WriteScript(t testing.TB, body string) string {
	t.Helper()
	path := filepath.Join(TempDir(t), "hook")
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

// Await returns once a condition holds, or ends the test after Patience.
func Await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	tick := time.NewTicker(20 * time.Millisecond)
	defer tick.Stop()
	for deadline := time.Now().Add(Patience); !holds(); <-tick.C {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Running reports whether a process, given by its pid in digits, exists and is not a zombie.
func Running(pid string) bool {
	status, err := os.ReadFile("/proc/" + pid + "/status")
	return err == nil && !strings.Contains(string(status), "State:\tZ")
}
