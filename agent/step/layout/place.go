package layout

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/quorate/quorate/agent/placement"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc/limits"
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

	errBadFeatures RefusalError = "Invalid feature specification"
)

// candidate is a node that can take at least one task.
type candidate struct {
	nodeResources
	order    int
	used     uint32 // the CPUs that other steps hold
	required bool
	most     int // tasks
	tasks    int
}

// place lays a step out on what is free of the whole job. It counts CPUs, and leaves it to a cpuPicker to say which.
func place(shape *peer.StepShape, free, whole []nodeResources) ([]*peer.Placement, error) {
	picker := &cpuPicker{shape: shape}
	chosen, placements, err := placeRanks(picker, free, whole)
	if err != nil {
		return nil, err
	}
	gpusLeft, later := int(shape.GetGpus()), 0
	for _, c := range chosen {
		later += len(c.gpusOfType(shape.GetGpuType()))
	}
	for i, c := range chosen {
		// A total is spread evenly, as far as the later nodes can take their part.
		gpus := c.gpusOfType(shape.GetGpuType())
		later -= len(gpus)
		spread := min(max((gpusLeft+len(chosen)-i-1)/(len(chosen)-i), gpusLeft-later), len(gpus))
		if perGPU := int(shape.GetTasksPerGpu()); perGPU > 0 && gpusLeft > 0 {
			spread = (c.tasks + perGPU - 1) / perGPU
		}
		if !takesAllGPUs(shape) {
			gpus = gpus[:max(int(shape.GetGpusPerNode()), c.tasks*int(shape.GetGpusPerTask()), spread)]
		}
		gpusLeft = max(0, gpusLeft-len(gpus))
		placements[i].Gpus = gpus
		if err := fillPlacement(picker, c, len(whole[c.order].gpus), placements[i]); err != nil {
			return nil, err
		}
	}
	if gpusLeft > 0 {
		return nil, errNoGPUs
	}
	return placements, nil
}

// placeRanks returns the step's nodes, each with a placement that has its ranks.
func placeRanks(picker *cpuPicker, free, whole []nodeResources) (chosen []candidate, placements []*peer.Placement, err error) {
	shape := picker.shape
	candidates, eligible, lack, err := candidatesFor(picker, free, whole)
	if err != nil {
		return nil, nil, err
	}
	listed, err := listedRanks(shape)
	if err != nil {
		return nil, nil, err
	}
	var tasks int
	if len(listed) > 0 {
		chosen, err = chooseListed(listed, candidates, whole, lack)
	} else {
		chosen, tasks, err = choose(shape, candidates, eligible, lack)
	}
	if err != nil {
		return nil, nil, err
	}
	spread(shape, chosen, tasks)
	for _, c := range chosen {
		placements = append(placements, &peer.Placement{Node: c.name, Address: c.address, Ranks: listed[c.name]})
	}
	dealRanks(shape, chosen, placements, tasks)
	return chosen, placements, nil
}

// fills reports whether a step has as many tasks as the job's CPUs hold, since it gives their size but not their number.
func fills(shape *peer.StepShape) bool {
	return shape.GetCpusPerTask() > 0 && shape.GetTasks()|shape.GetTasksPerNode() == 0 && shape.GetRankNodes() == "" && !shape.GetOvercommit()
}

// takesAllGPUs reports whether a step holds all the job's GPUs on its nodes.
func takesAllGPUs(shape *peer.StepShape) bool {
	return shape.GetExclusive() && !shape.GetNoGpus() && shape.GetGpus()|shape.GetGpusPerNode()|shape.GetGpusPerTask() == 0
}

// exact reports whether a step takes only its tasks' CPUs, rather than all that the job has on its nodes.
func exact(shape *peer.StepShape) bool {
	return shape.GetExact() || shape.GetCpusPerTask() > 0 || shape.GetCpusPerGpu() > 0
}

