package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"syscall"
	"time"

	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/rpc"
)

const (
	// evictStatus is the exit status by which a check says that running jobs must leave the node.
	evictStatus = 86
	// recheckPause is how soon the check runs again after it first says so. That finds any job that started before the node was drained.
	recheckPause = 5 * time.Second
)

// healthCheck runs the site's check from time to time, and has the node drained while it fails.
type healthCheck struct {
	node    *node
	current healthSettings
	stop    context.CancelFunc
	asked   chan struct{} // has an entry while a check is wanted before its time
}

type healthSettings struct {
	path              string
	timeout, interval time.Duration
}

// configure runs a check that is new or changed at once.
func (h *healthCheck) configure(ctx context.Context, c *rpc.Config) {
	s := healthSettings{c.GetHealthCheck(), c.GetHealthCheckTimeout().AsDuration(), c.GetHealthCheckInterval().AsDuration()}
	if s == h.current {
		return
	}
	if h.stop != nil {
		h.stop()
		h.node.reconciler.CancelEviction()
	}
	h.current = s
	if s.path == "" {
		return
	}
	ctx, h.stop = context.WithCancel(ctx)
	// This is not one of the node's workers: a check that cannot be killed must not keep the agent from exiting.
	go s.repeat(ctx, h.node, h.asked, h.node.planner.siteEnvironment().Strings())
}

// ask has the check run at once, or again if it is running.
func (h *healthCheck) ask() {
	select {
	case h.asked <- struct{}{}:
	default:
	}
}

// repeat runs the check until ctx ends, and hands each result to the node.
func (s healthSettings) repeat(ctx context.Context, n *node, asked <-chan struct{}, environment []string) {
	for wasSick := false; ; {
		var attempts, ended []wire.Key // only the node's goroutine uses them
		n.inbox.Put(func() { attempts, ended = n.reconciler.Attempts(), n.reconciler.Undiagnosed() })
		err := s.check(ctx, environment)
		if ctx.Err() != nil {
			return
		}
		exit, exited := errors.AsType[*exec.ExitError](err)
		sick, pause := exited && exit.ExitCode() == evictStatus, s.interval
		n.inbox.Put(func() {
			var sickness string
			switch {
			case sick:
				sickness = err.Error()
				n.reconciler.Evict(sickness, attempts)
			case err != nil:
				n.reconciler.Drain(err.Error())
			default:
				n.reconciler.CancelEviction()
			}
			n.reconciler.Diagnosed(ended, sickness)
		})
		if sick && !wasSick {
			pause = min(pause, recheckPause)
		}
		wasSick = sick
		select {
		case <-ctx.Done():
			return
		case <-asked:
		case <-time.After(pause):
		}
	}
}

// runUnprotected runs a program without the agent's protection from the OOM killer.
func runUnprotected(command *exec.Cmd) error {
	resume := proc.SuspendOOMProtection()
	err := command.Start()
	resume()
	if err != nil {
		return err
	}
	return command.Wait()
}

func (s healthSettings) check(ctx context.Context, environment []string) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	var output wire.Tail
	command := exec.CommandContext(ctx, s.path)
	command.Env, command.Dir, command.Stdout, command.Stderr = environment, "/", &output, &output
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	command.WaitDelay = time.Second
	finished := make(chan error, 1)
	go func() { finished <- runUnprotected(command) }()

	var err error
	select {
	case err = <-finished:
	case <-time.After(s.timeout + 2*command.WaitDelay):
		return fmt.Errorf("health check %s timed out after %s and cannot be killed", s.path, units.FormatDuration(s.timeout))
	}
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("health check %s timed out after %s%s", s.path, units.FormatDuration(s.timeout), output.Suffix())
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("health check %s is missing, or its interpreter is", s.path)
	default:
		return fmt.Errorf("health check %s failed (%w)%s", s.path, err, output.Suffix())
	}
}
