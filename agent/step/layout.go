package step

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// RefusalError is why a step cannot be laid out, in the words that srun prints.
type RefusalError string

func (r RefusalError) Error() string { return string(r) }

// ErrBusy is the only refusal that waiting can cure.
const ErrBusy RefusalError = "Requested nodes are busy"

const (
	errNoCPUs   RefusalError = "More processors requested than permitted"
	errNoNodes  RefusalError = "Requested node configuration is not available"
	errNoMemory RefusalError = "Memory required by task is not available"
	errNoGPUs   RefusalError = "Invalid generic resource (gres) specification"
)

// mostOvercommitted is how many tasks a node takes however few CPUs it has.
const mostOvercommitted = 512

// Pool is an attempt's resources, as its steps share them.
type Pool struct {
	whole, free []room
	attempt     uint32
	next        uint32
}

type room struct {
	node, address string
	cpus          uint32
	memoryMB      uint64
	gpus          []uint32
}

// NewPool returns the pool of an attempt, from its launch on its first node.
func NewPool(attempt uint32, launch *peer.Launch) *Pool {
	p := &Pool{attempt: attempt}
	for i, a := range launch.GetAllocations() {
		r := room{node: a.GetNode(), cpus: a.GetCpus(), memoryMB: a.GetMemoryMb(), gpus: a.GetGpuIndexes()}
		if i < len(launch.GetAddresses()) {
			r.address = launch.GetAddresses()[i]
		}
		p.whole = append(p.whole, r)
	}
	p.free = slices.Clone(p.whole)
	return p
}

// Take numbers a step and gives it its share.
func (p *Pool) Take(shape *peer.StepShape) (*peer.Layout, error) {
	nodes, err := place(shape, p.whole, p.whole)
	if err == nil && !shape.GetOverlap() {
		if nodes, err = place(shape, p.free, p.whole); err != nil {
			err = ErrBusy
		}
	}
	if err != nil {
		return nil, err
	}
	layout := &peer.Layout{Attempt: p.attempt, Step: p.next, Name: shape.GetName(), Nodes: nodes, Shape: shape}
	p.next++
	p.adjust(layout, func(r *room, share *peer.Placement) {
		r.cpus, r.memoryMB = r.cpus-share.GetCpus(), r.memoryMB-share.GetMemoryMb()
		r.gpus = r.gpus[len(share.GetGpus()):]
	})
	return layout, nil
}

// Return takes a step's share back.
func (p *Pool) Return(layout *peer.Layout) {
	p.adjust(layout, func(r *room, share *peer.Placement) {
		r.cpus, r.memoryMB = r.cpus+share.GetCpus(), r.memoryMB+share.GetMemoryMb()
		r.gpus = slices.Sorted(slices.Values(slices.Concat(r.gpus, share.GetGpus())))
	})
}

func (p *Pool) adjust(layout *peer.Layout, change func(*room, *peer.Placement)) {
	shares := layout.GetNodes()
	for i := 0; i < len(p.free) && len(shares) > 0 && !layout.GetShape().GetOverlap(); i++ {
		if p.free[i].node == shares[0].GetNode() {
			change(&p.free[i], shares[0])
			shares = shares[1:]
		}
	}
}

// candidate is a node that can take at least one task.
type candidate struct {
	room
	order    int
	used     uint32 // the CPUs that other steps hold
	required bool
	most     int // tasks
	tasks    int
}

