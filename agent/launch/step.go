package launch

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/quorate/quorate/agent/cgroup"
	"github.com/quorate/quorate/agent/placement"
	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/step/layout"
	"github.com/quorate/quorate/agent/variables"
	"github.com/quorate/quorate/rpc/containerspec"
	"github.com/quorate/quorate/rpc/peer"
)

// Step is what a step's tasks on this node have in common. It is not safe for concurrent use.
type Step struct {
	Cgroup *cgroup.Group // nil if the attempt is not confined
	// Output has the files that its tasks write to. It is nil unless the job has a stall_timeout, and else the caller must Watch it.
	Output *OutputFiles

	launcher  *Launcher
	spec      *peer.Tasks
	owner     proc.Identity
	subject   variables.Subject
	variables []variables.List // all but each task's own
	programs  *layout.Programs
	labellers []labeller
	opened    map[string]bool // the output files of earlier tasks, which a later one must not truncate

	container *containerUse // nil if its tasks run on the node itself
	stopWatch func() bool   // ends the wait for the container to fill the disk
}

// Task is what sets one task apart from the others of its step. The caller closes its files once Start has returned.
type Task struct {
	// Local is its index among the step's tasks on this node.
	Local int
	// Streams are its standard input, output and error, where those are pipes or a terminal. For each that is nil, it
	// gets the step's file, or else /dev/null.
	Streams [3]*os.File
	// Terminal says that Streams are a terminal, which becomes its controlling one.
	Terminal bool
	// PMI is empty if the step has neither a PMI nor a PMIx server.
	PMI PMI
}

// PMI is how a task reaches the servers from which MPI libraries learn their rank and each other's addresses.
type PMI struct {
	// Socket, if set, becomes the task's descriptor PMIDescriptor.
	Socket *os.File
	// Variables, as NAME=value, replace any that the task would inherit from another step.
	Variables []string
}

// PMIDescriptor follows the standard three.
const PMIDescriptor = 3

// PrepareStep makes a step's cgroup and works out its variables, given this node's index in its layout and what Place
// has made of that. The caller must close and remove the cgroup.
func (l *Launcher) PrepareStep(spec *peer.Tasks, nodeIndex int, placed []placement.Task, programs *layout.Programs, clientAddress string) (*Step, error) {
	owner, err := l.owner(spec.GetUmask())
	if err != nil {
		return nil, err
	}
	first := layout.Task{Layout: spec.GetLayout(), NodeIndex: nodeIndex}
	group, err := l.cgroup.Subgroup(fmt.Sprint("step", spec.GetLayout().GetStep()), first.Placement().GetMemoryMb())
	if err != nil {
		return nil, err
	}
	s := &Step{
		Cgroup: group, Output: l.newOutputFiles(owner), launcher: l, spec: spec, owner: owner, opened: map[string]bool{},
		subject: l.subject(), programs: programs,
	}
	s.subject.Task, s.subject.Placed, s.subject.ClientAddress = first, placed, clientAddress
	ofStep := s.subject.OfStep()
	if spec.GetPreserveCounts() {
		ofStep = s.subject.OfStepWithCounts(spec.GetEnvironment())
	}
	s.variables = []variables.List{
		s.subject.InheritedByTask(spec.GetEnvironment()), spec.GetLayout().GetEnvironment(),
		s.subject.InheritedFromNode(l.Plan.GetNodeEnvironment()), ofStep, l.displays.variables(spec.GetLayout().GetStep()),
	}
	return s, nil
}

