package sched

// maxOutliers bounds the reserved starts that a queue gives beyond scheduler.reservations, to jobs on other nodes.
const maxOutliers = 128

// maxReservedNodes is how many nodes one user's reserved starts may add up to before that user gets no more. Each costs a look at
// the nodes of all those before it.
const maxReservedNodes = 32 << 10

// reservedStarts is the reserved starts that one queue has given out.
type reservedStarts struct {
	jobs, demands int
	covered       nodeSet // the nodes that those jobs could use
}

func (p *pass) reservedStartsOf(queue queueID) *reservedStarts {
	if p.reservedStarts[queue] == nil {
		p.reservedStarts[queue] = &reservedStarts{covered: newNodeSet(len(p.site.nodes))}
	}
	return p.reservedStarts[queue]
}

// mayGetReservedStart reports whether a demand's next blocked job gets a reserved start. The demand is nil if the pass
// has yet to make it. Three kinds of job do:
//
//   - The first scheduler.reservations jobs of the queue.
//   - The first job of each of the first scheduler.reservations demands, so that a flood of like jobs cannot use them up.
//   - A job that can use a node which none of the jobs with a reserved start can.
func (p *pass) mayGetReservedStart(s *supply, d *demand) bool {
	limit, q := int(p.site.Config.GetScheduler().GetReservations()), s.starts
	switch {
	case q.jobs == 0:
		return limit > 0
	case q.jobs < limit, q.demands < limit && (d == nil || !d.hasBooking):
		return true
	case q.demands >= limit+maxOutliers:
		return false
	}
	s.covered = s.covered || q.covered.hasAll(s.set)
	return !s.covered
}

// countReservedStart counts a reserved start.
func (d *demand) countReservedStart() {
	q := d.supply.starts
	q.jobs++
	if !d.hasBooking {
		d.hasBooking = true
		q.demands++
		q.covered.addAll(d.pool.set)
	}
}
