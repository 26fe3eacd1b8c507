package proc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/proc/prolog"
	"github.com/quorate/quorate/agent/proc/starter"
)

// starterSpec returns what a starter must do before a command's exec, or nil if the command needs none.
func (r *Reaper) starterSpec(c Command) (*starter.Spec, error) {
	limits := r.limits.changes(c.Limits)
	if c.Cgroup == nil && len(c.CPUs) == 0 && c.Memory.Mode == 0 && len(limits) == 0 && !c.needsSecondStarter() && c.PIDVariable == "" {
		return nil, nil
	}
	spec := &starter.Spec{
		CPUs: maskOf(c.CPUs), MemoryMode: uint32(c.Memory.Mode), MemoryNodes: maskOf(c.Memory.Nodes),
		Limits: slices.Insert(limits, 0, r.limits.withSoft("NOFILE", r.limits["NOFILE"].Cur)),
		Parent: uint32(os.Getpid()),
	}
	var err error
	if c.Cgroup != nil {
		spec.Cgroups, err = c.Cgroup.Entrances()
	}
	return spec, err
}

func (c Command) needsSecondStarter() bool { return c.Container != nil || c.Prologs != nil }

// split divides a spec between two starters, given their socket's descriptor and their environment. The prologs and the way into
// the container come between them. The user's limits and variables come last, since they may not suit those.
func (c Command) split(whole *starter.Spec, socket int, environment []string) []*starter.Spec {
	second := &starter.Spec{
		Limits: whole.Limits, Parent: whole.Parent, Args: whole.Args, Env: whole.Env,
		Path: whole.Path, Search: whole.Path != "" && !strings.Contains(whole.Path, "/"),
	}
	var between []string
	if c.Prologs != nil {
		second.Prologs, second.PrologEnv, second.Complaint = c.Prologs.Paths, c.Prologs.Env, c.Prologs.Complaint
		between = prolog.Args(socket)
	}
	if c.Container != nil {
		second.Dirs = c.Container.Dirs
		between = append(between, c.Container.Enter...)
	}
	first := *whole
	first.Limits, first.Continued = nil, true
	first.Path, first.Args, first.Env = between[0], slices.Concat(between, starter.SecondArgs(socket)), environment
	return []*starter.Spec{&first, second}
}

// forkStarter is forkExec by way of a starter. It returns once that has become the program. The way into a container runs as
// the user and may hang, so that is given up if ctx ends. If it fails, the id is returned too, and the caller must wait for the process.
func (tree *Tree) forkStarter(ctx context.Context, spec *starter.Spec, program *syscall.ProcAttr, c Command) (int, error) {
	container := c.Container
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("cannot make the starter's socket: %w", err)
	}
	if container != nil {
		_ = unix.SetNonblock(ends[0], true) // It fails only for a bad descriptor.
	}
	socket := os.NewFile(uintptr(ends[0]), starter.Name)
	defer socket.Close()

	spec.Env, spec.User = program.Env, program.Sys.Credential
	own := *program.Sys
	if spec.User != nil {
		// This thread still has the user's group. The kernel would take the starter for a setgid program, and lower its stack limit.
		own.Credential = &syscall.Credential{Uid: uint32(os.Getuid()), Gid: uint32(os.Getgid()), NoSetGroups: true}
	}
	attributes := &syscall.ProcAttr{
		Env:   append(starter.Environment(), markerVariable+"="+tree.marker),
		Files: append(slices.Clip(program.Files), uintptr(ends[1])),
		Sys:   &own,
	}
	specs := []*starter.Spec{spec}
	if c.needsSecondStarter() {
		binary, err := OwnProgram()
		if err != nil {
			return 0, errors.Join(err, unix.Close(ends[1]))
		}
		attributes.Files = append(attributes.Files, binary.Fd())
		specs = c.split(spec, len(program.Files), attributes.Env)
		defer context.AfterFunc(ctx, func() { _ = socket.SetDeadline(time.Now()) })()
	}
	pid, err := forkExec("/proc/self/exe", starter.Args(len(program.Files)), attributes, false)
	_ = unix.Close(ends[1])
	if err != nil {
		return 0, errors.New("cannot run the starter: " + err.Error()) // An ExecError would blame the program.
	}
	if c.PIDVariable != "" {
		last, prefix := specs[len(specs)-1], c.PIDVariable+"="
		last.Env = slices.DeleteFunc(slices.Clone(last.Env), func(entry string) bool { return strings.HasPrefix(entry, prefix) })
		last.Env = append(last.Env, prefix+strconv.Itoa(pid))
	}
	err = instruct(socket, specs)
	if err == nil {
		return pid, nil
	}
	_ = unix.Kill(pid, unix.SIGKILL)
	if container != nil {
		return pid, cmp.Or(context.Cause(ctx), err)
	}
	awaitExit(pid)
	_, _ = unix.Wait4(pid, nil, 0, nil)
	return 0, err
}

// instruct sends each starter its spec, and waits for the last exec, which closes the socket.
func instruct(socket *os.File, specs []*starter.Spec) error {
	var sendErr error
	for _, spec := range specs {
		_, err := socket.Write(spec.Encode())
		sendErr = cmp.Or(sendErr, err)
	}
	// A broken socket gives no answer, or ends it.
	answer, err := io.ReadAll(io.LimitReader(socket, 2*unix.PathMax))
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	inFirst := len(specs) > 1
	if inFirst && len(answer) > 1 && answer[1] == 0 { // The second starter has begun.
		answer, inFirst = answer[1:], false
	}
	switch began, failure := starter.Answer(answer); {
	case !began && sendErr != nil:
		return fmt.Errorf("the starter has died: %w", sendErr)
	case !began:
		return errors.New("the starter has died")
	case inFirst && failure == nil && len(specs[1].Prologs) > 0:
		return errors.New("the process has died before its task prolog")
	case inFirst && failure == nil:
		return fmt.Errorf("%s could not enter the container", specs[0].Args[0])
	case failure == nil:
		return nil
	case inFirst && failure.Action == "":
		return fmt.Errorf("cannot run %s: %w", specs[0].Args[0], failure.Errno)
	case failure.Action == "":
		return &ExecError{failure.Errno}
	case failure.Action == starter.EnterDirectory:
		return &DirError{failure.Errno}
	default:
		return fmt.Errorf("cannot %s: %w", failure.Action, failure.Errno)
	}
}
