package sinfo

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/cmd/internal/table"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/config/hostlist"
)

type command struct {
	*console.Console
	table.Settings
	json       *slurmjson.Output
	fields     table.Set[*group]
	partitions []string
	names      map[string]bool // nil means every node
	states     stateFilter
	interval   time.Duration

	byNode, reasons, summary, reservations, exact, dead, responding, all bool
}

// New returns sinfo.
func New(c *console.Console) console.Command {
	s := &command{Console: c, json: slurmjson.NewOutput(c), fields: fields()}
	return console.Command{
		Usage:   "[OPTIONS]",
		Summary: "List partitions and their nodes.",
		Options: slices.Concat(getopt.Table{
			getopt.New("-p --partition=LIST --partitions $SINFO_PARTITION", getopt.List(&s.partitions), "only these partitions"),
			getopt.New("-n --nodes=HOSTS", getopt.Parsed(&s.names, parseNames), "only these nodes"),
			getopt.New("-t --states=LIST", getopt.Parsed(&s.states, parseStates), "only nodes in any of these states, or with & in all of them"),
			getopt.New("-d --dead", getopt.Flag(&s.dead), "only nodes that are not responding"),
			getopt.New("-r --responding", getopt.Flag(&s.responding), "only nodes that are responding"),
			getopt.New("-N --Node", getopt.Flag(&s.byNode), "a line for each node in each partition"),
			getopt.New("-R --list-reasons", getopt.Flag(&s.reasons), "why nodes are down or drained"),
			getopt.New("-s --summarize", getopt.Flag(&s.summary), "a line for each partition"),
			getopt.New("-T --reservation", getopt.Flag(&s.reservations), "list advance reservations"),
			getopt.New("-e --exact", getopt.Flag(&s.exact), "keep nodes of different sizes on different lines"),
			getopt.New("-i --iterate=SECONDS", getopt.Parsed(&s.interval, notation.ParseSeconds), "print again at this interval"),
			getopt.New("-a --all $SINFO_ALL", getopt.Flag(&s.all), "hidden partitions too"),
			getopt.Ignore("--hide", "it is the default"),
			getopt.Ignore("--noconvert", "sizes are always in MiB"),
			getopt.Ignore("-F --future", "no node is in the state FUTURE"),
		}, s.Options(c, "SINFO"), s.fields.HelpOptions(c, stateNames), s.json.Options(), c.Standard("--help")),
		Topics:     []console.Topic{s.fields.Topic(), s.fields.RefusedTopic("Refused fields")},
		CallFailed: "slurm_load_partitions: ",
		Run:        s.run,
	}
}

func parseNames(list string) (map[string]bool, error) {
	names, err := hostlist.Expand(list)
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set, err
}

// defaults returns the format and the order that the options imply.
func (s *command) defaults() (format, order string) {
	order = "PartitionOrder,-t"
	if s.byNode {
		order = "N"
	}
	switch {
	case s.summary:
		return "%#P %.5a %.10l %.16F %N", order
	case s.reasons && s.Long:
		return "%20E %12U %19H %6t %N", order
	case s.reasons:
		return "%20E %9u %19H %N", order
	case s.byNode && s.Long:
		return "%9#N %.6D %.#P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E", order
	case s.byNode:
		return "%9#N %.6D %.#P %6t", order
	case s.Long:
		return "%#P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %.11i %N", order
	}
	return "%#P %.5a %.10l %.6D %.6t %N", order
}

func (s *command) run(ctx context.Context, line getopt.Line) error {
	if err := console.NoOperands(line); err != nil {
		return err
	}
	if s.reservations {
		return s.Repeat(ctx, s.interval, func() error { return s.showReservations(ctx) })
	}
	format, sort := s.defaults()
	layout, err := s.fields.Layout(s.Choice(s.summary || s.reasons || s.byNode), format)
	if err != nil {
		return err
	}
	order, err := s.fields.Order(cmp.Or(s.Sort, sort))
	if err != nil {
		return err
	}
	return s.Repeat(ctx, s.interval, func() error { return s.showNodes(ctx, layout, order) })
}

func (s *command) showNodes(ctx context.Context, layout table.Layout[*group], order table.Order[*group]) error {
	config, err := view.Config(ctx, s.Console)
	if err != nil {
		return err
	}
	nodes, err := view.Nodes(ctx, s.Console)
	if err != nil {
		return err
	}
	if !s.json.Wanted() { // JSON describes each partition whole.
		nodes = slices.DeleteFunc(nodes, func(n view.Node) bool { return !s.wants(n) })
	}
	partitions := slices.DeleteFunc(view.Partitions(config.GetConfig(), nodes), func(p view.Partition) bool {
		return !s.wantsPartition(p.GetName()) || p.GetHidden() && !s.all && len(s.partitions) == 0
	})
	if config.GetPartial() && len(config.GetConfig().GetPartitions()) == 0 && len(nodes) > 0 {
		partitions = []view.Partition{{Members: nodes}} // The partitions are private, and these nodes are not.
	}
	if s.json.Wanted() {
		return s.json.Print(ctx, func(e *slurmjson.Encoder) (slurmjson.Response, error) {
			return e.Sinfo(partitions, s.wants, s.byNode), nil
		})
	}
	if !s.NoHeader {
		s.Banner(s.Long || s.interval > 0)
	}
	return layout.Print(s.Out, !s.NoHeader, order.Sort(s.merge(partitions, layout)))
}

func (s *command) wantsPartition(name string) bool {
	return len(s.partitions) == 0 || slices.Contains(s.partitions, name)
}

func (s *command) wants(n view.Node) bool {
	switch {
	case s.names != nil && !s.names[n.GetName()],
		len(s.partitions) > 0 && !slices.ContainsFunc(n.GetPartitions(), s.wantsPartition),
		s.dead && !n.Silent(), s.responding && n.Silent(),
		s.reasons && s.states.states == nil && n.Mark() == nil:
		return false
	}
	return s.states.matches(n)
}

func (s *command) showReservations(ctx context.Context) error {
	reservations, err := view.Reservations(ctx, s.Console)
	switch {
	case err != nil:
		return s.CallFailed("slurm_load_reservations: ", err)
	case s.json.Wanted():
		return s.json.Print(ctx, func(e *slurmjson.Encoder) (slurmjson.Response, error) { return e.Reservations(ctx, reservations) })
	case len(reservations) == 0:
		fmt.Fprintln(s.Out, "No reservations in the system")
		return nil
	}
	layout, err := reservationFields(view.NewStyle(s.Console)).Layout(table.Choice{}, "%#n  %.8t  %.19S  %.19e  %.11l  %N")
	if err != nil {
		return err
	}
	return layout.Print(s.Out, !s.NoHeader, reservations)
}
