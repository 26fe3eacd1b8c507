package harness

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Hung is the delay of a disk that does not answer while a test lasts.
const Hung = 30 * time.Minute

// SyncDelay describes a slow or hung disk.
type SyncDelay struct {
	Delay time.Duration // added to each sync
	Calls string        // the system calls that are delayed; by default fsync and fdatasync
	Path  string        // if set, only this file is slow
}

// Strace returns the command that delays the syncs of a process until it is killed.
func (d SyncDelay) Strace(pid string) []string {
	calls := d.Calls
	if calls == "" {
		calls = "fsync,fdatasync"
	}
	words := []string{
		"strace", "--follow-forks", "--attach=" + pid, "--output=/dev/null", "--signal=none", "--trace=" + calls,
		fmt.Sprintf("--inject=%s:delay_enter=%d", calls, d.Delay.Microseconds()),
	}
	if d.Path != "" {
		words = append(words, "--trace-path="+d.Path)
	}
	return words
}

// DelaySyncs slows a daemon's disk until the returned function is called or the test ends. Syncs that are
// waiting then go through. It needs strace and root.
func (c *Cluster) DelaySyncs(daemon string, delay SyncDelay) (heal func()) {
	c.t.Helper()
	words := delay.Strace(c.PID(daemon))
	tracer := exec.Command(words[0], words[1:]...)
	tracer.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	stderr, err := tracer.StderrPipe()
	if err := errors.Join(err, tracer.Start()); err != nil {
		c.t.Fatal(err)
	}
	heal = sync.OnceFunc(func() {
		_ = tracer.Process.Kill() // it ends by itself with the daemon
		_ = tracer.Wait()
	})
	c.t.Cleanup(heal)
	said, _ := bufio.NewReader(stderr).ReadString('\n') // it says nothing only if it has failed
	if !strings.Contains(said, "attached") {
		c.t.Fatalf("strace did not attach to %s: %s", daemon, said)
	}
	go func() { _, _ = io.Copy(io.Discard, stderr) }() // it names each new thread
	return heal
}
