package prolog

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/proc/starter"
)

// Name is the first argument after the binary's path.
const Name = "job-prolog"

// ErrNoInterpreter explains the ENOENT of a hook that exists.
var ErrNoInterpreter = errors.New("the interpreter of its #! line is missing, or that line ends in CRLF")

// Args returns the arguments that go before the command of a second starter whose socket has this descriptor.
func Args(socket int) []string { return []string{starter.Binary(socket), Name, strconv.Itoa(socket)} }

// Intercept does not return in a process that was started with Args.
func Intercept() {
	if len(os.Args) < 4 || os.Args[1] != Name {
		return
	}
	socket, err := strconv.Atoi(os.Args[2])
	if err != nil || os.Args[0] != starter.Binary(socket) {
		return
	}
	spec := starter.Accept(socket)
	if spec == nil {
		os.Exit(127)
	}
	debug.SetGCPercent(100) // A starter's environment turns collection off, and a prolog may write without end.
	status, err := become(spec, socket, os.Args[3:])
	fmt.Fprintln(os.Stderr, spec.Complaint+err.Error())
	os.Exit(status)
}

// become runs the prologs and execs the next command. It returns only if it fails.
func become(spec *starter.Spec, socket int, next []string) (status int, err error) {
	handover, err := replaceWithFile(socket)
	if err != nil {
		return 1, fmt.Errorf("cannot prepare for the task prolog: %w", err)
	}
	for _, path := range spec.Prologs {
		spec.Env, status, err = run(path, spec.Env, spec.PrologEnv, os.Stdout)
		if err != nil {
			return status, fmt.Errorf("the task prolog %s %w", path, err)
		}
	}
	if _, err := handover.WriteAt(spec.Encode(), 0); err != nil {
		return 1, fmt.Errorf("cannot pass on the task prolog's variables: %w", err)
	}
	return 1, fmt.Errorf("cannot run %s: %w", next[0], syscall.Exec(next[0], next, os.Environ()))
}

// replaceWithFile gives a descriptor to an empty file, and returns another descriptor of that.
func replaceWithFile(descriptor int) (*os.File, error) {
	fd, err := unix.MemfdCreate(Name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), Name), unix.Dup3(fd, descriptor, 0)
}

// run runs one prolog with the task's variables and some of its own, and returns the task's as it has changed them. An error
// reads as the rest of a sentence about the prolog.
func run(path string, variables, own []string, printed io.Writer) (changed []string, status int, err error) {
	output := &interpreter{variables: slices.Clone(variables), printed: printed}
	complaints := &interpreter{deaf: true}
	command := &exec.Cmd{Path: path, Args: []string{path}, Env: slices.Concat(variables, own)}
	err = runInto(command, output, complaints)
	output.finish()
	complaints.finish()
	if errors.Is(err, unix.ENOENT) && unix.Access(path, unix.F_OK) == nil {
		err = ErrNoInterpreter
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, 1, fmt.Errorf("cannot be run: %w", failure.Err)
	}
	if command.ProcessState == nil {
		return nil, 1, fmt.Errorf("cannot be run: %w", err)
	}
	lastWords := ""
	if line := cmp.Or(complaints.lastOther, output.lastOther); line != "" {
		lastWords = ": " + strings.ToValidUTF8(line, "?")
	}
	switch end, _ := command.ProcessState.Sys().(syscall.WaitStatus); {
	case end.Signaled():
		return nil, 128 + int(end.Signal()), fmt.Errorf("was killed by signal %d%s", end.Signal(), lastWords)
	case end.ExitStatus() != 0:
		return nil, end.ExitStatus(), fmt.Errorf("exited with status %d%s", end.ExitStatus(), lastWords)
	}
	if output.err != nil {
		return nil, 1, output.err
	}
	return output.variables, 0, nil
}