// OpenContainer starts or joins the step's container, if it has one. It gives up if ctx ends. It calls tell with news for the
// user, fetching while the image grows, and kill if the tasks must be killed.
// The caller must call CloseContainer once they are gone.
func (s *Step) OpenContainer(ctx context.Context, tell func(text string), fetching func(), kill func(cause error)) (err error) {
	own := s.spec.GetContainer()
	if err := containerspec.Check(own); err != nil {
		return err
	}
	options := containerspec.OfStep(s.launcher.Plan.GetLaunch().GetSpec().GetContainer(), own)
	if !containerspec.Wanted(options) {
		if (len(own.GetMounts()) > 0 || len(own.GetWorkDir()) > 0) && s.subject.Task.NodeIndex == 0 {
			tell("warning: the step has neither --container-image nor --container-name, so it runs outside any container")
		}
		return nil
	}
	s.container, err = s.launcher.openContainer(ctx, &opening{
		options: options, owner: s.owner, environment: s.launcher.environment(s.variables...), tell: tell, fetching: fetching,
	})
	if err == nil {
		s.stopWatch = s.container.onOverfull(kill)
	}
	return err
}

// CloseContainer may be called on a nil Step, and on one without a container.
func (s *Step) CloseContainer() {
	if s != nil && s.container != nil {
		s.stopWatch()
		s.container.close()
	}
}

// AsRoot reports whether the tasks are in a container in which they appear as root.
func (s *Step) AsRoot() bool { return s.container != nil && s.container.holder.settings.RemapRoot }

// Start starts one task. If ctx ends first, no process is ever made. An error of the type *proc.ExecError says that the
// command could not be run.
func (s *Step) Start(ctx context.Context, task Task) (*proc.Tree, error) {
	p := s.process(task.Local)
	rank := p.hooks.subject.Task.Rank()
	p.command, p.streams, p.terminal, p.pmi = s.programs.Command(rank), s.streams(p.hooks.subject, task.Streams), task.Terminal, task.PMI.Variables
	if task.PMI.Socket != nil {
		p.inherited = append(p.inherited, task.PMI.Socket)
	}
	if s.spec.GetLabel() {
		pipes, err := s.labelFiles(ctx, p, rank)
		defer func() {
			for _, pipe := range pipes {
				_ = pipe.Close() // Nothing was written through it.
			}
		}()
		if err != nil {
			return nil, err
		}
	}
	if err := p.streams.chown(s.owner); err != nil {
		return nil, fmt.Errorf("cannot make the streams of task %d: %w", rank, err)
	}
	return s.launcher.start(ctx, p)
}

// process describes a task to the pipeline, but for its command and its files.
func (s *Step) process(local int) *process {
	subject := s.subject
	subject.Task.Local = local
	hooks := &taskHooks{subject: &subject}
	if path := s.spec.GetTaskProlog(); len(path) > 0 {
		hooks.prolog = string(absolute(s.spec.GetWorkDir(), string(path)))
	}
	if path := s.spec.GetTaskEpilog(); len(path) > 0 {
		hooks.epilog = string(absolute(s.spec.GetWorkDir(), string(path)))
	}
	return &process{
		cgroup:    s.Cgroup,
		pinning:   s.launcher.taskPinning(subject.Placed[local], s.spec.GetLayout().GetShape()),
		limits:    s.spec.GetLimits(),
		variables: slices.Concat(s.variables, []variables.List{subject.OfTask()}),
		workDir:   string(s.spec.GetWorkDir()),
		container: s.container,
		hooks:     hooks,
		owner:     s.owner,
	}
}

// streams names a file for each of a task's standard streams that it is not given. A step with a terminal uses no files.
func (s *Step) streams(subject *variables.Subject, given [3]*os.File) *streams {
	all := &streams{given: given, watched: s.Output}
	for n, pattern := range [][]byte{s.spec.GetStdin(), s.spec.GetStdout(), s.spec.GetStderr()} {
		if given[n] != nil {
			continue
		}
		path := os.DevNull
		if len(pattern) > 0 && s.spec.GetTerminal() == nil {
			path = subject.Path(s.spec.GetWorkDir(), string(pattern))
		}
		all.paths[n] = path
		if n > 0 {
			all.truncate[n] = !s.spec.GetAppend() && !s.opened[path]
			s.opened[path] = true
		}
	}
	return all
}