// candidatesFor returns the nodes that can take a task. It also returns how many nodes the shape does not exclude, and the
// refusal to give if the candidates turn out to be too few.
func candidatesFor(picker *cpuPicker, free, whole []nodeResources) (candidates []candidate, eligible int, lack RefusalError, err error) {
	shape := picker.shape
	required, requiredErr := nameSet(shape.GetRequiredNodes())
	excluded, excludedErr := nameSet(shape.GetExcludedNodes())
	features, featuresErr := constraintOf(shape)
	if err := errors.Join(requiredErr, excludedErr, featuresErr); err != nil {
		return nil, 0, "", err
	}
	lack = errNoCPUs
	for i, r := range free {
		if excluded[r.name] || i < int(shape.GetRelative()) || !r.meets(features) {
			continue
		}
		eligible++
		most, why := capacity(picker, r)
		if !exact(shape) && r.cpus < whole[i].cpus || takesAllGPUs(shape) && len(r.gpus) < len(whole[i].gpus) {
			most = 0
		}
		if fills(shape) {
			all, _ := capacity(picker, whole[i])
			wanted := min(all, max(1, int(r.askedCPUs/shape.GetCpusPerTask())))
			if most < wanted {
				wanted = 0
			}
			most = wanted
		}
		if why != errNoCPUs {
			lack = why
		}
		if most == 0 && required[r.name] {
			return nil, 0, "", why
		}
		if most > 0 {
			candidates = append(candidates, candidate{nodeResources: r, order: i, used: whole[i].cpus - r.cpus, required: required[r.name], most: most})
		}
		delete(required, r.name)
	}
	if len(required) > 0 {
		return nil, 0, "", errNoNodes
	}
	return candidates, eligible, lack, nil
}

func expand(list string) ([]string, error) {
	names, err := hostlist.Expand(list)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoNodes, err)
	}
	return names, nil
}

func nameSet(list string) (map[string]bool, error) {
	names, err := expand(list)
	set := map[string]bool{}
	for _, name := range names {
		set[name] = true
	}
	return set, err
}

// capacity returns how many tasks fit on a node, and which resource runs out first.
func capacity(picker *cpuPicker, r nodeResources) (int, RefusalError) {
	shape, room := picker.shape, picker.room(r)
	cpusPerTask, gpus := uint64(max(shape.GetCpusPerTask(), 1)), r.gpusOfType(shape.GetGpuType())
	most, lack := uint64(room.tasks), errNoCPUs
	if shape.GetOvercommit() && room.cpus > 0 {
		most = max(most, limits.OvercommittedTasks)
	}
	bound := func(fit uint64, why RefusalError) {
		if fit < most {
			most, lack = fit, why
		}
	}
	if int(shape.GetMinCpusPerNode()) > room.cpus {
		bound(0, errNoCPUs)
	}
	if perCPU := shape.GetMemoryPerCpuMb(); perCPU > 0 {
		bound(r.memoryMB/perCPU/cpusPerTask, errNoMemory)
	}
	if shape.GetMemoryPerNodeMb() > r.memoryMB {
		bound(0, errNoMemory)
	}
	if perTask := shape.GetGpusPerTask(); perTask > 0 {
		bound(uint64(len(gpus))/uint64(perTask), errNoGPUs)
	}
	if perGPU := shape.GetTasksPerGpu(); perGPU > 0 {
		bound(uint64(len(gpus))*uint64(perGPU), errNoGPUs)
	}
	if int(max(shape.GetGpusPerNode(), min(shape.GetGpus(), 1))) > len(gpus) {
		bound(0, errNoGPUs)
	}
	for _, gres := range shape.GetGres() {
		if !r.hasGres(gres) {
			bound(0, errNoGPUs)
		}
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
			if fills(shape) {
				return chosen, fit, nil
			}
			return chosen, cmp.Or(tasks, count*int(max(shape.GetTasksPerNode(), 1))), nil
		}
	}
	return nil, 0, lack
}

// fillPlacement fills in the CPUs and memory that the step takes of one node, on which the job has so many GPUs.
func fillPlacement(picker *cpuPicker, c candidate, jobGPUs int, share *peer.Placement) error {
	shape, usable := picker.shape, uint64(picker.room(c.nodeResources).cpus)
	gpus := cmp.Or(len(share.GetGpus()), jobGPUs)
	taskCPUs := uint64(c.tasks) * uint64(max(shape.GetCpusPerTask(), 1))
	if perGPU := uint64(shape.GetCpusPerGpu()); perGPU > 0 {
		taskCPUs = max(taskCPUs, perGPU*uint64(gpus))
		if taskCPUs > usable {
			return errNoCPUs
		}
	}
	share.Cpus = uint32(usable)
	if exact(shape) {
		share.Cpus = uint32(min(max(taskCPUs, uint64(shape.GetMinCpusPerNode())), usable))
	}
	if gpus > 0 && shape.GetMemoryPerGpuMb() > c.memoryMB/uint64(gpus) {
		return errNoMemory
	}
	share.MemoryMb = min(max(shape.GetMemoryPerNodeMb(), shape.GetMemoryPerCpuMb()*taskCPUs, shape.GetMemoryPerGpuMb()*uint64(gpus)), c.memoryMB)
	if shape.GetNoGpus() {
		return nil
	}
	return placement.CheckGPUBinding(shape.GetGpuBinding(), c.name, c.tasks, gpus)
}
