package placement

import (
	"slices"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/config/idlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// Report describes the tasks of a step's share of a node. They are unpinned if the node's CPUs are imaginary.
func Report(tasks []Task, share *peer.Placement, unpinned bool) []*rpc.TaskPlacement {
	users := map[uint32]int{}
	for _, task := range tasks {
		for _, core := range task.CPUs.distinct(coreOf) {
			users[core]++
		}
	}
	report := make([]*rpc.TaskPlacement, len(tasks))
	for i, task := range tasks {
		cores := task.CPUs.distinct(coreOf)
		report[i] = &rpc.TaskPlacement{
			Rank: share.GetRanks()[i], Node: share.GetNode(), Unpinned: unpinned,
			Cpus: idlist.Format(task.CPUs.Threads()), Cores: idlist.Format(cores), NumaNodes: idlist.Format(task.CPUs.distinct(numaNodeOf)), Gpus: idlist.Format(Indexes(task.GPUs)),
			SharesCore:  slices.ContainsFunc(cores, func(core uint32) bool { return users[core] > 1 }),
			FarFromGpus: len(task.GPUs) > 0 && !slices.ContainsFunc(task.GPUs, func(gpu *wire.Gpu) bool { return isNear(gpu, task.CPUs) }),
		}
	}
	return report
}

// Indexes returns the indexes of GPUs among their node's.
func Indexes(gpus []*wire.Gpu) (indexes []uint32) {
	for _, gpu := range gpus {
		indexes = append(indexes, gpu.GetIndex())
	}
	return indexes
}
