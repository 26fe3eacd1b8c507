package placement

import (
	"fmt"
	"slices"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/config/idlist"
	"github.com/quorate/quorate/rpc/peer"
)

// bindCPUs gives each task its CPUs, from those of its step.
func bindCPUs(tasks []Task, job Job, step CPUs, gpus []*wire.Gpu, shape *peer.StepShape) (err error) {
	binding, usable := shape.GetCpuBinding(), step.Usable(shape.GetThreadsPerCore())
	var dealt []CPUs
	widen := func(i int, level func(CPU) uint32) CPUs {
		if dealt == nil {
			dealt = dealStep(step, gpus, shape, len(tasks))
		}
		if level == nil {
			return dealt[i]
		}
		own := dealt[i].distinct(level)
		return usable.where(func(cpu CPU) bool { return slices.Contains(own, level(cpu)) })
	}
	for i := range tasks {
		var own CPUs
		switch binding.GetKind() {
		case peer.CpuBinding_KIND_NONE:
			own = usable
		case peer.CpuBinding_KIND_THREADS, peer.CpuBinding_KIND_RANK:
			own = widen(i, nil)
		case peer.CpuBinding_KIND_SOCKETS:
			own = widen(i, socketOf)
		case peer.CpuBinding_KIND_LDOMS:
			own = widen(i, numaNodeOf)
		case peer.CpuBinding_KIND_CORES:
			own = widen(i, coreOf)
		case peer.CpuBinding_KIND_RANK_LDOM:
			domains := usable.distinct(numaNodeOf)
			own = usable.where(func(cpu CPU) bool { return cpu.NUMANode == domains[i%len(domains)] })
		case peer.CpuBinding_KIND_CPU_LIST:
			own, err = listedCPUs(job, setOf(binding.GetSets(), i))
		case peer.CpuBinding_KIND_LDOM_LIST:
			own, err = listedDomains(job, setOf(binding.GetSets(), i))
			own = own.Usable(shape.GetThreadsPerCore())
		default:
			own = widen(i, nil)
		}
		if err != nil {
			return err
		}
		tasks[i].CPUs = own
	}
	return nil
}

func listedCPUs(job Job, threads []uint32) (own CPUs, err error) {
	if lacking := missing(threads, job.CPUs.Threads()); len(lacking) > 0 || len(threads) == 0 {
		return nil, fmt.Errorf("--cpu-bind asks for CPU %s, and on %s the job has %s (mask %s)",
			idlist.Format(lacking), job.Node, idlist.Format(job.CPUs.Threads()), Mask(job.CPUs.Threads()))
	}
	for _, cpu := range job.CPUs {
		cpu.Threads = missing(cpu.Threads, missing(cpu.Threads, threads))
		if len(cpu.Threads) > 0 {
			own = append(own, cpu)
		}
	}
	return own, nil
}

func listedDomains(job Job, domains []uint32) (CPUs, error) {
	own := job.CPUs.distinct(numaNodeOf)
	if lacking := missing(domains, own); len(lacking) > 0 || len(domains) == 0 {
		return nil, fmt.Errorf("--cpu-bind asks for NUMA node %s, and on %s the job has CPUs on %s", idlist.Format(lacking), job.Node, idlist.Format(own))
	}
	return job.CPUs.where(func(cpu CPU) bool { return slices.Contains(domains, cpu.NUMANode) }), nil
}

// dealStep gives each task CPUs of its own. If they are too few, because the step overcommits, the tasks that are left
// begin again from the first.
func dealStep(step CPUs, gpus []*wire.Gpu, shape *peer.StepShape, tasks int) []CPUs {
	t, usable := termsOf(shape, tasks), step.Usable(shape.GetThreadsPerCore())
	kind := shape.GetCpuBinding().GetKind()
	switch {
	case kind == peer.CpuBinding_KIND_RANK:
		t.sockets, t.cores = peer.CpuDistribution_CPU_DISTRIBUTION_BLOCK, peer.CpuDistribution_CPU_DISTRIBUTION_BLOCK
	case len(gpus) > 0 && shape.GetSocketDistribution() == 0:
		t.near = func(task int, cpu CPU) bool {
			return isNear(gpus[intendedGPU(shape, task, tasks, len(gpus))], CPUs{cpu})
		}
	}
	if kind == peer.CpuBinding_KIND_UNSPECIFIED || kind == peer.CpuBinding_KIND_CORES {
		if dealt := dealWholeCores(usable, t, kind == peer.CpuBinding_KIND_UNSPECIFIED && shape.GetCpusPerTask() == 0); dealt != nil {
			return dealt
		}
	}
	if limit := int(shape.GetTasksPerCore()); limit < width(usable) {
		t.tasksPerCore = limit
	}
	if apart := t; shape.GetCoreDistribution() == 0 && kind == peer.CpuBinding_KIND_UNSPECIFIED {
		apart.tasksPerCore = 1
		if dealt := deal(usable, apart); len(dealt) == tasks {
			return dealt
		}
	}
	dealt := deal(usable, t)
	if len(dealt) < tasks && !shape.GetOvercommit() {
		// The job began under settings with which it got no whole cores, or not on these sockets.
		t.tasksPerCore, t.tasksPerSocket = 0, 0
		dealt = deal(usable, t)
		if len(dealt) < tasks {
			dealt = deal(step, t)
		}
	}
	if len(dealt) == 0 {
		dealt = []CPUs{usable}
	}
	for i := 0; len(dealt) < tasks; i++ {
		dealt = append(dealt, dealt[i])
	}
	return dealt
}

// width returns the most CPUs that one core has.
func width(cpus CPUs) (most int) {
	for _, core := range cpus.byCore() {
		most = max(most, len(core))
	}
	return most
}

// dealWholeCores gives each task cores of its own, or returns nil if there are too few. With divide, each gets as many as
// all can have.
func dealWholeCores(cpus CPUs, t terms, divide bool) []CPUs {
	all, size := cpus.byCore(), width(cpus)
	least := (t.cpusPerTask + size - 1) / size
	if divide && t.tasks == 1 && t.tasksPerSocket == 0 {
		return []CPUs{cpus}
	}
	if t.cores == peer.CpuDistribution_CPU_DISTRIBUTION_FULL_CYCLIC {
		return nil
	}
	// Each core is dealt as if it were one CPU.
	var firsts CPUs
	whole := map[uint32]CPUs{}
	for _, core := range all {
		if len(core) == size {
			firsts, whole[core[0].Core] = append(firsts, core[0]), core
		}
	}
	t.cpusPerTask = least
	if divide {
		t.cpusPerTask = max(least, len(firsts)/t.tasks)
	}
	if divide && t.tasksPerSocket > 0 {
		t.cpusPerTask = max(least, min(t.cpusPerTask, roomiestSocket(firsts)))
	}
	for ; t.cpusPerTask >= least; t.cpusPerTask-- {
		dealt := deal(firsts, t)
		if len(dealt) < t.tasks {
			continue
		}
		for task, own := range dealt {
			dealt[task] = nil
			for _, first := range own {
				dealt[task] = append(dealt[task], whole[first.Core]...)
			}
		}
		return dealt
	}
	return nil
}

// roomiestSocket returns the most CPUs that one socket has.
func roomiestSocket(cpus CPUs) (most int) {
	counts := map[uint32]int{}
	for _, cpu := range cpus {
		counts[cpu.Socket]++
		most = max(most, counts[cpu.Socket])
	}
	return most
}
