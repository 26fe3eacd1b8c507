package fsm

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/taskset"
)

// Use is what some jobs count for against a quota.
type Use struct {
	SubmittedJobs, RunningJobs, CPUs, MemoryMB, GPUs, Nodes int64
}

// Plus returns the sum.
func (u Use) Plus(v Use) Use { return u.add(v, 1) }

func (u Use) add(v Use, times int64) Use {
	return Use{
		u.SubmittedJobs + times*v.SubmittedJobs, u.RunningJobs + times*v.RunningJobs, u.CPUs + times*v.CPUs,
		u.MemoryMB + times*v.MemoryMB, u.GPUs + times*v.GPUs, u.Nodes + times*v.Nodes,
	}
}

// UseOf returns what starting an attempt with these allocations adds.
func UseOf(allocations []*rpc.Allocation) Use {
	use := Use{RunningJobs: 1, Nodes: int64(len(allocations))}
	for _, allocation := range allocations {
		use.CPUs += int64(allocation.Cpus)
		use.MemoryMB += int64(allocation.MemoryMb)
		use.GPUs += int64(len(allocation.GpuIndexes))
	}
	return use
}

// InUse returns what the jobs of a scope count for.
func (s *State) InUse(scope Scope) Use { return lookup(&s.inUse, scope) }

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
func (b *Limit) Excess(used, wanted Use) *Excess {
	q := b.Quota
	for _, check := range [...]struct {
		set bool
		Excess
	}{
		{q.SubmittedJobs != nil, Excess{"unfinished jobs", int64(q.GetSubmittedJobs()), used.SubmittedJobs, wanted.SubmittedJobs}},
		{q.RunningJobs != nil, Excess{"running jobs", int64(q.GetRunningJobs()), used.RunningJobs, wanted.RunningJobs}},
		{q.Cpus != nil, Excess{"CPUs", int64(q.GetCpus()), used.CPUs, wanted.CPUs}},
		{q.MemoryMb != nil, Excess{"MiB of memory", int64(q.GetMemoryMb()), used.MemoryMB, wanted.MemoryMB}},
		{q.Gpus != nil, Excess{"GPUs", int64(q.GetGpus()), used.GPUs, wanted.GPUs}},
		{q.Nodes != nil, Excess{"nodes", int64(q.GetNodes()), used.Nodes, wanted.Nodes}},
	} {
		if check.set && check.Wanted > 0 && check.InUse+check.Wanted > check.Limit {
			return new(check.Excess)
		}
	}
	return nil
}

// Limits returns every limit on a user's jobs of one account and quality of service. Usually there
// are none.
func (s *State) Limits(owner *rpc.User, account, qos string) []Limit {
	b, user, scopes := s.catalog, owner.GetName(), s.limitedUserScopes(owner, account, qos)
	var bounds []Limit
	quota := func(scope Scope, q *rpc.Quota, ofQos bool, whose ...string) {
		if proto.Size(q) > 0 {
			bounds = append(bounds, Limit{Scope: scope, Quota: q, OfQos: ofQos, Whose: strings.Join(whose, " ")})
		}
	}
	eachJob := func(c *rpc.JobCap, ofQos bool, whose ...string) {
		if proto.Size(c) > 0 {
			q := &rpc.Quota{Cpus: c.Cpus, MemoryMb: c.MemoryMb, Gpus: c.Gpus, Nodes: c.Nodes}
			bounds = append(bounds, Limit{Quota: q, OfQos: ofQos, Whose: "each job of " + strings.Join(whose, " "), WallTime: Span(c.WallTime)})
		}
	}

	service := b.Qos(qos)
	eachJob(service.GetPerJob(), true, "QOS", qos)
	quota(scopes.underQos, service.GetPerUser(), true, "user", user, "under QOS", qos)
	quota(qosAccountScope(qos, account), service.GetPerAccount(), true, "account", accountName(account), "under QOS", qos)
	quota(qosScope(qos), service.GetGroup(), true, "QOS", qos)

	terms := b.Terms(user, account)
	eachJob(terms.PerJob, false, "user", user, "in account", accountName(account))
	for _, q := range []*rpc.Quota{terms.PerUser, b.Association(user, account).GetTerms().GetGroup()} {
		quota(scopes.inAccount, q, false, "user", user, "in account", accountName(account))
	}
	for name := range b.Lineage(account) {
		quota(accountScope(name), b.Account(name).GetTerms().GetGroup(), false, "account", name)
	}
	return bounds
}

