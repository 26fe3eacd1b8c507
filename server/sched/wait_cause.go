package sched

import (
	"slices"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// waitCause is why the jobs of one demand wait.
type waitCause struct {
	reason   rpc.JobReason
	detail   string // see detailOf
	runnable bool   // the nodes in service could run them

	*sharedCause // nil unless it is viable

	whyNodeUnused *finding             // why its jobs do not use a node that has room for a part of them
	estimates     map[int64]*placement // by when the job stops waiting for its switches
}

// sharedCause is the part of a waitCause that is the same whatever the figures, and takes a look at every node or group.
type sharedCause struct {
	outage string // says which nodes that it cannot do without are out of service

	first       *cursor // the best-ranked job that waits for some of the same nodes
	behindFirst string

	barriers map[int]*rpc.Reservation // by how many bookings start before its end; see barrier
}

func (f *Forecast) sharedCauseOf(d *demand) *sharedCause {
	p, v := f.pass, f.sharedCauses[d.id]
	if v != nil {
		return v
	}
	v = &sharedCause{first: f.firstFor(&d.base), barriers: map[int]*rpc.Reservation{}}
	f.sharedCauses[d.id] = v
	if v.first != nil {
		v.behindFirst = sentence("Job %s is ahead of it", label(v.first.job))
	}
	if !p.up.hasAll(d.pool.set) && !p.couldRunWithout(&d.base, nil) {
		missing := slices.DeleteFunc(slices.Clone(d.pool.nodes), p.up.has)
		if named := slices.DeleteFunc(slices.Clone(d.named), p.up.has); len(named) > 0 {
			missing = named
		}
		v.outage = sentence("It cannot run while %s %s out of service", p.site.shortHostList(missing), agree(len(missing), "is", "are"))
	} else if spares := p.sparesNeededBy(&d.base); len(spares) > 0 {
		v.outage = sentence("It cannot run while %s %s", p.site.shortHostList(spares), agree(len(spares), "is kept back as a spare", "are kept back as spares"))
	}
	return v
}

// detailOf returns the detail of a demand's waitCause. That of a refusal is put into words only here, since a job
// may well have other partitions.
func (f *Forecast) detailOf(d *demand) string {
	v := f.waitCauseOf(d)
	if v.detail == "" && v.reason == rpc.JobReason_JOB_REASON_PARTITION_CONFIG {
		v.detail = sentence("The configuration no longer admits it: %s", d.whyRefused().Message)
	}
	return v.detail
}

func (f *Forecast) waitCauseOf(d *demand) *waitCause {
	v := f.waitCauses[d]
	if v != nil {
		return v
	}
	v = new(waitCause)
	f.waitCauses[d] = v
	if d.viable() {
		v.sharedCause = f.sharedCauseOf(d)
	}
	v.reason, v.detail = f.obstruction(d, v)
	if v.reason != rpc.JobReason_JOB_REASON_UNSPECIFIED {
		return v
	}
	v.runnable = true
	v.reason, v.detail = f.scarcity(d, v)
	return v
}

// demandOfOwner is the jobs of one owner and one demand.
type demandOfOwner struct {
	demand   demandID
	switches int
	owner    *owner
}

// blockingLimit is the limit that keeps them waiting.
type blockingLimit struct {
	*violation
	detail string
}

// blockingLimitBytes is about what a forecast takes to remember one.
const blockingLimitBytes = 384

// blockingLimitOn returns the limit that an owner's jobs would exceed wherever they could be placed, or nil.
func (f *Forecast) blockingLimitOn(d *demand, o *owner) *blockingLimit {
	if len(o.limits) == 0 || !d.viable() {
		return nil
	}
	id := demandOfOwner{demandID{d.id.key, d.figures}, d.switches, o}
	found, known := f.blockingLimits[id]
	if known {
		return found
	}
	p := f.pass
	over := p.stopped(d, o)
	if over == nil && (o.dependsOnNodes() || o.violation(d.shape, d.mostUse(), p.booked.inUse) != nil) {
		pl := f.earliest(d)
		again := func(d *demand) *placement { return p.earliest(d, pl.start) }
		if pl != nil && p.narrowToLimits(pl, o, p.booked.inUse, again) == nil {
			over = o.violation(d.shape, pl.use(), p.booked.inUse)
		}
	}
	if over != nil {
		found = &blockingLimit{over, sentence("%s", over.describe(d.shape))}
	}
	f.blockingLimits[id] = found
	p.bytes += blockingLimitBytes
	return found
}

// obstruction returns what keeps the demand from running however many jobs end, if anything.
func (f *Forecast) obstruction(d *demand, v *waitCause) (rpc.JobReason, string) {
	p := f.pass
	switch {
	case d.reservation == nil && d.resources.Reservation != "":
		return rpc.JobReason_JOB_REASON_RESERVATION, sentence("Its reservation, %s, is over or was deleted", d.resources.Reservation)
	case d.refusal != nil:
		return rpc.JobReason_JOB_REASON_PARTITION_CONFIG, ""
	}
	if !startsJobs(d.partition) {
		return rpc.JobReason_JOB_REASON_PARTITION_DOWN, sentence("Partition %s starts no jobs until an administrator brings it up", d.partition.Name)
	}
	if failure := d.checkTime(p.now); failure != nil && failure.Field == reservationField {
		return rpc.JobReason_JOB_REASON_RESERVATION, sentence("%s", failure.Message)
	}
	if v.outage != "" {
		return rpc.JobReason_JOB_REASON_REQ_NODE_NOT_AVAIL, v.outage
	}
	return rpc.JobReason_JOB_REASON_UNSPECIFIED, ""
}

// scarcity returns what the demand lacks for now.
func (f *Forecast) scarcity(d *demand, v *waitCause) (rpc.JobReason, string) {
	p := f.pass
	if d.opens > p.now {
		return rpc.JobReason_JOB_REASON_RESERVATION, sentence("Its reservation, %s, begins at %s", d.reservation.Name, utc(d.opens))
	}
	end, _, ok := d.span(p.now)
	if next := d.firstOccurrence(p.now); !ok && next.opens > p.now {
		return rpc.JobReason_JOB_REASON_RESERVATION, sentence("Too little is left of its reservation, %s, which begins again at %s", d.reservation.Name, utc(next.opens))
	}
	if !ok {
		return rpc.JobReason_JOB_REASON_RESOURCES, ""
	}
	if wanted := p.lackingSeats(d, p.now, end); wanted != nil {
		free := max(0, p.freeSeats(d, *wanted, p.now, end))
		return rpc.JobReason_JOB_REASON_LICENSES, sentence("It needs %s of licence %s, which has %d: %d in use, and %d free for its whole time%s",
			count(wanted.count, "seat"), wanted.name, p.view.Licenses(wanted.name), p.view.LicensesInUse(wanted.name), free, f.explainReservedSeats(d, wanted, end))
	}
	if barrier := f.barrier(d, v, end); barrier != nil {
		return rpc.JobReason_JOB_REASON_REQ_NODE_NOT_AVAIL, sentence("Nodes that it needs are in reservation %s from %s to %s%s",
			barrier.Name, utc(fsm.Nanos(barrier.StartTime)), utc(fsm.Nanos(barrier.EndTime)), again(barrier))
	}
	return rpc.JobReason_JOB_REASON_RESOURCES, ""
}

// barrier returns an advance reservation that begins before an end, if the demand cannot do without the nodes of those.
func (f *Forecast) barrier(d *demand, v *waitCause, end int64) *rpc.Reservation {
	p := f.pass
	key := len(p.time.bookingStartsWithin(p.now, end))
	barrier, known := v.barriers[key]
	if known {
		return barrier
	}
	var barred []int32
	for _, node := range d.pool.nodes {
		for _, exclusion := range p.time.rows[node].exclusions {
			if exclusion.reservation != nil && exclusion.part == nil && exclusion.bars(p.now, end, d.reservation) && !d.access().borrows(&exclusion) {
				barred, barrier = append(barred, node), exclusion.reservation
			}
		}
	}
	if barrier != nil && p.couldRunWithout(&d.base, barred) {
		barrier = nil
	}
	v.barriers[key] = barrier
	return barrier
}
