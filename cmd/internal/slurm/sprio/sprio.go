package sprio

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/getopt"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/table"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

type command struct {
	*console.Console
	table.Settings
	JSON    bool
	filter  rpc.JobFilter
	weights factors
	cluster string

	normalized, showWeights bool
}

// factors holds a value for each factor of a priority. With row, it is the output of --json.
type factors struct {
	Age         uint64 `json:"age"`
	Size        uint64 `json:"size"`
	Partition   uint64 `json:"partition"`
	SmallArea   uint64 `json:"small_area"`
	Fairshare   uint64 `json:"fairshare"`
	QOS         uint64 `json:"qos"`
	Association uint64 `json:"association"`
}

// A row is a job in one partition or, with no job, the weights.
type row struct {
	JobID     uint64  `json:"job_id"`
	Partition string  `json:"partition"`
	User      string  `json:"user"`
	Account   string  `json:"account"`
	QOS       string  `json:"qos"`
	Priority  uint64  `json:"priority"`
	Nice      int32   `json:"nice"`
	Factors   factors `json:"factors"`
	Guard     uint64  `json:"guard"` // what the guard against long waits adds
	Fixed     bool    `json:"fixed"` // an operator has set the priority
}

// New returns sprio.
func New(c *console.Console) console.Command {
	s := &command{Console: c}
	return console.Command{
		Usage:   "[OPTIONS]",
		Summary: "List the priorities of the jobs that wait only for resources.",
		Options: slices.Concat(getopt.Table{
			getopt.New("-j --jobs=LIST", getopt.Parsed(&s.filter.Jobs, notation.ParseJobs), "only these jobs"),
			getopt.New("-u --user=LIST --users", getopt.List(&s.filter.Users), "only these users' jobs"),
			getopt.New("-p --partition=LIST", getopt.List(&s.filter.Partitions), "only these partitions"),
			getopt.New("-n --norm", getopt.Flag(&s.normalized), "print each factor between 0 and 1"),
			getopt.New("-w --weights", getopt.Flag(&s.showWeights), "print the factors' weights"),
			getopt.Ignore("--sibling", "there are no federations"),
		}, s.Options(c, "SPRIO"), table.OwnJSON(&s.JSON), c.Standard("--help")),
		Topics:     []console.Topic{s.fields().Topic()},
		CallFailed: "sprio: error: Couldn't get priority factors from controller: ",
		Run:        s.run,
	}
}

func (s *command) run(ctx context.Context, line getopt.Line) error {
	if err := console.NoOperands(line); err != nil {
		return err
	}
	config, err := view.Config(ctx, s.Console)
	if err != nil {
		return err
	}
	s.cluster = config.GetConfig().GetName()
	w := config.GetConfig().GetPriority()
	s.weights = factors{
		uint64(w.GetAge()), uint64(w.GetSize()), uint64(w.GetPartition()), uint64(w.GetSmallArea()), uint64(w.GetFairshare()), uint64(w.GetQos()),
		uint64(w.GetAssociation()),
	}
	fields := s.fields()
	layout, err := fields.Layout(s.Choice(s.normalized), s.defaultFormat(false))
	if err != nil {
		return err
	}
	order, err := fields.Order(cmp.Or(s.Sort, "i"))
	if err != nil {
		return err
	}
	rows := []row{{Factors: s.weights}}
	if !s.showWeights {
		rows, err = s.list(ctx)
		if err != nil {
			return err
		}
	}
	if slices.ContainsFunc(rows, func(r row) bool { return r.Guard > 0 }) {
		if layout, err = fields.Layout(s.Choice(s.normalized), s.defaultFormat(true)); err != nil {
			return err
		}
	}
	rows = order.Sort(rows)
	switch {
	case s.JSON && s.showWeights:
		return console.JSON(s.Console, "weights", []factors{s.weights})
	case s.JSON:
		return console.JSON(s.Console, "priorities", rows)
	case len(rows) == 0 && len(s.filter.Jobs)+len(s.filter.Users) > 0:
		fmt.Fprintln(s.Out, "Unable to find jobs matching user/id(s) specified")
		return nil
	}
	return layout.Print(s.Out, !s.NoHeader, rows)
}

func (s *command) list(ctx context.Context) ([]row, error) {
	priorities, err := view.Priorities(ctx, s.Console, &s.filter)
	var rows []row
	for _, p := range priorities {
		if len(s.filter.Partitions) > 0 && !slices.Contains(s.filter.Partitions, p.GetPartition()) {
			continue
		}
		rows = append(rows, row{
			JobID: p.GetJobId(), Partition: p.GetPartition(), User: p.GetUser(), Account: p.GetAccount(), QOS: p.GetQosName(),
			Priority: p.GetPriority(), Nice: p.GetNice(), Guard: p.GetGuard(), Fixed: p.GetFixed(),
			Factors: factors{p.GetAge(), p.GetSize(), p.GetPartitionFactor(), p.GetSmallArea(), p.GetFairshare(), p.GetQos(), p.GetAssociation()},
		})
	}
	return rows, err
}

