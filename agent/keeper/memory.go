package keeper

import (
	"fmt"
	"slices"

	"github.com/quorate/quorate/agent/cgroup"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// memoryEnding returns how kills for memory end an attempt whose script has exited, or nil if they do not.
// A script may make up for a step that lost a process, but not for a process of its own.
func (a *attempt) memoryEnding(ofScript cgroup.OOMKill, scriptFailed bool) error {
	node := a.nodeOutOfMemory.Load()
	switch {
	case ofScript == cgroup.KilledAtLimit, scriptFailed && a.starved.Load():
		return a.outOfMemory()
	case ofScript == cgroup.KilledByHost:
		return hostOutOfMemory(a.plan.GetNode())
	case scriptFailed && node != nil:
		return hostOutOfMemory(*node)
	default:
		return nil
	}
}

func (a *attempt) outOfMemory() error {
	return &endingError{peer.Ending_ENDING_OUT_OF_MEMORY, fmt.Sprintf("Exceeded job memory limit: a process was killed; the job has %d MiB on %s",
		a.plan.GetLaunch().GetAllocation().GetMemoryMb(), a.plan.GetNode())}
}

// hostOutOfMemory ends an attempt as a failure of the node, so that the job is requeued if it may be.
func hostOutOfMemory(node string) error {
	return &endingError{peer.Ending_ENDING_LOST, node + " ran out of memory, and killed a process of the job, which was within its limit"}
}

// runsOn reports whether a node is one of the attempt's. Only the first node knows.
func (a *attempt) runsOn(node string) bool {
	return slices.ContainsFunc(a.plan.GetLaunch().GetAllocations(), func(share *rpc.Allocation) bool { return share.GetNode() == node })
}