func place(shape *peer.StepShape, free, whole []room) ([]*peer.Placement, error) {
	candidates, eligible, lack, err := candidatesFor(shape, free, whole)
	if err != nil {
		return nil, err
	}
	chosen, tasks, err := choose(shape, candidates, eligible, lack)
	if err != nil {
		return nil, err
	}
	// Tasks are spread as evenly as the nodes allow. In that order they are also the cyclic ranks.
	placements := make([]*peer.Placement, len(chosen))
	for i, c := range chosen {
		placements[i] = &peer.Placement{Node: c.node, Address: c.address}
	}
	for rank := 0; rank < tasks; {
		for i := range chosen {
			if c := &chosen[i]; c.tasks < c.most && rank < tasks {
				placements[i].Ranks = append(placements[i].Ranks, uint32(rank))
				c.tasks++
				rank++
			}
		}
	}
	var rank uint32
	gpusLeft := int(shape.GetGpus())
	for i, c := range chosen {
		for task := range c.tasks {
			if !shape.GetCyclic() {
				placements[i].Ranks[task] = rank
			}
			rank++
		}
		spread := min((gpusLeft+len(chosen)-i-1)/(len(chosen)-i), len(c.gpus))
		gpus := max(int(shape.GetGpusPerNode()), c.tasks*int(shape.GetGpusPerTask()), spread)
		gpusLeft = max(0, gpusLeft-gpus)
		if err := share(shape, c, gpus, placements[i]); err != nil {
			return nil, err
		}
	}
	if gpusLeft > 0 {
		return nil, errNoGPUs
	}
	return placements, nil
}

func exact(shape *peer.StepShape) bool {
	return shape.GetExact() || shape.GetCpusPerTask() > 0 || shape.GetCpusPerGpu() > 0
}

// candidatesFor also returns how many nodes the shape admits, and what keeps some of them from more tasks.
func candidatesFor(shape *peer.StepShape, free, whole []room) (candidates []candidate, eligible int, lack RefusalError, err error) {
	required, requiredErr := nameSet(shape.GetRequiredNodes())
	excluded, excludedErr := nameSet(shape.GetExcludedNodes())
	if err := errors.Join(requiredErr, excludedErr); err != nil {
		return nil, 0, "", err
	}
	lack = errNoCPUs
	for i, r := range free {
		if excluded[r.node] || i < int(shape.GetRelative()) {
			continue
		}
		eligible++
		most, why := capacity(shape, r)
		if !exact(shape) && r.cpus < whole[i].cpus {
			most = 0
		}
		if why != errNoCPUs {
			lack = why
		}
		if most == 0 && required[r.node] {
			return nil, 0, "", why
		}
		if most > 0 {
			candidates = append(candidates, candidate{room: r, order: i, used: whole[i].cpus - r.cpus, required: required[r.node], most: most})
		}
		delete(required, r.node)
	}
	if len(required) > 0 {
		return nil, 0, "", errNoNodes
	}
	return candidates, eligible, lack, nil
}

func nameSet(list string) (map[string]bool, error) {
	names, err := hostlist.Expand(list)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoNodes, err)
	}
	set := map[string]bool{}
	for _, name := range names {
		set[name] = true
	}
	return set, nil
}

// capacity returns how many tasks fit in a room, and what it runs out of first.
func capacity(shape *peer.StepShape, r room) (int, RefusalError) {
	cpusPerTask := uint64(max(shape.GetCpusPerTask(), 1))
	most, lack := uint64(r.cpus)/cpusPerTask, errNoCPUs
	if shape.GetOvercommit() && r.cpus > 0 {
		most = max(most, mostOvercommitted)
	}
	bound := func(fit uint64, why RefusalError) {
		if fit < most {
			most, lack = fit, why
		}
	}
	if perCPU := shape.GetMemoryPerCpuMb(); perCPU > 0 {
		bound(r.memoryMB/perCPU/cpusPerTask, errNoMemory)
	}
	if shape.GetMemoryPerNodeMb() > r.memoryMB {
		bound(0, errNoMemory)
	}
	if perTask := shape.GetGpusPerTask(); perTask > 0 {
		bound(uint64(len(r.gpus))/uint64(perTask), errNoGPUs)
	}
	if int(max(shape.GetGpusPerNode(), min(shape.GetGpus(), 1))) > len(r.gpus) {
		bound(0, errNoGPUs)
	}
	if perNode := uint64(shape.GetTasksPerNode()); perNode > 0 {
		if shape.GetTasks() == 0 && most < perNode {
			return 0, lack
		}
		most = min(most, perNode)
	}
	return int(most), lack
}

