package fsm

import (
	"math"

	"github.com/quorate/quorate/rpc/taskset"
)

// When a job starts or ends, the open conditions that name it are reviewed. They lie side by side in the index, so
// that is a walk over a few spans of it for each user. A span that does not fit in the command's step goes to the backlog of
// the user who waits, so that nobody's conditions hold up the owner of their target.

// waiterSpan is a WaiterSpan in memory.
type waiterSpan struct {
	source   uint64
	news     News
	from     waiter
	lastTask int64
}

func spanOf(r *WaiterSpan) waiterSpan {
	return waiterSpan{r.GetSource(), r.GetNews(), waiter{r.GetTarget(), r.GetOwner(), r.GetTask(), r.GetJob(), int(r.GetPosition())}, r.GetLastTask()}
}

func (s waiterSpan) record() *WaiterSpan {
	return &WaiterSpan{
		Source: s.source, News: s.news, Target: s.from.target, Owner: s.from.owner,
		Task: s.from.task, Job: s.from.job, Position: uint32(s.from.position), LastTask: s.lastTask,
	}
}

// wakeWaiters passes on the starts and ends of this command, and the ends that those cause in turn.
func (t *txn) wakeWaiters() {
	t.withoutActor(func() {
		for len(t.moved) > 0 {
			job := t.moved[0]
			t.moved = t.moved[1:]
			news := News_NEWS_START
			if job.State.Finished() {
				news = News_NEWS_END
			}
			if job.Id != job.ArrayId {
				t.wake(job, news, job.Id, wholeTarget, math.MaxUint32)
			}
			if job.ArrayId != 0 {
				t.wakeArrayWaiters(job, news)
			}
			if job.State.Finished() {
				t.wakeSingletons(job)
			}
		}
	})
	t.unfinished = nil
}

func (t *txn) wakeArrayWaiters(job *Job, news News) {
	id := job.ArrayId
	if job.State.Finished() {
		t.wake(job, News_NEWS_TASKS, id, severalTasks, severalTasks)
	}
	t.wake(job, news, id, int64(job.Tasks[0].First), int64(job.Tasks[len(job.Tasks)-1].Last))

	switch array := t.Array(id); {
	case array.Finished():
		t.wake(job, News_NEWS_END, id, wholeTarget, math.MaxUint32)
	case array.Pending == 0:
		t.wake(job, News_NEWS_START, id, wholeTarget, wholeTarget)
	}
}

// wake tells of a job the conditions on a target whose task is within the bounds.
func (t *txn) wake(source *Job, news News, target uint64, firstTask, lastTask int64) {
	span := waiterSpan{source: source.Id, news: news, from: waiter{target: target, task: firstTask}, lastTask: lastTask}
	if t.AtVersion1() {
		t.tellAllV1(span)
		return
	}
	// While an earlier span waits, a split may move a condition from that one to this. So this one must come later.
	behind := t.untoldSpans.Get(source.Id) > 0
	for _, owner := range t.ownersWaitingOn(target, news) {
		item := &deferred{uid: owner, span: span}
		item.span.from.owner = owner
		if !behind && t.tell(&item.span) {
			continue
		}
		if t.unfinished.GetAdmin() || len(t.unfinished.GetCoordinatedAccounts()) > 0 { // Their command may yet pick any user's jobs.
			item.uid = t.unfinished.Uid
		}
		t.deferWork(item)
	}
}

// tell reviews the conditions of a span until the step is over, and reports whether none is left.
func (t *txn) tell(span *waiterSpan) (done bool) {
	const batch = 64
	for {
		waiters := t.waitersIn(*span, batch)
		for _, w := range waiters {
			span.from = w
			if t.spent() {
				return false
			}
			t.tellOne(span, w)
		}
		if len(waiters) < batch {
			t.work++
			return true
		}
		span.from.position++
	}
}

func (t *txn) tellOne(span *waiterSpan, w waiter) {
	t.work++
	if span.news != News_NEWS_TASKS {
		t.review(w.job, w.position)
	} else if source := t.Job(span.source); source.State.Finished() { // It may have been requeued since.
		t.follow(w.job, w.position, finishedTasks{source.Tasks, source.State})
	}
}

// follow decides an aftercorr condition for those of a job's tasks whose counterparts have finished.
func (t *txn) follow(id uint64, position int, finished finishedTasks) {
	job := t.Job(id)
	if !job.waitsFor(position) {
		return
	}
	t.work += taskset.Effort(job.Tasks, finished.tasks) / rangesAWork
	if tasks := taskset.Intersect(job.Tasks, finished.tasks); len(tasks) > 0 {
		counterparts := progress{started: true, ended: true, completed: finished.state == completed}
		part := t.split(job, tasks).ownStates()
		t.decide(part, position, counterparts.decides(corresponding), 0)
		t.save(part)
		t.review(id, position) // The tasks that are left may have no counterparts.
	}
}
