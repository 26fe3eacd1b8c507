package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/config/glob"
	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/rpc/limits"
)

// outputWait is how long the output of a program that has been killed may take to end.
const outputWait = 200 * time.Millisecond

// RunProlog runs the prolog, if there is one, under a live lease. If the attempt is halted first, the error is the cause.
func (l *Launcher) RunProlog() error {
	return l.runHook(l.Halted, "prolog", l.Plan.GetProlog(), l.AwaitLease)
}

// RunEpilog runs the epilog, if there is one. It needs no lease, and only its time-out cuts it short.
func (l *Launcher) RunEpilog() error {
	return l.runHook(context.Background(), "epilog", l.Plan.GetEpilog(), nil)
}

func (l *Launcher) runHook(ctx context.Context, kind string, hook *wire.Hook, awaitLease func() error) error {
	if hook == nil {
		return nil
	}
	timeout := hook.GetTimeout().AsDuration()
	paths, err := findPrograms(ctx, hook.GetPath(), timeout)
	if IsEnding(err) {
		return err
	} else if err != nil {
		return fmt.Errorf("%s %s could not be listed: %w", kind, hook.GetPath(), err)
	}
	for _, path := range paths {
		command := proc.Command{Args: []string{path}, Env: hook.GetEnvironment(), As: proc.OwnIdentity(), Permit: awaitLease}
		var output wire.Tail
		if err := l.capture(ctx, command, timeout, &output, true); IsEnding(err) {
			return err
		} else if err != nil {
			return fmt.Errorf("%s %s %w%s", kind, path, err, output.Suffix())
		}
	}
	return nil
}

// findPrograms is glob.Programs, but does not wait for ever on a file system that hangs.
func findPrograms(ctx context.Context, path string, timeout time.Duration) ([]string, error) {
	if !glob.IsPattern(path) {
		return []string{path}, nil
	}
	var paths []string
	listed := make(chan error, 1)
	go func() {
		var err error
		paths, err = glob.Programs(path)
		listed <- err
	}()
	select {
	case err := <-listed:
		return paths, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-time.After(timeout):
		return nil, fmt.Errorf("timed out after %s", units.FormatDuration(timeout))
	}
}

// capture runs a program to its end, and then kills the processes that it leaves behind. With awaitLeftovers, those first
// get time to end by themselves. Unless ctx ended, an error reads as the rest of a sentence about the program.
// If the command has a Prepare, that gives the descriptors after the standard three.
func (l *Launcher) capture(ctx context.Context, command proc.Command, timeout time.Duration, output io.Writer, awaitLeftovers bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %s", units.FormatDuration(timeout)))
	defer cancel()
	writer, outputEnded, err := pipeTo(output)
	if err != nil {
		return fmt.Errorf("could not be started: %w", err)
	}
	defer outputEnded()

	moreFiles := command.Prepare
	command.Prepare = func() ([]*os.File, error) {
		if err := preload(command.Args[0]); errors.Is(err, unix.ENOENT) {
			return nil, errMissing
		}
		files, err := proc.Duplicate(os.Stdin, writer, writer)
		if err != nil || moreFiles == nil {
			return files, err
		}
		more, err := moreFiles()
		return append(files, more...), err
	}
	tree, err := l.host.reaper.Start(ctx, command)
	if IsEnding(err) || errors.Is(err, errMissing) {
		return err
	}
	if err != nil {
		return fmt.Errorf("could not be started: %w", err)
	}
	defer l.KillAndWait(tree)
	return awaitExit(ctx, tree, awaitLeftovers)
}

// awaitExit returns nil once a program has succeeded.
func awaitExit(ctx context.Context, tree *proc.Tree, awaitLeftovers bool) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-tree.Exited():
	}
	if awaitLeftovers {
		AwaitLeftovers(ctx, tree)
	}
	status, _ := tree.Status()
	return errorOfExit(status)
}

// pipeTo returns a pipe whose contents go to output. The caller calls ended once the program that writes to it has been killed.
func pipeTo(output io.Writer) (writer *os.File, ended func(), err error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	copied := make(chan struct{})
	go func() {
		_, _ = io.Copy(output, reader)
		close(copied)
	}()
	return writer, func() {
		// The pipe ends with its last writer, which may be a process that cannot be killed.
		_ = errors.Join(writer.Close(), reader.SetReadDeadline(time.Now().Add(outputWait)))
		<-copied
		_ = reader.Close()
	}, nil
}

// errorOfExit returns nil for a program that has succeeded.
func errorOfExit(status proc.Status) error {
	switch {
	case status.Signal != 0:
		return exitError(fmt.Sprintf("was killed by signal %d", status.Signal))
	case status.Code != 0:
		return exitError(fmt.Sprintf("exited with status %d", status.Code))
	}
	return nil
}

// exitError says that a program ran, and ended badly.
type exitError string

func (e exitError) Error() string { return string(e) }

var errMissing = errors.New("is missing")

// boundedBuffer keeps a program that writes without end, such as a user's profile, from filling the keeper's memory.
type boundedBuffer struct {
	content    []byte
	overflowed bool
}

func (b *boundedBuffer) Write(output []byte) (int, error) {
	if len(b.content)+len(output) > limits.Environment {
		b.overflowed = true
	}
	if !b.overflowed {
		b.content = append(b.content, output...)
	}
	return len(output), nil
}
