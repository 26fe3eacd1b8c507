package step

import (
	"fmt"

	"github.com/quorate/quorate/agent/placement"
	"github.com/quorate/quorate/rpc/peer"
)

// reportBindings gives the client a line, in Slurm's form, for each of a task's bindings that asks to be verbose.
func (r *run) reportBindings(t *task, local int, placed placement.Task) {
	shape := r.spec.GetLayout().GetShape()
	say := func(what, kind, how string) {
		line := fmt.Sprintf("%s=%-4s - %s, task %2d %2d [%d]: %s", what, kind, r.attempt.Plan.GetNode(), t.rank, local, t.tree.PID(), how)
		r.relay.post(&peer.RunResponse{Notice: line})
	}
	if binding := shape.GetCpuBinding(); binding.GetVerbose() {
		kind, mask := "MASK", "mask "+placement.Mask(placed.CPUs.Threads())
		switch {
		case binding.GetKind() == peer.CpuBinding_KIND_NONE:
			kind = "NONE"
		case r.attempt.Unpinned(binding):
			mask += " not set, since the node claims more CPUs than its host has"
		default:
			mask += " set"
		}
		say("cpu-bind", kind, mask)
	}
	if binding := shape.GetMemoryBinding(); binding.GetVerbose() && len(placed.MemoryNodes) == 0 {
		say("mem-bind", "NONE", "mask "+placement.Mask(r.attempt.Plan.GetProcessors().GetMemoryNodes()))
	} else if binding.GetVerbose() {
		kinds := map[peer.MemoryBinding_Kind]string{peer.MemoryBinding_KIND_LOCAL: "LOC", peer.MemoryBinding_KIND_RANK: "RANK", peer.MemoryBinding_KIND_LIST: "MASK"}
		say("mem-bind", kinds[binding.GetKind()], "mask "+placement.Mask(placed.MemoryNodes)+" set")
	}
	if shape.GetGpuBinding().GetVerbose() {
		say("gpu-bind", "MASK", "mask "+placement.Mask(placement.Indexes(placed.GPUs))+" set")
	}
}
