package fsm

import "github.com/quorate/quorate/rpc"

const heldByCoordinator = rpc.JobReason_JOB_REASON_JOB_HELD_COORDINATOR

// ChargedAccount returns the account that a job runs or ran in, or else the one that it waits in.
func (j *Job) ChargedAccount() string {
	if attempt := j.CurrentAttempt(); attempt != nil && attempt.Account != nil {
		return *attempt.Account
	}
	return j.Shape.Account
}

// MayControl reports whether an actor may cancel, hold, requeue or signal a job.
func (s *State) MayControl(actor *Actor, job *Job) bool {
	return actor.Admin || actor.Uid == job.Owner.Uid || s.coordinates(actor, job)
}

func (s *State) coordinates(actor *Actor, job *Job) bool {
	return s.catalog.HighestOf(actor.CoordinatedAccounts, job.ChargedAccount()) != ""
}

// hidden reports whether the actor is to take a job for one that does not exist.
func (t *txn) hidden(job *Job) bool { return t.actor.OthersHidden && !t.MayControl(t.actor, job) }

// actorKnows reports whether a reference names a job that is not hidden. Of an array it looks only at the first record.
func (t *txn) actorKnows(ref *rpc.JobRef) bool {
	for match := range t.resolve(ref) {
		return !t.hidden(match.Job)
	}
	return false
}

// mayLift reports whether an actor who may control a job may also lift its hold.
func (t *txn) mayLift(job *Job) bool {
	return t.actor.Admin || job.Hold == notHeld || job.Hold == heldByUser || job.Hold == heldByCoordinator && t.coordinates(t.actor, job)
}

// picksOthers reports whether a filter that names neither jobs nor users reaches beyond the actor's own jobs. A
// coordinator's does so only if it names accounts, so that to cancel by name or state hits nobody else's.
func picksOthers(actor *Actor, filter *rpc.JobFilter) bool {
	return actor.Admin || len(actor.CoordinatedAccounts) > 0 && len(filter.Accounts) > 0
}
