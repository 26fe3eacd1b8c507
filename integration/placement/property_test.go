package placement

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/quorate/quorate/agent/placement"
	"github.com/quorate/quorate/agent/step/layout"
	"github.com/quorate/quorate/agent/topology"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/cores"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/testseed"
)

func TestNoCPUIsGivenTwiceAndEveryOptionIsMet(t *testing.T) {
	t.Parallel()
	for _, shape := range [][3]uint32{{2, 4, 2}, {1, 6, 1}, {4, 3, 1}, {2, 5, 4}} {
		t.Run(fmt.Sprint(shape), func(t *testing.T) {
			checkProperties(t, new(topology.Host).Claim(shape[0], shape[1], shape[2]), 100)
		})
	}
}

// checkProperties puts random jobs and steps through a node of one shape, under random settings.
func checkProperties(t *testing.T, host *topology.Host, trials uint64) {
	var seen coverage
	for seed := range testseed.Range(t, trials) {
		n := newNode(t, host, rand.New(rand.NewPCG(seed, 0)))
		for range 30 {
			if len(n.jobs) > 0 && n.random.IntN(3) == 0 {
				n.end(n.jobs[n.random.IntN(len(n.jobs))])
			} else {
				n.submit(n.randomResources())
			}
			for _, job := range n.startJobs() {
				if err := errors.Join(n.checkJob(job), n.checkOwnStep(job, &seen), n.checkSteps(job, &seen)); err != nil {
					t.Fatalf("seed %d: %v\nsite: %s\njob: %v\nhas: %v\nCPUs: %v", seed, err, n.document, job.launch.Spec.Resources, job.launch.Allocation, job.cpus.Threads())
				}
			}
		}
	}
	t.Logf("%+v", seen)
	if min(seen.jobs, seen.limited, seen.nearGPUs, seen.sideBySide) == 0 {
		t.Error("some property was never put to the test")
	}
}

// coverage counts the cases that the properties had to hold for.
type coverage struct{ jobs, limited, nearGPUs, sideBySide int }

func (n *node) sometimes(most uint32) uint32 {
	if n.random.IntN(4) != 0 {
		return 0
	}
	return 1 + n.random.Uint32N(max(1, most))
}

func (n *node) randomResources() *rpc.Resources {
	perSocket := n.hardware.Cpus / n.hardware.Sockets
	r := &rpc.Resources{
		MinNodes: 1, Tasks: 1 + n.sometimes(perSocket) + n.random.Uint32N(3), CpusPerTask: n.sometimes(4) + n.sometimes(perSocket/2),
		ThreadsPerCore: n.sometimes(n.hardware.ThreadsPerCore), TasksPerCore: n.sometimes(3), TasksPerSocket: n.sometimes(4),
		Exclusive: n.random.IntN(12) == 0, SpreadOverSockets: n.random.IntN(6) == 0,
	}
	switch n.random.IntN(12) {
	case 0, 1:
		r.GpusPerNode, r.CpusPerGpu = 1+n.sometimes(2), n.sometimes(3)
	case 2:
		r.GpusPerTask = 1
	case 3:
		r.GpusPerSocket, r.SocketsPerNode = 1, 1+n.sometimes(1)
	case 4:
		r.Gpus, r.TasksPerGpu = 1+n.sometimes(2), 2
		r.Tasks = 2 * r.Gpus
	case 5:
		r.SpecializedCores = n.sometimes(3)
	}
	r.CpusNearGpus = n.random.IntN(2) == 0
	return r
}

// checkJob checks a job's CPUs against its request and the node's other jobs.
func (n *node) checkJob(j *job) error {
	r, a := j.launch.Spec.Resources, j.launch.Allocation
	if len(j.held) != int(a.Cpus) {
		return fmt.Errorf("it has %d CPUs", len(j.held))
	}
	for _, other := range n.jobs {
		for _, cpu := range other.held {
			if other != j && slices.ContainsFunc(j.held, func(own placement.CPU) bool {
				return own.Threads[0] == cpu.Threads[0] || own.Core == cpu.Core && !n.site().GetShareCores()
			}) {
				return fmt.Errorf("job %d has core %d too", other.id, cpu.Core)
			}
		}
	}
	if left := j.held.Cores() - j.cpus.Cores(); left != int(r.SpecializedCores) {
		return fmt.Errorf("it leaves %d cores to the system", left)
	}
	whole := r.Exclusive || r.SpecializedCores > 0
	gpusOn := map[uint32]uint32{}
	for _, gpu := range a.GpuIndexes {
		gpusOn[n.socketOfGPU[gpu]]++
	}
	if r.CpusNearGpus && len(a.GpuIndexes) > 0 && !whole && slices.ContainsFunc(j.held, func(cpu placement.CPU) bool { return gpusOn[cpu.Socket] == 0 }) {
		return errors.New("some CPU is on a socket without a GPU of the job's")
	}
	if r.GpusPerSocket > 0 && !whole {
		for socket, count := range gpusOn {
			if count != r.GpusPerSocket || len(gpusOn) != int(r.SocketsPerNode) || !slices.ContainsFunc(j.held, func(cpu placement.CPU) bool { return cpu.Socket == socket }) {
				return fmt.Errorf("its GPUs by socket are %v, or one of those sockets has none of its CPUs", gpusOn)
			}
		}
	}
	return nil
}

