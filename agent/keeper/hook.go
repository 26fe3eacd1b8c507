package keeper

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/config/units"
)

var ownPersona = proc.Identity{Umask: 0o022}

// runHook runs a prolog or an epilog. If ctx ends first, the error is its cause.
func (a *attempt) runHook(ctx context.Context, kind string, hook *wire.Hook, permit func() error) error {
	command := proc.Command{Args: []string{hook.GetPath()}, Env: hook.GetEnvironment(), As: ownPersona, Permit: permit}
	var output wire.Tail
	err := a.capture(ctx, command, hook.GetTimeout().AsDuration(), &output, true)
	if _, interrupted := errors.AsType[*endingError](err); err == nil || interrupted {
		return err
	}
	return fmt.Errorf("%s %s %w%s", kind, hook.GetPath(), err, output.Suffix())
}

// capture runs a program to its end and kills what it leaves behind, with patient only after awaitLeftovers.
// Unless ctx ended, an error reads as the rest of a sentence about the program.
func (a *attempt) capture(ctx context.Context, command proc.Command, timeout time.Duration, output io.Writer, patient bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %s", units.FormatDuration(timeout)))
	defer cancel()
	reader, writer, err := os.Pipe()
	if err != nil {
		return fmt.Errorf("could not be started: %w", err)
	}
	copied := make(chan struct{})
	go func() {
		_, _ = io.Copy(output, reader)
		close(copied)
	}()
	defer func() {
		// The pipe ends with its last writer, which may be a process that cannot be killed.
		_ = errors.Join(writer.Close(), reader.SetReadDeadline(time.Now().Add(clockCheck)))
		<-copied
		_ = reader.Close()
	}()

	command.Prepare = func() ([]*os.File, error) {
		if err := reach(command.Args[0]); errors.Is(err, unix.ENOENT) {
			return nil, errMissing
		}
		return duplicate(os.Stdin, writer, writer)
	}
	family, err := a.keeper.reaper.Start(ctx, command)
	if _, interrupted := errors.AsType[*endingError](err); interrupted || errors.Is(err, errMissing) {
		return err
	}
	if err != nil {
		return fmt.Errorf("could not be started: %w", err)
	}
	defer a.finish(family)
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-family.Exited():
	}
	if patient {
		awaitLeftovers(ctx, family)
	}
	switch status, _ := family.Status(); {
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

// reach looks a program up and reads its start. Go's runtime stands still while a new process waits
// to load its program, so a hung file system must be met beforehand, where it holds up one thread.
func reach(path string) error {
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return err
	}
	if file, err := os.Open(path); err == nil { // It may be executable without being readable.
		defer file.Close()
		_, _ = file.Read(make([]byte, 1))
	}
	return nil
}

// runnable is reach for a user's program. It also finds what would keep the calling thread's user from
// running it, since the failure of a program that is started by way of another would not show.
func runnable(path string) error {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	switch {
	case err != nil:
	case stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Mode&0o111 == 0:
		err = unix.EACCES
	case errors.Is(unix.Faccessat2(unix.AT_FDCWD, path, unix.X_OK, unix.AT_EACCESS), unix.EACCES):
		err = unix.EACCES
	default:
		err = reach(path)
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return &proc.ExecError{Errno: errno}
	}
	return err
}

// duplicate returns copies of open files, for a process to take.
func duplicate(files ...*os.File) ([]*os.File, error) {
	var copies []*os.File
	for _, file := range files {
		raw, err := file.SyscallConn()
		if err != nil {
			return copies, err
		}
		var fd int
		var dupErr error
		err = raw.Control(func(original uintptr) { fd, dupErr = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) })
		if err := errors.Join(err, dupErr); err != nil {
			return copies, err
		}
		err = syscall.SetNonblock(fd, false)
		copies = append(copies, os.NewFile(uintptr(fd), file.Name()))
		if err != nil {
			return copies, err
		}
	}
	return copies, nil
}