// A factor is a pair of fields: weighted under a capital letter, and between 0 and 1 under the small one.
type factor struct {
	letter       byte
	name, header string
	get          func(factors) uint64
}

func allFactors() []factor {
	return []factor{
		{'A', "Age", "AGE", func(f factors) uint64 { return f.Age }},
		{'B', "Assoc", "ASSOC", func(f factors) uint64 { return f.Association }},
		{'F', "FairShare", "FAIRSHARE", func(f factors) uint64 { return f.Fairshare }},
		{'J', "JobSize", "JOBSIZE", func(f factors) uint64 { return f.Size }},
		{'P', "Partition", "PARTITION", func(f factors) uint64 { return f.Partition }},
		{'Q', "QOS", "QOS", func(f factors) uint64 { return f.QOS }},
		{'Z', "SmallArea", "SMALLAREA", func(f factors) uint64 { return f.SmallArea }},
	}
}

// defaultFormat shows the factors that have a weight and, with --long, the rest of Slurm's too. It shows the guard
// only while that is at work.
func (s *command) defaultFormat(guarded bool) string {
	format := "%.15i %9r"
	if s.Long || len(s.filter.Users) > 0 {
		format += " %.8u"
	}
	if s.Long {
		format += " %.8o"
	}
	if s.normalized {
		format += " %10y"
	} else {
		format += " %.10Y %.10S"
	}
	for _, f := range allFactors() {
		if s.Long && f.letter == 'Q' {
			format += " %.10n"
		}
		switch {
		case f.get(s.weights) == 0 && (!s.Long || f.letter == 'Z'):
		case s.normalized:
			format += fmt.Sprintf(" %%10%c", f.letter+'a'-'A')
		default:
			format += fmt.Sprintf(" %%.10%c", f.letter)
		}
	}
	if guarded {
		format += " %.10G"
	}
	if s.Long {
		format += " %.11N %.20T"
	}
	return format
}

func (s *command) fields() table.Set[row] {
	// ofJob returns a field that has no value in the row of weights.
	ofJob := func(field table.Field[row], forWeights string) table.Field[row] {
		get := field.Get
		field.Get = func(r row) string {
			if r.JobID == 0 {
				return forWeights
			}
			return get(r)
		}
		return field
	}
	fraction := func(part, whole uint64, digits int) string {
		return strconv.FormatFloat(float64(part)/float64(max(whole, 1)), 'f', digits, 64)
	}
	fields := []table.Field[row]{
		ofJob(table.Number("%i JobID JOBID", func(r row) uint64 { return r.JobID }), "Weights"),
		table.Text("%r PartitionName PARTITION", func(r row) string { return r.Partition }),
		table.Text("%u User USER", func(r row) string { return r.User }),
		table.Text("%o Account ACCOUNT", func(r row) string { return r.Account }),
		table.Text("%n QOSName QOSNAME", func(r row) string { return r.QOS }),
		table.Text("%c Cluster CLUSTER", func(row) string { return s.cluster }),
		ofJob(table.Number("%Y Priority PRIORITY", func(r row) uint64 { return r.Priority }), ""),
		ofJob(table.Text("%y - PRIORITY", func(r row) string { return fraction(r.Priority, math.MaxUint32, 8) }).
			By(func(r row) int64 { return int64(r.Priority) }), ""),
		ofJob(table.Number("%N Nice NICE", func(r row) int32 { return r.Nice }), ""),
		ofJob(table.Number("%G Guard GUARD", func(r row) uint64 { return r.Guard }), ""),
		ofJob(table.Constant[row]("%S Site SITE", "0"), "1"),
		table.Constant[row]("%T TRES TRES", ""),
		table.Constant[row]("%t - TRES", ""),
	}
	for _, f := range allFactors() {
		fields = append(fields,
			table.Number(fmt.Sprintf("%%%c %s %s", f.letter, f.name, f.header), func(r row) uint64 { return f.get(r.Factors) }),
			table.Text(fmt.Sprintf("%%%c - %s", f.letter+'a'-'A', f.header), func(r row) string {
				return fraction(f.get(r.Factors), f.get(s.weights), 7)
			}))
	}
	return table.Set[row]{Noun: "job", Fields: fields}
}
