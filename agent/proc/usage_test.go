package proc

import (
	"bytes"
	"fmt"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/proc/starter"
)

// The kernel's peak of a root is at least the size of the process that started it, and now and then a little above that one's peak.
func TestARootIsNotChargedTheMemoryOfWhatStartedIt(t *testing.T) {
	used := func(peakOf func(parent int64) int64) uint64 {
		tree := &Tree{reaper: reaper, gone: make(chan struct{})}
		close(tree.gone)
		var parent unix.Rusage
		if err := unix.Getrusage(unix.RUSAGE_SELF, &parent); err != nil {
			t.Fatal(err)
		}
		tree.startMeter(os.Getpid())
		tree.finishMeter(func(root *unix.Rusage) { root.Maxrss = peakOf(parent.Maxrss) })
		return tree.meter.read().Memory
	}
	if got := used(func(parent int64) int64 { return parent + parent/8 }); got != 0 {
		t.Errorf("a root a little above its parent is charged %d bytes", got)
	}
	if got := used(func(int64) int64 { return 64 << 20 }); got != 64<<30 {
		t.Errorf("a root of 64 GiB is charged %d bytes", got)
	}
}

func TestARootIsMeasuredOnlyOnceItIsItsProgram(t *testing.T) {
	if !awaitsExec(os.Getpid()) {
		t.Error("a copy of this process would be measured")
	}

	// This starter waits for a spec that never comes.
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	socket, far := os.NewFile(uintptr(ends[0]), "near"), os.NewFile(uintptr(ends[1]), "far")
	defer socket.Close()
	defer far.Close()
	tree, err := reaper.Start(t.Context(), Command{
		Args: []string{"/proc/self/exe", "3"}, Name: starter.Name, Env: starter.Environment(),
		Prepare: func() ([]*os.File, error) { return Duplicate(far, far, os.Stderr, far) },
	})
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		tree.SignalRoot(unix.SIGKILL)
		<-tree.Gone()
	}()
	for line := []byte{}; !bytes.HasPrefix(line, []byte(starter.Name)); time.Sleep(time.Millisecond) {
		if line, err = os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", tree.PID())); err != nil {
			t.Fatal(err)
		}
	}
	if used := (Trees{tree}).Usage()[0]; used.Memory != 0 {
		t.Errorf("a starter is charged %d bytes", used.Memory)
	}
}
