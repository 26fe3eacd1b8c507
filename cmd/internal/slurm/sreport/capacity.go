package sreport

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
)

// A use is what became of the part of a node that no job held.
type use int

const (
	available use = iota
	reserved
	down
	plannedDown
)

// A nodeSpan is a time in which a node stayed as it was.
type nodeSpan struct {
	span
	*rpc.NodePeriod
}

// use returns what a node's own condition made of it. One that sleeps is planned down, unless it is also out of order.
func (n nodeSpan) use() use {
	switch conditions := n.GetConditions(); {
	case len(conditions) == 0:
		return available
	case len(conditions) == 1 && conditions[0] == rpc.NodeCondition_NODE_CONDITION_POWERED_DOWN:
		return plannedDown
	}
	return down
}

// A hold is a time in which a reservation had a node, or some of its CPUs.
type hold struct {
	span
	*rpc.Reservation
	cpus uint32 // zero for the whole node
}

// capacity is the past of the nodes and the reservations during a report.
type capacity struct {
	nodes map[string][]nodeSpan // each in order of time
	holds map[string][]hold     // by node
	// reservations has a hold for each period of a reservation, whatever its nodes.
	reservations []hold
	// recorded is when the record of the nodes begins.
	recorded float64
	// unrecorded has, by node, what jobs held there after that but before the node's own record.
	unrecorded map[string][]nodeSpan
	// unknown has those of them whose nodes are of no known size. Such a node offered just what its jobs held.
	unknown []nodeSpan
}

func (s *command) fetchCapacity(ctx context.Context) (*capacity, error) {
	c := &capacity{nodes: map[string][]nodeSpan{}, holds: map[string][]hold{}, unrecorded: map[string][]nodeSpan{}}
	request := &rpc.ListPeriodsRequest{StartTime: timestamppb.New(s.from), EndTime: timestamppb.New(s.until)}
	var periods []*rpc.Period
	first, err := view.Periods(ctx, s.Console, s.style, request, func(period *rpc.Period) { periods = append(periods, period) })
	if err != nil {
		return nil, err
	}
	c.recorded, s.hasClock = s.offset(first), true
	for _, period := range periods {
		during := s.between(period.GetStartTime(), period.GetEndTime())
		if n := period.GetNode(); n != nil && during.seconds() > 0 {
			c.nodes[n.GetName()] = append(c.nodes[n.GetName()], nodeSpan{during, n})
		}
		if r := period.GetReservation(); r != nil {
			c.addReservation(hold{span: during.within(s.between(r.GetStartTime(), r.GetEndTime())), Reservation: r})
		}
	}
	if slices.Contains(s.resources, billing) {
		err = s.fetchNodes(ctx)
	}
	return c, err
}

func (c *capacity) addReservation(h hold) {
	if h.seconds() == 0 {
		return
	}
	c.reservations = append(c.reservations, h)
	for name, cpus := range h.nodes() {
		c.holds[name] = append(c.holds[name], hold{h.span, h.Reservation, cpus})
	}
}

// nodes yields the nodes of a reservation, each with the CPUs that it has there or with zero for all.
func (h hold) nodes() iter.Seq2[string, uint32] {
	return func(yield func(string, uint32) bool) {
		groups := h.GetCpus()
		if len(groups) == 0 {
			groups = []*rpc.ReservedCpus{{Nodes: h.GetNodes()}}
		}
		for _, group := range groups {
			names, _ := hostlist.Expand(group.GetNodes()) // The cluster has checked it.
			for _, name := range names {
				if !yield(name, group.GetCpus()) {
					return
				}
			}
		}
	}
}

// share returns how much of a resource the hold has of a node that offers so much.
func (h hold) share(r resource, offered float64) float64 {
	switch {
	case h.cpus == 0:
		return offered
	case r == cpu:
		return min(float64(h.cpus), offered)
	}
	return 0
}

func (s *command) timeAt(offset float64) string {
	return notation.FormatTime(s.from.Add(duration(offset)), s.from, "")
}

// total returns how much of a resource the cluster offered, times seconds.
func (c *capacity) total(site site, r resource) (total float64) {
	for _, spans := range c.nodes {
		for _, n := range spans {
			total += n.seconds() * site.offered(r, n.NodePeriod)
		}
	}
	for _, n := range c.unknown {
		total += n.seconds() * site.offered(r, n.NodePeriod)
	}
	return total + c.covered().seconds()*site.seats(r)
}

func (s site) seats(r resource) float64 { return r.seats(s.config.GetLicenses()) }

// covered returns the span from the first node's coming to the last one's going.
func (c *capacity) covered() span {
	all := span{math.Inf(1), math.Inf(-1)}
	for _, spans := range c.nodes {
		all = span{min(all.from, spans[0].from), max(all.until, spans[len(spans)-1].until)}
	}
	return all
}

// A part is a time in which a node, or some of it, was not available to any job.
type part struct {
	nodeSpan
	use  use
	hold hold // whose it was, if it was reserved
}

// partsOf returns the parts of a node, in order of their ends. Two overlap only if they have the same span. Maintenance
// comes before the node's own condition, and that before any other reservation.
func (c *capacity) partsOf(name string) (parts []part) {
	for _, n := range c.nodes[name] {
		edges := []float64{n.from, n.until}
		var holds []hold
		for _, h := range c.holds[name] {
			if both := h.within(n.span); both.seconds() > 0 {
				edges, holds = append(edges, both.from, both.until), append(holds, h)
			}
		}
		slices.Sort(edges)
		edges = slices.Compact(edges)
		for i := range edges[1:] {
			parts = append(parts, divide(nodeSpan{span{edges[i], edges[i+1]}, n.NodePeriod}, holds)...)
		}
	}
	return parts
}

// divide returns the parts of a node for a span in which no hold begins or ends.
func divide(n nodeSpan, holds []hold) (parts []part) {
	for _, h := range holds {
		switch {
		case h.within(n.span).seconds() == 0:
		case h.GetMaintenance() && (h.cpus == 0 || n.use() != available):
			return []part{{nodeSpan: n, use: plannedDown}}
		case h.GetMaintenance():
			parts = append(parts, part{n, plannedDown, h})
		default:
			parts = append(parts, part{n, reserved, h})
		}
	}
	if n.use() != available {
		return []part{{nodeSpan: n, use: n.use()}}
	}
	return parts
}

// overlapping returns those of a node's parts that end after a time. The caller stops at the first that begins too late.
func overlapping(parts []part, from float64) []part {
	first, _ := slices.BinarySearchFunc(parts, from, func(p part, t float64) int { return cmp.Compare(p.until, t) })
	return parts[first:]
}
