package sched

import (
	"cmp"
	"iter"
	"slices"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/recurrence"
)

// Nobody knows when a job without a time limit will end, but a job that waits for it still needs a reserved start.
// So the timeline pretends that such jobs end after the horizon, which is later than any real time. They end there
// one by one, an era apart, in the order of their starts. A time from the horizon on is never shown as a date.
const (
	horizon = fsm.Never - 1<<44
	era     = 1 << 10
)

// after returns when a job that starts at a time reaches a limit. Zero means no limit.
func after(start, limit int64) int64 {
	switch {
	case limit == 0:
		return fsm.Never
	case start >= horizon-1:
		return start + 1
	}
	return start + min(limit, horizon-1-start)
}

// timeline is what is free from now on. It has a row for each node, then one for each licence, and then one for each block.
type timeline struct {
	site          *site
	blocks        *blocks
	now           int64
	rows          []row
	ends          []release // of running jobs, in order
	planned       []release // other times at which something comes free
	bookingStarts []int64   // the later times at which something is taken, in order
	lastEra       int64
	hasParts      bool // see reservation_parts.go
	overlaps      map[[2]*rpc.Reservation]bool
}

type row struct {
	steps      []step // in order, the first at now
	exclusions []exclusion
	uncounted  []socketUse // in order; what running jobs hold of each socket, until the steps count that
	dips       bool        // some step has less free than the one before
}

type socketUse struct {
	until   int64
	sockets resource.Counts
}

// step is what is free from a time until the next step.
type step struct {
	at   int64
	free resource.Vector
}

// exclusion keeps resources from others for a time, even while a running job still has them.
type exclusion struct {
	from, to int64
	resource.Vector
	reservation *rpc.Reservation // set if it is for an advance reservation
	part        *part            // set if that has only some cores or seats of the row
	claimer     *fsm.Job         // set if it is for a job that has preempted others
	waking      bool             // that job waits for nodes to wake instead
}

// release is a time at which some nodes have more free.
type release struct {
	at       int64
	holdings []holding
	job      *fsm.Job // that ends then, if any
	lifted   bool     // the job is off the timeline, while it is tried as a victim
	dropped  bool     // the job runs on, and these are the nodes that it has dropped
}

// seatsFreedBy returns the seats that come free in the release of a running job.
func (s *site) seatsFreedBy(m *release) []seats {
	if m.dropped {
		return nil
	}
	return s.seatsOf(m.job)
}

// reset fills the timeline with the running jobs and the advance reservations, reusing its memory.
func (t *timeline) reset(s *site, view *fsm.State, now int64) {
	licenses := s.Config.GetLicenses()
	size := len(s.nodes) + len(licenses) + s.blocks.count()
	*t = timeline{site: s, blocks: s.blocks, now: now, rows: slices.Grow(t.rows[:0], size)[:size], ends: t.ends[:0], lastEra: horizon}
	for i := range s.nodes {
		t.rows[i].reset(now, s.nodes[i].Vector)
	}
	for i, license := range licenses {
		t.rows[len(s.nodes)+i].reset(now, seats{name: license.Name, count: int64(license.Count)}.vector())
	}
	for i := len(s.nodes) + len(licenses); i < size; i++ {
		t.rows[i].reset(now, resource.Vector{})
	}

	// Later steps first hold what comes free at them, and are summed up afterwards.
	s.eachRunning(view, func(running fsm.Running, holdings []holding) {
		t.ends = append(t.ends, release{})
		m := &t.ends[len(t.ends)-1]
		m.at, m.holdings, m.job, m.dropped = max(now+1, min(running.End, horizon-1)), holdings, running.Job, running.Dropped
		if running.End == fsm.Never {
			m.at = t.nextEra()
		}
		for i := range m.holdings {
			h := &m.holdings[i]
			r := &t.rows[h.node]
			r.occupy(m.at, h.Vector)
			if !h.sockets.IsZero() {
				r.uncounted = append(r.uncounted, socketUse{m.at, h.sockets})
			}
		}
		if len(licenses) > 0 {
			for _, held := range s.seatsFreedBy(m) {
				t.rows[held.row].occupy(m.at, held.vector())
			}
		}
		if t.blocks != nil {
			t.eachBlockRow(running.Job, holdings, func(row int32, a resource.Vector) { t.rows[row].occupy(m.at, a) })
		}
	})
	for i := range t.rows {
		steps := t.rows[i].steps
		for j := 1; j < len(steps); j++ {
			steps[j].free = steps[j].free.Plus(steps[j-1].free)
		}
	}

	for reservation := range view.Reservations() {
		t.reserve(s, reservation)
	}
	for i := 0; t.hasParts && i < len(t.ends); i++ {
		m := &t.ends[i]
		t.useParts(m.job.Shape.Resources.GetReservation(), now, m.at, m.holdings, s.seatsFreedBy(m), resource.Vector.Minus)
	}
}

