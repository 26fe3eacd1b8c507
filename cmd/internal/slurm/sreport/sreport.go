package sreport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/table"
	"github.com/quorate/quorate/cmd/internal/view"
)

type command struct {
	*console.Console
	table.Rules
	unit      unit
	resources []int // indexes into resourceNames

	from, until     time.Time
	accounts, users []string
	format          string
	top             int
	tree, group     bool
}

type unit struct {
	name   string
	length time.Duration
}

// A report is one way to arrange the sums.
type report struct {
	subject, name string
	shortest      int
	title, format string
	help          string
	arrange       func(*command, *periodTotals) []entry
}

var reports = [...]report{
	{
		"cluster", "AccountUtilizationByUser", 8, "Cluster/Account/User Utilization", "Cluster,Account,Login,Proper",
		"each account with those below it, and then its users", (*command).byAccount,
	},
	{
		"cluster", "UserUtilizationByAccount", 5, "Cluster/User/Account Utilization", "Cluster,Login,Proper,Account",
		"each user in each account, the most first", (*command).byUser,
	},
	{"user", "TopUsage", 1, "Top %d Users", "Cluster,Login,Proper,Account", "the first TopCount=10 of those; with Group, over all their accounts", (*command).topUsers},
}

// New returns sreport.
func New(c *console.Console) console.Command {
	s := &command{Console: c, unit: unit{"Minutes", time.Minute}, top: 10}
	topic := console.Topic{Title: "Reports", Columns: []string{"Report", "Lists"}}
	for _, r := range reports {
		topic.Rows = append(topic.Rows, []string{r.subject + " " + r.name, r.help})
	}
	return console.Command{
		Usage:   "[OPTIONS] REPORT [Start=WHEN] [End=WHEN] [Accounts=LIST] [Users=LIST] [Format=FIELDS] [Tree]",
		Summary: "Sum what jobs held, by default over yesterday.",
		Options: slices.Concat(getopt.Table{
			getopt.New("-t --time=UNIT", getopt.Parsed(&s.unit, parseUnit), "count in Seconds, Minutes or Hours"),
			getopt.New("-T --tres=LIST $SREPORT_TRES", getopt.Parsed(&s.resources, parseResources), "count "+strings.Join(resourceNames[:], ", ")+" or ALL; by default cpu"),
			getopt.Ignore("-a --all_clusters", "there is one cluster"),
			getopt.Ignore("-Q --quiet", "there are no warnings"),
			getopt.Ignore("--federation", "there are no federations"),
			getopt.Ignore("--local", "there are no federations"),
		}, s.Options(), c.Standard("-h --help")),
		Topics:     []console.Topic{topic, s.fields("").RuledTopic("Fields")},
		CallFailed: "sreport: error: Problem talking to the database: ",
		Run:        s.run,
	}
}

func parseUnit(s string) (unit, error) {
	for _, u := range []unit{{"Seconds", time.Second}, {"Minutes", time.Minute}, {"Hours", time.Hour}} {
		if notation.Abbreviates(s, u.name, 1) {
			return u, nil
		}
	}
	return unit{}, errors.New("the units are Seconds, Minutes and Hours; percentages need a history of the nodes, which is not kept")
}

func parseResources(list string) ([]int, error) {
	if strings.EqualFold(list, "all") {
		list = strings.Join(resourceNames[:], ",")
	}
	var indexes []int
	for name := range strings.SplitSeq(strings.ToLower(list), ",") {
		i := slices.Index(resourceNames[:], name)
		if i < 0 {
			return nil, fmt.Errorf("%.40q is not one of %s", name, strings.Join(resourceNames[:], ", "))
		}
		indexes = append(indexes, i)
	}
	return indexes, nil
}

