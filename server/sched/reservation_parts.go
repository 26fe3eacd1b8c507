package sched

import (
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/recurrence"
)

// A reservation of whole nodes keeps all of them from other jobs. One of cores or of seats has only a part of a row, and
// other jobs may have the rest. Its own jobs are on the row like any others, so what it keeps from others is only what those leave
// of its part.

// part is what a reservation of cores or seats has of one row.
type part struct {
	left    row    // what its own jobs leave of it, as CPUs even if it is seats
	license string // if it is seats
}

// confinesToNodes reports whether the jobs of a reservation, which may be nil, run only on its nodes.
func confinesToNodes(r *rpc.Reservation) bool { return r.GetNodes() != "" && !r.Flex }

// confinementKey stands for all that a compiled shape depends on of a reservation, which may be nil.
func confinementKey(r *rpc.Reservation) string {
	if r == nil || !confinesToNodes(r) {
		return ""
	}
	key := []string{r.Nodes}
	for _, cpus := range r.Cpus {
		key = append(key, fmt.Sprint(cpus.Nodes, " ", cpus.Cpus))
	}
	return strings.Join(key, " ")
}

// reservedCPUs returns what a reservation of cores has of each node, or nil for any other.
func (s *site) reservedCPUs(r *rpc.Reservation) map[int32]int64 {
	if len(r.Cpus) == 0 {
		return nil
	}
	cpus := map[int32]int64{}
	for _, each := range r.Cpus {
		nodes, _ := s.findList(each.Nodes)
		for _, node := range nodes {
			cpus[node] = min(int64(each.Cpus), s.nodes[node].CPUs)
		}
	}
	return cpus
}

// capacityOf returns the most that the job could ever have of a node.
func (s *shape) capacityOf(node int32) resource.Vector {
	whole := s.site.nodes[node].Vector
	if s.reservedCPUs != nil {
		whole.CPUs = s.reservedCPUs[node]
	}
	return whole
}

// reserve puts an advance reservation on the timeline, which has the running jobs.
func (t *timeline) reserve(s *site, r *rpc.Reservation) {
	f := exclusion{from: fsm.Nanos(r.StartTime), to: fsm.Nanos(r.EndTime), reservation: r}
	add := func(index int32, amount resource.Vector, p *part) {
		f.Vector, f.part = amount, p
		t.rows[index].exclusions = append(t.rows[index].exclusions, f)
	}
	newPart := func(count int64, license string) *part {
		p := &part{license: license}
		p.left.reset(t.now, resource.Vector{CPUs: count})
		p.left.dips, t.hasParts = true, true
		return p
	}
	nodes, _ := s.findList(r.Nodes)
	holdings, cpus := make([]holding, len(nodes)), s.reservedCPUs(r)
	for i, node := range nodes {
		whole := s.nodes[node].Vector
		holdings[i] = holding{node: node}
		if cpus == nil {
			add(node, whole, nil)
		} else if count := cpus[node]; count > 0 { // Cores are of no use without memory.
			add(node, resource.Vector{CPUs: count, MemoryMB: whole.MemoryMB * count / whole.CPUs}, newPart(count, ""))
		}
	}
	for _, license := range r.Licenses {
		if index, known := s.licenses[license.Name]; known {
			add(index, seats{name: license.Name, count: int64(license.Count)}.vector(), newPart(int64(license.Count), license.Name))
		}
	}
	for o := range recurrence.From(r, f.from, plannedOccurrences) {
		t.note(o.Start, release{at: o.End, holdings: holdings})
	}
}

// useParts applies Vector.Minus or Vector.Plus to what is left of a reservation's parts, for one of its jobs.
func (t *timeline) useParts(reservation string, from, to int64, holdings []holding, licenses []seats, apply func(free, by resource.Vector) resource.Vector) {
	if reservation == "" || !t.hasParts {
		return
	}
	use := func(index int32, count int64) {
		for _, f := range t.rows[index].exclusions {
			if f.part != nil && f.reservation.Name == reservation {
				f.part.left.change(from, to, resource.Vector{CPUs: count}, apply)
			}
		}
	}
	for _, h := range holdings {
		use(h.node, h.CPUs)
	}
	for _, held := range licenses {
		use(held.row, held.count)
	}
}

// leftAt returns how many of a part's CPUs or seats its own jobs leave at a time.
func (p *part) leftAt(at int64) int64 { return max(0, p.left.steps[p.left.stepAt(at)].free.CPUs) }

// keptAt returns what the exclusion of a part keeps from other jobs at a time.
func (e *exclusion) keptAt(at int64) resource.Vector { return e.share(e.part.leftAt(at)) }

// share returns so many seats of a part, or so many of its CPUs with their memory.
func (e *exclusion) share(left int64) resource.Vector {
	if e.part.license != "" {
		return seats{name: e.part.license, count: left}.vector()
	}
	return resource.Vector{CPUs: left, MemoryMB: e.MemoryMB * left / e.CPUs}
}

