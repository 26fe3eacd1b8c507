package accounts

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
)

// Limit is one limit that applies to a job.
type Limit struct {
	// Scope is the jobs that count against it. It is empty for a limit on each job alone.
	Scope Scope
	Quota *rpc.Quota
	// Whose says whom it is on, such as "user alice in account hep" or "each job of QOS high".
	Whose string
	// OfQos says that it is set on a quality of service, not on an account or association.
	OfQos bool
	// WallTime is the longest time limit in nanoseconds, or zero. Only a limit on each job has one.
	WallTime int64
}

// Excess is a limit that would be passed.
type Excess struct {
	What                 string // such as "CPUs" or "running jobs"
	Limit, InUse, Wanted int64
}

// Excess returns the first limit that would be passed by adding to what is in use, or nil. Only what
// is wanted is checked, so a quota that was lowered below the present use stops nothing else.
func (l *Limit) Excess(used, wanted Use) *Excess {
	q := l.Quota
	for _, check := range [...]struct {
		set bool
		Excess
	}{
		{q.SubmittedJobs != nil, Excess{"unfinished jobs", int64(q.GetSubmittedJobs()), used.SubmittedJobs, wanted.SubmittedJobs}},
		{q.RunningJobs != nil, Excess{"running jobs", int64(q.GetRunningJobs()), used.RunningJobs, wanted.RunningJobs}},
		{q.Cpus != nil, Excess{"CPUs", int64(q.GetCpus()), used.Held.CPUs, wanted.Held.CPUs}},
		{q.MemoryMb != nil, Excess{"MiB of memory", int64(q.GetMemoryMb()), used.Held.MemoryMB, wanted.Held.MemoryMB}},
		{q.Gpus != nil, Excess{"GPUs", int64(q.GetGpus()), used.Held.GPUCount(), wanted.Held.GPUCount()}},
		{q.Nodes != nil, Excess{"nodes", int64(q.GetNodes()), used.Nodes, wanted.Nodes}},
	} {
		if check.set && check.Wanted > 0 && check.InUse+check.Wanted > check.Limit {
			return new(check.Excess)
		}
	}
	return nil
}

// Limits returns every limit on a subject's jobs. Usually there are none. Limits on the user are put on the given scopes.
func (c *Catalog) Limits(subject Subject, scopes UserScopes) []Limit {
	user, account, qos := subject.Owner.GetName(), subject.Account, subject.QOS
	var found []Limit
	quota := func(scope Scope, q *rpc.Quota, ofQos bool, whose ...string) {
		if proto.Size(q) > 0 {
			found = append(found, Limit{Scope: scope, Quota: q, OfQos: ofQos, Whose: strings.Join(whose, " ")})
		}
	}
	eachJob := func(most *rpc.JobCap, ofQos bool, whose ...string) {
		if proto.Size(most) > 0 {
			q := &rpc.Quota{Cpus: most.Cpus, MemoryMb: most.MemoryMb, Gpus: most.Gpus, Nodes: most.Nodes}
			found = append(found, Limit{Quota: q, OfQos: ofQos, Whose: "each job of " + strings.Join(whose, " "), WallTime: int64(most.WallTime.AsDuration())})
		}
	}

	service := c.Qos(qos)
	eachJob(service.GetPerJob(), true, "QOS", qos)
	quota(scopes.UnderQOS, service.GetPerUser(), true, "user", user, "under QOS", qos)
	quota(qosAccountScope(qos, account), service.GetPerAccount(), true, "account", accountName(account), "under QOS", qos)
	quota(qosScope(qos), service.GetGroup(), true, "QOS", qos)

	terms := c.Terms(user, account)
	eachJob(terms.PerJob, false, "user", user, "in account", accountName(account))
	for _, q := range []*rpc.Quota{terms.PerUser, c.Association(user, account).GetTerms().GetGroup()} {
		quota(scopes.InAccount, q, false, "user", user, "in account", accountName(account))
	}
	for name := range c.Lineage(account) {
		quota(accountScope(name), c.Account(name).GetTerms().GetGroup(), false, "account", name)
	}
	return found
}

func accountName(account string) string {
	if account == "" {
		return "(none)"
	}
	return account
}

// Describe says what the limit is, on whom, and how far it is used.
func (e *Excess) Describe(whose string) string {
	return fmt.Sprintf("the limit on %s for %s is %d, with %d in use, and the job needs %d", e.What, whose, e.Limit, e.InUse, e.Wanted)
}
