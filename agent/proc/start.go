package proc

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
)

// Command describes a process to start, in a session of its own.
type Command struct {
	// Args holds the program's path and its arguments.
	Args []string
	// Name, if set, replaces the path as the first argument.
	Name string
	// Env is its environment, to which the marker is added.
	Env []string
	// As is who it runs as.
	As Identity
	// Prepare returns its descriptors, from standard input on, and is run like the function given to
	// Identity.Do. The directory that it changes to is the process's.
	Prepare func() ([]*os.File, error)
	// Permit, if set, is called just before the process is made, and prevents that by an error. It may wait.
	Permit func() error
	// Helper marks a process that outlives this one and starts no others. It gets no marker.
	Helper bool
	// Terminal makes its standard input its controlling terminal.
	Terminal bool
	// Cgroup, if set, is where it runs.
	Cgroup Cgroup
	// CPUs are those that it is bound to. Each must be online and in its cpuset, or it is not started. With none, it may use
	// those of its cpuset if it is given one, and otherwise this process's.
	CPUs []uint32
	// Memory is its NUMA policy.
	Memory MemoryPolicy
	// Mounts, if set, is its mount namespace, from NewMounts. Prepare runs there too.
	Mounts *os.File
	// Limits are its soft resource limits, where they are not to be this process's own.
	Limits []Limit
	// Container, if set, is where it runs. A program without a slash is then looked for in the PATH of Env.
	Container *Container
	// PIDVariable, if set, is added to Env with the process's own id.
	PIDVariable string
	// Prologs, if set, run in the process before its program. A program without a slash is then looked for as in a Container.
	Prologs *Prologs
}

// Prologs are programs that may change a process's variables; see package prolog. Start does not wait for them.
type Prologs struct {
	// Paths are run in order, outside any Container.
	Paths []string
	// Env is what they get beside the process's own.
	Env []string
	// Complaint begins the line on the process's standard error that says why its program was not run.
	Complaint string
}

// Cgroup is a place that a process and its descendants cannot leave.
type Cgroup interface {
	// Name returns the end of its path.
	Name() string
	// Entrances returns the files to which a process's main thread writes "0", just before an exec, in order to enter it.
	Entrances() ([]string, error)
}

// ExecError says that the kernel would not make the process or run its program.
type ExecError struct{ Errno syscall.Errno }

func (e *ExecError) Error() string { return e.Errno.Error() }

// Start starts a tree, and closes the files that Prepare returned. If ctx ends while Prepare hangs,
// it returns the context's cause at once, and no process is ever made.
func (r *Reaper) Start(ctx context.Context, c Command) (*Tree, error) {
	tree := &Tree{reaper: r, uid: c.As.uid(), helper: c.Helper, exited: make(chan struct{}), gone: make(chan struct{})}
	tree.marker = r.label + "." + rand.Text()
	if c.Cgroup != nil {
		tree.cgroup = c.Cgroup.Name()
	}
	var decided atomic.Bool // set by whoever is first: the thread, to spawn, or the caller, to give up
	result := make(chan error, 1)
	onThread(func(t thread) {
		if err := enterMounts(c.Mounts); err != nil {
			result <- err
			return
		}
		var files []*os.File
		var pid int
		prepare := func() (err error) {
			files, err = c.Prepare()
			return err
		}
		err := t.as(ctx, c.As, prepare, func() (err error) {
			if c.Permit != nil {
				if err := c.Permit(); err != nil {
					return err
				}
			}
			if ctx.Err() != nil || !decided.CompareAndSwap(false, true) {
				return context.Cause(ctx)
			}
			pid, err = tree.spawn(ctx, c, files)
			return err
		})
		result <- err
		for _, file := range files {
			_ = file.Close() // Nothing was written through it.
		}
		if pid != 0 {
			tree.follow(pid)
		}
	})
	var err error
	select {
	case err = <-result:
	case <-ctx.Done():
		if decided.CompareAndSwap(false, true) {
			return nil, context.Cause(ctx)
		}
		err = <-result
	}
	if err != nil {
		if tree.pid != 0 {
			c.Container.KillAndWait(tree)
		}
		return nil, err
	}
	return tree, nil
}

// spawn returns an id with its error if a process is left on its way into a container.
func (tree *Tree) spawn(ctx context.Context, c Command, files []*os.File) (int, error) {
	attributes := &syscall.ProcAttr{Env: c.Env, Sys: &syscall.SysProcAttr{Setsid: true, Setctty: c.Terminal, Credential: c.As.User}}
	if !c.Helper {
		attributes.Sys.Pdeathsig = syscall.SIGKILL
		attributes.Env = append(slices.DeleteFunc(slices.Clone(c.Env), func(entry string) bool {
			return strings.HasPrefix(entry, markerVariable+"=")
		}), markerVariable+"="+tree.marker)
	}
	for _, file := range files {
		attributes.Files = append(attributes.Files, file.Fd())
	}
	args := slices.Clone(c.Args)
	if c.Name != "" {
		args[0] = c.Name
	}
	spec, err := tree.reaper.starterSpec(c)
	if err != nil {
		return 0, err
	}

	tree.born = Uptime().Truncate(tick)
	tree.reaper.mu.Lock()
	tree.reaper.trees[tree] = true
	tree.reaper.mu.Unlock()
	var pid int
	if spec == nil {
		pid, err = forkExec(c.Args[0], args, attributes, c.Helper)
	} else {
		spec.Path, spec.Args = c.Args[0], args
		pid, err = tree.forkStarter(ctx, spec, attributes, c)
	}
	if pid == 0 {
		tree.forget()
		return 0, err
	}
	tree.reaper.mu.Lock()
	tree.pid, tree.root, tree.started = pid, pid, true
	tree.reaper.mu.Unlock()
	return pid, err
}

// forkExec gives the process this one's protection from the OOM killer only if it is a helper.
func forkExec(path string, args []string, attributes *syscall.ProcAttr, helper bool) (int, error) {
	if !helper {
		defer SuspendOOMProtection()()
	}
	pid, err := syscall.ForkExec(path, args, attributes)
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return 0, &ExecError{errno}
	}
	return pid, err
}
