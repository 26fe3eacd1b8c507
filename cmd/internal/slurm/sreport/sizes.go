package sreport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/table"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

// sizeOptions are the conditions that only the report of sizes has.
type sizeOptions struct {
	// bounds are the sizes at which the second and later columns begin. Nil means a column for each size.
	bounds                    []uint64
	flat, asParent, countJobs bool
	jobs                      []*rpc.JobRef
	partitions, gids          []string
}

func parseGrouping(list string) (bounds []uint64, err error) {
	if strings.EqualFold(list, "individual") {
		return nil, nil
	}
	for item := range strings.SplitSeq(list, ",") {
		bound, err := strconv.ParseUint(item, 10, 53)
		if err != nil || bound == 0 || len(bounds) > 0 && bound <= bounds[len(bounds)-1] {
			return nil, errors.New("it must be Individual, or rising sizes such as 50,250,500")
		}
		bounds = append(bounds, bound)
	}
	return bounds, nil
}

// columnOf returns the least size of the column that a size is in.
func (o sizeOptions) columnOf(size uint64) (least uint64) {
	if o.bounds == nil {
		return size
	}
	for _, bound := range o.bounds {
		if bound <= size {
			least = bound
		}
	}
	return least
}

// A sizeRow has what an account's jobs used, or their number, by the least size of each column.
type sizeRow struct {
	account string
	amounts map[uint64]float64
	total   float64
}

// rowOf returns the account under which a job of the last account of a path is listed, or "". Of several that the
// conditions name, the nearest has it, so that no job counts twice.
func (s *command) rowOf(ancestry []string) (account string) {
	listed := s.accounts
	if len(listed) == 0 {
		listed = []string{root}
	}
	for depth, name := range ancestry {
		switch {
		case !slices.Contains(listed, name):
		case s.sizes.flat:
			account = ancestry[len(ancestry)-1]
		case s.sizes.asParent:
			account = ancestry[min(depth+1, len(ancestry)-1)]
		default:
			account = name
		}
	}
	return account
}

func (s *command) sizesByAccount(ctx context.Context) error {
	if len(s.resources) > 1 {
		return errors.New("this report counts one TRES at a time")
	}
	parents, err := s.fetchTree(ctx)
	if err != nil {
		return err
	}
	o, r, rows := s.sizes, s.chosen()[0], map[string]*sizeRow{}
	filter := &rpc.JobFilter{Users: s.users, Jobs: o.jobs, Nodes: s.nodes}
	_, err = s.eachRun(ctx, filter, func(run view.Run) {
		ran, size := s.between(run.Start, run.End), s.site.held(r, run)
		account := s.rowOf(parents.ancestry(cmp.Or(run.Account(), root)))
		if size == 0 || account == "" || ran.until < ran.from || !s.picksRun(run) {
			return
		}
		amount := size * ran.seconds()
		if o.countJobs {
			amount = 1
		}
		rows[account] = cmp.Or(rows[account], &sizeRow{account: account, amounts: map[uint64]float64{}})
		rows[account].amounts[o.columnOf(uint64(math.Round(size)))] += amount
		rows[account].total += amount
	})
	if err != nil {
		return err
	}
	return s.printSizes(slices.SortedFunc(maps.Values(rows), func(a, b *sizeRow) int { return cmp.Compare(a.account, b.account) }))
}

func (s *command) picksRun(run view.Run) bool {
	allows := func(list []string, values ...string) bool {
		return len(list) == 0 || slices.ContainsFunc(values, func(value string) bool { return slices.Contains(list, value) })
	}
	group := run.GetOwner().GetGroup()
	return allows(s.sizes.partitions, run.Attempt.GetPartition()) && allows(s.qos, run.QOS()) &&
		allows(s.sizes.gids, group.GetName(), strconv.FormatUint(uint64(group.GetGid()), 10))
}

// sizeColumns returns the least size of each column, and its header.
func (s *command) sizeColumns(rows []*sizeRow) (sizes []uint64, headers []string) {
	noun := "CPUs"
	if s.chosen()[0] != cpu {
		noun = "TRES"
	}
	if s.sizes.bounds == nil {
		for _, row := range rows {
			sizes = slices.AppendSeq(sizes, maps.Keys(row.amounts))
		}
		sizes = slices.Compact(slices.Sorted(slices.Values(sizes)))
		return sizes, view.Each(sizes, func(size uint64) string { return fmt.Sprint(size, " ", noun) })
	}
	sizes = slices.Concat([]uint64{0}, s.sizes.bounds)
	for i, bound := range s.sizes.bounds {
		headers = append(headers, fmt.Sprintf("%d-%d %s", sizes[i], bound-1, noun))
	}
	return sizes, append(headers, fmt.Sprintf(">= %d %s", sizes[len(sizes)-1], noun))
}

type sizeJSON struct {
	Account   string  `json:"account"`
	LeastSize uint64  `json:"least_size"`
	Amount    float64 `json:"amount"` // the TRES times seconds, or the number of jobs
}

func (s *command) printSizes(rows []*sizeRow) error {
	sizes, headers := s.sizeColumns(rows)
	var total float64
	cells := []sizeJSON{}
	for _, row := range rows {
		total += row.total
		cells = append(cells, view.Each(sizes, func(size uint64) sizeJSON { return sizeJSON{row.account, size, row.amounts[size]} })...)
	}
	if s.JSON {
		return console.JSON(s.Console, "sizes", cells)
	}

	write, width, line := s.unit.write, 13, "Time reported in "+s.unit.describe("")
	if s.sizes.countJobs {
		write, line = func(count, _ float64) string { return strconv.FormatFloat(count, 'f', 0, 64) }, "Units are in number of jobs ran"
	} else if s.unit.width(width) > width {
		width = 20
	}
	if s.resources != nil {
		line = fmt.Sprintf("TRES type is %s\n%s", s.resources[0], line)
	}
	column, format := table.Column[*sizeRow], cmp.Or(s.format, "Cluster,Account")
	fields := []table.Field[*sizeRow]{
		column("Cluster", 9, func(*sizeRow) string { return s.site.config.GetName() }),
		column("Account/Accounts", 9, func(row *sizeRow) string { return row.account }),
		column("Share=% of cluster", 12, func(row *sizeRow) string { return percent(row.total, total) }),
	}
	for i, size := range sizes {
		name := fmt.Sprint("Size", size)
		fields = append(fields, column(name+"="+headers[i], width, func(row *sizeRow) string { return write(row.amounts[size], row.total) }).Whole())
		format += "," + name
	}
	layout, err := table.Set[*sizeRow]{Fields: fields}.Ruled(format + ",Share")
	if err != nil {
		return err
	}
	s.printTitle("Job Sizes "+s.periodWithLength(), line)
	return layout.Print(s.Out, s.Rules, rows)
}
