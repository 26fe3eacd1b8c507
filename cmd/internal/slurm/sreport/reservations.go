package sreport

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/table"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
)

// reservationUse is what became of one resource of a reservation while that stayed as it was, times seconds.
type reservationUse struct {
	Name      string   `json:"name"`
	Start     string   `json:"start"`
	End       string   `json:"end"`
	Resource  resource `json:"tres"`
	Total     float64  `json:"total_seconds"`
	Allocated float64  `json:"allocated_seconds"`

	hold hold
}

func (u *reservationUse) idle() float64 { return max(u.Total-u.Allocated, 0) }

func (s *command) reservationUtilization(ctx context.Context) error {
	if err := s.needAllJobs(ctx); err != nil {
		return err
	}
	c, err := s.fetchCapacity(ctx)
	if err != nil {
		return err
	}
	nodes, _ := hostlist.Expand(s.nodes) // It was checked when it was read.
	rows, byName := []*reservationUse{}, map[string][]*reservationUse{}
	slices.SortStableFunc(c.reservations, func(a, b hold) int { return cmp.Compare(a.from, b.from) })
	lasted := map[string]bool{}
	for _, h := range c.reservations {
		lasted[h.GetName()] = lasted[h.GetName()] || h.seconds() >= 1
	}
	for _, h := range c.reservations {
		if h.seconds() < 1 && lasted[h.GetName()] { // An update replaced it at once.
			continue
		}
		if len(s.names) > 0 && !slices.Contains(s.names, h.GetName()) || len(nodes) > 0 && !h.hasAny(nodes) {
			continue
		}
		for _, r := range s.chosen() {
			u := &reservationUse{Name: h.GetName(), Start: s.timeAt(h.from), End: s.timeAt(h.until), Resource: r, Total: c.reserved(s.site, r, h), hold: h}
			rows, byName[u.Name] = append(rows, u), append(byName[u.Name], u)
		}
	}
	_, err = s.eachRun(ctx, new(rpc.JobFilter), func(run view.Run) {
		for _, u := range byName[reservationOf(run)] {
			u.Allocated += s.between(run.Start, run.End).within(u.hold.span).seconds() * s.site.held(u.Resource, run)
		}
	})
	if err != nil {
		return err
	}
	if s.JSON {
		return console.JSON(s.Console, "reservations", rows)
	}
	layout, err := s.reservationFields().Ruled(cmp.Or(s.format, "Cluster,Name,Start,End,TresName,Allocated,Idle"))
	if err != nil {
		return err
	}
	s.printTitle("Reservation Utilization "+s.period(), "Usage reported in "+s.unit.describe("TRES "))
	return layout.Print(s.Out, s.Rules, rows)
}

func (h hold) hasAny(nodes []string) bool {
	for name := range h.nodes() {
		if slices.Contains(nodes, name) {
			return true
		}
	}
	return false
}

// reserved returns how much of a resource a reservation had, times seconds.
func (c *capacity) reserved(site site, r resource, h hold) float64 {
	total := r.seats(h.GetLicenses()) * h.seconds()
	for name, cpus := range h.nodes() {
		for _, n := range c.nodes[name] {
			total += hold{cpus: cpus}.share(r, site.offered(r, n.NodePeriod)) * n.within(h.span).seconds()
		}
	}
	return total
}

func (s *command) reservationFields() table.Set[*reservationUse] {
	column, width := table.Column[*reservationUse], s.unit.width(20)
	return table.Set[*reservationUse]{Fields: []table.Field[*reservationUse]{
		column("Cluster", 9, func(*reservationUse) string { return s.site.config.GetName() }),
		column("Name", 9, func(u *reservationUse) string { return u.Name }),
		column("Start", 19, func(u *reservationUse) string { return u.Start }),
		column("End", 19, func(u *reservationUse) string { return u.End }),
		column("Nodes", 15, func(u *reservationUse) string { return u.hold.GetNodes() }),
		column("TotalTime", 9, func(u *reservationUse) string { return notation.Long(duration(u.hold.seconds())) }).Whole(),
		column("TresName=TRES Name", 14, func(u *reservationUse) string { return string(u.Resource) }),
		column("TresCount=TRES count", 10, func(u *reservationUse) string { return strconv.FormatFloat(u.Total/u.hold.seconds(), 'f', 0, 64) }),
		column("TresTime=TRES Time", 9, func(u *reservationUse) string { return s.unit.write(u.Total, u.Total) }).Whole(),
		column("Allocated", width, func(u *reservationUse) string { return s.unit.write(u.Allocated, u.Total) }),
		column("Idle", width, func(u *reservationUse) string { return s.unit.write(u.idle(), u.Total) }),
	}}
}
