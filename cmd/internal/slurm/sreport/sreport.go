package sreport

import (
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
	"github.com/quorate/quorate/config/hostlist"
)

// settings hold for every report of a session.
type settings struct {
	*console.Console
	table.Rules
	JSON      bool
	unit      unit
	resources []resource // nil without -T
	quiet     bool
}

// command is one report in the making.
type command struct {
	settings

	from, until                 time.Time
	accounts, users, qos, names []string
	nodes, format               string
	top                         int
	tree, group                 bool
	sizes                       sizeOptions

	site     site
	style    *view.Style
	hasClock bool // the style's clock is the leader's
}

// A report is what sreport can print.
type report struct {
	subject, name string
	shortest      int
	conditions    string // besides those of every report
	help          string
	run           func(*command, context.Context) error
}

var reports = [...]report{
	{
		"cluster", "Utilization", 2, "", "how much of the nodes' time was allocated, down, planned down, idle or planned",
		(*command).clusterUtilization,
	},
	{
		"cluster", "AccountUtilizationByUser", 8, "Accounts Users QOS Tree Group TopCount", "each account with those below it, and then its users",
		usageReport{"Cluster/Account/User Utilization", "Cluster,Account,Login,Proper", false, (*command).byAccount}.run,
	},
	{
		"cluster", "AccountUtilizationByQOS", 21, "Accounts Users QOS Tree", "the same, with qualities of service in place of users",
		usageReport{"Cluster/Account/QOS Utilization", "Cluster,Account,QOS", true, (*command).byAccount}.run,
	},
	{
		"cluster", "UserUtilizationByAccount", 5, "Accounts Users QOS Tree Group TopCount", "each user in each account, the most first",
		usageReport{"Cluster/User/Account Utilization", "Cluster,Login,Proper,Account", false, (*command).byUser}.run,
	},
	{
		"user", "TopUsage", 1, "Accounts Users QOS Tree Group TopCount", "the first TopCount=10 of those; with Group, over all their accounts",
		usageReport{"Top %d Users", "Cluster,Login,Proper,Account", false, (*command).topUsers}.run,
	},
	{
		"job", "SizesByAccount", 1, "Accounts AcctAsParent FlatView GID Grouping Jobs Nodes Partitions PrintJobCount QOS Users",
		"use by the size of jobs, for root or the Accounts; with FlatView for each account, and with AcctAsParent for their children",
		(*command).sizesByAccount,
	},
	{"reservation", "Utilization", 1, "Names Nodes", "how much of each reservation its jobs used", (*command).reservationUtilization},
}

// New returns sreport.
func New(c *console.Console) console.Command {
	s := newCommand(settings{Console: c, unit: minutes})
	topic := console.Topic{Title: "Reports", Columns: []string{"Report", "Lists", "Further conditions"}}
	for _, r := range reports {
		topic.Rows = append(topic.Rows, []string{r.subject + " " + r.name, r.help, r.conditions})
	}
	return console.Command{
		Usage:   "[OPTIONS] [REPORT [Start=WHEN] [End=WHEN] [Format=FIELDS] [CONDITION...]]",
		Summary: "Sum what jobs held and what nodes offered, by default over yesterday. Without a report, it reads one from each line of its input.",
		Options: slices.Concat(getopt.Table{
			getopt.New("-t --time=UNIT", getopt.Parsed(&s.unit, parseUnit), "count in Seconds, Minutes, Hours or Percent, or in SecPer, MinPer or HourPer for both"),
			getopt.New("-T --tres=LIST $SREPORT_TRES", getopt.Parsed(&s.resources, parseResources), "count "+resourceChoices+"; by default cpu"),
			getopt.New("-Q --quiet", getopt.Flag(&s.quiet), "give no warnings"),
			getopt.Ignore("-a --all_clusters", "there is one cluster"),
			getopt.Ignore("--federation", "there are no federations"),
			getopt.Ignore("--local", "there are no federations"),
		}, s.Options(), table.OwnJSON(&s.JSON), c.Standard("-h --help")),
		Topics: []console.Topic{
			topic, s.usageFields(false, nil).RuledTopic("Fields by account and user"),
			s.utilizationFields(nil, 0).RuledTopic("Fields of the cluster"), s.reservationFields().RuledTopic("Fields of reservations"),
		},
		CallFailed: "sreport: error: Problem talking to the database: ",
		Run:        s.run,
	}
}

func newCommand(s settings) *command {
	return &command{settings: s, top: 10, sizes: sizeOptions{bounds: []uint64{50, 250, 500, 1000}}}
}

