package fleet

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/quorate/quorate/server/fleet/tracker"
)

// programOutput is how many bytes of what a failed program printed are kept.
const programOutput = 400

// runProgram runs one of the site's programs, and returns how it failed, or "". When ctx ends or its time is up, it is killed with
// all that it has started, so that it cuts no power later.
func runProgram(ctx context.Context, run tracker.ProgramRun) string {
	ctx, cancel := context.WithTimeout(ctx, run.Timeout)
	defer cancel()
	cmd, output := exec.CommandContext(ctx, run.Program, run.Nodes), new(tail)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = "/", output, output, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread() // That signal comes when the thread that started it ends.
	defer runtime.UnlockOSThread()
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err := cmd.Run()
	switch {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return ""
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		err = fmt.Errorf("no result within %s", run.Timeout)
	}
	if last := strings.TrimSpace(string(*output)); last != "" {
		return fmt.Sprintf("%v: %q", err, last)
	}
	return err.Error()
}

// tail keeps the last bytes that are written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	all := append(*t, p...)
	*t = append((*t)[:0], all[max(0, len(all)-programOutput):]...)
	return len(p), nil
}
