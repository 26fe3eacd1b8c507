package fsm

import (
	"fmt"
	"iter"
	"slices"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/recurrence"
)

// reservationTable has the advance reservations.
type reservationTable struct {
	reservations table.Map[string, *rpc.Reservation] // by name
}

func (t *reservationTable) len() int { return t.reservations.Len() }

func (t *reservationTable) save(w *snapshotWriter) { writeAll(w, t.Reservations()) }

func (t *reservationTable) load(_ *State, encoded []byte) error {
	return decodeInto(encoded, func(r *rpc.Reservation) { t.reservations.Set(r.Name, r) })
}

// Reservation returns the advance reservation of this name, or nil.
func (t *reservationTable) Reservation(name string) *rpc.Reservation { return t.reservations.Get(name) }

// Reservations yields the advance reservations in order of name.
func (t *reservationTable) Reservations() iter.Seq[*rpc.Reservation] { return t.reservations.Values() }

// ReservesForGroups reports whether some advance reservation names groups.
func (t *reservationTable) ReservesForGroups() bool {
	for reservation := range t.Reservations() {
		if len(reservation.Groups) > 0 {
			return true
		}
	}
	return false
}

// dropEndedReservations removes the reservations that are over, and moves each that repeats on to its next occurrence.
func (t *reservationTable) dropEndedReservations(now int64) {
	for _, reservation := range slices.Collect(t.Reservations()) {
		switch {
		case Nanos(reservation.EndTime) > now:
		case reservation.Recurrence == nil:
			t.reservations.Delete(reservation.Name)
		default:
			next := table.Edit(reservation)
			next.StartTime, next.EndTime = recurrence.Next(reservation, now).Times()
			t.reservations.Set(next.Name, next)
		}
	}
}

func (t *txn) putReservation(cmd *PutReservation) *Result {
	const problem = rpc.Problem_PROBLEM_INVALID_RESERVATION
	reservation := cmd.Reservation
	if reservation.Name == "" {
		reservation = table.Edit(reservation)
		reservation.Name = t.newReservationName(reservation)
	}
	switch exists := t.Reservation(reservation.Name) != nil; {
	case exists && !cmd.Replace:
		return refuse(problem, "reservation.name", "there is a reservation %s already", reservation.Name)
	case !exists && cmd.Replace:
		return refuse(problem, "reservation.name", "there is no reservation %s", reservation.Name)
	}
	if failure := t.checkOverlap(reservation, cmd.IgnoreJobs); failure != nil {
		return &Result{Failure: failure}
	}
	t.reservations.Set(reservation.Name, reservation)
	t.voidPlans()
	return &Result{Reservation: reservation}
}

func (t *reservationTable) newReservationName(reservation *rpc.Reservation) string {
	stem := "maintenance"
	if names := slices.Concat(reservation.Users, reservation.Groups, reservation.Accounts); len(names) > 0 {
		stem = names[0]
	} else if !reservation.Maintenance && len(reservation.DeniedUsers)+len(reservation.DeniedAccounts) > 0 {
		stem = "reservation"
	}
	for n := 1; ; n++ {
		if name := fmt.Sprintf("%s_%d", stem, n); t.Reservation(name) == nil {
			return name
		}
	}
}

func (t *txn) deleteReservation(cmd *DeleteReservation) *Result {
	if t.Reservation(cmd.Name) == nil {
		return refuse(rpc.Problem_PROBLEM_INVALID_RESERVATION, "name", "there is no reservation %s", cmd.Name)
	}
	for r := range t.Running() {
		if r.Job.Shape.Resources.GetReservation() == cmd.Name {
			return refuse(rpc.Problem_PROBLEM_NODES_BUSY, "name", "job %s runs in reservation %s", r.Job.Label(), cmd.Name)
		}
	}
	t.reservations.Delete(cmd.Name)
	t.voidPlans()
	return new(Result)
}

// enterMagneticReservation has an edited job name the magnetic reservation in which an attempt starts, if there is one.
// All that reads a job's reservation then treats it as if it had asked.
func (j *Job) enterMagneticReservation(attempt *rpc.Attempt, name string) {
	if name == "" {
		return
	}
	spec := j.Spec()
	spec.Resources = table.Edit(spec.Resources)
	spec.Resources.Reservation, attempt.MagneticReservation = name, name
	j.setSpec(spec)
}

// InMagneticReservation reports whether a job that does not wait names a reservation only because that attracted it.
func (j *Job) InMagneticReservation() bool {
	name := j.LastAttempt().GetMagneticReservation()
	return name != "" && name == j.Shape.Resources.GetReservation()
}

// leaveMagneticReservation undoes enterMagneticReservation for an edited job that goes back to the queue.
func (j *Job) leaveMagneticReservation() {
	if j.InMagneticReservation() {
		spec := j.Spec()
		spec.Resources.Reservation = ""
		j.setSpec(spec)
	}
}
