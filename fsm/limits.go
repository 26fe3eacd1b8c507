package fsm

import (
	"slices"

	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// Package accounts says which limits there are. This file counts jobs against them, and checks them for Apply.

// InUse returns what the jobs of a scope count for.
func (t *jobTable) InUse(scope accounts.Scope) accounts.Use { return t.counters.Get(scope) }

// Limits returns every limit on a user's jobs of one account and quality of service. Usually there are none.
func (s *State) Limits(owner *rpc.User, account, qos string) []accounts.Limit {
	subject := accounts.Subject{Owner: owner, Account: account, QOS: qos}
	return s.catalog.Limits(subject, s.userScopes(subject))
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
func (t *accountTable) Scopes(job *Job) []accounts.Scope {
	if job.Run != nil || !job.Shape.variesByPartition() {
		return t.catalog.Scopes(job.Shape.subject(job.Owner))
	}
	var subjects []accounts.Subject
	for _, settings := range job.Shape.possibleSettings() {
		subjects = append(subjects, settings.subject(job.Owner))
	}
	return t.catalog.ScopesOfAny(subjects)
}

// withinLimits reports whether a start would exceed none of its job's limits.
func (s *State) withinLimits(job *Job, start *Start) bool {
	settings := job.Shape.In(start.Partition)
	for _, limit := range s.Limits(job.Owner, settings.Account, settings.QOS) {
		if limit.Excess(s.InUse(limit.Scope), accounts.UseOf(start.Allocations)) != nil {
			return false
		}
	}
	return true
}

// CheckRoom says why a user may not have so many more unfinished jobs of a shape, or returns nil.
func (s *State) CheckRoom(owner *rpc.User, shape *Shape, jobs int64) *rpc.Failure {
	queued := s.InUse(s.userScopes(shape.subject(owner)).All).SubmittedJobs
	if queued+jobs > limits.JobsPerUser {
		excess := accounts.Excess{What: "unfinished jobs", Limit: limits.JobsPerUser, InUse: queued, Wanted: jobs}
		return rpc.Problem_PROBLEM_OVER_LIMIT.Refuse("", "%s", excess.Describe("any one user"))
	}
	return s.checkQuotas(owner, shape, nil, jobs)
}

// checkQuotas refuses more unfinished jobs than a quota allows. It skips the scopes that count those jobs already.
func (s *State) checkQuotas(owner *rpc.User, shape *Shape, counted []accounts.Scope, jobs int64) *rpc.Failure {
	for _, settings := range shape.possibleSettings() {
		for _, limit := range s.Limits(owner, settings.Account, settings.QOS) {
			excess := limit.Excess(s.InUse(limit.Scope), accounts.Use{SubmittedJobs: jobs})
			if excess != nil && !slices.Contains(counted, limit.Scope) {
				return rpc.Problem_PROBLEM_OVER_LIMIT.Refuse("", "%s", excess.Describe(limit.Whose))
			}
		}
	}
	return nil
}

// use returns what the job, which may be nil, counts for. It keeps all of its resources until the
// last of its nodes is clean.
func (j *Job) use() accounts.Use {
	switch {
	case j.GetRun() != nil:
		return accounts.UseOf(j.LastAttempt().Allocations).Plus(accounts.Use{SubmittedJobs: 1})
	case j.GetState() == pending:
		return accounts.Use{SubmittedJobs: int64(j.TaskCount())}
	default:
		return accounts.Use{}
	}
}

// recountUse keeps the counters in step with a change of a job.
func (s *State) recountUse(old, job *Job) {
	count := func(job *Job, change accounts.Use) {
		if change.IsZero() {
			return
		}
		for _, scope := range s.Scopes(job) {
			s.counters.Add(scope, change)
		}
	}
	switch {
	case old.GetRun() != nil && job.GetRun() != nil: // Neither its resources nor its scopes can change.
	case old != nil && job != nil && old.Shape == job.Shape && !job.Shape.variesByPartition():
		count(job, job.use().Minus(old.use()))
	default:
		count(old, accounts.Use{}.Minus(old.use()))
		count(job, job.use())
	}
}
