package sched

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// ReservedStarts returns the places that are kept for jobs which cannot start yet, earliest first.
func (f *Forecast) ReservedStarts() []*rpc.ReservedStart {
	p := f.lock()
	defer f.mu.Unlock()
	waiting := slices.DeleteFunc(slices.Clone(p.booked.all), func(b *booking) bool { return b.kind == starting })
	slices.SortStableFunc(waiting, func(a, b *booking) int { return cmp.Compare(a.start, b.start) })
	starts := make([]*rpc.ReservedStart, len(waiting))
	for i, b := range waiting {
		starts[i] = &rpc.ReservedStart{
			JobId: b.job.Id, Name: b.job.Name, User: b.job.Owner.Name, Partition: b.demand.partition.Name, Allocations: b.allocations(),
		}
		if b.start < horizon {
			starts[i].StartTime = fsm.Timestamp(b.start)
		}
		if b.end < horizon {
			starts[i].EndTime = fsm.Timestamp(b.end)
		}
	}
	return starts
}
