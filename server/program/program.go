package program

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// keptOutput is how many bytes of what a failed program printed are kept.
const keptOutput = 400

// Command is one run of a program.
type Command struct {
	Path        string
	Arguments   []string
	Environment []string // nil for the controller's own
	Timeout     time.Duration
}

// Run runs the program, and returns how it failed, or "". When ctx ends or its time is up, it is killed with all that it
// has started, so that it does nothing later.
func (c Command) Run(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	cmd, output := exec.CommandContext(ctx, c.Path, c.Arguments...), new(tail)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = "/", c.Environment, output, output, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread() // That signal comes when the thread that started it ends.
	defer runtime.UnlockOSThread()
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err := cmd.Run()
	switch {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return ""
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		err = fmt.Errorf("no result within %s", c.Timeout)
	}
	if last := strings.TrimSpace(string(*output)); last != "" {
		return fmt.Sprintf("%v: %q", err, last)
	}
	return err.Error()
}

// Check returns why this controller could not run a program, or "".
func Check(path string) string {
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return "it does not exist"
	case err != nil:
		return errors.Unwrap(err).Error()
	case !info.Mode().IsRegular():
		return "it is not a file"
	case unix.Access(path, unix.X_OK) != nil:
		return "it is not executable"
	}
	return ""
}

// tail keeps the last bytes that are written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	all := append(*t, p...)
	*t = append((*t)[:0], all[max(0, len(all)-keptOutput):]...)
	return len(p), nil
}
