package fsm

import (
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/rpc"
)

// BorrowsWith returns how much notice a job needs to leave an advance reservation that is not its own, or nil if it may
// borrow from none. A job that has a reservation borrows from no other.
func BorrowsWith(r *rpc.Resources) *durationpb.Duration {
	if r.GetReservation() != "" {
		return nil
	}
	return r.GetReservationNotice()
}

// Lends reports whether a reservation, which may be nil, is open to jobs that need this notice, which may be nil.
func Lends(reservation *rpc.Reservation, notice *durationpb.Duration) bool {
	delay := reservation.GetMaxStartDelay()
	return delay != nil && notice != nil && Span(notice) <= Span(delay)
}

// reclaimsFrom reports whether a job that preempts another takes back what its reservation has lent.
func (s *State) reclaimsFrom(job, victim *Job) bool {
	own := s.Reservation(job.Shape.Resources.GetReservation())
	return Lends(own, BorrowsWith(victim.Shape.Resources))
}
