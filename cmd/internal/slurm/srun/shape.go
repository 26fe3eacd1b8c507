package srun

import (
	"cmp"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/containerspec"
	"github.com/quorate/quorate/rpc/peer"
)

// variables describe a job, as NAME=value.
type variables []string

// variablesOf returns the variables that a step's job gives its tasks.
func variablesOf(layout *peer.Layout) (job variables) {
	for _, variable := range layout.GetEnvironment() {
		job = append(job, string(variable))
	}
	return job
}

func (v variables) text(name string) string {
	for _, variable := range v {
		if value, found := strings.CutPrefix(variable, name+"="); found {
			return value
		}
	}
	return ""
}

// count returns a variable's number, as in 4 or a100:4, or zero if it has none.
func (v variables) count(name string) uint32 {
	text := v.text(name)
	n, _ := strconv.ParseUint(text[strings.LastIndexByte(text, ':')+1:], 10, 31)
	return uint32(n)
}

// jobSpec returns the job that srun asks for when it is in none.
func (s *command) jobSpec() *rpc.JobSpec {
	spec := proto.CloneOf(s.request.Spec)
	spec.Command, spec.LoginEnvironment = []byte(s.program[0]), false
	switch r := spec.Resources; {
	case s.overcommit && r.GetGpusPerTask() > 0: // The tasks share CPUs, but each needs its own GPUs.
		r.Overcommit = true
	case s.overcommit: // Nothing else depends on their number, and a cluster of version 1 takes this too.
		r.Tasks, r.TasksPerNode, r.TasksPerGpu, r.RequiredNodeTasks = 0, 0, 0, nil
	}
	return spec
}

// baseShape returns what srun's own options ask of a step in any job. The rows of package joboptions add what the
// options that describe a job ask of it.
func (s *command) baseShape() *peer.StepShape {
	shape := &peer.StepShape{Name: s.request.Spec.GetName(), Exact: s.exact, Overlap: s.overlap, Overcommit: s.overcommit, CpuBinding: s.cpuBinding}
	// What a user starts from a shell should have all of the step's CPUs.
	if s.pty && s.cpuBinding.GetKind() == peer.CpuBinding_KIND_UNSPECIFIED {
		shape.CpuBinding = &peer.CpuBinding{Kind: peer.CpuBinding_KIND_NONE, Verbose: s.cpuBinding.GetVerbose()}
	}
	return shape
}

// shapeOfJob returns the step that fills a job which was made for it.
func (s *command) shapeOfJob(job variables) *peer.StepShape {
	shape := s.baseShape()
	s.job.ShapeInOwnJob(shape, s.request.Spec.GetResources())
	s.bindGPUs(shape, s.job.Options.TasksPerGPU)
	shape.NoGpus = s.job.Options.NamesGPUs() && !asksForGPUs(s.request.Spec.GetResources())
	shape.MinNodes = job.count("SLURM_JOB_NUM_NODES")
	if shape.Tasks > 0 {
		shape.MinNodes = min(shape.MinNodes, shape.Tasks)
	}
	// A user who asks for a shell will start more steps from it, so the shell must not block them.
	shape.Overlap = shape.Overlap || s.pty
	return shape
}

// shapeInJob returns the step that the options ask for inside a job. Where the options give no count of tasks or
// nodes, the step inherits it from the job's variables, unless that would contradict another option.
func (s *command) shapeInJob(job variables) *peer.StepShape {
	shape, asked := s.baseShape(), s.request.Spec.GetResources()
	s.job.ShapeInExistingJob(shape, asked)
	keepToListedCount(shape, asked.GetNodeCounts(), job.count("SLURM_JOB_NUM_NODES"))
	shape.Relative, shape.AutoResume = s.relative, s.autoResume
	shape.Immediate = s.immediate == time.Second
	// A shell that asks for no part of the job would hold all of it, and every step started from it would wait.
	if s.pty && !shape.Exact && !s.job.TakesPart(asked) {
		shape.Overlap = true
	}

	if shape.Tasks == 0 && shape.TasksPerNode == 0 {
		shape.TasksPerNode = job.count("SLURM_NTASKS_PER_NODE")
		if narrowed := shape.MinNodes > 0 || shape.RequiredNodes != ""; !narrowed || shape.TasksPerNode == 0 {
			shape.Tasks = job.count("SLURM_NTASKS")
			shape.InheritsTasks = shape.Tasks > 0
		}
	}
	switch {
	case s.job.Options.NamesGPUs():
		shape.NoGpus = !asksForGPUs(asked)
		s.bindGPUs(shape, s.job.Options.TasksPerGPU)
	case !s.startsMPIDaemons():
		shape.GpusPerTask = job.count("SLURM_GPUS_PER_TASK")
		s.bindGPUs(shape, job.count("SLURM_NTASKS_PER_GPU"))
	}
	if s.startsMPIDaemons() {
		unbind(shape)
	} else if shape.CpusPerTask|shape.CpusPerGpu == 0 && !s.whole {
		shape.CpusPerTask = job.count("SLURM_CPUS_PER_TASK")
		if shape.CpusPerTask == 0 && shape.Gpus|shape.GpusPerNode|shape.GpusPerTask != 0 {
			shape.CpusPerGpu = job.count("SLURM_CPUS_PER_GPU")
		}
	}
	if shape.MinNodes == 0 && shape.ExcludedNodes == "" && shape.Relative == 0 {
		required, _ := hostlist.Expand(shape.RequiredNodes) // the option has checked it
		slices.Sort(required)
		shape.MinNodes = cmp.Or(uint32(len(slices.Compact(required))), job.count("SLURM_JOB_NUM_NODES"))
		shape.InheritsNodes = len(required) == 0 && shape.MinNodes > 0
	}
	if shape.Tasks > 0 && shape.MinNodes > shape.Tasks {
		shape.MinNodes, shape.MaxNodes = shape.Tasks, 0
	}
	return shape
}

