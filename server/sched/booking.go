package sched

import (
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/accounts"
)

// booking is a job's place on the timeline.
type booking struct {
	job   *fsm.Job
	owner *owner
	*placement
	kind     bookingKind
	until    int64      // the end of a start or a reserved start on the timeline
	victims  []*fsm.Job // that must end first
	deferred bool       // a start that waits for its turn at the controller's prolog
}

type bookingKind uint8

const (
	starting   bookingKind = iota
	preempting             // it waits for jobs that it preempts
	waking                 // it waits for nodes that are being woken
	following              // it waits for jobs that were ending anyway
	reserved
)

// bookingLog is what a pass has done so far. It counts tasks, so that the pass gives no job more than it can
// use: a record may stand for many tasks, be queued in several partitions, and share a throttle with other records.
type bookingLog struct {
	view              *fsm.State
	now               int64
	all               []*booking
	jobs              map[uint64]taskCounts
	arrays            map[uint64]taskCounts
	taken, promised   map[accounts.Scope]accounts.Use // what its starts and claims add to each scope, and what its reserved starts add
	hasMultiPartition bool                            // a job of several partitions has a reserved start
	prologs           prologLog
}

// taskCounts counts tasks.
type taskCounts struct {
	taken    uint32 // off the queue
	reserved uint32
	first    *booking // a job's best
}

func newBookingLog(view *fsm.State, now int64) bookingLog {
	return bookingLog{
		view: view, now: now, jobs: map[uint64]taskCounts{}, arrays: map[uint64]taskCounts{},
		taken: map[accounts.Scope]accounts.Use{}, promised: map[accounts.Scope]accounts.Use{},
	}
}

func (l *bookingLog) add(b *booking) {
	l.all = append(l.all, b)
	l.jobs[b.job.Id] = l.jobs[b.job.Id].with(b)
	if b.job.ArrayId != 0 {
		l.arrays[b.job.ArrayId] = l.arrays[b.job.ArrayId].with(b)
	}
	l.hasMultiPartition = l.hasMultiPartition || b.kind == reserved && len(b.job.Shape.Partitions) > 1
	uses := l.taken
	if b.kind == reserved {
		uses = l.promised
	}
	if len(b.owner.limits) == 0 {
		return
	}
	use := b.counted(l.now)
	for i, limit := range b.owner.limits {
		if limit.Scope != "" && (i == 0 || limit.Scope != b.owner.limits[i-1].Scope) {
			uses[limit.Scope] = uses[limit.Scope].Plus(use)
		}
	}
}

// counted returns what a pass counts a booking for against its owner's limits.
func (b *booking) counted(now int64) accounts.Use {
	request := b.owner.request(b.demand.shape, b.use())
	return request.Use(now)
}

// inUse returns what counts against a quota for a job that starts now.
func (l *bookingLog) inUse(scope accounts.Scope) accounts.Use {
	return l.view.InUse(scope).Plus(l.taken[scope])
}

// inUseOrPromised returns what counts against it for a reserved start, which must not be given to
// more jobs than could take it up.
func (l *bookingLog) inUseOrPromised(scope accounts.Scope) accounts.Use {
	return l.inUse(scope).Plus(l.promised[scope])
}

func (c taskCounts) with(b *booking) taskCounts {
	if b.kind == reserved {
		c.reserved++
	} else {
		c.taken++
	}
	if c.first == nil || b.kind < c.first.kind {
		c.first = b
	}
	return c
}

// mayStart reports whether the job has a task left that its array's throttle and its owner's prologs let start.
func (l *bookingLog) mayStart(job *fsm.Job) bool {
	return l.jobs[job.Id].taken < job.TaskCount() && !l.throttled(job) && !l.prologs.passesOver(job)
}

func (l *bookingLog) throttled(job *fsm.Job) bool {
	return job.ArrayId != 0 && l.arrays[job.ArrayId].taken >= l.view.Array(job.ArrayId).Room()
}

// mayReserve is mayStart for a task that has no reserved start either.
func (l *bookingLog) mayReserve(job *fsm.Job) bool {
	own, array := l.jobs[job.Id], l.arrays[job.ArrayId]
	return own.taken+own.reserved < job.TaskCount() && array.taken+array.reserved < l.view.Array(job.ArrayId).Room()
}
