package sched

// maxOutliers bounds the reserved starts that a queue gives beyond scheduler.reservations, to jobs on other nodes.
const maxOutliers = 128

// reservedStarts is the reserved starts that one queue has given out.
type reservedStarts struct {
	jobs, shapes int
	covered      nodeSet // the nodes that those jobs could use
}

// mayGetReservedStart reports whether the demand's next blocked job gets a reserved start. Three kinds of job do:
//
//   - The first scheduler.reservations jobs of the queue.
//   - The first job of each of the first scheduler.reservations shapes, so that a flood of one shape cannot use them up.
//   - A job that can use a node which none of the jobs with a reserved start can.
func (p *pass) mayGetReservedStart(d *demand) bool {
	limit := int(p.site.Config.GetScheduler().GetReservations())
	q := p.reservedStarts[d.pool.queue]
	switch {
	case q == nil:
		return limit > 0
	case q.jobs < limit, q.shapes < limit && !d.hasBooking:
		return true
	case q.shapes >= limit+maxOutliers:
		return false
	}
	d.supply.covered = d.supply.covered || q.covered.hasAll(d.pool.set)
	return !d.supply.covered
}

// countReservedStart counts a reserved start.
func (p *pass) countReservedStart(d *demand) {
	q := p.reservedStarts[d.pool.queue]
	if q == nil {
		q = &reservedStarts{covered: newNodeSet(len(p.site.nodes))}
		p.reservedStarts[d.pool.queue] = q
	}
	q.jobs++
	if !d.hasBooking {
		d.hasBooking = true
		q.shapes++
		q.covered.addAll(d.pool.set)
	}
}
