package sreport

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

const root = "root"

var resourceNames = [...]string{"cpu", "mem", "node", "billing", "gres/gpu"}

// usage is seconds times an amount of each of resourceNames. Memory is in MiB.
type usage [len(resourceNames)]float64

func (u *usage) add(more usage, times float64) {
	for i := range u {
		u[i] += more[i] * times
	}
}

// An entry is what a user used in an account or, with no user, the account and all below it.
type entry struct {
	account, user string
	indent        int
	used          usage
}

type entryJSON struct {
	Account         string  `json:"account"`
	User            string  `json:"user"`
	CPUSeconds      float64 `json:"cpu_seconds"`
	MemoryMBSeconds float64 `json:"memory_mb_seconds"`
	NodeSeconds     float64 `json:"node_seconds"`
	BillingSeconds  float64 `json:"billing_seconds"`
	GPUSeconds      float64 `json:"gpu_seconds"`
}

func (e entry) json() entryJSON {
	return entryJSON{e.account, e.user, e.used[0], e.used[1], e.used[2], e.used[3], e.used[4]}
}

// A ledger is the sums of one period.
type ledger struct {
	cluster string
	parents map[string]string
	used    map[string]map[string]*usage // by account, then by user
}

func (s *command) sum(ctx context.Context) (*ledger, error) {
	config, err := view.Config(ctx, s.Console)
	if err != nil {
		return nil, err
	}
	cluster, err := s.Client(ctx)
	if err != nil {
		return nil, err
	}
	accounts, err := cluster.GetAccounts(ctx, &rpc.GetAccountsRequest{})
	if err != nil {
		return nil, err
	}
	l := &ledger{cluster: config.GetConfig().GetName(), parents: map[string]string{}, used: map[string]map[string]*usage{}}
	for _, account := range accounts.GetAccounts().GetAccounts() {
		l.parents[account.GetName()] = account.GetParent()
	}
	for _, account := range accounts.GetAccounts().GetDeletedAccounts() {
		l.parents[account.GetName()] = account.GetParent()
	}
	request := &rpc.ListHistoryRequest{Filter: &rpc.JobFilter{Users: s.users}, StartTime: timestamppb.New(s.from), EndTime: timestamppb.New(s.until)}
	return l, view.History(ctx, s.Console, view.NewStyle(s.Console), request, func(job view.Job, _ []*rpc.Step) {
		for _, run := range job.Runs(nil) {
			account := cmp.Or(run.Account(), root)
			if len(s.accounts) == 0 || slices.ContainsFunc(l.lineage(account), func(name string) bool { return slices.Contains(s.accounts, name) }) {
				s.charge(l, account, run)
			}
		}
	})
}

func (s *command) charge(l *ledger, account string, run view.Run) {
	end := run.Style.Now
	if run.End != nil {
		end = run.End.AsTime()
	}
	seconds := min(end.Sub(s.from), s.until.Sub(s.from)).Seconds() - max(run.Start.AsTime().Sub(s.from), 0).Seconds()
	if run.Attempt == nil || seconds <= 0 {
		return
	}
	user, held := run.GetOwner().GetName(), run.Held()
	if l.used[account] == nil {
		l.used[account] = map[string]*usage{}
	}
	if l.used[account][user] == nil {
		l.used[account][user] = new(usage)
	}
	l.used[account][user].add(usage{
		float64(held.GetCpus()), float64(held.GetMemoryMb()), float64(held.GetNodes()), float64(run.Attempt.GetBillingThousandths()) / 1000, float64(held.GetGpus()),
	}, seconds)
}

// lineage returns root, and each account down to this one. One that has never existed is below root.
func (l *ledger) lineage(account string) []string {
	if account == root {
		return []string{root}
	}
	return append(l.lineage(cmp.Or(l.parents[account], root)), account)
}

func (s *command) byAccount(l *ledger) []entry {
	// A path sorts before those that it begins, so the order of these keys is that of the tree.
	totals := map[string]*entry{}
	for account, users := range l.used {
		lineage := l.lineage(account)
		for depth, name := range lineage {
			key := strings.Join(lineage[:depth+1], "\x00")
			if totals[key] == nil {
				totals[key] = &entry{account: name, indent: depth}
			}
			for _, used := range users {
				totals[key].used.add(*used, 1)
			}
		}
	}
	var entries []entry
	for _, key := range slices.Sorted(maps.Keys(totals)) {
		total := *totals[key]
		if len(s.accounts) > 0 && !slices.ContainsFunc(strings.Split(key, "\x00"), func(name string) bool { return slices.Contains(s.accounts, name) }) {
			continue
		}
		if len(s.users) == 0 {
			entries = append(entries, total)
		}
		for _, user := range slices.Sorted(maps.Keys(l.used[total.account])) {
			entries = append(entries, entry{total.account, user, total.indent + 1, *l.used[total.account][user]})
		}
	}
	for i := range entries {
		if !s.tree {
			entries[i].indent = 0
		}
	}
	return entries
}

func (s *command) byUser(l *ledger) []entry {
	var entries []entry
	places := map[string]int{}
	for _, account := range slices.Sorted(maps.Keys(l.used)) {
		for user, used := range l.used[account] {
			if i, seen := places[user]; seen && s.group {
				entries[i].account += "," + account
				entries[i].used.add(*used, 1)
				continue
			}
			places[user], entries = len(entries), append(entries, entry{account: account, user: user, used: *used})
		}
	}
	by := append(slices.Clone(s.resources), 0)[0]
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(b.used[by], a.used[by]), cmp.Compare(a.user, b.user), cmp.Compare(a.account, b.account))
	})
	return entries
}

func (s *command) topUsers(l *ledger) []entry {
	entries := s.byUser(l)
	return entries[:min(len(entries), s.top)]
}
