package layout

import (
	"fmt"
	"slices"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/peer"
)

// Totals sums a layout over its nodes.
func Totals(layout *peer.Layout) *rpc.Totals {
	totals := &rpc.Totals{Nodes: uint32(len(layout.GetNodes()))}
	for _, placement := range layout.GetNodes() {
		totals.Tasks += uint32(len(placement.GetRanks()))
		totals.Cpus += placement.GetCpus()
		totals.MemoryMb += placement.GetMemoryMb()
		totals.Gpus += uint32(len(placement.GetGpus()))
	}
	return totals
}

// Nodes returns a layout's nodes as a host list.
func Nodes(layout *peer.Layout) string {
	names := make([]string, len(layout.GetNodes()))
	for i, placement := range layout.GetNodes() {
		names[i] = placement.GetNode()
	}
	return hostlist.Compress(names)
}

// Locate checks a layout that a client has sent to the node with this allocation. It returns that node's
// index among the layout's, and the index of the node of each rank.
func Locate(layout *peer.Layout, here *rpc.Allocation) (index int, nodeOfRank []int, err error) {
	nodes := layout.GetNodes()
	index = slices.IndexFunc(nodes, func(p *peer.Placement) bool { return p.GetNode() == here.GetNode() })
	if index < 0 || len(nodes[index].GetRanks()) == 0 {
		return 0, nil, fmt.Errorf("the step has no task on %s", here.GetNode())
	}
	if most := max(int(here.GetCpus()), limits.OvercommittedTasks); len(nodes[index].GetRanks()) > most {
		return 0, nil, fmt.Errorf("the step has more than %d tasks on %s", most, here.GetNode())
	}
	if len(nodes[index].GetGpus()) > limits.GPUsPerNode || len(nodes[index].GetCpuSet()) > limits.CPUsPerNode/8 {
		return 0, nil, fmt.Errorf("the step has more CPUs or GPUs on %s than a node can", here.GetNode())
	}
	nodeOfRank = slices.Repeat([]int{-1}, int(Totals(layout).GetTasks()))
	for i, placement := range nodes {
		for _, rank := range placement.GetRanks() {
			if int(rank) >= len(nodeOfRank) || nodeOfRank[rank] >= 0 {
				return 0, nil, fmt.Errorf("the step's rank %d is repeated or out of range", rank)
			}
			nodeOfRank[rank] = i
		}
	}
	return index, nodeOfRank, nil
}
