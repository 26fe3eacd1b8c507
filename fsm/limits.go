package fsm

import (
	"cmp"
	"iter"
	"slices"

	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// Package accounts says which limits there are. This file counts jobs against them, and checks them for Apply.

// InUse returns what the jobs of a scope count for.
func (t *jobTable) InUse(scope accounts.Scope) accounts.Use { return t.counters.Get(scope) }

// Limits returns every limit on a user's jobs of one account and quality of service in a partition. Usually there are
// none. Those that are allocations hold only as [State.LimitsAt] completes them.
func (s *State) Limits(owner *rpc.User, account, qos, partition string) []accounts.Limit {
	return s.limitsOn(s.catalog.Subject(owner, account, qos, partition, s.partitionConfig(partition).GetQos()))
}

func (s *State) limitsOn(subject accounts.Subject) []accounts.Limit {
	return s.catalog.Limits(subject, s.userScopes(subject))
}

// subjectIn returns the subject of a job of these settings in a partition.
func (s *State) subjectIn(owner *rpc.User, settings *Settings, partition string) accounts.Subject {
	return s.catalog.Subject(owner, settings.Account, settings.QOS, partition, s.partitionConfig(partition).GetQos())
}

// subjects returns each subject as which a waiting job may start.
func (s *State) subjects(owner *rpc.User, shape *Shape) []accounts.Subject {
	if len(shape.Partitions) == 0 {
		return []accounts.Subject{s.subjectIn(owner, &shape.Settings, "")}
	}
	subjects := make([]accounts.Subject, len(shape.Partitions))
	for i, partition := range shape.Partitions {
		subjects[i] = s.subjectIn(owner, shape.In(partition), partition)
	}
	return slices.Compact(subjects)
}

// userScopes returns the scopes by which a user's quotas are checked.
func (s *State) userScopes(subject accounts.Subject) accounts.UserScopes {
	if s.AtVersion1() {
		return subject.UserScopesV1()
	}
	return subject.UserScopes()
}

// Scopes returns the scopes that a job counts in. While it waits, it counts under every account and
// quality of service with which it may start.
func (s *State) Scopes(job *Job) []accounts.Scope {
	if job.Run == nil {
		return s.catalog.ScopesOfAny(s.subjects(job.Owner, job.Shape))
	}
	attempt := job.LastAttempt()
	scopes := slices.Clip(s.catalog.Scopes(s.subjectIn(job.Owner, &job.Shape.Settings, attempt.Partition)))
	for _, id := range attempt.ChargeTerms.GetGrants() {
		scopes = append(scopes, accounts.GrantScope(id))
	}
	return scopes
}

// RequestOf returns what a start of a job of these resources and this quality of service adds to its scopes.
func (s *State) RequestOf(start *Start, resources *rpc.Resources, qos string) accounts.Request {
	gpuTypes := func(node string) []string {
		if machine := s.Layout().Machine(node); machine != nil {
			return machine.Hardware.GpuTypes
		}
		return nil
	}
	r := accounts.RequestFor(start.Allocations, resources.GetLicenses(), gpuTypes)
	r.Held.Billing, r.TimeLimit, r.Factor = int64(start.Billing), start.TimeLimit, s.catalog.Factor(qos)
	return r
}

// withinLimits reports whether a start would exceed none of its job's limits.
func (s *State) withinLimits(job *Job, start *Start, now int64) bool {
	settings := job.Shape.In(start.Partition)
	limits := s.LimitsAt(s.limitsOn(s.subjectIn(job.Owner, settings, start.Partition)), now)
	if len(limits) == 0 {
		return true
	}
	request := s.RequestOf(start, settings.Resources, settings.QOS)
	return !slices.ContainsFunc(limits, func(l accounts.Limit) bool { return l.Excess(s.InUse(l.Scope), &request) != nil })
}

// CheckRoom says why a user may not have so many more unfinished jobs of a shape, or returns nil.
func (s *State) CheckRoom(owner *rpc.User, shape *Shape, jobs int64) *rpc.Failure {
	queued := s.InUse(s.userScopes(accounts.Subject{Owner: owner}).All).SubmittedJobs
	if queued+jobs > limits.JobsPerUser {
		excess := accounts.Excess{Bound: accounts.Bound{Measure: accounts.SubmittedJobs, Value: limits.JobsPerUser}, InUse: queued, Wanted: jobs}
		return rpc.Problem_PROBLEM_OVER_LIMIT.Refuse("", "%s", (&accounts.Limit{Whose: "any one user"}).Describe(&excess))
	}
	return s.checkQuotas(owner, shape, nil, jobs)
}

// checkQuotas refuses more unfinished jobs than a quota allows. It skips the scopes that count those jobs already.
func (s *State) checkQuotas(owner *rpc.User, shape *Shape, counted []accounts.Scope, jobs int64) *rpc.Failure {
	for _, subject := range s.subjects(owner, shape) {
		for _, limit := range s.limitsOn(subject) {
			excess := limit.Excess(s.InUse(limit.Scope), &accounts.Request{SubmittedJobs: jobs})
			if excess != nil && !slices.Contains(counted, limit.Scope) {
				return rpc.Problem_PROBLEM_OVER_LIMIT.Refuse("", "%s", limit.Describe(excess))
			}
		}
	}
	return nil
}

// Use returns what the job, which may be nil, counts for. It keeps all of its resources until the
// last of its nodes is clean.
func (j *Job) Use() accounts.Use {
	switch {
	case j.GetRun() != nil:
		attempt := j.LastAttempt()
		limit := Span(attempt.TimeLimit)
		if limit > 0 {
			limit = max(limit, j.Run.LoweredAfter)
		}
		use := accounts.UseOf(attempt, j.Shape.Resources.GetLicenses(), limit, int(j.Run.CompletedResizes))
		if j.Run.Stop != nil {
			return use.Stopping()
		}
		return use
	case j.GetState() == pending:
		return accounts.Use{SubmittedJobs: int64(j.TaskCount())}
	default:
		return accounts.Use{}
	}
}

// noteLowering keeps what an edited job has run set aside, whatever time limit its attempt is about to get. Its owner
// could otherwise start other jobs on that, before it is charged.
func (t *txn) noteLowering(job *Job, attempt *rpc.Attempt) {
	if !t.AtVersion1() {
		ran := min(t.now-Nanos(attempt.StartTime), max(cmp.Or(Span(attempt.TimeLimit), Never), job.Run.LoweredAfter))
		job.editRun().LoweredAfter = max(0, ran)
	}
}

// recountUse keeps the counters in step with a change of a job.
func (s *State) recountUse(old, job *Job) {
	if old.GetRun() != nil && job.GetRun() != nil {
		// Its scopes cannot change, and its resources only in a resize.
		if was, is := old.LastAttempt(), job.LastAttempt(); was.TimeLimit == is.TimeLimit && was.StartTime == is.StartTime &&
			(old.Run.Stop == nil) == (job.Run.Stop == nil) &&
			len(was.Resizes) == len(is.Resizes) && old.Run.CompletedResizes == job.Run.CompletedResizes {
			return
		}
	}
	before, after := old.Use(), job.Use()
	var oldScopes, scopes []accounts.Scope
	if !before.IsZero() {
		oldScopes = s.Scopes(old)
	}
	if !after.IsZero() {
		scopes = s.Scopes(job)
	}
	if slices.Equal(oldScopes, scopes) {
		s.counters.AddToEach(scopes, after.Minus(before))
	} else {
		s.counters.AddToEach(oldScopes, accounts.Use{}.Minus(before))
		s.counters.AddToEach(scopes, after)
	}
}

// countJobs adds some jobs to the counters, or takes them off, around a change that puts them in other scopes. Waiting jobs
// that share their owner and shape are counted together.
func (s *State) countJobs(jobs iter.Seq[*Job], operation func(sum, use accounts.Use) accounts.Use) {
	type kind struct {
		owner *rpc.User
		shape *Shape
	}
	count := func(job *Job, use accounts.Use) { s.counters.AddToEach(s.Scopes(job), operation(accounts.Use{}, use)) }
	tasks := map[kind]int64{}
	var firsts []*Job
	for job := range jobs {
		if k := (kind{job.Owner, job.Shape}); job.Run != nil {
			count(job, job.Use())
		} else if job.State == pending {
			if tasks[k] == 0 {
				firsts = append(firsts, job)
			}
			tasks[k] += int64(job.TaskCount())
		}
	}
	for _, job := range firsts {
		count(job, accounts.Use{SubmittedJobs: tasks[kind{job.Owner, job.Shape}]})
	}
}

// samePartitionQos reports whether two documents give each partition the same quality of service.
func samePartitionQos(a, b *rpc.Config) bool {
	withQos := func(config *rpc.Config) []*rpc.PartitionConfig {
		return slices.DeleteFunc(slices.Clone(config.GetPartitions()), func(p *rpc.PartitionConfig) bool { return p.Qos == "" })
	}
	return slices.EqualFunc(withQos(a), withQos(b), func(p, q *rpc.PartitionConfig) bool { return p.Name == q.Name && p.Qos == q.Qos })
}
