package fsm

import (
	"cmp"
	"slices"
	"time"

	"github.com/quorate/quorate/rpc"
)

const (
	// tickBudget bounds the work of one Tick, so that it never holds up the log for long.
	tickBudget = 10_000
	// Finished jobs and answers are forgotten this much late, so that one Tick does for many.
	purgeSlack, answerSlack = int64(time.Second), int64(time.Minute)
)

// timer is a time, and the job or the name that it concerns.
type timer struct {
	at   int64
	job  uint64
	name string
}

func (a timer) compare(b timer) int {
	if a.at != b.at {
		return cmp.Compare(a.at, b.at)
	}
	return cmp.Or(cmp.Compare(a.job, b.job), cmp.Compare(a.name, b.name))
}

// jobTimer is due when a waiting job's begin time comes, or its deadline can no longer be met.
func jobTimer(job *Job) (timer, bool) {
	if job.GetState() != pending {
		return timer{}, false
	}
	at := min(cmp.Or(job.NotBefore, Never), job.tooLateAt())
	return timer{at: at, job: job.Id}, at != Never
}

// tooLateAt returns the first time at which the job could not finish by its deadline.
func (j *Job) tooLateAt() int64 {
	resources := j.Spec.Resources
	if resources.GetDeadline() == nil {
		return Never
	}
	shortest := Span(resources.TimeLimit)
	for _, settings := range j.Spec.RuleOutcome.GetByPartition() {
		shortest = min(shortest, Span(settings.TimeLimit))
	}
	return Nanos(resources.Deadline) - cmp.Or(Span(resources.MinTime), shortest) + 1
}

func nodeTimer(node *Node) (timer, bool) {
	at := min(cmp.Or(node.GetBackoffUntil(), Never), cmp.Or(node.GetRebootDeadline(), Never))
	return timer{at: at, name: node.GetName()}, at != Never
}

func finishedAt(job *Job) (timer, bool) {
	return timer{at: job.GetEndTime(), job: job.GetId()}, job.GetState().Finished()
}

// NextTick returns when a Tick will next have something to do, or Never.
func (s *State) NextTick() int64 {
	next := int64(Never)
	if first, ok := s.timers.first(); ok {
		next = first.at
	}
	if first, ok := s.finished.first(); ok && s.archived(first) {
		next = min(next, first.at+Span(s.Config().MinJobAge)+purgeSlack)
	}
	if first, ok := s.answerAges.first(); ok {
		next = min(next, first.at+answerLife+answerSlack)
	}
	if first, ok := s.chargeAges.first(); ok {
		next = min(next, first.at)
	}
	for reservation := range s.Reservations() {
		next = min(next, Nanos(reservation.EndTime))
	}
	return next
}

func (t *txn) tick() {
	for range tickBudget {
		first, ok := t.finished.first()
		if !ok || first.at > t.now-Span(t.Config().MinJobAge) || !t.archived(first) {
			break
		}
		t.purge(t.Job(first.job))
	}
	eachDue(&t.answerAges, t.now-answerLife, t.forgetAnswer)
	t.dropAbandonedPieces()
	eachDue(&t.chargeAges, t.now, t.forgetCharge)
	eachDue(&t.timers, t.now, t.fire)
	for _, reservation := range slices.Collect(t.Reservations()) {
		if Nanos(reservation.EndTime) <= t.now {
			t.reservations.Delete(reservation.Name)
		}
	}
}

// eachDue calls a function, which must remove it, on each timer up to a time.
func eachDue(timers *index[timer], until int64, handle func(timer)) {
	for range tickBudget {
		first, ok := timers.first()
		if !ok || first.at > until {
			return
		}
		handle(first)
	}
}

func (t *txn) fire(due timer) {
	if due.job == 0 {
		node := t.editNode(due.name)
		if node.BackoffUntil <= t.now {
			node.BackoffUntil = 0
		}
		if node.RebootDeadline != 0 && node.RebootDeadline <= t.now {
			t.endReboot(node, "reboot timed out")
		}
		t.saveNode(node)
		return
	}
	job := edit(t.Job(due.job))
	if job.tooLateAt() <= t.now {
		t.finish(job, tooLate, rpc.JobReason_JOB_REASON_DEAD_LINE, "it can no longer finish by its deadline")
	} else {
		t.record(job, rpc.JobEventKind_JOB_EVENT_KIND_WAIT_OVER, "its begin time has come")
	}
	t.save(job)
}
