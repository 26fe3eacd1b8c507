package dev

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// terminationWait is how long a command may outlive SIGTERM or SIGHUP.
const terminationWait = 5 * time.Second

// ExitError is the exit status of a command that failed, as a shell would give it.
type ExitError int

func (e ExitError) Error() string { return "exit status " + strconv.Itoa(int(e)) }

// Run brings a cluster up, runs a command that is pointed at it, and takes it down, even when signalled.
// With no dir, the cluster is a temporary one. If only the command failed, the error is an ExitError.
func Run(ctx context.Context, dir string, options Options, command []string) error {
	endings := []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}
	signals := make(chan os.Signal, len(endings))
	signal.Notify(signals, endings...)
	defer signal.Stop(signals)
	ctx, stop := signal.NotifyContext(ctx, endings...)
	defer stop()

	temporary := dir == ""
	if temporary {
		var err error
		dir, err = os.MkdirTemp("", "quorate-dev-")
		if err != nil {
			return err
		}
	}
	// After a failure the directory stays, since the error points to its logs.
	c, err := Up(ctx, dir, options)
	if err != nil {
		if temporary {
			_ = os.Remove(dir) // succeeds only if the directory is empty
		}
		return err
	}
	outcome := c.execute(command, signals, options.Warnings)
	if err := c.Down(); err != nil {
		return err
	}
	if temporary {
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
	}
	return outcome
}

// execute runs the command to its end, passing signals on to it.
func (c *Cluster) execute(command []string, signals <-chan os.Signal, warnings io.Writer) error {
	// The command is looked up on this process's own PATH.
	for _, variable := range c.Environment() {
		name, value, _ := strings.Cut(variable, "=")
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		fmt.Fprintln(warnings, "quorate:", err)
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
			return ExitError(127)
		}
		return ExitError(126)
	}
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()

	// Signalling fails only if the command has just ended, and done then reports that.
	for overdue := (<-chan time.Time)(nil); ; {
		select {
		case received := <-signals:
			_ = cmd.Process.Signal(received)
			if overdue == nil && (received == syscall.SIGTERM || received == syscall.SIGHUP) {
				overdue = time.After(terminationWait)
			}
		case <-overdue:
			_ = cmd.Process.Kill()
		case err := <-done:
			return asExitError(err)
		}
	}
}

func asExitError(err error) error {
	failure, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return err
	}
	if wait, ok := failure.Sys().(syscall.WaitStatus); ok && wait.Signaled() {
		return ExitError(128 + int(wait.Signal()))
	}
	return ExitError(failure.ExitCode())
}
