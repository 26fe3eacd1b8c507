package sched

import (
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
)

// explainViolation says what must happen for a job to be within a limit, or names the jobs that use it up.
func (f *Forecast) explainViolation(over *violation) []string {
	switch e := over.excess; {
	case e != nil && e.Measure == accounts.HeldAtLeast:
		return []string{"It cannot start until the limit is lowered or the job is made larger."}
	case e != nil && e.Endless:
		return []string{"It cannot start until it is given a time limit."}
	case e != nil && e.Measure >= accounts.RunningTime && (e.Wanted <= e.Value || over.Allocation.Grants != nil):
		return f.explainAllocation(over)
	case over.Scope == "" || e.InUse == 0 || e.Measure >= accounts.RunningTime:
		return []string{"It cannot start until the limit is raised or the job is made smaller."}
	}
	var users []*fsm.Job
	counts := func(job *fsm.Job) bool { return slices.Contains(f.view.Scopes(job), over.Scope) }
	for _, m := range f.pass.time.ends {
		if !m.dropped && counts(m.job) {
			users = append(users, m.job)
		}
	}
	first := ""
	if len(users) > 0 && users[0].ExpectedEnd() != fsm.Never {
		first = fmt.Sprintf("; %s must end %s", agree(len(users), "it", "the first"), when(users[0].ExpectedEnd(), f.now))
	}
	for _, b := range f.pass.booked.all {
		if b.kind != reserved && counts(b.job) {
			users = append(users, b.job)
		}
	}
	return []string{sentence("That limit is used by %s%s", jobList(users), first)}
}

// explainFairshare says where an owner stands in its partition's tree, if that ranks two or more.
func (f *Forecast) explainFairshare(o *owner, partition *layout.Partition) string {
	tree := f.pass.treeOf(partition)
	if tree == nil || tree.Leaves() < 2 {
		return ""
	}
	path, exact := tree.Path(o.Entity)
	var clauses []string
	for _, share := range path {
		clauses = append(clauses, describeShare(share))
	}
	place := "has used nothing yet"
	if exact {
		place = fmt.Sprintf("ranks %d of %d", path[len(path)-1].Rank, tree.Leaves())
	}
	text := fmt.Sprintf("In fairshare tree %s its owner %s, which gives it %d of %.0f points", partition.Fairshare, place, uint64(o.fairshare), f.pass.weights.fairshare)
	for i, clause := range clauses {
		text += agree(i+1, ": ", "; ") + clause
	}
	return sentence("%s", text)
}

func describeShare(share *rpc.Share) string {
	name := share.Kind + " " + share.Path[len(share.Path)-1]
	if share.SharesOfParent {
		return name + " ranks as its parent"
	}
	return fmt.Sprintf("%s has %.0f%% of the shares and %.0f%% of the usage (%.1f billing hours)",
		name, 100*share.ShareFraction, 100*share.UsageFraction, share.Usage/time.Hour.Seconds())
}