// print prints the report that some words ask for.
func (s *command) print(ctx context.Context, words []string) error {
	i := slices.IndexFunc(reports[:], func(r report) bool {
		return len(words) > 1 && notation.Abbreviates(words[0], r.subject, 1) && notation.Abbreviates(words[1], r.name, r.shortest)
	})
	switch {
	case i >= 0:
	case len(words) > 1 && strings.Contains(strings.ToLower(words[1]), "wckey"):
		return fmt.Errorf("%s is not supported: workload keys are not tracked", words[1])
	case len(words) == 1 && notation.Abbreviates(words[0], "help", 1):
		return console.ErrHelp
	case len(words) == 1 && notation.Abbreviates(words[0], "version", 4):
		return console.ErrVersion
	default:
		names := view.Each(reports[:], func(r report) string { return r.subject + " " + r.name })
		return errors.New("the reports are: " + strings.Join(names, "; "))
	}
	s.style = view.NewStyle(s.Console)
	if err := s.readConditions(reports[i], words[2:], s.style.Now); err != nil {
		return err
	}
	config, err := view.Config(ctx, s.Console)
	if err != nil {
		return err
	}
	s.site.config = config.GetConfig()
	if slices.ContainsFunc(s.resources, func(r resource) bool { return r.gpuType() != "" }) {
		if err := s.fetchNodes(ctx); err != nil {
			return err
		}
	}
	return reports[i].run(s, ctx)
}

// chosen returns the resources to count.
func (s *command) chosen() []resource {
	if s.resources == nil {
		return []resource{cpu}
	}
	return s.resources
}

// A condition is a word after a report's name.
type condition struct {
	name     string
	shortest int
	set      getopt.Setter
}

func (s *command) conditions(now time.Time) []condition {
	past := func(text string) (time.Time, error) { return notation.ParsePast(text, now) }
	flag := func(to *bool) getopt.Setter {
		return func(value string) error {
			if *to = true; value != "" {
				return errors.New("it takes no value")
			}
			return nil
		}
	}
	return []condition{
		{"Start", 1, getopt.Parsed(&s.from, past)},
		{"End", 1, getopt.Parsed(&s.until, past)},
		{"Clusters", 1, s.NameClusters},
		{"Format", 1, getopt.Text(&s.format)},
		{"Accounts", 1, getopt.List(&s.accounts)},
		{"All_Clusters", 2, flag(new(bool))},
		{"Users", 1, getopt.List(&s.users)},
		{"QOS", 1, getopt.List(&s.qos)},
		{"Tree", 2, flag(&s.tree)},
		{"Group", 1, flag(&s.group)},
		{"TopCount", 2, getopt.Parsed(&s.top, parseTop)},
		{"Names", 2, getopt.List(&s.names)},
		{"Nodes", 1, getopt.Parsed(&s.nodes, parseNodes)},
		{"AcctAsParent", 4, flag(&s.sizes.asParent)},
		{"FlatView", 2, flag(&s.sizes.flat)},
		{"GID", 2, getopt.List(&s.sizes.gids)},
		{"Grouping", 2, getopt.Parsed(&s.sizes.bounds, parseGrouping)},
		{"Jobs", 1, getopt.Parsed(&s.sizes.jobs, notation.ParseJobs)},
		{"Partitions", 1, getopt.List(&s.sizes.partitions)},
		{"PrintJobCount", 2, flag(&s.sizes.countJobs)},
	}
}

func parseTop(text string) (int, error) {
	top, err := strconv.Atoi(text)
	if err != nil || top < 1 {
		return 0, errors.New("it must be a positive number")
	}
	return top, nil
}

func parseNodes(list string) (string, error) {
	_, err := hostlist.Expand(list)
	return list, err
}

func (s *command) readConditions(r report, words []string, now time.Time) error {
	s.until = time.Date(now.Year(), now.Month(), now.Day(), 0, 0, 0, 0, now.Location())
	s.from = s.until.AddDate(0, 0, -1)
	names, conditions := strings.Fields("Start End Format Clusters All_Clusters "+r.conditions), s.conditions(now)
	for _, word := range words {
		key, value, _ := strings.Cut(word, "=")
		i := slices.IndexFunc(conditions, func(c condition) bool {
			return slices.Contains(names, c.name) && notation.Abbreviates(key, c.name, c.shortest)
		})
		if i < 0 {
			return fmt.Errorf("%s: the conditions of this report are %s", word, strings.Join(names, ", "))
		}
		if err := conditions[i].set(value); err != nil {
			return fmt.Errorf("%s: %w", word, err)
		}
	}
	if !s.from.Before(s.until) {
		return errors.New("the period must start before it ends, and by default it ends at the last midnight: give End=now")
	}
	return nil
}

func (s *command) period() string {
	return notation.FormatTime(s.from, s.from, "") + " - " + notation.FormatTime(s.until.Add(-time.Second), s.from, "")
}

func (s *command) periodWithLength() string {
	return fmt.Sprintf("%s (%d secs)", s.period(), s.until.Sub(s.from)/time.Second)
}

func (s *command) usageLine() string {
	if s.resources != nil {
		return "Usage reported in " + s.unit.describe("TRES ")
	}
	return "Usage reported in " + s.unit.describe("CPU ")
}

func (s *command) printTitle(title, units string) {
	if !s.NoHeader {
		fmt.Fprintf(s.Out, "%s\n%s\n%s\n%[1]s\n", strings.Repeat("-", 80), title, units)
	}
}