// keepToListedCount gives a step that lists numbers of nodes the largest that its job and its tasks allow, or else the first.
func keepToListedCount(shape *peer.StepShape, listed []uint32, jobNodes uint32) {
	for i, nodes := range listed {
		if i == 0 || nodes <= min(jobNodes, cmp.Or(shape.Tasks, jobNodes)) {
			shape.MinNodes, shape.MaxNodes = nodes, nodes
		}
	}
}

// asksForGPUs reports whether resources include some GPU, or part of one.
func asksForGPUs(r *rpc.Resources) bool {
	return r.GetGpus()|r.GetGpusPerNode()|r.GetGpusPerTask()|r.GetGpusPerSocket() != 0 ||
		slices.ContainsFunc(r.GetGres(), func(gres *rpc.GenericResource) bool { return gres.GetName() == rpc.Shard })
}

// mpiDaemons are the programs that mpirun and mpiexec start with srun, one on each node.
var mpiDaemons = []string{"orted", "prted", "hydra_pmi_proxy", "hydra_bstrap_proxy"}

// startsMPIDaemons reports whether each task will start all the ranks of its node, and so needs all their CPUs and GPUs.
func (s *command) startsMPIDaemons() bool {
	return s.externalLauncher || slices.Contains(mpiDaemons, filepath.Base(s.program[0]))
}

// unbind gives such a task all that the job has on its node, whatever the variables say for the job's own tasks.
func unbind(shape *peer.StepShape) {
	shape.CpusPerTask, shape.CpusPerGpu, shape.ThreadsPerCore, shape.TasksPerCore, shape.TasksPerSocket = 0, 0, 0, 0, 0
	shape.Exact, shape.Exclusive, shape.GpuBinding, shape.MemoryBinding = false, false, nil, nil
	shape.CpuBinding = &peer.CpuBinding{Kind: peer.CpuBinding_KIND_NONE}
}

// completeInJob adjusts the options of a step for the job that it is in, before they are checked against each other.
func (s *command) completeInJob(job variables) {
	o := &s.job.Options
	o.Resources.CoresPerSocket = 0 // It picks a job's nodes, and must not imply a number of tasks.
	if o.TasksPerGPU == 0 || o.Resources.Tasks > 0 || o.Gres.Given || o.GPUs.Given || o.GPUsPerNode.Given {
		return
	}
	o.GPUsPerNode.Count = job.count("SLURM_GPUS_PER_NODE")
	if o.GPUsPerNode.Count == 0 {
		o.GPUs.Count = job.count("SLURM_GPUS")
	}
	if o.GPUsPerNode.Count|o.GPUs.Count == 0 {
		o.Resources.Tasks = job.count("SLURM_NTASKS")
	}
}

// tasks returns what the nodes are to run, apart from its input and output.
func (s *command) tasks(layout *peer.Layout) *peer.Tasks {
	tasks := &peer.Tasks{
		Layout: layout, WorkDir: s.request.Spec.GetWorkDir(), Umask: s.request.Spec.GetUmask(), Limits: s.request.Spec.GetResourceLimits(),
		Environment: s.environment(), Pmi: s.servesPMI(), Pmix: s.pmix(), Container: s.request.Spec.GetContainer(),
		Append: s.request.Spec.GetOpenMode() == rpc.OpenMode_OPEN_MODE_APPEND,
		Label:  s.label && !s.pty, PreserveCounts: s.preserveEnv, ReportStart: s.verbosity > 0,
		TaskProlog: []byte(s.taskProlog), TaskEpilog: []byte(s.taskEpilog),
	}
	tasks.TimeLimit = s.timeLimit()
	for _, word := range s.program {
		tasks.Command = append(tasks.Command, []byte(word))
	}
	if s.programs != nil {
		tasks.Programs = s.programs.forStep(sizeOf(layout))
	}
	// Under --export=NONE the tasks have no PATH to find their program by, unless an image gives them one.
	hasPath := slices.ContainsFunc(tasks.Environment, func(v []byte) bool { return strings.HasPrefix(string(v), "PATH=") })
	inContainer := containerspec.Wanted(tasks.Container) || s.variablesOfJob().text(containerspec.JobVariable) != ""
	if !hasPath && !inContainer {
		if path, err := exec.LookPath(s.program[0]); err == nil {
			tasks.Command[0] = []byte(path)
		}
		for _, program := range tasks.Programs {
			if path, err := exec.LookPath(string(program.Command[0])); err == nil {
				program.Command[0] = []byte(strings.ReplaceAll(path, "%", "%%"))
			}
		}
	}
	return tasks
}
