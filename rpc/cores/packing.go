package cores

import (
	"math"
	"sort"

	"github.com/quorate/quorate/rpc"
)

// Packing says how tasks fill the cores of one node. Every field but TasksPerCore is at least 1.
type Packing struct {
	// Held is how many CPUs a core counts as, and Usable how many of those the tasks may use.
	Held, Usable int64
	CPUsPerTask  int64
	// TasksPerCore is zero unless it keeps tasks from filling a core.
	TasksPerCore int64
}

// NewPacking returns the packing on cores of so many CPUs. Zero for any argument means that it is not given.
func NewPacking(cpusPerCore, threadsPerCore, cpusPerTask, tasksPerCore int64) Packing {
	p := Packing{Held: max(1, cpusPerCore), CPUsPerTask: max(1, cpusPerTask)}
	p.Usable = p.Held
	if threadsPerCore > 0 {
		p.Usable = min(p.Held, threadsPerCore)
	}
	if tasksPerCore < p.Usable {
		p.TasksPerCore = tasksPerCore
	}
	return p
}

// Dense reports whether tasks may use every CPU of a core, one after another.
func (p Packing) Dense() bool { return p.Usable == p.Held && p.TasksPerCore == 0 }

// CoresPerTask returns the fewest cores that hold one task.
func (p Packing) CoresPerTask() int64 { return p.CoresForCPUs(p.CPUsPerTask) }

// CoresForCPUs returns the fewest cores that have so many usable CPUs.
func (p Packing) CoresForCPUs(cpus int64) int64 {
	if p.Usable == 1 {
		return cpus
	}
	return cpus/p.Usable + min(1, cpus%p.Usable)
}

// CoresFor returns the fewest cores that hold some tasks. Under a limit of tasks on a core, a task shares a core only
// if it lies wholly within it.
func (p Packing) CoresFor(tasks int64) int64 {
	if p.TasksPerCore == 0 {
		return p.CoresForCPUs(tasks * p.CPUsPerTask)
	}
	return (tasks + p.together() - 1) / p.together() * p.CoresPerTask()
}

// TasksOn returns the most tasks that some cores hold. It is the inverse of CoresFor.
func (p Packing) TasksOn(cores int64) int64 {
	switch {
	case p.TasksPerCore > 0:
		return cores / p.CoresPerTask() * p.together()
	case p.CPUsPerTask > 1:
		return cores * p.Usable / p.CPUsPerTask
	}
	return cores * p.Usable
}

// together returns how many tasks share a core under the limit.
func (p Packing) together() int64 { return max(1, min(p.TasksPerCore, p.Usable/p.CPUsPerTask)) }

// CPUsPerCore returns how many CPUs each core of a node counts as. That is 1 if its shape is not known.
func CPUsPerCore(hardware *rpc.Hardware) uint32 {
	var cores uint32
	for _, count := range hardware.GetSocketCores() {
		cores += count
	}
	if cores == 0 {
		return 1
	}
	return max(1, hardware.GetCpus()/cores)
}

// Less returns the cores of each socket when so many are left out. They come off the fullest socket, the last one first.
func Less(socketCores []uint32, count uint32) []uint32 {
	left := make([]uint32, len(socketCores))
	fillTo := func(level int) (total uint32) {
		for socket, has := range socketCores {
			left[socket] = min(has, uint32(level))
			total += left[socket]
		}
		return total
	}
	all := fillTo(math.MaxInt32)
	wanted := all - min(count, all)
	level := sort.Search(int(wanted), func(level int) bool { return fillTo(level+1) > wanted })
	spare := wanted - fillTo(level)
	for socket, has := range socketCores {
		if spare > 0 && has > left[socket] {
			left[socket]++
			spare--
		}
	}
	return left
}

// TasksPerCore returns the most tasks that a job may have on a core, or zero for no limit.
func TasksPerCore(r *rpc.Resources, site *rpc.CpuConfig) uint32 {
	if r.GetTasksPerCore() == 0 && r.GetThreadsPerCore() == 0 && site.GetOneTaskPerCore() {
		return 1
	}
	return r.GetTasksPerCore()
}

// AskedCPUs returns how many CPUs a job has asked for on a node. It may hold more, since it gets whole cores.
func AskedCPUs(r *rpc.Resources, a *rpc.Allocation) uint32 {
	asked := max(uint64(a.GetTasks())*uint64(max(1, r.GetCpusPerTask())), uint64(r.GetMinCpusPerNode()), uint64(len(a.GetGpuIndexes()))*uint64(r.GetCpusPerGpu()))
	return uint32(min(asked, uint64(a.GetCpus())))
}

// UsableCPUs returns how many of the CPUs that a job holds on a node its tasks may run on.
func UsableCPUs(r *rpc.Resources, a *rpc.Allocation, cpusPerCore uint32) uint32 {
	p := NewPacking(int64(cpusPerCore), int64(r.GetThreadsPerCore()), 0, 0)
	held := max(1, int64(a.GetCpus())-int64(r.GetSpecializedCores())*p.Held)
	return uint32((held*p.Usable + p.Held - 1) / p.Held)
}
