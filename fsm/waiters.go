package fsm

import (
	"cmp"
	"math"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc/taskset"
)

// waiterIndex finds the open conditions by what they wait for, so that the end of a job costs only as much
// as the conditions that name it.
type waiterIndex struct {
	waiters table.Set[waiter]
}

// waiter is one open condition of one job.
type waiter struct {
	target   uint64
	task     int64 // an index of the target, or wholeTarget, or severalTasks for aftercorr on many
	job      uint64
	position int
}

const wholeTarget = severalTasks - 1

func (a waiter) Compare(b waiter) int {
	return cmp.Or(cmp.Compare(a.target, b.target), cmp.Compare(a.task, b.task),
		cmp.Compare(a.job, b.job), cmp.Compare(a.position, b.position))
}

func (j *Job) waiter(position int) waiter {
	condition := j.conditions()[position]
	w := waiter{target: condition.JobId, task: wholeTarget, job: j.Id, position: position}
	if condition.Task != nil {
		w.task = int64(*condition.Task)
	} else if condition.Kind == corresponding && j.ArrayId != 0 {
		w.task = j.onlyTask()
	}
	return w
}

func (x *waiterIndex) reindexWaiters(old, job *Job) {
	was, is := old.waits(), job.waits()
	if !was && !is {
		return
	}
	sameKeys := was && is && old.dependencies == job.dependencies && old.onlyTask() == job.onlyTask()
	if was {
		for position, state := range old.DependencyStates {
			if state == byte(unmet) && (!sameKeys || job.DependencyStates[position] != state) {
				x.waiters.Delete(old.waiter(position))
			}
		}
	}
	if is {
		for position, state := range job.DependencyStates {
			if state == byte(unmet) && (!sameKeys || old.DependencyStates[position] != state) {
				x.waiters.Add(job.waiter(position))
			}
		}
	}
}

// waitersOn returns the waiters on a target whose task is within the bounds.
func (x *waiterIndex) waitersOn(target uint64, first, last int64) []waiter {
	var found []waiter
	for w := range x.waiters.From(waiter{target: target, task: first}) {
		if w.target != target || w.task > last {
			break
		}
		found = append(found, w)
	}
	return found
}

// wakeWaiters passes on the starts and ends of this command, and the ends that those cause in turn.
func (t *txn) wakeWaiters() {
	t.withoutActor(func() {
		for len(t.moved) > 0 {
			job := t.moved[0]
			t.moved = t.moved[1:]
			if job.Id != job.ArrayId {
				t.reviewAll(t.waitersOn(job.Id, wholeTarget, math.MaxUint32))
			}
			if job.ArrayId != 0 {
				t.wakeArrayWaiters(job)
			}
			if job.State.Finished() {
				t.wakeSingletons(job)
			}
		}
	})
}

func (t *txn) wakeArrayWaiters(job *Job) {
	id := job.ArrayId
	if job.State.Finished() {
		for _, w := range t.waitersOn(id, severalTasks, severalTasks) {
			t.follow(w.job, w.position, finishedTasks{job.Tasks, job.State})
		}
	}
	t.reviewAll(t.waitersOn(id, int64(job.Tasks[0].First), int64(job.Tasks[len(job.Tasks)-1].Last)))

	switch array := t.Array(id); {
	case array.Finished():
		t.reviewAll(t.waitersOn(id, wholeTarget, math.MaxUint32))
	case array.Pending == 0:
		t.reviewAll(t.waitersOn(id, wholeTarget, wholeTarget))
	}
}

func (t *txn) reviewAll(waiters []waiter) {
	for _, w := range waiters {
		t.review(w.job, w.position)
	}
}

// follow decides an aftercorr condition for those of a job's tasks whose counterparts have finished.
func (t *txn) follow(id uint64, position int, finished finishedTasks) {
	job := t.Job(id)
	if !job.waitsFor(position) {
		return
	}
	if tasks := taskset.Intersect(job.Tasks, finished.tasks); len(tasks) > 0 {
		counterparts := progress{started: true, ended: true, completed: finished.state == completed}
		t.decide(t.split(job, tasks), position, counterparts.decides(corresponding))
		t.review(id, position) // The tasks that are left may have no counterparts.
	}
}