// choose picks the nodes, in the job's order, and returns them with the number of tasks.
func choose(shape *peer.StepShape, candidates []candidate, eligible int, lack RefusalError) ([]candidate, int, error) {
	required := 0
	for _, c := range candidates {
		if c.required {
			required++
		}
	}
	tasks := int(shape.GetTasks())
	fewest, most := int(shape.GetMinNodes()), int(max(shape.GetMaxNodes(), shape.GetMinNodes()))
	switch {
	case most == 0 && tasks == 0:
		fewest = cmp.Or(required, eligible)
		most = fewest
	case most == 0:
		most = eligible
	case shape.GetMinNodes() > 0:
		fewest = max(fewest, min(most, len(candidates))) // A range gets as many as can be had.
	}
	if tasks > 0 {
		fewest, most = min(fewest, tasks), min(most, tasks)
	}
	if fewest = max(fewest, required, 1); fewest > eligible || required > most {
		return nil, 0, errNoNodes
	}
	// The least used nodes are preferred, and the roomiest are tried if those will not do.
	for _, before := range []func(a, b candidate) int{
		func(a, b candidate) int { return cmp.Or(cmp.Compare(a.used, b.used), cmp.Compare(a.order, b.order)) },
		func(a, b candidate) int { return cmp.Compare(b.most, a.most) },
	} {
		slices.SortStableFunc(candidates, func(a, b candidate) int {
			if a.required != b.required {
				return map[bool]int{true: -1, false: 1}[a.required]
			}
			return before(a, b)
		})
		count, fit := 0, 0
		for ; count < min(most, len(candidates)) && (count < fewest || fit < tasks); count++ {
			fit += candidates[count].most
		}
		if count >= fewest && fit >= tasks {
			chosen := candidates[:count]
			slices.SortFunc(chosen, func(a, b candidate) int { return cmp.Compare(a.order, b.order) })
			return chosen, cmp.Or(tasks, count*int(max(shape.GetTasksPerNode(), 1))), nil
		}
	}
	return nil, 0, lack
}

// share fills in what the step takes of one node.
func share(shape *peer.StepShape, c candidate, gpus int, placement *peer.Placement) error {
	taskCPUs := uint64(c.tasks) * uint64(max(shape.GetCpusPerTask(), 1))
	if perGPU := uint64(shape.GetCpusPerGpu()); perGPU > 0 {
		if taskCPUs = max(taskCPUs, perGPU*uint64(cmp.Or(gpus, len(c.gpus)))); taskCPUs > uint64(c.cpus) {
			return errNoCPUs
		}
	}
	placement.Cpus = c.cpus
	if exact(shape) {
		placement.Cpus = uint32(min(taskCPUs, uint64(c.cpus)))
	}
	placement.MemoryMb = min(max(shape.GetMemoryPerNodeMb(), shape.GetMemoryPerCpuMb()*taskCPUs), c.memoryMB)
	placement.Gpus = c.gpus[:gpus]
	return nil
}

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

// Reach is Totals, but where a step takes no memory or no GPUs it counts the job's, which the step may use.
func (p *Pool) Reach(layout *peer.Layout) *rpc.Totals {
	totals, shares := Totals(layout), layout.GetNodes()
	for _, r := range p.whole {
		if len(shares) == 0 || r.node != shares[0].GetNode() {
			continue
		}
		if shares[0].GetMemoryMb() == 0 {
			totals.MemoryMb += r.memoryMB
		}
		if len(shares[0].GetGpus()) == 0 {
			totals.Gpus += uint32(len(r.gpus))
		}
		shares = shares[1:]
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
	if most := max(int(here.GetCpus()), mostOvercommitted); len(nodes[index].GetRanks()) > most {
		return 0, nil, fmt.Errorf("the step has more than %d tasks on %s", most, here.GetNode())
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