func accountName(account string) string {
	if account == "" {
		return "(none)"
	}
	return account
}

func (s *State) withinLimits(job *Job, start *Start) bool {
	spec := SpecIn(job.Spec, start.Partition)
	for _, limit := range s.Limits(job.Owner, spec.Account, spec.Qos) {
		if limit.Excess(s.InUse(limit.Scope), UseOf(start.Allocations)) != nil {
			return false
		}
	}
	return true
}

func (s *State) checkRoomToSubmit(owner *rpc.User, spec *rpc.JobSpec) *rpc.Failure {
	return s.CheckRoom(owner, spec, int64(max(1, taskset.Count(spec.Array.GetTasks()))))
}

// CheckRoom says why a user may not have so many more unfinished jobs of a specification, or returns nil.
func (s *State) CheckRoom(owner *rpc.User, spec *rpc.JobSpec, jobs int64) *rpc.Failure {
	queued := s.InUse(s.limitedUserScopes(owner, spec.Account, spec.Qos).all).SubmittedJobs
	if queued+jobs > limits.JobsPerUser {
		excess := Excess{"unfinished jobs", limits.JobsPerUser, queued, jobs}
		return rpc.Problem_PROBLEM_OVER_LIMIT.Refuse("", "%s", excess.Describe("any one user"))
	}
	return s.checkRoom(owner, spec, nil, jobs)
}

// checkRoom refuses more unfinished jobs than a quota allows, but for scopes that count them already.
func (s *State) checkRoom(owner *rpc.User, spec *rpc.JobSpec, counted choice[Scope], jobs int64) *rpc.Failure {
	for _, settings := range possibleSettings(spec) {
		for _, limit := range s.Limits(owner, settings.Account, settings.Qos) {
			excess := limit.Excess(s.InUse(limit.Scope), Use{SubmittedJobs: jobs})
			if excess != nil && !counted[limit.Scope] {
				return rpc.Problem_PROBLEM_OVER_LIMIT.Refuse("", "%s", excess.Describe(limit.Whose))
			}
		}
	}
	return nil
}

// Describe says what the limit is, on whom, and how far it is used.
func (e *Excess) Describe(whose string) string {
	return fmt.Sprintf("the limit on %s for %s is %d, with %d in use, and the job needs %d", e.What, whose, e.Limit, e.InUse, e.Wanted)
}

// use returns what the job, which may be nil, counts for. It keeps all of its resources until the
// last of its nodes is clean.
func (j *Job) use() Use {
	switch {
	case j.GetRun() != nil:
		return UseOf(j.LastAttempt().Allocations).Plus(Use{SubmittedJobs: 1})
	case j.GetState() == pending:
		return Use{SubmittedJobs: int64(j.TaskCount())}
	default:
		return Use{}
	}
}

func (s *State) recountUse(old, job *Job) {
	switch {
	case old.GetRun() != nil && job.GetRun() != nil: // neither its resources nor its scopes can change
	case old != nil && job != nil && old.Spec == job.Spec && !variesByPartition(job.Spec):
		s.count(job, job.use().add(old.use(), -1))
	default:
		s.count(old, Use{}.add(old.use(), -1))
		s.count(job, job.use())
	}
}

func (s *State) count(job *Job, change Use) {
	if change == (Use{}) {
		return
	}
	for _, scope := range s.catalog.Scopes(job) {
		s.addUse(scope, change)
	}
}

func (s *State) addUse(scope Scope, change Use) {
	if sum := s.InUse(scope).Plus(change); sum != (Use{}) {
		s.inUse.Set(scope, sum)
	} else {
		s.inUse.Delete(scope)
	}
}
