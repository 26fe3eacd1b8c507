package placement

import (
	"math/big"
	"slices"

	"github.com/quorate/quorate/rpc/cores"
	"github.com/quorate/quorate/rpc/peer"
)

// PackingOf returns how a step's tasks fill cores of so many CPUs.
func PackingOf(shape *peer.StepShape, cpusPerCore uint32) cores.Packing {
	return cores.NewPacking(int64(cpusPerCore), int64(shape.GetThreadsPerCore()), int64(shape.GetCpusPerTask()), int64(shape.GetTasksPerCore()))
}

// open returns those of an outline's free CPUs that a step could use. A step that does not fill its cores needs whole ones.
func open(outline CPUs, free func(position int) bool, p cores.Packing) (usable CPUs) {
	for _, core := range outline.byCore() {
		available := core.where(func(cpu CPU) bool { return free(int(cpu.Threads[0])) })
		if p.Dense() || len(available) == len(core) {
			usable = append(usable, available[:min(len(available), int(p.Usable))]...)
		}
	}
	return usable
}

// Capacity returns how many of a step's tasks, and how many usable CPUs, the free part of an outline holds.
func Capacity(outline CPUs, free func(position int) bool, shape *peer.StepShape, p cores.Packing) (tasks, cpus int) {
	usable := open(outline, free, p)
	return len(deal(usable, shareTerms(shape, p, len(usable)))), len(usable)
}

// shareTerms returns the terms on which a step's tasks take as few cores as they can.
func shareTerms(shape *peer.StepShape, p cores.Packing, tasks int) terms {
	t := termsOf(shape, tasks)
	t.tasksPerCore, t.compact, t.amongSteps = int(p.TasksPerCore), true, true
	if t.cores != peer.CpuDistribution_CPU_DISTRIBUTION_FULL_CYCLIC {
		t.cores = peer.CpuDistribution_CPU_DISTRIBUTION_BLOCK
	}
	return t
}

// Share returns the positions in an outline that a step takes for so many tasks and, with those, at least so many usable
// CPUs. It takes no more than is free. The step's GPUs are near these sets of sockets.
func Share(outline CPUs, free func(position int) bool, shape *peer.StepShape, p cores.Packing, tasks, cpus int, gpuSockets []uint64) *big.Int {
	usable := open(outline, free, p)
	t := shareTerms(shape, p, tasks)
	if len(gpuSockets) > 0 && shape.GetSocketDistribution() == 0 {
		t.near = func(task int, cpu CPU) bool {
			near := gpuSockets[intendedGPU(shape, task, tasks, len(gpuSockets))]
			return near == 0 || near&(1<<cpu.Socket) != 0
		}
	}
	if larger := t; cpus > tasks*t.cpusPerTask { // CPUs for each GPU go to the tasks, as far as they divide evenly.
		larger.cpusPerTask = cpus / tasks
		if len(deal(usable, larger)) == tasks {
			t = larger
		}
	}
	// A step that does not say that others will run beside it keeps its tasks on different cores, if enough are free.
	if apart := t; !shape.GetExact() && shape.GetCoreDistribution() == 0 && t.cpusPerTask%int(p.Usable) != 0 {
		apart.tasksPerCore, apart.compact = 1, false
		if len(deal(usable, apart)) == tasks {
			t = apart
		}
	}
	dealt := deal(usable, t)
	taken := slices.Concat(dealt...)
	if len(dealt) < tasks { // It overcommits.
		cpus = max(cpus, tasks*t.cpusPerTask)
	}

	positions, used := new(big.Int), map[uint32]bool{}
	count := 0
	for i, cpu := range slices.Concat(taken, usable) {
		if position := int(cpu.Threads[0]); positions.Bit(position) == 0 && (i < len(taken) || count < cpus) {
			positions.SetBit(positions, position, 1)
			used[cpu.Core] = true
			count++
		}
	}
	for position, cpu := range outline {
		if used[cpu.Core] && !p.Dense() {
			positions.SetBit(positions, position, 1)
		}
	}
	return positions
}

// termsOf returns a step's terms, with Slurm's defaults: tasks go to sockets in turn, and to cores as they do to sockets.
func termsOf(shape *peer.StepShape, tasks int) terms {
	t := terms{
		tasks: tasks, cpusPerTask: int(max(1, shape.GetCpusPerTask())), tasksPerSocket: int(shape.GetTasksPerSocket()),
		sockets: shape.GetSocketDistribution(), cores: shape.GetCoreDistribution(),
	}
	if t.sockets == 0 {
		t.sockets = peer.CpuDistribution_CPU_DISTRIBUTION_CYCLIC
	}
	if t.cores == 0 {
		t.cores = min(t.sockets, peer.CpuDistribution_CPU_DISTRIBUTION_CYCLIC)
	}
	return t
}
