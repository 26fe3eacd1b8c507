package sched

import (
	"math"
	"math/bits"
	"unsafe"

	"github.com/quorate/quorate/fsm"
)

// longQueue is from how many groups a forecast shares its estimates between jobs of nearly the same figures.
const longQueue = 1000

// estimate returns the earliest placement that the reserved starts leave for a job, or nil.
func (f *Forecast) estimate(job *fsm.Job, d *demand, v *waitCause) *placement {
	key := d.relaxesAt(job.EligibleTime)
	pl, known := v.estimates[key]
	if known {
		return pl
	}
	if key == fsm.Never {
		pl = f.earliest(d)
	} else {
		pl = f.kept(f.pass.earliestFor(job, d))
	}
	if v.estimates == nil {
		v.estimates = map[int64]*placement{}
	}
	v.estimates[key] = pl
	return pl
}

// earliest is pass.earliest from now, which looks at many nodes. But if jobs of round figures just below and just
// above the demand's would start at one time, so would its own, and on the nodes of the larger.
func (f *Forecast) earliest(d *demand) *placement {
	p := f.pass
	if f.view.GroupCount() < longQueue || len(d.failed)+len(d.lacking) > 0 {
		return f.kept(p.earliest(d, p.now))
	}
	less := extentOf(d.figures.MemoryMB, d.lengths, d.closes, d.switches > 0)
	less[extentUrgency] = 0
	more := less
	less[extentMemory], more[extentMemory] = roundFigures(less[extentMemory])
	if less[extentLength] != forever {
		less[extentLength], _ = roundFigures(less[extentLength])
		_, more[extentLength] = roundFigures(more[extentLength] + 1)
	}
	if now := p.now / second; less[extentEnd] != forever && less[extentEnd] > now {
		low, _ := roundFigures(less[extentEnd] - now)
		_, high := roundFigures(more[extentEnd] - now + 2)
		less[extentEnd], more[extentEnd] = now+low, min(now+high, forever)
	}
	if first, last := f.earliestOf(d, less), f.earliestOf(d, more); first != nil && last != nil && first.start == last.start {
		if _, _, ok := d.span(last.start); !ok {
			return nil
		}
		if pl := p.fit(d, last.nodes(), last.start); pl != nil {
			return f.kept(pl)
		}
	}
	return f.kept(p.earliest(d, p.now))
}

// roundFigures returns the nearest numbers of six significant bits at or below a number, and at or above it.
func roundFigures(n int64) (below, above int64) {
	low := int64(1)<<max(0, bits.Len64(uint64(n))-6) - 1
	return n &^ low, (min(n, math.MaxInt64-low) + low) &^ low
}

// probeID identifies a probe.
type probeID struct {
	key    string
	extent extent
}

// earliestOf returns the earliest placement of a demand's shape with another extent, or nil.
func (f *Forecast) earliestOf(d *demand, e extent) *placement {
	pl, known := f.probes[probeID{d.id.key, e}]
	if !known {
		if probe := f.pass.probe(shapeSource{key: d.id.key, partition: d.partition.Name, resources: d.resources, tenant: d.tenant}, e); probe.viable() {
			pl = f.kept(f.pass.earliest(probe, f.now))
		}
		f.probes[probeID{d.id.key, e}] = pl
		f.pass.bytes += demandBytes
	}
	return pl
}

// kept counts a placement, which may be nil, against forecastBudget.
func (f *Forecast) kept(pl *placement) *placement {
	if pl != nil {
		f.pass.bytes += len(pl.holdings) * int(unsafe.Sizeof(holding{}))
	}
	return pl
}