// checkOwnStep runs the step that a plain srun starts: the job's own tasks, which must fit and meet all of its options.
func (n *node) checkOwnStep(j *job, seen *coverage) error {
	r := j.launch.Spec.Resources
	asked := &peer.StepShape{Tasks: j.launch.Allocation.Tasks, CpusPerTask: r.CpusPerTask, GpusPerTask: r.GpusPerTask}
	n.randomizeBinding(asked)
	step, err := layout.NewPool(1, j.launch, n.site()).Take(asked)
	if err != nil {
		return fmt.Errorf("its own step %v: %w", asked, err)
	}
	tasks, err := placement.Place(j.onNode(), step.Shape, step.Nodes[0])
	if err != nil {
		return err
	}
	seen.jobs++
	if r.TasksPerSocket > 0 && len(tasks) > int(r.TasksPerSocket) || r.TasksPerCore > 0 {
		seen.limited++
	}
	if r.CpusNearGpus && len(j.gpus) > 0 {
		seen.nearGPUs++
	}
	wanted := &peer.StepShape{
		CpusPerTask: r.CpusPerTask, ThreadsPerCore: r.ThreadsPerCore, TasksPerCore: cores.TasksPerCore(r, n.site()), TasksPerSocket: r.TasksPerSocket,
		GpusPerTask: r.GpusPerTask,
	}
	if err := n.checkTasks(j, wanted, tasks); err != nil {
		return fmt.Errorf("its own step %v: %w", step, err)
	}
	return nil
}

// randomizeBinding picks among the options that leave each task CPUs of its own.
func (n *node) randomizeBinding(shape *peer.StepShape) {
	shape.SocketDistribution, shape.CoreDistribution = peer.CpuDistribution(n.sometimes(3)), peer.CpuDistribution(n.sometimes(3))
	kinds := []peer.CpuBinding_Kind{peer.CpuBinding_KIND_UNSPECIFIED, peer.CpuBinding_KIND_THREADS, peer.CpuBinding_KIND_RANK}
	shape.CpuBinding = &peer.CpuBinding{Kind: kinds[n.sometimes(2)]}
}

// checkSteps starts and ends random steps side by side.
func (n *node) checkSteps(j *job, seen *coverage) error {
	pool, running := layout.NewPool(1, j.launch, n.site()), map[*peer.Layout][]placement.Task{}
	var order []*peer.Layout
	for range 8 {
		if len(order) > 0 && n.random.IntN(4) == 0 {
			pool.Return(order[0])
			delete(running, order[0])
			order = order[1:]
		}
		asked := &peer.StepShape{
			Exact: true, Tasks: 1 + n.sometimes(3), CpusPerTask: n.sometimes(3), GpusPerTask: n.sometimes(1),
			ThreadsPerCore: n.sometimes(2), TasksPerCore: n.sometimes(2), TasksPerSocket: n.sometimes(2),
		}
		n.randomizeBinding(asked)
		step, err := pool.Take(asked)
		if err != nil {
			continue
		}
		tasks, err := placement.Place(j.onNode(), step.Shape, step.Nodes[0])
		if err == nil {
			err = n.checkTasks(j, asked, tasks)
		}
		all := slices.Clone(tasks)
		for _, others := range running {
			all = append(all, others...)
		}
		if err := errors.Join(err, checkApart(all)); err != nil {
			return fmt.Errorf("step %v: %w", step, err)
		}
		seen.sideBySide += len(running)
		running[step], order = tasks, append(order, step)
	}
	return nil
}

func checkApart(tasks []placement.Task) error {
	var threads []uint32
	for _, task := range tasks {
		threads = append(threads, task.CPUs.Threads()...)
	}
	slices.Sort(threads)
	if all := len(threads); len(slices.Compact(slices.Clone(threads))) != all {
		return fmt.Errorf("tasks share some of the CPUs %v", threads)
	}
	return nil
}

// checkTasks checks one step's tasks against what was asked for them.
func (n *node) checkTasks(j *job, asked *peer.StepShape, tasks []placement.Task) error {
	threadsOn, tasksOn, tasksOnSocket, gpuUsers := map[uint32]uint32{}, map[uint32]uint32{}, map[uint32]uint32{}, map[uint32]int{}
	for i, task := range tasks {
		if len(task.CPUs) < int(max(1, asked.CpusPerTask)) {
			return fmt.Errorf("task %d has only the CPUs %v", i, task.CPUs.Threads())
		}
		for k, cpu := range task.CPUs {
			if !slices.Contains(j.cpus.Threads(), cpu.Threads[0]) {
				return fmt.Errorf("task %d has CPU %d, which is not the job's", i, cpu.Threads[0])
			}
			threadsOn[cpu.Core] += uint32(len(cpu.Threads))
			if !slices.ContainsFunc(task.CPUs[:k], func(earlier placement.CPU) bool { return earlier.Core == cpu.Core }) {
				tasksOn[cpu.Core]++
			}
		}
		tasksOnSocket[task.CPUs[0].Socket]++
		if asked.GpusPerTask > 0 && len(task.GPUs) != int(asked.GpusPerTask) {
			return fmt.Errorf("task %d has the GPUs %v", i, task.GPUs)
		}
		for _, gpu := range task.GPUs {
			if gpuUsers[gpu.Index]++; asked.GpusPerTask > 0 && gpuUsers[gpu.Index] > 1 {
				return fmt.Errorf("GPU %d is given twice", gpu.Index)
			}
		}
	}
	atMost := func(limit uint32, counts map[uint32]uint32, what string) error {
		for _, count := range counts {
			if limit > 0 && count > limit {
				return fmt.Errorf("the %s are %v, and the limit is %d", what, counts, limit)
			}
		}
		return nil
	}
	return errors.Join(checkApart(tasks), atMost(asked.ThreadsPerCore, threadsOn, "threads by core"),
		atMost(asked.TasksPerCore, tasksOn, "tasks by core"), atMost(asked.TasksPerSocket, tasksOnSocket, "tasks by socket"))
}
