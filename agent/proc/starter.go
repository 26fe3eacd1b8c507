package proc

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/proc/starter"
)

// starterSpec returns what a starter must do before a command's exec, or nil if the command needs none.
func (r *Reaper) starterSpec(c Command) (*starter.Spec, error) {
	limits := r.limits.changes(c.Limits)
	if c.Cgroup == nil && len(c.CPUs) == 0 && c.Memory.Mode == 0 && len(limits) == 0 {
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

// forkStarter is forkExec by way of a starter. It returns once that has become the program.
func (tree *Tree) forkStarter(spec *starter.Spec, program *syscall.ProcAttr) (int, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("cannot make the starter's socket: %w", err)
	}
	socket := os.NewFile(uintptr(ends[0]), starter.Name)
	defer socket.Close()

	spec.Env, spec.User = program.Env, program.Sys.Credential
	own := *program.Sys
	if spec.User != nil {
		// This thread still has the user's group. The kernel would take the starter for a setgid program, and lower its stack limit.
		own.Credential = &syscall.Credential{Uid: uint32(os.Getuid()), Gid: uint32(os.Getgid()), NoSetGroups: true}
	}
	pid, err := forkExec("/proc/self/exe", starter.Args(len(program.Files)), &syscall.ProcAttr{
		Env:   append(starter.Environment(), markerVariable+"="+tree.marker),
		Files: append(slices.Clip(program.Files), uintptr(ends[1])),
		Sys:   &own,
	}, false)
	_ = unix.Close(ends[1])
	if err != nil {
		return 0, errors.New("cannot run the starter: " + err.Error()) // An ExecError would blame the program.
	}
	if err := instruct(socket, spec); err != nil {
		_ = unix.Kill(pid, unix.SIGKILL)
		awaitExit(pid)
		_, _ = unix.Wait4(pid, nil, 0, nil)
		return 0, err
	}
	return pid, nil
}

// instruct sends a starter its spec, and waits for the exec, which closes the socket.
func instruct(socket *os.File, spec *starter.Spec) error {
	if _, err := socket.Write(spec.Encode()); err != nil {
		return fmt.Errorf("the starter has died: %w", err)
	}
	answer, _ := io.ReadAll(socket) // A broken socket gives no answer.
	switch began, failure := starter.Answer(answer); {
	case !began:
		return errors.New("the starter has died")
	case failure == nil:
		return nil
	case failure.Action == "":
		return &ExecError{failure.Errno}
	default:
		return fmt.Errorf("cannot %s: %w", failure.Action, failure.Errno)
	}
}
