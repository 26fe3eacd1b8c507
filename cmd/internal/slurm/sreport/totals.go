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

// An entry is what a user used in an account. With no user, it is the total of the account and all below it.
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

// periodTotals is what each user used in each account during one period.
type periodTotals struct {
	cluster string
	parents map[string]string
	used    map[string]map[string]*usage // by account, then by user
}

func (s *command) sum(ctx context.Context) (*periodTotals, error) {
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
	t := &periodTotals{cluster: config.GetConfig().GetName(), parents: map[string]string{}, used: map[string]map[string]*usage{}}
	for _, account := range accounts.GetAccounts().GetAccounts() {
		t.parents[account.GetName()] = account.GetParent()
	}
	for _, account := range accounts.GetAccounts().GetDeletedAccounts() {
		t.parents[account.GetName()] = account.GetParent()
	}
	request := &rpc.ListHistoryRequest{Filter: &rpc.JobFilter{Users: s.users}, StartTime: timestamppb.New(s.from), EndTime: timestamppb.New(s.until), Brief: true}
	return t, view.History(ctx, s.Console, view.NewStyle(s.Console), request, func(job view.Job, _ []*rpc.Step) {
		for _, run := range job.Runs(nil) {
			account := cmp.Or(run.Account(), root)
			if len(s.accounts) == 0 || slices.ContainsFunc(t.ancestry(account), func(name string) bool { return slices.Contains(s.accounts, name) }) {
				s.charge(t, account, run)
			}
		}
	})
}

func (s *command) charge(t *periodTotals, account string, run view.Run) {
	end := run.Style.Now
	if run.End != nil {
		end = run.End.AsTime()
	}
	seconds := min(end.Sub(s.from), s.until.Sub(s.from)).Seconds() - max(run.Start.AsTime().Sub(s.from), 0).Seconds()
	if run.Attempt == nil || seconds <= 0 {
		return
	}
	user, held := run.GetOwner().GetName(), run.Allocated()
	if t.used[account] == nil {
		t.used[account] = map[string]*usage{}
	}
	if t.used[account][user] == nil {
		t.used[account][user] = new(usage)
	}
	t.used[account][user].add(usage{
		float64(held.GetCpus()), float64(held.GetMemoryMb()), float64(held.GetNodes()), float64(run.Attempt.GetBillingThousandths()) / 1000, float64(held.GetGpus()),
	}, seconds)
}

// ancestry returns the path of accounts from root down to this one. An unknown account counts as a child of root.
func (t *periodTotals) ancestry(account string) []string {
	if account == root {
		return []string{root}
	}
	return append(t.ancestry(cmp.Or(t.parents[account], root)), account)
}

func (s *command) byAccount(t *periodTotals) []entry {
	// Each key is an account's path from root. A path sorts before its extensions, so sorted keys are in tree order.
	totals := map[string]*entry{}
	for account, users := range t.used {
		ancestry := t.ancestry(account)
		for depth, name := range ancestry {
			key := strings.Join(ancestry[:depth+1], "\x00")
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
		for _, user := range slices.Sorted(maps.Keys(t.used[total.account])) {
			entries = append(entries, entry{total.account, user, total.indent + 1, *t.used[total.account][user]})
		}
	}
	for i := range entries {
		if !s.tree {
			entries[i].indent = 0
		}
	}
	return entries
}

func (s *command) byUser(t *periodTotals) []entry {
	var entries []entry
	places := map[string]int{}
	for _, account := range slices.Sorted(maps.Keys(t.used)) {
		for user, used := range t.used[account] {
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

func (s *command) topUsers(t *periodTotals) []entry {
	entries := s.byUser(t)
	return entries[:min(len(entries), s.top)]
}
