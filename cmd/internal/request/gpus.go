package request

import (
	"cmp"
	"fmt"
	"math"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/rpc"
)

// GPUError refuses options for GPUs that contradict each other. It names them.
type GPUError struct{ text string }

func (e *GPUError) Error() string { return e.text }

func gpuErrorf(format string, args ...any) error { return &GPUError{fmt.Sprintf(format, args...)} }

func resolveGPUs(o *Options, res *rpc.Resources) error {
	if o.Gres.Count > 0 && o.GPUsPerNode.Count > 0 && o.Gres.Count != o.GPUsPerNode.Count {
		return gpuErrorf("--gres and --gpus-per-node ask for different numbers of GPUs on each node")
	}
	var typedBy string
	for _, given := range []struct {
		option string
		notation.GPUs
	}{{"--gres", o.Gres}, {"--gpus", o.GPUs}, {"--gpus-per-node", o.GPUsPerNode}, {"--gpus-per-task", o.GPUsPerTask}, {"--gpus-per-socket", o.GPUsPerSocket}} {
		if given.Type == "" {
			continue
		}
		if res.GpuType != "" && given.Type != res.GpuType {
			return gpuErrorf("a job can use one type of GPU, but %s asks for %s and %s for %s", typedBy, res.GpuType, given.option, given.Type)
		}
		res.GpuType, typedBy = given.Type, given.option
	}
	res.Gpus = o.GPUs.Count
	res.GpusPerNode = max(o.Gres.Count, o.GPUsPerNode.Count)
	res.GpusPerTask = o.GPUsPerTask.Count
	res.GpusPerSocket = o.GPUsPerSocket.Count
	if res.GpusPerSocket > 0 && res.SocketsPerNode == 0 {
		return gpuErrorf("--gpus-per-socket needs --sockets-per-node")
	}
	if o.TasksPerGPU > 0 {
		return resolveTasksPerGPU(o.TasksPerGPU, res)
	}
	return nil
}

// resolveTasksPerGPU works out the tasks from the GPUs, or else the GPUs from the tasks.
func resolveTasksPerGPU(tasksPerGPU uint32, res *rpc.Resources) error {
	tasks := uint64(cmp.Or(res.Gpus, res.GpusPerNode)) * uint64(tasksPerGPU)
	switch {
	case res.GpusPerTask > 0 || res.TasksPerNode > 0 || res.GpusPerSocket > 0:
		return gpuErrorf("--ntasks-per-gpu cannot go with --gpus-per-task, --gpus-per-socket or --ntasks-per-node")
	case tasks > math.MaxInt32:
		return gpuErrorf("--ntasks-per-gpu makes %d tasks, which is too many", tasks)
	case res.Gpus > 0 && res.Tasks > 0 && uint64(res.Tasks) != tasks:
		return gpuErrorf("--ntasks-per-gpu and --gpus make %d tasks, but --ntasks is %d", tasks, res.Tasks)
	case res.Gpus > 0:
		res.Tasks = uint32(tasks)
	case res.GpusPerNode > 0:
		res.TasksPerNode = uint32(tasks)
	case res.Tasks%tasksPerGPU != 0:
		return gpuErrorf("--ntasks=%d is not a multiple of --ntasks-per-gpu=%d", res.Tasks, tasksPerGPU)
	case res.Tasks > 0:
		res.Gpus = res.Tasks / tasksPerGPU
	default:
		return gpuErrorf("--ntasks-per-gpu needs --ntasks, --gpus or --gres")
	}
	if res.Gpus > 0 && res.GpusPerNode == 0 {
		res.TasksPerGpu = tasksPerGPU
	}
	return nil
}

// given is a count, and the options that gave it. It is zero if none did.
type given struct {
	n  uint64
	by string
}

func (g given) String() string { return g.by }

func givenAs(option string, n uint32) given { return given{uint64(n), fmt.Sprint(option, n)} }

// gpuCounts is all that a job's options say of its number of GPUs.
type gpuCounts struct {
	total, perNode, perSocket, perTask given
	tasks, tasksPerNode, nodes         given
	mostNodes                          uint64
}

