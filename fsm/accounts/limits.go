package accounts

import (
	"slices"
	"strings"

	"github.com/quorate/quorate/rpc"
)

// Limit is the limits of one account, association or quality of service on one set of jobs.
type Limit struct {
	// Scope is the jobs that count against it. It is empty for a limit on each job alone.
	Scope  Scope
	Bounds []Bound
	// Whose says whom it is on, such as "user alice in account hep" or "each job of QOS high".
	Whose string
	// OfQos says that it is set on a quality of service, not on an account or association.
	OfQos bool
	// WallTime is the longest time limit in nanoseconds, or zero. Only a limit on each job has one.
	WallTime int64
	// Allocation is set if the limit depends on the time. The state completes it for one time.
	Allocation *Allocation
}

// Allocation is what a limit on minutes, or a grant, needs besides the use of its scope.
type Allocation struct {
	// Ledger is where what its finished jobs have spent is kept.
	Ledger Scope
	// Grants are all those of an account, in order of time, if the limit is that one of them covers each job.
	Grants []*rpc.Grant

	// The rest is as of Now.
	Now   int64
	Grant *rpc.Grant // the one that is in force
	Spent Amounts
	// HalfLife is that of what was spent, and ResetDue is when it becomes zero. Either may be zero for never.
	HalfLife, ResetDue int64
}

// Bound is one number of a limit.
type Bound struct {
	Measure Measure
	Tres    string // empty for a number of jobs
	Value   int64  // of a time, in seconds
}

// Measure is what a bound is on.
type Measure uint8

// The measures. Those that end in Time are of a resource times a time.
const (
	SubmittedJobs Measure = iota
	RunningJobs
	Held
	HeldOnOneNode
	HeldAtLeast
	JobTime     // of one job's time limit
	RunningTime // that running jobs have left
	TotalTime   // that jobs have spent, or may spend by their time limits
)

type bounds []Bound

func withNumber[N uint32 | uint64](b bounds, measure Measure, tres string, value *N) bounds {
	if value == nil {
		return b
	}
	return append(b, Bound{measure, tres, int64(*value)})
}

func (b bounds) with(measure Measure, list []*rpc.Tres) bounds {
	for _, tres := range list {
		value := int64(tres.Count)
		if measure >= JobTime {
			value *= 60
		}
		b = append(b, Bound{measure, tres.Name, value})
	}
	return b
}

func (b bounds) withHeld(cpus, gpus, nodes *uint32, memory *uint64, other []*rpc.Tres) bounds {
	b = withNumber(withNumber(b, Held, rpc.TresCPU, cpus), Held, rpc.TresMemory, memory)
	return withNumber(withNumber(b, Held, rpc.TresGPU, gpus), Held, rpc.TresNode, nodes).with(Held, other)
}

func quotaBounds(q *rpc.Quota) bounds {
	if q == nil {
		return nil
	}
	b := withNumber(withNumber(nil, SubmittedJobs, "", q.SubmittedJobs), RunningJobs, "", q.RunningJobs)
	return b.withHeld(q.Cpus, q.Gpus, q.Nodes, q.MemoryMb, q.Other).with(RunningTime, q.RunningMinutes).with(TotalTime, q.Minutes)
}

func jobBounds(c *rpc.JobCap) bounds {
	if c == nil {
		return nil
	}
	return bounds(nil).withHeld(c.Cpus, c.Gpus, c.Nodes, c.MemoryMb, c.Other).with(HeldOnOneNode, c.PerNode).with(JobTime, c.Minutes)
}

// without returns the bounds less those that have the measure and resource of one of some others.
func (b bounds) without(others bounds) bounds {
	return slices.DeleteFunc(b, func(bound Bound) bool {
		return slices.ContainsFunc(others, func(other Bound) bool { return other.Measure == bound.Measure && other.Tres == bound.Tres })
	})
}

type limitList []Limit

func (l *limitList) add(limit Limit, ledger Scope, whose ...string) {
	if len(limit.Bounds) == 0 && limit.WallTime == 0 {
		return
	}
	limit.Whose = strings.Join(whose, " ")
	if slices.ContainsFunc(limit.Bounds, func(b Bound) bool { return b.Measure >= RunningTime }) {
		limit.Allocation = &Allocation{Ledger: ledger}
	}
	*l = append(*l, limit)
}

// addQos adds the limits of a quality of service, less those that another, which may be nil, replaces.
func (l *limitList) addQos(s Subject, qos, over *rpc.Qos, userScope Scope, called string) {
	if qos == nil {
		return
	}
	ofJob := func(q *rpc.Qos) bounds { return jobBounds(q.GetPerJob()).with(HeldAtLeast, q.GetLeastPerJob()) }
	each := Limit{Bounds: ofJob(qos).without(ofJob(over)), OfQos: true}
	if over.GetPerJob().GetWallTime() == nil {
		each.WallTime = int64(qos.PerJob.GetWallTime().AsDuration())
	}
	l.add(each, "", "each job of", called)
	quota := func(scope Scope, of func(*rpc.Qos) *rpc.Quota) Limit {
		return Limit{Scope: scope, Bounds: quotaBounds(of(qos)).without(quotaBounds(of(over))), OfQos: true}
	}
	l.add(quota(userScope, (*rpc.Qos).GetPerUser), "", "user", s.Owner.GetName(), "under", called)
	l.add(quota(qosAccountScope(qos.Name, s.Account), (*rpc.Qos).GetPerAccount), "", "account", accountName(s.Account), "under", called)
	l.add(quota(qosScope(qos.Name), (*rpc.Qos).GetGroup), qosScope(qos.Name), called)
}

// Limits returns every limit on a subject's jobs. Usually there are none. Limits on the user are put on the given scopes.
func (c *Catalog) Limits(s Subject, scopes UserScopes) []Limit {
	var found limitList
	user, own := s.Owner.GetName(), c.Qos(s.QOS)
	found.addQos(s, own, nil, scopes.UnderQOS, "QOS "+s.QOS)
	if s.PartitionQOS != "" {
		if !own.GetOverPartitionQos() {
			own = nil
		}
		found.addQos(s, c.Qos(s.PartitionQOS), own, s.userQosScope(s.PartitionQOS), "the partition's QOS "+s.PartitionQOS)
	}

	terms, association := c.Terms(user, s.Account, s.Partition), c.AssociationIn(user, s.Account, s.Partition)
	member := []string{"user", user, "in account", accountName(s.Account)}
	if s.Partition != "" {
		member = append(member, "and partition", s.Partition)
	}
	found.add(Limit{Bounds: jobBounds(terms.PerJob), WallTime: int64(terms.PerJob.WallTime.AsDuration())}, "", append([]string{"each job of"}, member...)...)
	scope := scopes.InAccount
	if c.dividesByPartition(user, s.Account) {
		scope = partScope(s.Account, user, s.Partition)
	}
	found.add(Limit{Scope: scope, Bounds: quotaBounds(terms.PerUser)}, "", member...)
	found.add(Limit{Scope: scope, Bounds: quotaBounds(association.GetTerms().GetGroup())}, partScope(s.Account, user, s.Partition), member...)

	for name := range c.Lineage(s.Account) {
		found.add(Limit{Scope: accountScope(name), Bounds: quotaBounds(c.Account(name).GetTerms().GetGroup())}, accountScope(name), "account", name)
		if grants := c.GrantsOf(name); len(grants) > 0 {
			found = append(found, Limit{Whose: "account " + name, Allocation: &Allocation{Grants: grants}})
		}
	}
	return found
}

func accountName(account string) string {
	if account == "" {
		return "(none)"
	}
	return account
}
