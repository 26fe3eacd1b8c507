package fsm

import (
	"cmp"
	"math"

	"github.com/quorate/quorate/fsm/table"
)

// waiterIndex finds the open conditions by what they wait for, so that the start or the end of a job costs only as much
// as the conditions that it may decide.
type waiterIndex struct {
	waiters      table.Set[waiter]
	startWaiters table.Set[waiter] // those of the kind "after", once more
}

// waiter is one open condition of one job.
type waiter struct {
	target   uint64 // a job's id, or for a singleton the singletonTarget of its name
	owner    uint32 // the job's, so that each user's conditions can be told in that user's turn
	task     int64  // an index of the target, wholeTarget, severalTasks for aftercorr on many, or a singleton's own submission
	job      uint64
	position int
}

const wholeTarget = severalTasks - 1

func (a waiter) Compare(b waiter) int {
	if a.target != b.target || a.owner != b.owner {
		return cmp.Or(cmp.Compare(a.target, b.target), cmp.Compare(a.owner, b.owner))
	}
	return a.compareWithinTarget(b)
}

func (a waiter) compareWithinTarget(b waiter) int {
	return cmp.Or(cmp.Compare(a.task, b.task), cmp.Compare(a.job, b.job), cmp.Compare(a.position, b.position))
}

// singletonTarget stands for the job's name, and is above every id.
func (j *Job) singletonTarget() uint64 { return 1<<63 | uint64(nameHash(j.Name)) }

func (j *Job) waiter(position int) waiter {
	condition := j.conditions()[position]
	w := waiter{target: condition.JobId, owner: j.Owner.Uid, task: wholeTarget, job: j.Id, position: position}
	switch {
	case condition.Kind == singleton:
		w.target, w.task = j.singletonTarget(), int64(j.rootID())
	case condition.Task != nil:
		w.task = int64(*condition.Task)
	case condition.Kind == corresponding && j.ArrayId != 0:
		w.task = j.onlyTask()
	}
	return w
}

func (x *waiterIndex) reindexWaiters(old, job *Job) {
	was, is := old.waits(), job.waits()
	if !was && !is {
		return
	}
	sameKeys := was && is && old.dependencies == job.dependencies && old.onlyTask() == job.onlyTask() && old.Name == job.Name
	if was {
		for position, state := range old.DependencyStates {
			if state == byte(unmet) && (!sameKeys || job.DependencyStates[position] != state) {
				x.indexWaiter(old, position, (*table.Set[waiter]).Delete)
			}
		}
	}
	if is {
		for position, state := range job.DependencyStates {
			if state == byte(unmet) && (!sameKeys || old.DependencyStates[position] != state) {
				x.indexWaiter(job, position, (*table.Set[waiter]).Add)
			}
		}
	}
}

func (x *waiterIndex) indexWaiter(job *Job, position int, change func(*table.Set[waiter], waiter)) {
	w := job.waiter(position)
	change(&x.waiters, w)
	if job.conditions()[position].Kind == after {
		change(&x.startWaiters, w)
	}
}

// hearing returns the index of those that a kind of news may decide.
func (x *waiterIndex) hearing(news News) *table.Set[waiter] {
	if news == News_NEWS_START {
		return &x.startWaiters
	}
	return &x.waiters
}

// ownersWaitingOn returns the users who have a condition on a target that a kind of news may decide.
func (x *waiterIndex) ownersWaitingOn(target uint64, news News) (owners []uint32) {
	next, found := x.hearing(news).Ceiling(waiter{target: target, task: math.MinInt64})
	for found && next.target == target {
		owners = append(owners, next.owner)
		next, found = x.hearing(news).Ceiling(waiter{target: target, owner: next.owner, task: math.MaxInt64})
	}
	return owners
}

// waitersIn returns the first waiters of a span.
func (x *waiterIndex) waitersIn(span waiterSpan, most int) (found []waiter) {
	for w := range x.hearing(span.news).From(span.from) {
		if w.target != span.from.target || w.owner != span.from.owner || w.task > span.lastTask || len(found) == most {
			break
		}
		found = append(found, w)
	}
	return found
}
