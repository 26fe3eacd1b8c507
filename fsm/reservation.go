package fsm

import (
	"fmt"
	"iter"
	"slices"

	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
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

func (t *reservationTable) dropEndedReservations(now int64) {
	for _, reservation := range slices.Collect(t.Reservations()) {
		if Nanos(reservation.EndTime) <= now {
			t.reservations.Delete(reservation.Name)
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
	if len(reservation.Users) > 0 {
		stem = reservation.Users[0]
	}
	for n := 1; ; n++ {
		if name := fmt.Sprintf("%s_%d", stem, n); t.Reservation(name) == nil {
			return name
		}
	}
}

// checkOverlap refuses a reservation whose nodes are promised to others for any of its time.
func (s *State) checkOverlap(reservation *rpc.Reservation, ignoreJobs bool) *rpc.Failure {
	const problem = rpc.Problem_PROBLEM_NODES_BUSY
	names := layout.Expand(reservation.Nodes)
	nodes := choose(names)
	start, end := Nanos(reservation.StartTime), Nanos(reservation.EndTime)
	for other := range s.Reservations() {
		if other.Name == reservation.Name || other.Maintenance || reservation.Maintenance ||
			Nanos(other.EndTime) <= start || end <= Nanos(other.StartTime) {
			continue
		}
		others := layout.Expand(other.Nodes)
		if i := slices.IndexFunc(others, nodes.allows); i >= 0 {
			return problem.Refuse("reservation.nodes", "node %s is in reservation %s for some of that time", others[i], other.Name)
		}
	}
	if ignoreJobs {
		return nil
	}
	for _, name := range names {
		for _, assignment := range s.Assignments(name) {
			if job := s.Job(assignment.JobId); job.ExpectedEnd() > start && job.Shape.Resources.GetReservation() != reservation.Name {
				return problem.Refuse("reservation.nodes", "job %s may still run on node %s then", job.Label(), name)
			}
		}
	}
	return nil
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