// checkGPUCounts refuses counts that cannot all hold, once the job's nodes and tasks are settled.
func checkGPUCounts(o *Options, res *rpc.Resources) error {
	if res.Gpus|res.GpusPerNode|res.GpusPerSocket == 0 {
		return nil
	}
	c := gpuCounts{
		total: givenAs("--gpus=", res.Gpus), perNode: givenAs("--gpus-per-node=", res.GpusPerNode),
		perSocket: givenAs("--gpus-per-socket=", res.GpusPerSocket), perTask: givenAs("--gpus-per-task=", res.GpusPerTask),
		tasks: givenAs("--ntasks=", res.Tasks), tasksPerNode: givenAs("--ntasks-per-node=", o.Resources.TasksPerNode),
		nodes: givenAs("--nodes=", res.MinNodes), mostNodes: uint64(cmp.Or(res.MaxNodes, res.MinNodes, math.MaxInt32)),
	}
	if o.Gres.Count > 0 {
		c.perNode = givenAs("--gres=gpu:", res.GpusPerNode)
	}
	if o.GPUs.Count == 0 && res.Gpus > 0 {
		c.total.by = fmt.Sprintf("%s with --ntasks-per-gpu=%d", c.tasks, o.TasksPerGPU)
	}
	if res.MaxNodes > res.MinNodes {
		c.nodes.by += fmt.Sprint("-", res.MaxNodes)
	}
	if c.perSocket.n > 0 {
		bySocket := given{c.perSocket.n * uint64(res.SocketsPerNode), fmt.Sprintf("%s with --sockets-per-node=%d", c.perSocket, res.SocketsPerNode)}
		if c.perNode.n > 0 && c.perNode.n != bySocket.n {
			return gpuErrorf("%s contradicts %s", bySocket, c.perNode)
		}
		c.perNode = bySocket
	}
	if err := c.checkTotal(); err != nil {
		return err
	}
	return c.checkEachNode()
}

// allowsNodes reports whether --nodes, if it was given, allows so many.
func (c *gpuCounts) allowsNodes(nodes uint64) bool { return c.nodes.n <= nodes && nodes <= c.mostNodes }

func (c *gpuCounts) checkTotal() error {
	if c.total.n == 0 {
		return nil
	}
	if c.perNode.n > 0 {
		switch nodes := c.total.n / c.perNode.n; {
		case c.total.n%c.perNode.n != 0:
			return gpuErrorf("%s is not a multiple of %s", c.total, c.perNode)
		case !c.allowsNodes(nodes):
			return gpuErrorf("%s and %s make the number of nodes %d, which contradicts %s", c.total, c.perNode, nodes, c.nodes)
		case c.tasks.n > 0 && c.tasks.n < nodes:
			return gpuErrorf("%s and %s need %d nodes, and %s leaves some without a task", c.total, c.perNode, nodes, c.tasks)
		}
	}
	if c.total.n < c.nodes.n {
		return gpuErrorf("%s leaves some of %s without a GPU", c.total, c.nodes)
	}
	if c.perTask.n == 0 {
		return nil
	}
	switch tasks := c.total.n / c.perTask.n; {
	case c.total.n%c.perTask.n != 0:
		return gpuErrorf("%s is not a multiple of %s", c.total, c.perTask)
	case c.tasks.n > 0 && c.tasks.n != tasks:
		return gpuErrorf("%s and %s make the number of tasks %d, which contradicts %s", c.total, c.perTask, tasks, c.tasks)
	case tasks < c.nodes.n:
		return gpuErrorf("%s and %s leave some of %s without a task", c.total, c.perTask, c.nodes)
	case c.tasks.n == 0 && c.tasksPerNode.n > 0 && c.nodes.n > 0 && (tasks%c.tasksPerNode.n != 0 || !c.allowsNodes(tasks/c.tasksPerNode.n)):
		return gpuErrorf("%s and %s make the number of tasks %d, which contradicts %s with %s", c.total, c.perTask, tasks, c.nodes, c.tasksPerNode)
	}
	return nil
}

func (c *gpuCounts) checkEachNode() error {
	if c.perNode.n == 0 || c.perTask.n == 0 {
		return nil
	}
	switch tasks := c.perNode.n / c.perTask.n; {
	case c.perNode.n%c.perTask.n != 0:
		return gpuErrorf("%s is not a multiple of %s", c.perNode, c.perTask)
	case c.perSocket.n%c.perTask.n != 0:
		return gpuErrorf("%s is not a multiple of %s", c.perSocket, c.perTask)
	case c.tasksPerNode.n > 0 && c.tasksPerNode.n != tasks:
		return gpuErrorf("%s and %s make the number of tasks on a node %d, which contradicts %s", c.perNode, c.perTask, tasks, c.tasksPerNode)
	case c.tasks.n > 0 && c.tasks.n < tasks:
		return gpuErrorf("%s and %s make the number of tasks on a node %d, which contradicts %s", c.perNode, c.perTask, tasks, c.tasks)
	case c.tasks.n > 0 && (c.tasks.n-1)/tasks >= c.mostNodes:
		return gpuErrorf("%s and %s make the number of tasks on a node %d, which contradicts %s with %s", c.perNode, c.perTask, tasks, c.tasks, c.nodes)
	}
	return nil
}
