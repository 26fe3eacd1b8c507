package sched

import (
	"slices"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// A reservation of whole nodes with a max_start_delay lends them to jobs that can leave within that time, and its own jobs
// preempt those. A job borrows only to start at once. A reserved start or a claim there would keep the reservation's own
// jobs waiting for longer than they were promised.

// access is what a job may use of advance reservations. The zero value is none.
type access struct {
	own    *rpc.Reservation
	notice *durationpb.Duration // if set, it may borrow from those that would wait so long for it to leave
}

func (b *base) access() access { return access{b.reservation, b.notice} }

// borrows reports whether an exclusion is open to a job that starts at once.
func (a access) borrows(e *exclusion) bool {
	return a.notice != nil && e.part == nil && fsm.Lends(e.reservation, a.notice)
}

// withoutBorrowing returns the demand as it is for a claim.
func (d *demand) withoutBorrowing() *demand {
	if d.notice == nil {
		return d
	}
	copied := d.narrowable()
	copied.notice = nil
	return copied
}

// mayReclaim reports whether the demand is in a reservation that lends its nodes and has begun.
func (p *pass) mayReclaim(d *demand) bool {
	return d.reservation.GetMaxStartDelay() != nil && fsm.Nanos(d.reservation.StartTime) <= p.now
}

// borrowersFrom returns the running jobs that have borrowed from a demand's reservation. No exemption protects them.
func (p *pass) borrowersFrom(d *demand) (borrowers []*victim) {
	if !p.mayReclaim(d) {
		return nil
	}
	for _, v := range p.victims.borrowers {
		if !v.ending && p.hasBorrowed(v, d.reservation) {
			borrowers = append(borrowers, v)
		}
	}
	return borrowers
}

// hasBorrowed reports whether a running job has a node that a reservation lends to it. Nil stands for any reservation.
func (p *pass) hasBorrowed(v *victim, from *rpc.Reservation) bool {
	a := access{notice: fsm.BorrowsWith(v.job.Shape.Resources)}
	return a.notice != nil && slices.ContainsFunc(v.holdings, func(h holding) bool {
		return slices.ContainsFunc(p.time.rows[h.node].exclusions, func(e exclusion) bool {
			return (from == nil || e.reservation == from) && a.borrows(&e)
		})
	})
}

// explainBorrowing says which reservations lend to a job.
func explainBorrowing(d *demand) string {
	if d.notice == nil {
		return ""
	}
	return sentence("It may borrow idle nodes, if it can start at once, from reservations whose MaxStartDelay is at least %s", duration(fsm.Span(d.notice)))
}
