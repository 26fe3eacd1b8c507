package sreport

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strconv"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/table"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

// utilization divides what the cluster offered of one resource, times seconds. The five parts add up to Reported.
type utilization struct {
	Resource      resource `json:"tres"`
	Count         float64  `json:"count"` // at the end
	Allocated     float64  `json:"allocated_seconds"`
	Down          float64  `json:"down_seconds"`
	PlannedDown   float64  `json:"planned_down_seconds"`
	Idle          float64  `json:"idle_seconds"`
	Planned       float64  `json:"planned_seconds"`
	Reported      float64  `json:"reported_seconds"`
	OverCommitted float64  `json:"over_committed_seconds"`

	free, wanted *series
}

// take counts an amount as put to a use for a span. A negative one gives it back.
func (u *utilization) take(during span, amount float64, as use) {
	u.free.add(during, -amount)
	switch as {
	case down:
		u.Down += amount * during.seconds()
	case plannedDown:
		u.PlannedDown += amount * during.seconds()
	default:
		u.Allocated += amount * during.seconds()
	}
}

// addRun counts what a run waited for and held. What it held of a node that was drained or reserved is no longer counted as that.
func (u *utilization) addRun(s *command, run view.Run, parts map[string][]part) {
	if eligible := run.GetEligibleTime(); eligible != nil || run.Attempt != nil {
		waited := s.between(run.Submit, run.Start)
		if run.Attempt == nil && !run.State.Finished() {
			waited.until = s.whole().until
		}
		if at := s.offset(eligible); run.Attempt == nil || eligible != nil && at <= s.offset(run.Start) {
			waited.from = max(waited.from, at)
		}
		u.wanted.add(waited, s.site.wanted(u.Resource, run))
	}
	ran := s.between(run.Start, run.End)
	u.take(ran, s.site.held(u.Resource, run), available)
	for _, held := range run.Attempt.GetAllocations() {
		for _, p := range overlapping(parts[held.GetNode()], ran.from) {
			if p.from >= ran.until {
				break
			}
			if p.hold.cpus == 0 || p.hold.GetName() == reservationOf(run) {
				amount := min(s.site.heldOn(u.Resource, run, held), p.amount(s.site, u.Resource))
				u.take(p.within(ran), -amount, p.use)
			}
		}
	}
}

func (p part) amount(site site, r resource) float64 {
	return p.hold.share(r, site.offered(r, p.NodePeriod))
}

// addNodes counts what the nodes offered, and sets the totals that follow from the series.
func (u *utilization) addNodes(s *command, c *capacity, parts map[string][]part) {
	u.Count = s.site.seats(u.Resource)
	covered := c.covered()
	u.free.add(covered, u.Count)
	for name, spans := range c.nodes {
		for _, n := range spans {
			u.free.add(n.span, s.site.offered(u.Resource, n.NodePeriod))
		}
		if last := spans[len(spans)-1]; last.until == covered.until {
			u.Count += s.site.offered(u.Resource, last.NodePeriod)
		}
		for _, p := range parts[name] {
			u.take(p.span, p.amount(s.site, u.Resource), p.use)
		}
	}
	for _, n := range c.unknown {
		u.free.add(n.span, s.site.offered(u.Resource, n.NodePeriod))
	}
	wanted := slices.Collect(u.wanted.all())
	for i, free := range slices.Collect(u.free.all()) {
		free, waiting := max(free, 0), max(wanted[i], 0) // Jobs may have run on nodes of which there is no record.
		planned := min(free, waiting)
		u.Idle, u.Planned, u.OverCommitted = u.Idle+free-planned, u.Planned+planned, u.OverCommitted+waiting-planned
	}
	for _, sum := range []*float64{&u.Allocated, &u.Down, &u.PlannedDown, &u.Idle, &u.Planned, &u.OverCommitted} {
		*sum = max(math.Round(*sum*1000)/1000, 0)
	}
	u.Reported = u.Allocated + u.Down + u.PlannedDown + u.Idle + u.Planned
}

func (s *command) clusterUtilization(ctx context.Context) error {
	resources := s.chosen()
	if slices.Equal(resources, common) {
		resources = slices.DeleteFunc(slices.Clone(common), func(r resource) bool { return r == node })
	} else if slices.Contains(resources, node) {
		return errors.New("jobs share nodes, so this report cannot count those; use -T cpu")
	}
	if err := s.needAllJobs(ctx); err != nil {
		return err
	}
	c, err := s.fetchCapacity(ctx)
	if err != nil {
		return err
	}
	parts := map[string][]part{}
	for name := range c.nodes {
		parts[name] = c.partsOf(name)
	}
	var rows []*utilization
	for _, r := range resources {
		rows = append(rows, &utilization{Resource: r, free: newSeries(s.whole().until), wanted: newSeries(s.whole().until)})
	}
	firstStart, err := s.eachRun(ctx, new(rpc.JobFilter), func(run view.Run) {
		c.noteRun(s, run)
		for _, u := range rows {
			u.addRun(s, run, parts)
		}
	})
	if err == nil {
		err = s.assumeSince(ctx, c, firstStart)
	}
	if err != nil {
		return err
	}
	for _, u := range rows {
		u.addNodes(s, c, parts)
	}
	if s.JSON {
		return console.JSON(s.Console, "utilization", rows)
	}
	return s.printUtilization(rows, c.covered().seconds())
}

func (s *command) printUtilization(rows []*utilization, covered float64) error {
	columns := "Cluster,Allocated,Down,PlannedDown,Idle,Planned,Reported"
	if s.resources != nil {
		columns = "Cluster,TresName,Allocated,Down,PlannedDown,Idle,Planned,Reported"
	}
	layout, err := s.utilizationFields(rows, covered).Ruled(cmp.Or(s.format, columns))
	if err != nil {
		return err
	}
	s.printTitle("Cluster Utilization "+s.period(), s.usageLine())
	return layout.Print(s.Out, s.Rules, rows)
}

func (s *command) utilizationFields(rows []*utilization, covered float64) table.Set[*utilization] {
	width := s.unit.width(8)
	for _, u := range rows {
		width = max(width, len(s.unit.write(u.Reported, u.Reported)))
	}
	column := table.Column[*utilization]
	amount := func(spec string, get func(*utilization) float64) table.Field[*utilization] {
		return column(spec, width, func(u *utilization) string { return s.unit.write(get(u), u.Reported) }).Whole()
	}
	return table.Set[*utilization]{Fields: []table.Field[*utilization]{
		column("Cluster", 9, func(*utilization) string { return s.site.config.GetName() }),
		column("TresName=TRES Name", 14, func(u *utilization) string { return string(u.Resource) }),
		column("TresCount/CPUCount=TRES Count", 10, func(u *utilization) string { return strconv.FormatFloat(u.Count, 'f', 0, 64) }).Whole(),
		amount("Allocated", func(u *utilization) float64 { return u.Allocated }),
		amount("Down", func(u *utilization) float64 { return u.Down }),
		amount("Idle", func(u *utilization) float64 { return u.Idle }),
		amount("Planned/Reserved", func(u *utilization) float64 { return u.Planned }),
		amount("PlannedDown=PLND Down", func(u *utilization) float64 { return u.PlannedDown }),
		amount("OverCommitted/OverCommited=Over Comm", func(u *utilization) float64 { return u.OverCommitted }),
		// As in Slurm, this percentage is how much of the period there was a cluster.
		column("Reported", width, func(u *utilization) string {
			return s.unit.write(u.Reported, u.Reported*s.until.Sub(s.from).Seconds()/max(covered, 1e-9))
		}).Whole(),
	}}
}
