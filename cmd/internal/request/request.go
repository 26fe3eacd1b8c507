package request

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// Request collects the options of one job.
type Request struct {
	Hold bool

	console       *console.Console
	spec          rpc.JobSpec
	resources     rpc.Resources
	named         bool
	cancelIfNever bool
	propagate     []resourceLimit
	export        export
	tasksPerGPU   uint32
	distribution  string

	gres, gpus, gpusPerNode, gpusPerTask gpuCount

	// memory holds the memory options that were given outright, and presetMemory those that came from
	// the environment, which give way to those of another kind.
	memory, presetMemory map[memoryKind]uint64
	inEnvironment        bool
}

type memoryKind int

const (
	perNode memoryKind = iota
	perCPU
	perGPU
)

// Reset forgets every option that was applied. A Request must be reset before its first use.
func (r *Request) Reset(c *console.Console) {
	*r = Request{console: c, export: export{all: true}, propagate: resourceLimits[:], memory: map[memoryKind]uint64{}, presetMemory: map[memoryKind]uint64{}}
}

// ApplyEnvironment applies options that came from variables.
func (r *Request) ApplyEnvironment(uses []getopt.Use) error {
	r.inEnvironment = true
	defer func() { r.inEnvironment = false }()
	return getopt.Apply(uses)
}

// YieldMemory makes the memory options applied so far give way to later ones of another kind. If there
// are several, the one for each node counts.
func (r *Request) YieldMemory() {
	if mib, given := r.memory[perNode]; given {
		r.memory = map[memoryKind]uint64{perNode: mib}
	}
	r.presetMemory, r.memory = r.memory, map[memoryKind]uint64{}
}

// Spec checks the options against one another and returns the job that they describe.
func (r *Request) Spec(defaultName string) (*rpc.JobSpec, error) {
	for _, settle := range []func() error{r.settleMemory, r.settleGPUs, r.settleNodes, r.settleOrigin, r.settleLimits} {
		if err := settle(); err != nil {
			return nil, err
		}
	}
	spec := &r.spec
	spec.Resources = &r.resources
	spec.LoginEnvironment = spec.LoginEnvironment || r.export.login
	if !r.named {
		spec.Name = strings.ToValidUTF8(defaultName, "?")
	}
	if spec.Dependencies != nil {
		spec.Dependencies.CancelIfNever = r.cancelIfNever
	}
	return spec, r.checkSize(spec).Err()
}

func (r *Request) settleMemory() error {
	given := r.memory
	if len(given) == 0 {
		given = r.presetMemory
	}
	if len(given) > 1 {
		return console.Exit(1, r.console.Name+": fatal: --mem, --mem-per-cpu, and --mem-per-gpu are mutually exclusive.")
	}
	for kind, mib := range given {
		switch {
		case kind == perNode || mib == 0: // zero means all of the node's, in each of the options
			r.resources.Memory = &rpc.Resources_MemoryPerNodeMb{MemoryPerNodeMb: mib}
		case kind == perCPU:
			r.resources.Memory = &rpc.Resources_MemoryPerCpuMb{MemoryPerCpuMb: mib}
		default:
			r.resources.Memory = &rpc.Resources_MemoryPerGpuMb{MemoryPerGpuMb: mib}
		}
	}
	return nil
}

// NamesGPUs reports whether some option says how many GPUs to take, even if that is none.
func (r *Request) NamesGPUs() bool {
	return r.gres.given || r.gpus.given || r.gpusPerNode.given || r.gpusPerTask.given || r.tasksPerGPU > 0
}

func (r *Request) settleGPUs() error {
	res := &r.resources
	if r.gres.count > 0 && r.gpusPerNode.count > 0 && r.gres.count != r.gpusPerNode.count {
		return errors.New("--gres and --gpus-per-node ask for different numbers of GPUs on each node")
	}
	for _, g := range []gpuCount{r.gres, r.gpus, r.gpusPerNode, r.gpusPerTask} {
		if g.model != "" && res.GpuType != "" && g.model != res.GpuType {
			return fmt.Errorf("a job can use one type of GPU, but both %s and %s were asked for", res.GpuType, g.model)
		}
		res.GpuType = cmp.Or(res.GpuType, g.model)
	}
	res.Gpus, res.GpusPerNode, res.GpusPerTask = r.gpus.count, max(r.gres.count, r.gpusPerNode.count), r.gpusPerTask.count
	if r.tasksPerGPU > 0 {
		return r.settleTasksPerGPU()
	}
	return nil
}

// settleTasksPerGPU works out the tasks from the GPUs, or else the GPUs from the tasks.
func (r *Request) settleTasksPerGPU() error {
	res := &r.resources
	tasks := uint64(cmp.Or(res.Gpus, res.GpusPerNode)) * uint64(r.tasksPerGPU)
	switch {
	case res.GpusPerTask > 0 || res.TasksPerNode > 0:
		return errors.New("--ntasks-per-gpu cannot go with --gpus-per-task or --ntasks-per-node")
	case tasks > maxCount:
		return fmt.Errorf("--ntasks-per-gpu makes %d tasks, which is too many", tasks)
	case res.Gpus > 0 && res.Tasks > 0 && uint64(res.Tasks) != tasks:
		return fmt.Errorf("--ntasks-per-gpu and --gpus make %d tasks, but --ntasks is %d", tasks, res.Tasks)
	case res.Gpus > 0:
		res.Tasks = uint32(tasks)
	case res.GpusPerNode > 0:
		res.TasksPerNode = uint32(tasks)
	case res.Tasks > 0:
		res.Gpus = (res.Tasks + r.tasksPerGPU - 1) / r.tasksPerGPU
	default:
		return errors.New("--ntasks-per-gpu needs --ntasks, --gpus or --gres")
	}
	return nil
}

func (r *Request) settleNodes() error {
	res := &r.resources
	if res.Tasks > 0 && res.MinNodes > res.Tasks {
		r.console.Notef("Warning: can't run %d processes on %d nodes, setting nnodes to %[1]d", res.Tasks, res.MinNodes)
		res.MinNodes, res.MaxNodes = res.Tasks, 0
	}
	required, err := hostlist.Expand(res.RequiredNodes)
	if err != nil {
		return err
	}
	slices.Sort(required)
	if n, most := len(slices.Compact(required)), max(res.MinNodes, res.MaxNodes); most > 0 && n > int(most) {
		return r.console.Fail(1, fmt.Sprintf("invalid number of nodes (-N %d-%d)", n, most),
			fmt.Sprintf("--nodelist names %d nodes, but --nodes allows %d", n, most))
	}
	return nil
}

// settleOrigin records where and how the job was submitted, and with which umask.
func (r *Request) settleOrigin() error {
	dir, err := unix.Getwd()
	if err != nil {
		return fmt.Errorf("the current directory cannot be found: %w", err)
	}
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	mask := unix.Umask(0o077)
	unix.Umask(mask)
	spec := &r.spec
	spec.SubmitDir, spec.SubmitHost, spec.Umask = []byte(dir), host, new(uint32(mask))
	line := strings.Join(append([]string{r.console.Name}, r.console.Args...), " ")
	spec.SubmitLine = []byte(line[:min(len(line), limits.Label)])
	if work := string(spec.WorkDir); work == "" || work == "." {
		spec.WorkDir = spec.SubmitDir
	} else if !filepath.IsAbs(work) {
		// Cleaning the path would misread .. after a symbolic link.
		spec.WorkDir = []byte(strings.TrimSuffix(dir, "/") + "/" + work)
	}
	return nil
}
