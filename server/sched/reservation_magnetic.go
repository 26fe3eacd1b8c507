package sched

import (
	"slices"
	"strings"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// While a magnetic reservation holds, each class that may use it is in the pass twice: as it is, and as if it had asked for
// the reservation. The second goes first, but only starts jobs that fit at once. So no job waits any longer for it.

// magnetsFor returns the reservations that attract a user's jobs of an account now.
func (p *pass) magnetsFor(user *rpc.User, account string, resources *rpc.Resources) (magnets []*rpc.Reservation) {
	for _, r := range p.magnets {
		if resources.GetReservation() == "" && hasUseFor(resources, r) && p.view.Accounts().MayUse(r, user, account) {
			magnets = append(magnets, r)
		}
	}
	return magnets
}

// hasUseFor reports whether a reservation has nodes, or else seats of a licence that a job asks for.
func hasUseFor(resources *rpc.Resources, r *rpc.Reservation) bool {
	return r.Nodes != "" || slices.ContainsFunc(resources.GetLicenses(), func(wanted *rpc.License) bool { return hasLicense(r.Licenses, wanted.Name) })
}

// attractedBy returns a class that the pass has yet to open, as it is in a magnetic reservation.
func (c *class) attractedBy(r *rpc.Reservation) *class {
	inside := *c
	inside.terms.resources = table.Edit(c.terms.resources)
	inside.terms.resources.Reservation, inside.terms.attracted = r.Name, true
	inside.terms.key += "\x00m" + r.Name
	return &inside
}

// attract returns the name of the reservation in which a job starts without having asked for it, if there is one, and
// counts the job against that.
func (p *pass) attract(job *fsm.Job, pl *placement, until int64) string {
	r := pl.demand.reservation
	if r == nil || job.Shape.Resources.GetReservation() != "" {
		return ""
	}
	p.time.useParts(r.Name, pl.start, until, pl.holdings, pl.demand.seats, resource.Vector.Minus)
	return r.Name
}

// explainMagnets names the reservations in which a job may start besides.
func (f *Forecast) explainMagnets(job *fsm.Job, s *assessment) string {
	var names []string
	for _, r := range f.pass.magnetsFor(job.Owner, s.owner.Account, s.demand.resources) {
		names = append(names, "reservation "+r.Name+" ("+f.period(r)+")")
	}
	if len(names) == 0 {
		return ""
	}
	return sentence("It starts sooner if it finds room for its whole time in %s, which %s magnetic", strings.Join(names, " or "), agree(len(names), "is", "are"))
}
