package fsm

import (
	"cmp"
	"math"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/taskset"
)

// waiter finds an open condition by what it waits for, so that the end of a job costs only as much
// as the conditions that name it.
type waiter struct {
	target   uint64
	task     int64 // an index of the target, or wholeTarget, or severalTasks for aftercorr on many
	job      uint64
	position int
}

const wholeTarget = severalTasks - 1

func (a waiter) compare(b waiter) int {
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

func (s *State) reindexWaiters(old, job *Job) {
	was, is := old.waits(), job.waits()
	if !was && !is {
		return
	}
	sameKeys := was && is && old.Spec.Dependencies == job.Spec.Dependencies && old.onlyTask() == job.onlyTask()
	for position, state := range old.GetDependencyStates() {
		if was && state == byte(unmet) && (!sameKeys || job.DependencyStates[position] != state) {
			s.waiters.set(old.waiter(position), false)
		}
	}
	for position, state := range job.GetDependencyStates() {
		if is && state == byte(unmet) && (!sameKeys || old.DependencyStates[position] != state) {
			s.waiters.set(job.waiter(position), true)
		}
	}
}

// waitersOn returns the waiters on a target whose task is within the bounds.
func (s *State) waitersOn(target uint64, first, last int64) []waiter {
	var found []waiter
	for w := range s.waiters.from(waiter{target: target, task: first}) {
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
			t.follow(w.job, w.position, job)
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
func (t *txn) follow(id uint64, position int, finished *Job) {
	job := t.Job(id)
	if !job.waitsFor(position) {
		return
	}
	if tasks := taskset.Intersect(job.Tasks, finished.Tasks); len(tasks) > 0 {
		t.decide(t.split(job, tasks), position, progressOf(finished).decides(corresponding))
		t.review(id, position) // those that are left may have no counterparts
	}
}

// nameEntry orders a user's unfinished jobs of one name by submission, for singleton conditions.
type nameEntry struct {
	uid       uint32
	name      string
	root, job uint64
}

func (a nameEntry) compare(b nameEntry) int {
	if c := cmp.Or(cmp.Compare(a.uid, b.uid), cmp.Compare(a.name, b.name)); c != 0 {
		return c
	}
	return cmp.Or(cmp.Compare(a.root, b.root), cmp.Compare(a.job, b.job))
}

func nameEntryOf(job *Job) (nameEntry, bool) {
	if job == nil || job.State.Finished() {
		return nameEntry{}, false
	}
	return nameEntry{uid: job.Owner.Uid, name: job.Spec.Name, root: job.rootID(), job: job.Id}, true
}

// rootID returns the id that the job's submission was given.
func (j *Job) rootID() uint64 { return cmp.Or(j.ArrayId, j.Id) }

// oldestOfName returns the first unfinished submission with the job's owner and name, or zero.
func (s *State) oldestOfName(job *Job) uint64 {
	for n := range s.byName.from(nameEntry{uid: job.Owner.Uid, name: job.Spec.Name}) {
		if n.uid == job.Owner.Uid && n.name == job.Spec.Name {
			return n.root
		}
		break
	}
	return 0
}

// wakeSingletons lets the next submission of a finished job's name go ahead, if it waited for that.
func (t *txn) wakeSingletons(finished *Job) {
	next := t.oldestOfName(finished)
	if next <= finished.rootID() {
		return
	}
	var waiters []waiter
	for n := range t.byName.from(nameEntry{uid: finished.Owner.Uid, name: finished.Spec.Name}) {
		if n.root != next {
			break
		}
		for position, condition := range t.Job(n.job).conditions() {
			if condition.Kind == rpc.DependencyKind_DEPENDENCY_KIND_SINGLETON {
				waiters = append(waiters, waiter{job: n.job, position: position})
			}
		}
	}
	t.reviewAll(waiters)
}
