package sreport

import (
	"context"
	"math"
	"slices"

	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

// Jobs may have run on nodes that had no record yet: under Slurm, or at cluster version 1. While a site moves its nodes a few
// at a time, some have a record and others do not.

// recordedFrom returns when a node's record begins within the report, or infinity.
func (c *capacity) recordedFrom(name string) float64 {
	if spans := c.nodes[name]; len(spans) > 0 {
		return spans[0].from
	}
	return math.Inf(1)
}

// noteRun notes what a run held of nodes that had no record while others had one.
func (c *capacity) noteRun(s *command, run view.Run) {
	ran := s.between(run.Start, run.End)
	for _, held := range run.Attempt.GetAllocations() {
		name := held.GetNode()
		if during := ran.within(span{c.recorded, c.recordedFrom(name)}); during.seconds() > 0 {
			size := &rpc.Totals{Cpus: held.GetCpus(), MemoryMb: held.GetMemoryMb(), Gpus: uint32(len(held.GetGpuIndexes()))}
			c.unrecorded[name] = append(c.unrecorded[name], nodeSpan{during, &rpc.NodePeriod{Name: name, Size: size}})
		}
	}
}

// assumeSince fills in the time of which nodes have no record, once all runs are noted. From the start of the first job until
// the record of any node begins, the cluster counts as having had its present nodes, all in service. A node on which jobs
// ran after that counts so until its own record begins.
func (s *command) assumeSince(ctx context.Context, c *capacity, firstStart float64) error {
	before := span{firstStart, c.recorded}.within(s.whole())
	if before.seconds() == 0 && len(c.unrecorded) == 0 {
		return nil
	}
	if err := s.fetchNodes(ctx); err != nil {
		return err
	}
	last := before.until
	for name, runs := range c.unrecorded {
		during := span{math.Inf(1), min(c.recordedFrom(name), s.whole().until)}
		for _, n := range runs {
			during.from = min(during.from, n.from)
		}
		if before.seconds() > 0 {
			during.from = before.until
		}
		last = max(last, during.until)
		if !c.assume(s.site, name, during) {
			c.unknown = append(c.unknown, runs...)
		}
	}
	for name := range s.site.nodes {
		c.assume(s.site, name, before)
	}
	if !s.quiet {
		which := "the"
		if len(c.unrecorded) > 0 {
			which = "some of the"
		}
		s.Notef("%s nodes have no record before %s; until then they count as they are now, and as never down", which, s.timeAt(last))
	}
	return nil
}

// assume counts a node as in service during a span before all its others, and reports whether its size is known.
func (c *capacity) assume(site site, name string, during span) bool {
	h := site.nodes[name].GetHardware()
	if h.GetCpus() == 0 {
		return false
	}
	if during.seconds() > 0 {
		size := &rpc.Totals{Nodes: 1, Cpus: h.GetCpus(), MemoryMb: h.GetMemoryMb(), Gpus: uint32(len(h.GetGpuTypes()))}
		c.nodes[name] = slices.Insert(c.nodes[name], 0, nodeSpan{during, &rpc.NodePeriod{Name: name, Size: size}})
	}
	return true
}