func (s *command) run(ctx context.Context, line getopt.Line) error {
	words := line.Operands
	i := slices.IndexFunc(reports[:], func(r report) bool {
		return len(words) > 1 && notation.Abbreviates(words[0], r.subject, 1) && notation.Abbreviates(words[1], r.name, r.shortest)
	})
	if i < 0 {
		names := view.Each(reports[:], func(r report) string { return r.subject + " " + r.name })
		return errors.New("the reports are: " + strings.Join(names, "; "))
	}
	r := reports[i]
	if err := s.readConditions(words[2:], time.Now()); err != nil {
		return err
	}
	columns := r.format + ",TresName,Used"
	if s.resources == nil {
		columns = r.format + ",Used,Energy"
	}
	totals, err := s.sum(ctx)
	if err != nil {
		return err
	}
	layout, err := s.fields(totals.cluster).Ruled(cmp.Or(s.format, columns))
	if err != nil {
		return err
	}
	entries := r.arrange(s, totals)
	if s.JSON {
		return console.JSON(s.Console, "usage", view.Each(entries, entry.json))
	}
	if !s.NoHeader {
		s.printTitle(strings.Replace(r.title, "%d", strconv.Itoa(s.top), 1))
	}
	return layout.Print(s.Out, s.Rules, s.rows(entries))
}

func (s *command) readConditions(words []string, now time.Time) error {
	s.until = time.Date(now.Year(), now.Month(), now.Day(), 0, 0, 0, 0, now.Location())
	s.from = s.until.AddDate(0, 0, -1)
	for _, word := range words {
		key, value, _ := strings.Cut(word, "=")
		var err error
		is := func(name string, shortest int) bool { return notation.Abbreviates(key, name, shortest) }
		switch {
		case is("Start", 1):
			s.from, err = notation.ParsePast(value, now)
		case is("End", 1):
			s.until, err = notation.ParsePast(value, now)
		case is("Accounts", 1):
			err = getopt.List(&s.accounts)(value)
		case is("Users", 1):
			err = getopt.List(&s.users)(value)
		case is("Clusters", 1):
			err = s.NameClusters(value)
		case is("Format", 1):
			s.format = value
		case is("Tree", 2):
			s.tree = true
		case is("Group", 1) && value == "":
			s.group = true
		case is("TopCount", 2):
			s.top, err = strconv.Atoi(value)
			if err != nil || s.top < 1 {
				err = errors.New("it must be a positive number")
			}
		default:
			err = errors.New("the conditions are Start, End, Accounts, Users, Clusters, Format, Tree, Group and TopCount")
		}
		if err != nil {
			return fmt.Errorf("%s: %w", word, err)
		}
	}
	if !s.from.Before(s.until) {
		return errors.New("the period must start before it ends, and by default it ends at the last midnight: give End=now")
	}
	return nil
}

func (s *command) printTitle(title string) {
	rule, what := strings.Repeat("-", 80), "CPU"
	if s.resources != nil {
		what = "TRES"
	}
	fmt.Fprintf(s.Out, "%s\n%s %s - %s (%d secs)\nUsage reported in %s %s\n%[1]s\n", rule, title, notation.FormatTime(s.from, s.from, ""),
		notation.FormatTime(s.until.Add(-time.Second), s.from, ""), s.until.Sub(s.from)/time.Second, what, s.unit.name)
}

// A row is an entry's use of one resource.
type row struct {
	entry
	resource int
}

func (s *command) rows(entries []entry) []row {
	resources := s.resources
	if resources == nil {
		resources = []int{0}
	}
	var rows []row
	for _, e := range entries {
		for _, resource := range resources {
			rows = append(rows, row{e, resource})
		}
	}
	return rows
}

func (s *command) fields(cluster string) table.Set[row] {
	column, accountWidth := table.Column[row], 15
	if s.tree {
		accountWidth = -20
	}
	return table.Set[row]{Fields: []table.Field[row]{
		column("Cluster", 9, func(row) string { return cluster }),
		column("Account/Accounts", accountWidth, func(r row) string { return strings.Repeat(" ", r.indent) + r.account }),
		column("Login", 9, func(r row) string { return r.user }),
		column("Proper=Proper Name", 15, func(row) string { return "" }),
		column("TresName=TRES Name", 14, func(r row) string { return resourceNames[r.resource] }),
		column("Used", 8, func(r row) string { return strconv.FormatFloat(r.used[r.resource]/s.unit.length.Seconds(), 'f', 0, 64) }).Whole(),
		column("Energy", 8, func(row) string { return "0" }),
	}}
}
