package api

import (
	"context"
	"iter"
	"slices"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/access"
)

// visibleJobs is fsm.State.Select for the jobs that the caller may see.
func (c *call) visibleJobs(view *fsm.State, filter *rpc.JobFilter, from uint64) iter.Seq[fsm.Match] {
	all := view.Select(c.rights.Narrow(filter), from)
	if !c.rights.Hides(access.Jobs) {
		return all
	}
	return func(yield func(fsm.Match) bool) {
		for match := range all {
			if c.rights.SeesJob(match.Job) && !yield(match) {
				return
			}
		}
	}
}

// hidesJob reports whether the state has a job or an array that the caller may not see.
func (c *call) hidesJob(view *fsm.State, id uint64) bool {
	if !c.rights.Hides(access.Jobs) {
		return false
	}
	for match := range view.Select(&rpc.JobFilter{Jobs: []*rpc.JobRef{{Id: id}}}, 0) {
		return !c.rights.SeesJob(match.Job)
	}
	return false
}

// keepSeeing brings the rights of a long call up to date, and fails if a job is hidden by them.
func (c *call) keepSeeing(view *fsm.State, id uint64) error {
	c.rights = c.rights.At(view)
	if c.hidesJob(view, id) {
		return unknownJob(id)
	}
	return nil
}

// visibleReservations returns the reservations that the caller may see.
func (s *Server) visibleReservations(ctx context.Context, view *fsm.State) []*rpc.Reservation {
	c, all := callOf(ctx), slices.Collect(view.Reservations())
	if !c.rights.Hides(access.Reservations) {
		return all
	}
	return slices.DeleteFunc(all, func(r *rpc.Reservation) bool { return !c.rights.SeesReservation(r) })
}