// seatsOf returns the seats that a job holds of licences that are still configured.
func (s *site) seatsOf(job *fsm.Job) (held []seats) {
	for _, license := range job.Shape.Resources.GetLicenses() {
		if row, known := s.licenses[license.Name]; known {
			held = append(held, seats{name: license.Name, row: row, count: int64(license.Count)})
		}
	}
	return held
}

// reset empties the row, so that all of a capacity is free from now on.
func (r *row) reset(now int64, capacity resource.Vector) {
	r.steps, r.uncounted, r.dips = r.steps[:0], r.uncounted[:0], false
	r.addStep(now, capacity)
	if r.exclusions != nil {
		r.exclusions = nil
	}
}

// addStep appends a step. It sets the fields in place, which is several times as fast as copying a new step there.
func (r *row) addStep(at int64, free resource.Vector) {
	n := len(r.steps)
	r.steps = slices.Grow(r.steps, 1)[:n+1]
	r.steps[n].at, r.steps[n].free = at, free
}

// occupy takes resources from now until a time, which must not be before that of an earlier call.
func (r *row) occupy(until int64, a resource.Vector) {
	r.steps[0].free = r.steps[0].free.Minus(a)
	if last := &r.steps[len(r.steps)-1]; last.at == until {
		last.free = last.free.Plus(a)
	} else {
		r.addStep(until, a)
	}
}

// countSockets makes a node's row say what is held of each socket. That costs several times as much as the rest of the
// row, so it is done only for the nodes on which a job is placed, and those that a job which is bound to sockets could use.
func (t *timeline) countSockets(node int32) {
	r := &t.rows[node]
	if len(r.uncounted) == 0 {
		return
	}
	var held resource.Vector
	for i := len(r.steps) - 1; i >= 0; i-- {
		for last := len(r.uncounted) - 1; last >= 0 && r.uncounted[last].until > r.steps[i].at; last-- {
			held, r.uncounted = held.Plus(resource.Vector{Counts: r.uncounted[last].sockets}), r.uncounted[:last]
		}
		r.steps[i].free = r.steps[i].free.Minus(held)
	}
}

func (t *timeline) nextEra() int64 {
	t.lastEra += era
	return t.lastEra
}

// stepAt returns the index of the step that is in force at a time.
func (r *row) stepAt(at int64) int {
	low, high := 0, len(r.steps)
	for high-low > 1 {
		if middle := (low + high) / 2; r.steps[middle].at <= at {
			low = middle
		} else {
			high = middle
		}
	}
	return low
}

// unused returns what no job uses at any time from one time up to another.
func (r *row) unused(from, to int64) resource.Vector {
	i := r.stepAt(from)
	free := r.steps[i].free
	for i++; r.dips && i < len(r.steps) && r.steps[i].at < to; i++ {
		free = free.Min(r.steps[i].free)
	}
	return free
}

// window returns what a job may use of a row from one time up to another.
func (t *timeline) window(index int32, from, to int64, a access) resource.Vector {
	r := &t.rows[index]
	if !r.dips && r.exclusions == nil {
		return r.steps[r.stepAt(from)].free
	}
	own := a.own
	var free resource.Vector
	if t.hasParts && r.exclusions != nil {
		free = t.unusedBesideParts(r, from, to, own)
	} else {
		free = r.unused(from, to)
	}
	unclaimed, claimed := free, false
	for i := range r.exclusions {
		if f := &r.exclusions[i]; f.part == nil && f.bars(from, to, own) && (from > t.now || !a.borrows(f)) {
			free, claimed = free.Minus(f.Vector), true
		}
	}
	if claimed && t.hasParts && own != nil && !own.Flex {
		return r.withOwnPart(free, unclaimed, from, to, own)
	}
	return free
}

// yieldsTo reports whether the exclusion of a reservation is open to the jobs of another, which may be nil. Maintenance goes
// first, but only with what it has itself, and only if its jobs are bound to its time.
func (e *exclusion) yieldsTo(own *rpc.Reservation) bool {
	switch {
	case !own.GetMaintenance() || own.Flex:
		return false
	case e.part != nil && e.part.license != "":
		return hasLicense(own.Licenses, e.part.license)
	}
	return confinesToNodes(own)
}

