package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/cgroup"
	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/variables"
	"github.com/quorate/quorate/rpc"
)

// process describes a process of a job that is to be started: its script, or a task of one of its steps.
type process struct {
	cgroup  *cgroup.Group // nil if the attempt is not confined
	pinning pinning
	limits  []*rpc.ResourceLimit

	variables []variables.List // each is laid over those before it
	pmi       []string         // the variables of its step's PMI and PMIx servers

	workDir   string
	anyDir    bool // it runs even if it cannot enter that
	streams   *streams
	terminal  bool       // its standard input is its controlling terminal
	inherited []*os.File // its descriptors after the standard three

	command    []string
	scriptPath string        // set for a script, whose command is its interpreter, this path and its arguments
	container  *containerUse // nil if it runs on the node itself
	hooks      *taskHooks    // nil for what only serves a script or a task

	owner      proc.Identity
	awaitLease func() error // nil for a task, since its attempt has been admitted already
}

// start is the one way in which a script or a task is started. If ctx ends first, no process is ever made.
func (l *Launcher) start(ctx context.Context, p *process) (*proc.Tree, error) {
	command := proc.Command{Args: slices.Clone(p.command), Terminal: p.terminal, Mounts: l.mounts}

	// 1. Cgroup, pinning and limits.
	l.confine(&command, p)

	// 2. Variables and container.
	command.Env = l.environment(p.variables...)
	if p.container != nil {
		p.container.wrap(&command, p.workDir)
	}
	command.Env = append(slices.DeleteFunc(command.Env, describesPMIServer), p.pmi...)
	if p.hooks != nil {
		l.addHooks(&command, p.hooks)
	}

	if err := l.openOutside(ctx, p); err != nil {
		return nil, err
	}
	// Steps 3 and 4 run with the owner's rights, on the thread that then spawns the process.
	command.Prepare = func() ([]*os.File, error) {
		// 3. Working directory and files.
		if err := p.openFiles(ctx); err != nil {
			return p.streams.files, err
		}
		// 4. Command. One in a container is looked for once the process is inside, and a task's once its prologs have run.
		if command.Prologs != nil {
			if err := l.checkSiteProlog(); err != nil {
				return p.streams.files, err
			}
		}
		if p.container != nil || command.Prologs != nil && p.scriptPath == "" {
			return p.streams.files, nil
		}
		program, err := p.findProgram(command.Env)
		command.Args[0] = program
		return p.streams.files, err
	}

	// 5. Spawn as the owner.
	command.As, command.Permit = p.owner, p.awaitLease
	tree, err := l.host.reaper.Start(ctx, command)
	if err == nil && len(l.Plan.GetGpus()) > 0 {
		l.host.gpus.watch(tree)
	}
	if refusal, ok := errors.AsType[*proc.DirError](err); ok {
		dirs := command.Container.Dirs
		return nil, classify(refusal.Errno, "cannot enter the working directory %s in the container", dirs[len(dirs)-1])
	}
	return tree, err
}

// confine gives a command its cgroup, its CPUs and NUMA nodes, and the submitter's resource limits less those that the site keeps the node's.
func (l *Launcher) confine(command *proc.Command, p *process) {
	if p.cgroup != nil { // A nil pointer would make an interface value that is not nil.
		command.Cgroup = p.cgroup
	}
	command.CPUs, command.Memory = p.pinning.threads, p.pinning.memory
	for _, limit := range p.limits {
		if slices.Contains(l.Plan.GetUnpropagatedLimits(), limit.GetName()) {
			continue
		}
		soft := uint64(proc.Unlimited)
		if limit.Soft != nil {
			soft = limit.GetSoft()
		}
		command.Limits = append(command.Limits, proc.Limit{Name: limit.GetName(), Soft: soft})
	}
}

// environment lays some lists of variables over the node's defaults, and each over those before it.
func (l *Launcher) environment(lists ...variables.List) []string {
	return slices.Concat(append([]variables.List{l.Plan.GetDefaultEnvironment()}, lists...)...).Strings()
}

// pmiPrefixes begin the variables by which a launcher leads a task to its server. Those that tune a library are not among them.
var pmiPrefixes = []string{
	"PMI_FD=", "PMI_PORT=", "PMI_ID=", "PMI_RANK=", "PMI_SIZE=", "PMI_JOBID=", "PMI_SPAWNED=",
	"PMIX_NAMESPACE=", "PMIX_RANK=", "PMIX_ID=", "PMIX_HOSTNAME=", "PMIX_VERSION=", "PMIX_SECURITY_MODE=", "PMIX_GDS_MODULE=",
	"PMIX_BFROP_BUFFER_TYPE=", "PMIX_SYSTEM_TMPDIR=", "PMIX_SERVER_", "PMIX_DSTORE_",
}

// describesPMIServer reports whether an inherited variable would lead to the server of some other step.
func describesPMIServer(entry string) bool {
	return slices.ContainsFunc(pmiPrefixes, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
}

// openFiles enters the working directory, and opens the files that the process inherits. It is called again for as long
// as it returns proc.ErrNotReady.
func (p *process) openFiles(ctx context.Context) error {
	if p.scriptPath != "" {
		if err := unix.Stat(p.scriptPath, new(unix.Stat_t)); err != nil {
			return fmt.Errorf("the job's user cannot reach its script %s, as some directory above it is closed: %w", p.scriptPath, err)
		}
	}
	// The working directory of a task in a container may exist only there.
	if p.container == nil || p.scriptPath != "" {
		if err := enter(p.workDir); err != nil && !p.anyDir {
			return workDirError{err}
		}
	}
	if err := p.streams.open(ctx, p.workDir); err != nil {
		return err
	}
	for _, file := range p.inherited {
		if err := p.streams.addCopy(file); err != nil {
			return err
		}
	}
	return nil
}

// findProgram returns the path of the program to run. As in the kernel, a script's interpreter is not looked for in the PATH.
func (p *process) findProgram(environment []string) (string, error) {
	name := p.command[0]
	if p.scriptPath != "" || name == "" || strings.Contains(name, "/") {
		return name, runnable(name)
	}
	return searchPath(name, environment)
}
