package launch

import (
	"github.com/quorate/quorate/agent/placement"
	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// pinning is where a process may run, and where its memory comes from. The zero value leaves both to its cgroup.
type pinning struct {
	threads []uint32
	memory  proc.MemoryPolicy
}

// Place returns where each of a step's tasks on this node runs, given the node's index in the layout. SetUp must have returned.
func (l *Launcher) Place(layout *peer.Layout, nodeIndex int) ([]placement.Task, error) {
	job := placement.Job{Node: l.Plan.GetNode(), CPUs: l.cpus, GPUs: l.Plan.GetGpus(), MemoryNodes: l.Plan.GetProcessors().GetMemoryNodes()}
	return placement.Place(job, layout.GetShape(), layout.GetNodes()[nodeIndex])
}

// Unpinned reports whether the processes that get these bindings may run anywhere, whatever their placement says. They may
// if the node's CPUs are imaginary, or if neither cgroups nor the site nor the step hold them.
func (l *Launcher) Unpinned(binding *peer.CpuBinding) bool {
	unbound := binding.GetKind() == peer.CpuBinding_KIND_NONE || binding.GetKind() == peer.CpuBinding_KIND_UNSPECIFIED
	return l.Plan.GetProcessors().GetImaginary() ||
		unbound && l.Plan.GetConfinement() == nil && l.Plan.GetCpuConfig().GetBind() == rpc.DefaultBinding_DEFAULT_BINDING_NONE
}

// scriptPinning gives the script all the threads that its job uses.
func (l *Launcher) scriptPinning() pinning {
	if l.Unpinned(nil) {
		return pinning{}
	}
	return pinning{threads: l.cpus.Usable(l.Plan.GetLaunch().GetSpec().GetResources().GetThreadsPerCore()).Threads()}
}

func (l *Launcher) taskPinning(task placement.Task, shape *peer.StepShape) (p pinning) {
	if !l.Unpinned(shape.GetCpuBinding()) {
		p.threads = task.CPUs.Threads()
	}
	if len(task.MemoryNodes) > 0 && !l.Plan.GetProcessors().GetImaginary() {
		p.memory = proc.MemoryPolicy{Mode: proc.MemoryBind, Nodes: task.MemoryNodes}
		if shape.GetMemoryBinding().GetPrefer() {
			p.memory.Mode = proc.MemoryPreferred
		}
	}
	return p
}