// bars reports whether the exclusion is in a job's way.
func (e *exclusion) bars(from, to int64, own *rpc.Reservation) bool {
	exempt := e.reservation != nil && (e.reservation == own || e.yieldsTo(own))
	if exempt || to <= e.from {
		return false
	}
	return from < e.to || e.reservation.GetRecurrence() != nil && recurrence.Next(e.reservation, from).Start < to
}

// split makes sure that a step begins at a time, and returns its index.
func (r *row) split(at int64) int {
	i := r.stepAt(at)
	if r.steps[i].at != at {
		i++
		r.steps = slices.Insert(r.steps, i, step{at, r.steps[i-1].free})
	}
	return i
}

// change applies Vector.Minus or Vector.Plus to what a job's holdings and seats cover for a time.
func (t *timeline) change(job *fsm.Job, from, to int64, holdings []holding, licenses []seats, apply func(free, by resource.Vector) resource.Vector) {
	t.each(job, holdings, licenses, func(index int32, by resource.Vector) {
		r := &t.rows[index]
		r.change(from, to, by, apply)
		r.dips = r.dips || from > t.now
	})
	t.useParts(job.Shape.Resources.GetReservation(), from, to, holdings, licenses, apply)
}

func (r *row) change(from, to int64, by resource.Vector, apply func(free, by resource.Vector) resource.Vector) {
	first := r.split(from)
	for i := range r.steps[first:r.split(to)] {
		r.steps[first+i].free = apply(r.steps[first+i].free, by)
	}
}

func (t *timeline) each(job *fsm.Job, holdings []holding, licenses []seats, visit func(row int32, a resource.Vector)) {
	t.eachBlockRow(job, holdings, visit)
	for _, h := range holdings {
		if !h.sockets.IsZero() {
			t.countSockets(h.node)
		}
		visit(h.node, h.withSockets())
	}
	for _, held := range licenses {
		visit(held.row, held.vector())
	}
}

// book takes resources for a job, and returns until when: an end of Never becomes the next era.
func (t *timeline) book(job *fsm.Job, from, to int64, holdings []holding, licenses []seats) int64 {
	if to == fsm.Never {
		t.lastEra = max(t.lastEra, from)
		to = t.nextEra()
	}
	t.change(job, from, to, holdings, licenses, resource.Vector.Minus)
	t.note(from, release{at: to, holdings: holdings, job: job})
	return to
}

// exclude adds a copy of an exclusion to the row of each of some holdings and seats.
func (t *timeline) exclude(f exclusion, holdings []holding, licenses []seats) {
	if f.to == fsm.Never {
		f.to = t.nextEra()
	}
	t.each(f.claimer, holdings, licenses, func(index int32, a resource.Vector) {
		f.Vector = a
		t.rows[index].exclusions = append(t.rows[index].exclusions, f)
	})
	t.note(f.from, release{at: f.to, holdings: holdings, job: f.claimer})
}

func (t *timeline) dropExclusions(claimer *fsm.Job, holdings []holding, licenses []seats) {
	t.each(claimer, holdings, licenses, func(index int32, _ resource.Vector) {
		t.rows[index].exclusions = slices.DeleteFunc(t.rows[index].exclusions, func(f exclusion) bool { return f.claimer == claimer })
	})
}

func (t *timeline) note(from int64, end release) {
	t.planned = append(t.planned, end)
	if i, found := slices.BinarySearch(t.bookingStarts, from); from > t.now && !found {
		t.bookingStarts = slices.Insert(t.bookingStarts, i, from)
	}
}

// bookingStartsWithin returns the starts of bookings from one time up to another.
func (t *timeline) bookingStartsWithin(from, to int64) []int64 {
	first, _ := slices.BinarySearch(t.bookingStarts, from)
	last, _ := slices.BinarySearch(t.bookingStarts, to)
	return t.bookingStarts[first:max(first, last)]
}

// releasesAfter yields releases in order, and with each whether it is the last one at its time.
func (t *timeline) releasesAfter(at int64) iter.Seq2[*release, bool] {
	slices.SortStableFunc(t.planned, func(a, b release) int { return cmp.Compare(a.at, b.at) })
	later := func(releases []release) []release {
		i, _ := slices.BinarySearchFunc(releases, at+1, func(m release, at int64) int { return cmp.Compare(m.at, at) })
		return releases[i:]
	}
	return func(yield func(*release, bool) bool) {
		for a, b := later(t.ends), later(t.planned); len(a)+len(b) > 0; {
			if len(a) == 0 || len(b) > 0 && b[0].at < a[0].at {
				a, b = b, a
			}
			m := &a[0]
			a = a[1:]
			if !yield(m, (len(a) == 0 || a[0].at > m.at) && (len(b) == 0 || b[0].at > m.at)) {
				return
			}
		}
	}
}
