package fsm

import (
	"fmt"
	"slices"

	"github.com/quorate/quorate/rpc"
)

func (t *txn) putReservation(cmd *PutReservation) *Result {
	const problem = rpc.Problem_PROBLEM_INVALID_RESERVATION
	reservation := cmd.Reservation
	if reservation.Name == "" {
		reservation = edit(reservation)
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

func (s *State) newReservationName(reservation *rpc.Reservation) string {
	stem := "maintenance"
	if len(reservation.Users) > 0 {
		stem = reservation.Users[0]
	}
	for n := 1; ; n++ {
		if name := fmt.Sprintf("%s_%d", stem, n); s.Reservation(name) == nil {
			return name
		}
	}
}

// checkOverlap refuses a reservation whose nodes are promised to others for any of its time.
func (s *State) checkOverlap(reservation *rpc.Reservation, ignoreJobs bool) *rpc.Failure {
	const problem = rpc.Problem_PROBLEM_NODES_BUSY
	names := expand(reservation.Nodes)
	nodes := choose(names)
	start, end := Nanos(reservation.StartTime), Nanos(reservation.EndTime)
	for other := range s.Reservations() {
		if other.Name == reservation.Name || other.Maintenance || reservation.Maintenance ||
			Nanos(other.EndTime) <= start || end <= Nanos(other.StartTime) {
			continue
		}
		others := expand(other.Nodes)
		if i := slices.IndexFunc(others, nodes.allows); i >= 0 {
			return problem.Refuse("reservation.nodes", "node %s is in reservation %s for some of that time", others[i], other.Name)
		}
	}
	if ignoreJobs {
		return nil
	}
	for _, name := range names {
		for _, assignment := range s.Assignments(name) {
			if job := s.Job(assignment.JobId); job.ExpectedEnd() > start && job.Spec.Resources.GetReservation() != reservation.Name {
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
		if r.Job.Spec.Resources.GetReservation() == cmd.Name {
			return refuse(rpc.Problem_PROBLEM_NODES_BUSY, "name", "job %s runs in reservation %s", r.Job.Label(), cmd.Name)
		}
	}
	t.reservations.Delete(cmd.Name)
	t.voidPlans()
	return new(Result)
}
