package sched

import (
	"cmp"
	"maps"
	"slices"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
)

const coreCountField = "core_count"

// coreCount is a number of cores, or of CPUs that are rounded up to whole cores.
type coreCount struct {
	*site
	inCPUs bool
}

// cpus returns the CPUs that so many make on a node.
func (c coreCount) cpus(node int32, number int64) int64 {
	perCore := c.nodes[node].cpusPerCore
	if c.inCPUs {
		number = ceilDiv(number, perCore)
	}
	return number * perCore
}

// within returns how many there are in the whole cores among some CPUs of a node.
func (c coreCount) within(node int32, cpus int64) int64 {
	if perCore := c.nodes[node].cpusPerCore; !c.inCPUs {
		return cpus / perCore
	}
	return cpus - cpus%c.nodes[node].cpusPerCore
}

// PickCores gives an advance reservation a number of cores. If it names nodes, the cores are divided evenly among those. If not,
// they come from so many of a partition's nodes, or for zero from as few as will do.
func PickCores(view *fsm.State, r *rpc.Reservation, wanted *rpc.CoreCount, partition *layout.Partition, nodeCount uint32, ignoreJobs bool) *rpc.Failure {
	const invalid = rpc.Problem_PROBLEM_INVALID_RESERVATION
	c, numbers := coreCount{siteOf(view.Layout()), wanted.Cpus > 0}, wanted.Cores
	if c.inCPUs {
		numbers = []uint32{wanted.Cpus}
	}
	if len(numbers) == 0 || slices.Contains(numbers, 0) || c.inCPUs && len(wanted.Cores) > 0 {
		return invalid.Refuse(coreCountField, "give either cores or CPUs, and more than none")
	}
	nodes, _ := c.findList(r.Nodes)
	slices.SortFunc(nodes, func(a, b int32) int { return hostlist.Compare(c.Machines[a].Name, c.Machines[b].Name) })
	total, among := int64(numbers[0]), int64(cmp.Or(len(nodes), int(nodeCount)))
	var shares []int64 // of each node
	switch {
	case len(numbers) > 1 && len(numbers) != len(nodes):
		return invalid.Refuse(coreCountField, "there are %d counts of cores for %s that the reservation names", len(numbers), count(len(nodes), "node"))
	case len(numbers) > 1:
		for _, number := range numbers {
			shares = append(shares, int64(number))
		}
	case among > int64(len(c.nodes)):
		return rpc.Problem_PROBLEM_TOO_MANY_NODES.Refuse("node_count", "the cluster has %s", count(len(c.nodes), "node"))
	case total < among:
		return invalid.Refuse(coreCountField, "%d is too few for one on each of %d nodes", total, among)
	default:
		for i := range among {
			shares = append(shares, (total+among-1-i)/among)
		}
	}
	if len(nodes) == 0 {
		var failure *rpc.Failure
		nodes, shares, failure = c.pick(view, r, partition, total, shares, ignoreJobs)
		if failure != nil {
			return failure
		}
	}

	byCPUs := map[int64][]int32{}
	for i, node := range nodes {
		cpus := c.cpus(node, shares[i])
		if has := c.nodes[node].CPUs; cpus > has {
			return rpc.Problem_PROBLEM_TOO_MANY_CPUS.Refuse(coreCountField, "the reservation needs %s of node %s, which has %d", count(cpus, "CPU"), c.Machines[node].Name, has)
		}
		byCPUs[cpus] = append(byCPUs[cpus], node)
	}
	r.Nodes, r.Cpus = c.hostList(slices.Sorted(slices.Values(nodes))), nil
	for _, cpus := range slices.Sorted(maps.Keys(byCPUs)) {
		r.Cpus = append(r.Cpus, &rpc.ReservedCpus{Nodes: c.hostList(slices.Sorted(slices.Values(byCPUs[cpus]))), Cpus: uint32(cpus)})
	}
	return nil
}

// pick takes the nodes in service that have the most free. There is one for each share, the largest first, or if
// there are no shares, as many as the total takes.
func (c coreCount) pick(view *fsm.State, r *rpc.Reservation, partition *layout.Partition, total int64, shares []int64, ignoreJobs bool) ([]int32, []int64, *rpc.Failure) {
	up, reservable := c.inService(view), view.ReservableCPUs(r, ignoreJobs)
	var nodes []int32
	free := map[int32]int64{}
	for _, machine := range partition.Machines {
		if node := int32(machine.Index); up.has(node) {
			nodes, free[node] = append(nodes, node), c.within(node, reservable(machine.Name))
		}
	}
	slices.SortStableFunc(nodes, func(a, b int32) int {
		return cmp.Or(cmp.Compare(free[b], free[a]), cmp.Compare(c.nodes[a].weight, c.nodes[b].weight))
	})
	var found int64
	for i, even := 0, shares != nil; i < len(nodes) && found < total && (!even || i < len(shares)); i++ {
		if !even {
			shares = append(shares, total-found)
		}
		shares[i] = min(shares[i], free[nodes[i]])
		found += shares[i]
	}
	if found < total {
		noun := map[bool]string{false: "core", true: "CPU"}[c.inCPUs]
		return nil, nil, rpc.Problem_PROBLEM_NODES_BUSY.Refuse(coreCountField, "the reservation needs %s, and partition %s has only %d of them in service and free for that time",
			count(total, noun), partition.Name, found)
	}
	return nodes[:len(shares)], shares, nil
}
