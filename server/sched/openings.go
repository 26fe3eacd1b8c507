package sched

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
)

// openings returns the largest job that would start on a node now, and the longest if that is another.
func (f *Forecast) openings(machine *layout.Machine) []*rpc.Opening {
	p, node := f.pass, int32(machine.Index)
	ends := []int64{fsm.Never}
	for _, b := range f.bookingsByNode[node] {
		ends = append(ends, b.start)
	}
	for _, exclusion := range p.time.rows[node].exclusions {
		ends = append(ends, exclusion.from)
	}
	for _, taker := range f.takersOf(node) {
		ends = append(ends, taker.start)
	}
	slices.Sort(ends)

	var largest, longest *rpc.Opening
	for _, end := range slices.Compact(ends) {
		switch o := f.opening(machine, end); {
		case o == nil:
		case largest == nil || o.Cpus == largest.Cpus && o.MemoryMb == largest.MemoryMb && o.Gpus == largest.Gpus:
			largest = o
		case reach(o) > reach(cmp.Or(longest, largest)):
			longest = o
		}
	}
	return slices.DeleteFunc([]*rpc.Opening{largest, longest}, func(o *rpc.Opening) bool { return o == nil })
}

// reach orders openings by their length.
func reach(o *rpc.Opening) int64 {
	if o.NeedsTimeLimit {
		return cmp.Or(fsm.Span(o.TimeLimit), horizon)
	}
	return fsm.Never
}

// opening returns the largest job that would run on a node from now until an end, in the partition
// that allows it the longest, or nil.
func (f *Forecast) opening(machine *layout.Machine, end int64) (best *rpc.Opening) {
	p := f.pass
	whole := &p.site.nodes[machine.Index]
	free := p.time.window(int32(machine.Index), p.now, end, access{})
	free.CPUs, free.GPUs = whole.freeOnSockets(free, 1), whole.wholeGPUs(free)
	if !p.site.Config.GetCpus().GetShareCores() {
		free.CPUs -= free.CPUs % whole.cpusPerCore
	}
	limit := int64(fsm.Never)
	if end < horizon {
		limit = roundToTimeLimit(end - p.now)
	}
	if free.CPUs <= 0 || free.MemoryMB <= 0 || limit <= 0 || p.time.blockIsTaken(int32(machine.Index), p.now, end) ||
		p.otherUserOn(new(base), int32(machine.Index), p.now, end) != nil {
		return nil
	}
	for _, partition := range p.site.Partitions {
		if !partition.Has(machine) || !startsJobs(partition) || partition.State == rpc.PartitionState_PARTITION_STATE_DRAIN ||
			(partition.Exclusive || partition.ExclusiveUser) && free.CPUs < whole.CPUs || p.spares.set.has(int32(machine.Index)) && !preemptible(partition) {
			continue
		}
		o := &rpc.Opening{
			Partition: partition.Name, Cpus: uint32(free.CPUs), Gpus: uint32((free.GPUs & whole.GPUs).Len()),
			MemoryMb:       min(uint64(free.MemoryMB), cmp.Or(partition.MaxMemoryPerNode, mostMemory)),
			NeedsTimeLimit: end != fsm.Never || partition.MaxTime != nil,
		}
		if allowed := min(limit, cmp.Or(fsm.Span(partition.MaxTime), fsm.Never)); allowed != fsm.Never {
			o.TimeLimit = fsm.Duration(allowed)
		}
		if best == nil || reach(o) > reach(best) || reach(o) == reach(best) && partition.Default {
			best = o
		}
	}
	return best
}

func (f *Forecast) explainOpening(o *rpc.Opening) string {
	length, where := "of any length", ""
	if o.TimeLimit != nil {
		length = "with a time limit of up to " + duration(fsm.Span(o.TimeLimit))
	} else if o.NeedsTimeLimit {
		length = "with any time limit, but not without one,"
	}
	if len(f.pass.site.Partitions) > 1 {
		where = " in partition " + o.Partition
	}
	return sentence("A one-node job%s %s would start on it now, with up to %s", where, length, describeAmount(int64(o.Cpus), int64(o.MemoryMb), int64(o.Gpus)))
}
