package sched

import (
	"cmp"
	"fmt"
	"sort"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// alternative is a smaller request that would start now.
type alternative struct {
	change    string // such as "With 2 nodes"
	resources *rpc.Resources
}

// dimension is one thing that a job could ask for less of.
type dimension struct {
	now  int64
	set  func(r *rpc.Resources, n int64)
	name func(n int64) string
}

func dimensionsOf(r *rpc.Resources) []dimension {
	counted := func(noun, suffix string) func(int64) string {
		return func(n int64) string { return count(n, noun) + suffix }
	}
	spread := dimension{int64(r.Tasks), func(r *rpc.Resources, n int64) { r.Tasks = uint32(n) }, counted("task", "")}
	if r.MinNodes > 1 {
		tasksOn := func(n int64) int64 { return int64(r.Tasks) * n / int64(r.MinNodes) }
		segment := int64(max(1, r.SegmentNodes))
		spread = dimension{int64(r.MinNodes) / segment, func(r *rpc.Resources, segments int64) {
			n := segments * segment
			r.Tasks, r.MinNodes, r.MaxNodes, r.NodeCounts = uint32(tasksOn(n)), uint32(n), 0, nil
		}, func(segments int64) string {
			n := segments * segment
			if r.Tasks > 0 {
				return count(tasksOn(n), "task") + " on " + count(n, "node")
			}
			return count(n, "node")
		}}
	}
	return []dimension{
		spread,
		{int64(r.CpusPerTask), func(r *rpc.Resources, n int64) { r.CpusPerTask = uint32(n) }, counted("CPU", " for each task")},
		{int64(r.Gpus), func(r *rpc.Resources, n int64) { r.Gpus, r.Tasks = uint32(n), cmp.Or(uint32(n)*r.TasksPerGpu, r.Tasks) }, counted("GPU", "")},
		{int64(r.GpusPerNode), func(r *rpc.Resources, n int64) { r.GpusPerNode = uint32(n) }, counted("GPU", " on each node")},
		{int64(min(r.GetMemoryPerNodeMb(), mostMemory)), func(r *rpc.Resources, n int64) {
			r.Memory = &rpc.Resources_MemoryPerNodeMb{MemoryPerNodeMb: uint64(n)}
		}, func(n int64) string { return size(n) + " of memory on each node" }},
	}
}

// alternatives tries smaller requests as if each were submitted now, behind every reserved start.
func (f *Forecast) alternatives(job *fsm.Job, d *demand, o *owner) (found []alternative) {
	asked := d.figures.In(d.resources)
	try := func(edit func(*rpc.Resources)) *rpc.Resources {
		resources := proto.CloneOf(asked)
		edit(resources)
		other := f.pass.demandFor(f.pass.forUser(sourceOf(d.partition.Name, resources), job.Owner))
		dropsNamed := len(other.named) < len(d.named) // Its list would become one to choose from.
		if other.unknownName != nil || dropsNamed || !f.pass.canStart(other) {
			return nil
		}
		restricted := len(o.limits)+len(f.pass.site.rules.onSize) > 0
		if restricted && (f.pass.stopped(other, o) != nil || f.pass.fitAfresh(job, other, o) == nil) {
			return nil
		}
		return resources
	}
	if try(func(*rpc.Resources) {}) != nil {
		return nil // only its own past keeps it waiting
	}

	if limit, anyLength := f.longestGap(d); limit > 0 {
		change := "With a time limit of at most " + duration(limit)
		if anyLength {
			change = "With any time limit"
		}
		if r := try(func(r *rpc.Resources) { r.TimeLimit, r.MinTime = fsm.Duration(limit), nil }); r != nil {
			found = append(found, alternative{change, r})
		}
	}
	for _, k := range dimensionsOf(asked) {
		with := func(n int64) *rpc.Resources { return try(func(r *rpc.Resources) { k.set(r, n) }) }
		if k.now < 2 || with(1) == nil {
			continue
		}
		n := int64(sort.Search(int(k.now), func(n int) bool { return n > 1 && with(int64(n)) == nil })) - 1
		found = append(found, alternative{"With " + k.name(n), with(n)})
	}
	if d.switches > 0 {
		if r := try(func(r *rpc.Resources) { r.MaxSwitches, r.SwitchWait = 0, nil }); r != nil {
			found = append(found, alternative{"Without --switches", r})
		}
	}
	for _, segment := range d.smallerSegments() {
		if r := try(func(r *rpc.Resources) { r.SegmentNodes = segment }); r != nil {
			found = append(found, alternative{fmt.Sprint("With --segment=", segment), r})
			break
		}
	}
	without := func(given bool, option string, drop func(*rpc.Resources)) {
		if !given {
			return
		}
		if r := try(drop); r != nil {
			found = append(found, alternative{"Without " + option, r})
		}
	}
	without(asked.Contiguous, "--contiguous", func(r *rpc.Resources) { r.Contiguous = false })
	without(asked.SpreadSegments, "--spread-segments", func(r *rpc.Resources) { r.SpreadSegments = false })
	without(asked.ConsolidateSegments, "--consolidate-segments", func(r *rpc.Resources) { r.ConsolidateSegments = false })
	without(asked.ExclusiveUser, "--exclusive=user", func(r *rpc.Resources) { r.ExclusiveUser = false })
	without(d.exclusiveBlocks && !d.partition.ExclusiveBlocks, "--exclusive=topo", func(r *rpc.Resources) { r.ExclusiveBlocks = false })
	return found
}

// smallerSegments returns a few segments that would ask less of the blocks than the job does, the largest first.
func (s *shape) smallerSegments() (segments []uint32) {
	if !s.boundToBlocks() {
		return nil
	}
	nodes := int64(s.totals.Nodes)
	for segment := cmp.Or(s.segment, min(nodes, s.blockLimit.size+1)) - 1; segment > 0; segment-- {
		if nodes%segment == 0 && (len(segments) < mostListed || segment == 1) {
			segments = append(segments, uint32(segment))
		}
	}
	return segments
}

// longestGap returns the longest time for which the job fits from now, or zero. If any limit would do,
// it returns a day as an example.
func (f *Forecast) longestGap(d *demand) (limit int64, anyLength bool) {
	p := f.pass
	starts := p.time.bookingStartsWithin(p.now, after(p.now, d.shortest))
	fitting := sort.Search(len(starts), func(i int) bool { return !p.fits(d, p.open(d), p.now, starts[i]) })
	switch {
	case fitting == 0:
		return 0, false
	case starts[fitting-1] >= horizon:
		return cmp.Or(d.limit, int64(24*time.Hour)), true
	}
	return roundToTimeLimit(starts[fitting-1] - p.now), false
}
