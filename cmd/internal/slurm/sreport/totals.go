package sreport

import (
	"cmp"
	"context"
	"math"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

const root = "root"

// eachRun calls visit for the runs of the jobs that a filter picks and that were there during the report. It returns when the
// first of those started.
func (s *command) eachRun(ctx context.Context, filter *rpc.JobFilter, visit func(view.Run)) (firstStart float64, err error) {
	firstStart = math.Inf(1)
	request := &rpc.ListHistoryRequest{Filter: filter, StartTime: timestamppb.New(s.from), EndTime: timestamppb.New(s.until), Brief: true}
	// The report's own clock stays as it is from page to page, so that its parts add up.
	err = view.History(ctx, s.Console, view.NewStyle(s.Console), request, func(job view.Job, _ []*rpc.Step) {
		if !s.hasClock {
			s.style.Now, s.hasClock = job.Style.Now, true
		}
		for _, run := range job.Runs(nil) {
			if run.Attempt != nil {
				firstStart = min(firstStart, s.offset(run.Start))
			}
			for _, part := range run.Parts() {
				visit(part)
			}
		}
	})
	return firstStart, err
}

// reservationOf returns the name of the reservation that a run was in, or "".
func reservationOf(run view.Run) string {
	return cmp.Or(run.Attempt.GetMagneticReservation(), run.Resources().GetReservation())
}

// tree has the parent of each account, deleted or not.
type tree map[string]string

func (s *command) fetchTree(ctx context.Context) (tree, error) {
	cluster, err := s.Client(ctx)
	if err != nil {
		return nil, err
	}
	reply, err := cluster.GetAccounts(ctx, &rpc.GetAccountsRequest{})
	parents := tree{}
	for _, account := range reply.GetAccounts().GetAccounts() {
		parents[account.GetName()] = account.GetParent()
	}
	for _, account := range reply.GetAccounts().GetDeletedAccounts() {
		parents[account.GetName()] = account.GetParent()
	}
	return parents, err
}

// ancestry returns the path of accounts from root down to this one. An unknown account counts as a child of root.
func (t tree) ancestry(account string) []string {
	if account == root {
		return []string{root}
	}
	return append(t.ancestry(cmp.Or(t[account], root)), account)
}

// picksPath reports whether the report is about the last account of a path from root.
func (s *command) picksPath(ancestry []string) bool {
	return len(s.accounts) == 0 || slices.ContainsFunc(ancestry, func(name string) bool { return slices.Contains(s.accounts, name) })
}

// usage is seconds times an amount of each resource.
type usage map[resource]float64

func (u usage) add(more usage) {
	for r, amount := range more {
		u[r] += amount
	}
}

// totals is what each member of each account has used during the report. A member is a user, or a QOS.
type totals struct {
	tree
	used map[string]map[string]usage // by account, then by member
	// offered is what the cluster offered, if percentages are asked for.
	offered usage
}

func (s *command) sum(ctx context.Context, memberOf func(view.Run) string) (*totals, error) {
	parents, err := s.fetchTree(ctx)
	if err != nil {
		return nil, err
	}
	var c *capacity
	if s.unit.percent {
		if c, err = s.fetchCapacity(ctx); err != nil {
			return nil, err
		}
	}
	t, counted := &totals{tree: parents, used: map[string]map[string]usage{}}, s.chosen()
	if s.JSON {
		counted = slices.Compact(slices.Sorted(slices.Values(slices.Concat(common, counted))))
	}
	firstStart, err := s.eachRun(ctx, &rpc.JobFilter{Users: s.users}, func(run view.Run) {
		if c != nil && len(s.users) == 0 {
			c.noteRun(s, run)
		}
		account, seconds := cmp.Or(run.Account(), root), s.between(run.Start, run.End).seconds()
		if run.Attempt == nil || seconds == 0 || !s.picksPath(t.ancestry(account)) || len(s.qos) > 0 && !slices.Contains(s.qos, run.QOS()) {
			return
		}
		used := t.usageOf(account, memberOf(run))
		for _, r := range counted {
			used[r] += seconds * s.site.held(r, run)
		}
	})
	if err != nil || c == nil {
		return t, err
	}
	if len(s.users) > 0 { // Other users' jobs may have run on nodes that had no record.
		firstStart, err = s.eachRun(ctx, new(rpc.JobFilter), func(run view.Run) { c.noteRun(s, run) })
	}
	if err == nil {
		err = s.assumeSince(ctx, c, firstStart)
	}
	t.offered = usage{}
	for _, r := range counted {
		t.offered[r] = c.total(s.site, r)
	}
	return t, err
}

func (t *totals) usageOf(account, member string) usage {
	if t.used[account] == nil {
		t.used[account] = map[string]usage{}
	}
	if t.used[account][member] == nil {
		t.used[account][member] = usage{}
	}
	return t.used[account][member]
}