// unusedBesideParts is row.unused less what reservations have of the row, for a job that may be in one. A part changes only
// where its row has a step.
func (t *timeline) unusedBesideParts(r *row, from, to int64, own *rpc.Reservation) resource.Vector {
	first := r.stepAt(from)
	least := r.steps[first].free
	for i := first; i == first || i < len(r.steps) && r.steps[i].at < to; i++ {
		start, end := max(from, r.steps[i].at), to
		if i+1 < len(r.steps) {
			end = min(to, r.steps[i+1].at)
		}
		least = least.Min(r.steps[i].free)
		for j := range r.exclusions {
			switch f := &r.exclusions[j]; {
			case f.part == nil:
			case f.reservation == own && f.part.license == "" && confinesToNodes(own):
				least.CPUs = min(least.CPUs, f.part.leftAt(start))
			case f.bars(start, end, own):
				least = least.Min(r.steps[i].free.Minus(t.keptTogether(r, f, start, end, own)))
			}
		}
	}
	return least
}

// withOwnPart raises what claims leave free of a row to what a job's reservation has there, as far as that is unclaimed by its
// own jobs and not in use. An outsider's claim lies beside the part, even while its victims still hold what it claims.
func (r *row) withOwnPart(free, unclaimed resource.Vector, from, to int64, own *rpc.Reservation) resource.Vector {
	at := slices.IndexFunc(r.exclusions, func(e exclusion) bool { return e.part != nil && e.reservation == own })
	if at < 0 {
		return free
	}
	e := &r.exclusions[at]
	sure := e.share(max(0, e.part.left.unused(from, to).CPUs))
	for i := range r.exclusions {
		if f := &r.exclusions[i]; f.part == nil && f.bars(from, to, own) && !f.isClaimOutside(own) {
			sure = sure.Minus(f.Vector)
		}
	}
	if name := e.part.license; name != "" {
		count := func(v resource.Vector) int64 { return v.Counts.Of(resource.License(name)) }
		if more := min(count(sure), count(unclaimed)) - count(free); more > 0 {
			return free.Plus(seats{name: name, count: more}.vector())
		}
		return free
	}
	free.CPUs = max(free.CPUs, min(sure.CPUs, unclaimed.CPUs))
	free.MemoryMB = max(free.MemoryMB, min(sure.MemoryMB, unclaimed.MemoryMB))
	return free
}

// isClaimOutside reports whether the exclusion is for a job that will not run in a reservation. A claim on sleeping nodes does
// not say whether a magnetic reservation attracted its job.
func (e *exclusion) isClaimOutside(r *rpc.Reservation) bool {
	if e.claimer == nil {
		return false
	}
	if name := e.claimer.Shape.Resources.GetReservation(); name != "" {
		return name != r.Name
	}
	resumesInside := e.claimer.Resumes() && e.claimer.LastAttempt().MagneticReservation == r.Name
	return !resumesInside && (!e.waking || !r.Magnetic)
}

func hasLicense(licenses []*rpc.License, name string) bool {
	return slices.ContainsFunc(licenses, func(license *rpc.License) bool { return license.Name == name })
}

// keptTogether returns what a part keeps within one step of its row, with the others that hold when it begins. The most
// that is kept at any time is kept when some part begins. One that repeats may begin often, and counts with all that it ever meets.
func (t *timeline) keptTogether(r *row, f *exclusion, from, to int64, own *rpc.Reservation) resource.Vector {
	kept := f.keptAt(from)
	if f.reservation.Recurrence == nil {
		from = max(from, f.from)
		to = from + 1
	}
	for i := range r.exclusions {
		if other := &r.exclusions[i]; other != f && other.part != nil && other.bars(from, to, own) && t.overlap(f.reservation, other.reservation) {
			kept = kept.Plus(other.keptAt(from))
		}
	}
	return kept
}

// overlap is recurrence.Overlap, worked out once in a pass.
func (t *timeline) overlap(a, b *rpc.Reservation) bool {
	pair := [2]*rpc.Reservation{a, b}
	overlap, known := t.overlaps[pair]
	if !known {
		if t.overlaps == nil {
			t.overlaps = map[[2]*rpc.Reservation]bool{}
		}
		overlap = recurrence.Overlap(a, b)
		t.overlaps[pair] = overlap
	}
	return overlap
}

// describeReserved says how a reservation stands between a job and a node.
func (f *Forecast) describeReserved(e *exclusion) finding {
	if e.part != nil {
		return plain("has", "have", "%s in reservation %s %s", count(e.CPUs, "CPU"), e.reservation.Name, f.period(e.reservation))
	}
	return plain("is", "are", "in reservation %s %s", e.reservation.Name, f.period(e.reservation))
}

// explainReservedSeats names a reservation that keeps seats from a job that would run from now until an end, as the end of a sentence.
func (f *Forecast) explainReservedSeats(d *demand, wanted *seats, end int64) string {
	for _, e := range f.pass.time.rows[wanted.row].exclusions {
		if e.part != nil && e.bars(f.now, end, d.reservation) {
			return fmt.Sprintf("; reservation %s has %d %s", e.reservation.Name, e.Counts.Of(resource.License(wanted.name)), f.period(e.reservation))
		}
	}
	return ""
}

// ownPartOf returns the exclusion of the cores to which a job is confined on a node, or nil.
func (t *timeline) ownPartOf(d *demand, node int32) *exclusion {
	for i := range t.rows[node].exclusions {
		if e := &t.rows[node].exclusions[i]; e.part != nil && e.reservation == d.reservation && confinesToNodes(d.reservation) {
			return e
		}
	}
	return nil
}

// flexPreference returns the nodes that the jobs of a FLEX reservation take first, or nil.
func (s *site) flexPreference(r *rpc.Reservation) nodeSet {
	if !r.GetFlex() || r.Nodes == "" {
		return nil
	}
	nodes, _ := s.findList(r.Nodes)
	return s.setOf(nodes)
}
