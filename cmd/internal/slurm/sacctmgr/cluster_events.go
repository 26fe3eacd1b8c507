package sacctmgr

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
)

// A sizeChange is a node's coming into the cluster or going from it.
type sizeChange struct {
	at    time.Time
	node  *rpc.NodePeriod
	comes bool
}

// clusterEvents returns an event for each span in which the cluster had the same nodes with the same resources, given all
// periods of nodes that touch a window. Changes within one second are one. Only what lies within the window is known,
// so the events are cut to it.
func clusterEvents(periods []*rpc.Period, from, until *timestamppb.Timestamp) (events []event) {
	changes, size := sizeChanges(periods, from), new(rpc.Totals)
	for i, change := range changes {
		if until != nil && change.at.After(until.AsTime()) {
			break
		}
		size = change.applyTo(size)
		if i+1 < len(changes) && changes[i+1].at.Equal(change.at) {
			continue
		}
		at := timestamppb.New(change.at)
		if last := len(events) - 1; last >= 0 && events[last].end == nil {
			events[last].end = at
		}
		if size.Nodes > 0 {
			events = append(events, event{start: at, size: size, members: func() string { return membersAfter(changes[:i+1]) }})
		}
	}
	if last := len(events) - 1; last >= 0 && events[last].end == nil && until != nil && until.AsTime().Before(time.Now().Add(-time.Second)) {
		events[last].end = until
	}
	return events
}

// sizeChanges returns the changes in order of time. A period that follows another of the same size is no change.
func sizeChanges(periods []*rpc.Period, from *timestamppb.Timestamp) (changes []sizeChange) {
	note := func(at *timestamppb.Timestamp, node *rpc.NodePeriod, comes bool) {
		if at != nil {
			changes = append(changes, sizeChange{time.Unix(max(at.GetSeconds(), from.GetSeconds()), 0), node, comes})
		}
	}
	latest := map[string]*rpc.Period{}
	for _, period := range periods {
		node := period.GetNode()
		before := latest[node.GetName()]
		if !proto.Equal(before.GetEndTime(), period.GetStartTime()) || !proto.Equal(before.GetNode().GetSize(), node.GetSize()) {
			note(before.GetEndTime(), before.GetNode(), false)
			note(period.GetStartTime(), node, true)
		}
		latest[node.GetName()] = period
	}
	for _, period := range latest {
		note(period.GetEndTime(), period.GetNode(), false)
	}
	slices.SortStableFunc(changes, func(a, b sizeChange) int { return a.at.Compare(b.at) })
	return changes
}

func (c sizeChange) applyTo(size *rpc.Totals) *rpc.Totals {
	by := c.node.GetSize()
	if c.comes {
		return &rpc.Totals{Nodes: size.Nodes + 1, Cpus: size.Cpus + by.GetCpus(), MemoryMb: size.MemoryMb + by.GetMemoryMb(), Gpus: size.Gpus + by.GetGpus()}
	}
	return &rpc.Totals{Nodes: size.Nodes - 1, Cpus: size.Cpus - by.GetCpus(), MemoryMb: size.MemoryMb - by.GetMemoryMb(), Gpus: size.Gpus - by.GetGpus()}
}

func membersAfter(changes []sizeChange) string {
	present := map[string]bool{}
	for _, change := range changes {
		present[change.node.GetName()] = change.comes
	}
	var names []string
	for name, is := range present {
		if is {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, hostlist.Compare)
	return hostlist.Compress(names)
}
