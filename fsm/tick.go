package fsm

import (
	"cmp"
	"time"

	"github.com/quorate/quorate/rpc"
)

// Apply reads no clock, so whatever happens with the passing of time needs a command. The leader proposes a Tick
// at NextTick.

const (
	// tickBudget bounds the items of each kind in one Tick. Those that touch jobs also end with a step (work.go).
	tickBudget = 10_000
	// Finished jobs and answers are forgotten this much late, so that one Tick serves for many.
	purgeSlack, answerSlack = int64(time.Second), int64(time.Minute)
)

// jobTimer is due when a waiting job's begin time comes, or its deadline can no longer be met, and when a job lets go
// of the nodes that it keeps.
func jobTimer(job *Job) (jobAt, bool) {
	at := cmp.Or(job.KeepsUntil(), Never)
	if job.State == pending {
		at = min(at, cmp.Or(job.NotBefore, Never), job.tooLateAt())
	}
	return jobAt{at, job.Id}, at != Never
}

// tooLateAt returns the first time at which the job could not finish by its deadline.
func (j *Job) tooLateAt() int64 {
	resources := j.Shape.Resources
	if resources.GetDeadline() == nil {
		return Never
	}
	shortest := Span(resources.TimeLimit)
	for _, settings := range j.Shape.possibleSettings() {
		shortest = min(shortest, Span(settings.Resources.TimeLimit))
	}
	return Nanos(resources.Deadline) - cmp.Or(Span(resources.MinTime), shortest) + 1
}

func nodeTimer(node *Node) (nodeAt, bool) {
	at := min(cmp.Or(node.BackoffUntil, Never), cmp.Or(node.RebootDeadline, Never), powerDeadline(node))
	return nodeAt{at, node.Name}, at != Never
}

// purgeEntry places a job, which may be nil, among those that will leave the state.
func (t *backlogTable) purgeEntry(job *Job) (jobAt, bool) {
	if !job.GetState().Finished() || t.untoldSpans.Get(job.Id) > 0 {
		return jobAt{}, false
	}
	return jobAt{job.EndTime, job.Id}, true
}

// NextTick returns when a Tick will next have something to do, or Never.
func (s *State) NextTick() int64 {
	if s.HasBacklog() {
		return 0
	}
	next := min(cmp.Or(s.header.UsageResetDue, Never), s.nextPeriodPurge(), s.nextImportPurge())
	if first, ok := s.jobTimers.First(); ok {
		next = min(next, first.at)
	}
	if first, ok := s.nodeTimers.First(); ok {
		next = min(next, first.at)
	}
	if first, ok := s.finished.First(); ok && s.archived(first.job) {
		next = min(next, first.at+Span(s.Config().MinJobAge)+purgeSlack)
	}
	if first, ok := s.answerTimes.First(); ok {
		next = min(next, first.time+answerLife+answerSlack)
	}
	if at, ok := s.charges.NextExpiry(); ok {
		next = min(next, at)
	}
	for reservation := range s.Reservations() {
		next = min(next, Nanos(reservation.EndTime))
	}
	return next
}

func (t *txn) tick() {
	t.purgeOldJobs()
	t.purgeOldPeriods()
	t.purgeImports()
	t.forgetAnswers(t.now - answerLife)
	t.dropAbandonedPieces(t.now)
	t.resetUsageIfDue()
	t.charges.Expire(t.now, tickBudget)
	t.fireTimers()
	t.dropEndedReservations(t.now)
	t.wakeWaiters()
	t.workOffBacklog()
}

// fireTimers fires the timers of nodes and jobs that are due, in order of time. At the same time, a node's goes first.
func (t *txn) fireTimers() {
	t.work = 0
	for range tickBudget {
		node, hasNode := t.nodeTimers.First()
		job, hasJob := t.jobTimers.First()
		switch {
		case hasNode && node.at <= t.now && (!hasJob || node.at <= job.at):
			t.fireNodeTimer(t.editNode(node.name))
		case hasJob && job.at <= t.now && !t.spent():
			t.fireJobTimer(t.Job(job.job).edit())
		default:
			return
		}
	}
}

func (t *txn) fireNodeTimer(node *Node) {
	if node.BackoffUntil <= t.now {
		node.move(endBackoff, func() { node.BackoffUntil = 0 })
	}
	if node.RebootDeadline != 0 && node.RebootDeadline <= t.now {
		node.move(abandonReboot, func() { node.setDownAfterReboot("reboot timed out", t.now) })
	}
	if powerDeadline(node) <= t.now {
		node.finishPowerDown(t.now)
	}
	t.saveNode(node)
}

func (t *txn) fireJobTimer(job *Job) {
	switch {
	case job.State == pending && job.tooLateAt() <= t.now:
		t.finish(job, tooLate, rpc.JobReason_JOB_REASON_DEAD_LINE, "it can no longer finish by its deadline")
	case job.KeepsUntil() != 0:
		t.letGo(job)
	default:
		t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_WAIT_OVER, "its begin time has come")
	}
	t.save(job)
}
