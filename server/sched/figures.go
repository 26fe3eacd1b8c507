package sched

import (
	"cmp"
	"math"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
)

// A shape is compiled without regard to its times, and once for all amounts of memory that make no difference to what
// empty nodes offer. This file puts a job's own fsm.Figures into a compiled shape, which needs no look at the nodes.

// nodeSize is what decides how often an amount of memory fits on a node.
type nodeSize struct{ memory, cpus, gpus int64 }

// memoryStep returns the most memory that fits on every node as often as the source's does, and brings as many CPUs.
func (s *site) memoryStep(src shapeSource) uint64 {
	partition, memory := s.Partition(src.partition), src.figures.MemoryMB
	if memory == 0 || partition == nil {
		return 0
	}
	step, factor := uint64(math.MaxUint64), uint64(1)
	if cpus := cpusForMemory(partition, memory); partition.MaxMemoryPerCpu > 0 && src.resources.GetMemoryPerCpuMb() > 0 {
		memory, step, factor = (memory-1)/cpus+1, partition.MaxMemoryPerCpu, cpus
	} else if partition.MaxMemoryPerCpu > 0 {
		step = cpus * partition.MaxMemoryPerCpu
	}
	for _, size := range s.sizes {
		most := int64(1)
		switch src.resources.Memory.(type) {
		case *rpc.Resources_MemoryPerCpuMb:
			most = size.cpus
		case *rpc.Resources_MemoryPerGpuMb:
			most = size.gpus
		}
		allowed := min(uint64(size.memory), cmp.Or(partition.MaxMemoryPerNode, mostMemory))
		if fits := min(allowed/memory, uint64(most)); fits > 0 {
			step = min(step, allowed/fits)
		}
	}
	return step * factor
}

// with returns a compiled shape as it is for jobs of these figures. Their memory must be of its step.
func (s *shape) with(figures fsm.Figures) shape {
	sized := *s
	sized.figures = figures
	if s.partition == nil {
		return sized
	}
	if figures.MemoryMB != s.figures.MemoryMB {
		sized.useMemory(figures.MemoryMB)
		if s.pool != nil {
			sized.totals = sized.leastOn(int64(s.totals.Nodes), s.kinds)
		} else if s.totals.Nodes > 0 {
			sized.totals = sized.sum(s.minNodes, new(node))
		}
	}
	rules := timeRulesOf(s.partition)
	var allowed bool
	sized.lengths, allowed = rules.lengths(&figures)
	if !allowed && (s.refusal == nil || s.refusal == tooFewNodes) {
		sized.refusal = sized.whyTimesAreRefused()
	}
	return sized
}

// lengths is how long a job runs.
type lengths struct {
	limit, shortest int64 // its time limit, and how far that may be lowered; zero for none
	elastic         bool  // it names no time, so a deadline or a reservation's end cuts its limit
}

// timeRules is a partition's default and longest time limit, or zero.
type timeRules struct{ usual, most int64 }

func timeRulesOf(partition *layout.Partition) timeRules {
	return timeRules{fsm.Span(partition.DefaultTime), fsm.Span(partition.MaxTime)}
}

// lengths also reports whether the partition allows them.
func (r timeRules) lengths(f *fsm.Figures) (l lengths, allowed bool) {
	asked, least := max(0, f.TimeLimit), max(0, f.MinTime)
	l.limit, l.elastic = asked, asked == 0 && least == 0
	if f.TimeLimit == fsm.Unset {
		l.limit = cmp.Or(r.usual, r.most)
		if l.limit != 0 {
			l.limit = max(l.limit, least)
		}
	}
	l.shortest = cmp.Or(least, l.limit)
	if asked != 0 && least > asked || r.most != 0 && (l.shortest == 0 || l.shortest > r.most) {
		return l, false
	}
	if r.most != 0 {
		l.limit = min(cmp.Or(l.limit, r.most), r.most)
	}
	return l, true
}

func (s *shape) whyTimesAreRefused() *rpc.Failure {
	const problem = rpc.Problem_PROBLEM_INVALID_TIME_LIMIT
	asked, least, most := s.figures.TimeLimit, s.figures.MinTime, fsm.Span(s.partition.MaxTime)
	switch {
	case asked > 0 && least > asked:
		return problem.Refuse("spec.resources.min_time", "the minimum time of %s is above the time limit of %s", duration(least), duration(asked))
	case s.shortest == 0:
		return problem.Refuse("spec.resources.time_limit", "the job has no time limit, and partition %s allows at most %s", s.partition.Name, duration(most))
	}
	return problem.Refuse("spec.resources.time_limit", "the job needs %s, and partition %s allows at most %s", duration(s.shortest), s.partition.Name, duration(most))
}

// lower lowers a time limit to the owner's longest, if it is above that and the job leaves room for lowering it.
func (o *owner) lower(f *fsm.Figures, rules timeRules) {
	if o.wallTime == 0 || f.TimeLimit != fsm.Unset && f.MinTime == fsm.Unset || f.MinTime > o.wallTime {
		return
	}
	if l, allowed := rules.lengths(f); allowed && (l.limit == 0 || l.limit > o.wallTime) {
		f.TimeLimit = o.wallTime
	}
}

// sourceFor returns the source as it is for an owner's jobs.
func (s *site) sourceFor(o *owner, src shapeSource) shapeSource {
	if partition := s.Partition(src.partition); partition != nil {
		o.lower(&src.figures, timeRulesOf(partition))
	}
	return src
}
