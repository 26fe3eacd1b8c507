package agent

import (
	"errors"
	"fmt"
	"log/slog"
	"os"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/cgroup"
)

// kernel is what differs between the kernels that an agent may meet.
type kernel struct {
	release        string
	hasPidfd       bool
	lacksPeakCount bool
}

// logWhatIsMissing says, as the agent starts, what the host does not let it do.
func (h host) logWhatIsMissing(log *slog.Logger) {
	var name unix.Utsname
	_ = unix.Uname(&name) // It cannot fail.
	k := kernel{unix.ByteSliceToString(name.Release[:]), hasPidfd(), cgroup.LacksPeakMemory(h.cgroups)}
	for _, gap := range k.gaps() {
		log.Warn("the kernel lacks something", "kernel", k.release, "what", gap)
	}
	for _, what := range h.unenforced {
		log.Warn("the node cannot enforce a limit", "what", what)
	}
}

// hasPidfd reports whether package os holds processes by descriptors, which takes several system calls.
func hasPidfd() bool {
	own, err := os.FindProcess(os.Getpid())
	return err == nil && errors.Join(own.WithHandle(func(uintptr) {}), own.Release()) == nil
}

func (k kernel) gaps() (gaps []string) {
	var major, minor int
	if _, err := fmt.Sscanf(k.release, "%d.%d", &major, &minor); err == nil && (major < 4 || major == 4 && minor < 18) {
		gaps = append(gaps, "Quorate needs Linux 4.18 or later, and on this one jobs may fail")
	}
	if !k.hasPidfd {
		gaps = append(gaps, "without pidfd (Linux 5.4), a process is signalled by its id, just after a check of its start time")
	}
	if k.lacksPeakCount {
		gaps = append(gaps, "without memory.peak (Linux 5.19), a job that is killed for filling the host's memory counts as a failure of the node")
	}
	return gaps
}
