package layout

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc/peer"
)

// RefusalError is why a step cannot be laid out, in the words that srun prints.
type RefusalError string

func (r RefusalError) Error() string { return string(r) }

// ErrBusy says that the step will fit once others have ended. Every other refusal is final.
const ErrBusy RefusalError = "Requested nodes are busy"

const (
	errNoCPUs   RefusalError = "More processors requested than permitted"
	errNoNodes  RefusalError = "Requested node configuration is not available"
	errNoMemory RefusalError = "Memory required by task is not available"
	errNoGPUs   RefusalError = "Invalid generic resource (gres) specification"
)

// maxOvercommitted is how many tasks a node takes however few CPUs it has.
const maxOvercommitted = 512

// candidate is a node that can take at least one task.
type candidate struct {
	nodeResources
	order    int
	used     uint32 // the CPUs that other steps hold
	required bool
	most     int // tasks
	tasks    int
}

// place lays a step out on what is free of the whole job.
func place(shape *peer.StepShape, free, whole []nodeResources) ([]*peer.Placement, error) {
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
		if err := fillPlacement(shape, c, gpus, placements[i]); err != nil {
			return nil, err
		}
	}
	if gpusLeft > 0 {
		return nil, errNoGPUs
	}
	return placements, nil
}

// exact reports whether a step takes only its tasks' CPUs, rather than all that the job has on its nodes.
func exact(shape *peer.StepShape) bool {
	return shape.GetExact() || shape.GetCpusPerTask() > 0 || shape.GetCpusPerGpu() > 0
}

// candidatesFor returns the nodes that can take a task. It also returns how many nodes the shape does not exclude, and the
// refusal to give if the candidates turn out to be too few.
func candidatesFor(shape *peer.StepShape, free, whole []nodeResources) (candidates []candidate, eligible int, lack RefusalError, err error) {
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
			candidates = append(candidates, candidate{nodeResources: r, order: i, used: whole[i].cpus - r.cpus, required: required[r.node], most: most})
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

// capacity returns how many tasks fit on a node, and which resource runs out first.
func capacity(shape *peer.StepShape, r nodeResources) (int, RefusalError) {
	cpusPerTask := uint64(max(shape.GetCpusPerTask(), 1))
	most, lack := uint64(r.cpus)/cpusPerTask, errNoCPUs
	if shape.GetOvercommit() && r.cpus > 0 {
		most = max(most, maxOvercommitted)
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
	fewest = max(fewest, required, 1)
	if fewest > eligible || required > most {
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

// fillPlacement fills in what the step takes of one node.
func fillPlacement(shape *peer.StepShape, c candidate, gpus int, placement *peer.Placement) error {
	taskCPUs := uint64(c.tasks) * uint64(max(shape.GetCpusPerTask(), 1))
	if perGPU := uint64(shape.GetCpusPerGpu()); perGPU > 0 {
		taskCPUs = max(taskCPUs, perGPU*uint64(cmp.Or(gpus, len(c.gpus))))
		if taskCPUs > uint64(c.cpus) {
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
