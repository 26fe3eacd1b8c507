package sreport

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/table"
	"github.com/quorate/quorate/cmd/internal/view"
)

// An entry is what a member used in an account. With no member, it is the total of the account and all below it.
type entry struct {
	account, member string
	indent          int
	used            usage
}

// A usageReport is one way to arrange the totals.
type usageReport struct {
	title, format string
	byQOS         bool // the members are qualities of service, not users
	arrange       func(*command, *totals) []entry
}

func (r usageReport) run(s *command, ctx context.Context) error { //nolint:revive // It has the form of the command's methods.
	memberOf := func(run view.Run) string { return run.GetOwner().GetName() }
	if r.byQOS {
		memberOf = view.Run.QOS
	}
	t, err := s.sum(ctx, memberOf)
	if err != nil {
		return err
	}
	columns := r.format + ",TresName,Used"
	if s.resources == nil {
		columns = r.format + ",Used,Energy"
	}
	layout, err := s.usageFields(r.byQOS, t.offered).Ruled(cmp.Or(s.format, columns))
	if err != nil {
		return err
	}
	entries := r.arrange(s, t)
	if s.JSON {
		return console.JSON(s.Console, "usage", view.Each(entries, r.json))
	}
	var rows []row
	for _, e := range entries {
		for _, resource := range s.chosen() {
			rows = append(rows, row{e, resource})
		}
	}
	s.printTitle(fmt.Sprint(strings.Replace(r.title, "%d", strconv.Itoa(s.top), 1), " ", s.periodWithLength()), s.usageLine())
	return layout.Print(s.Out, s.Rules, rows)
}

type entryJSON struct {
	Account         string  `json:"account"`
	User            string  `json:"user"`
	QOS             string  `json:"qos,omitempty"`
	CPUSeconds      float64 `json:"cpu_seconds"`
	MemoryMBSeconds float64 `json:"memory_mb_seconds"`
	NodeSeconds     float64 `json:"node_seconds"`
	BillingSeconds  float64 `json:"billing_seconds"`
	GPUSeconds      float64 `json:"gpu_seconds"`
	OtherSeconds    usage   `json:"other_tres_seconds,omitempty"`
}

func (r usageReport) json(e entry) entryJSON {
	out := entryJSON{e.account, e.member, "", e.used[cpu], e.used[memory], e.used[node], e.used[billing], e.used[gpu], maps.Clone(e.used)}
	maps.DeleteFunc(out.OtherSeconds, func(r resource, _ float64) bool { return slices.Contains(common, r) })
	if r.byQOS {
		out.User, out.QOS = "", e.member
	}
	return out
}

// A row is an entry's use of one resource.
type row struct {
	entry
	resource resource
}

func (s *command) usageFields(byQOS bool, offered usage) table.Set[row] {
	column, accountWidth := table.Column[row], 15
	if s.tree {
		accountWidth = -20
	}
	memberIf := func(holds bool) func(row) string {
		return func(r row) string {
			if holds {
				return r.member
			}
			return ""
		}
	}
	return table.Set[row]{Fields: []table.Field[row]{
		column("Cluster", 9, func(row) string { return s.site.config.GetName() }),
		column("Account/Accounts", accountWidth, func(r row) string { return strings.Repeat(" ", r.indent) + r.account }),
		column("Login", 9, memberIf(!byQOS)),
		column("QOS", 9, memberIf(byQOS)),
		column("Proper=Proper Name", 15, func(row) string { return "" }),
		column("TresName=TRES Name", 14, func(r row) string { return string(r.resource) }),
		column("Used", s.unit.width(8), func(r row) string { return s.unit.write(r.used[r.resource], offered[r.resource]) }).Whole(),
		column("Energy", s.unit.width(8), func(row) string { return s.unit.write(0, 0) }),
	}}
}

func (s *command) byAccount(t *totals) []entry {
	// Each key is an account's path from root. A path sorts before its extensions, so sorted keys are in tree order.
	sums := map[string]*entry{}
	for account, members := range t.used {
		ancestry := t.ancestry(account)
		for depth, name := range ancestry {
			key := strings.Join(ancestry[:depth+1], "\x00")
			if sums[key] == nil {
				sums[key] = &entry{account: name, indent: depth, used: usage{}}
			}
			for _, used := range members {
				sums[key].used.add(used)
			}
		}
	}
	var entries []entry
	for _, key := range slices.Sorted(maps.Keys(sums)) {
		total := *sums[key]
		if !s.picksPath(strings.Split(key, "\x00")) {
			continue
		}
		if len(s.users) == 0 {
			entries = append(entries, total)
		}
		for _, member := range slices.Sorted(maps.Keys(t.used[total.account])) {
			entries = append(entries, entry{total.account, member, total.indent + 1, t.used[total.account][member]})
		}
	}
	for i := range entries {
		if !s.tree {
			entries[i].indent = 0
		}
	}
	return entries
}

func (s *command) byUser(t *totals) []entry {
	var entries []entry
	places := map[string]int{}
	for _, account := range slices.Sorted(maps.Keys(t.used)) {
		for user, used := range t.used[account] {
			if i, seen := places[user]; seen && s.group {
				entries[i].account += "," + account
				entries[i].used.add(used)
				continue
			}
			places[user], entries = len(entries), append(entries, entry{account: account, member: user, used: maps.Clone(used)})
		}
	}
	by := s.chosen()[0]
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(b.used[by], a.used[by]), cmp.Compare(a.member, b.member), cmp.Compare(a.account, b.account))
	})
	return entries
}

func (s *command) topUsers(t *totals) []entry {
	entries := s.byUser(t)
	return entries[:min(len(entries), s.top)]
}
