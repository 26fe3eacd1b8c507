package fsm

import (
	"cmp"
	"math"

	"github.com/quorate/quorate/fsm/table"
)

// backlogTable has the work that did not fit in the step of the command that caused it: the rest of a ControlJobs that
// picks many jobs, and the news of a job's start or end for many that depend on it. The leader proposes Ticks while
// there is any, and each does a step of it. It is part of the state, so the work is done once and in full whichever
// controller leads, and whether or not the user still waits.
//
// Each user's work is done in order, and the users take turns.
type backlogTable struct {
	backlog table.Set[*deferred]
	// unfinishedControls counts each user's ControlJobs in the backlog.
	unfinishedControls table.Map[uint32, controlCount]
	// untoldSpans counts the spans in the backlog by the job that they tell of. Such a job stays in the state.
	untoldSpans table.Map[uint64, int]
}

// deferred is a Deferred in memory. It has either a control or a span.
type deferred struct {
	uid     uint32
	number  uint64
	control *control
	span    waiterSpan
}

func (a *deferred) Compare(b *deferred) int {
	return cmp.Or(cmp.Compare(a.uid, b.uid), cmp.Compare(a.number, b.number))
}

type controlCount struct{ controls, bytes int }

func (t *backlogTable) len() int { return t.backlog.Len() }

func (t *backlogTable) save(w *snapshotWriter) {
	for item := range t.backlog.All() {
		record := &Deferred{Uid: item.uid, Number: item.number}
		if item.control != nil {
			record.Work = &Deferred_Control{item.control.ControlProgress}
		} else {
			record.Work = &Deferred_Waiters{item.span.record()}
		}
		w.write(record)
	}
}

func (t *backlogTable) load(s *State, encoded []byte) error {
	return decodeInto(encoded, func(record *Deferred) {
		item := &deferred{uid: record.Uid, number: record.Number, span: spanOf(record.GetWaiters())}
		if progress := record.GetControl(); progress != nil {
			item.control = newControl(progress)
		}
		s.backlog.Add(item)
		s.countDeferred(item, +1)
	})
}

// HasBacklog reports whether some command's work is not yet done.
func (t *backlogTable) HasBacklog() bool { return t.backlog.Len() > 0 }

// deferWork puts an item at the end of its user's backlog.
func (s *State) deferWork(item *deferred) {
	for last := range s.backlog.DownFrom(&deferred{uid: item.uid, number: math.MaxUint64}) {
		if last.uid == item.uid {
			item.number = last.number + 1
		}
		break
	}
	s.backlog.Add(item)
	s.countDeferred(item, +1)
}

func (s *State) dropDeferred(item *deferred) {
	s.backlog.Delete(item)
	s.countDeferred(item, -1)
}

// countDeferred keeps the indexes in step with an item that is added or dropped.
func (s *State) countDeferred(item *deferred, change int) {
	if item.control != nil {
		count := s.unfinishedControls.Get(item.uid)
		table.SetOrDelete(&s.unfinishedControls, item.uid, controlCount{count.controls + change, count.bytes + change*item.control.size})
		return
	}
	source := item.span.source
	s.addStorage(item.uid, storageUse{bytes: int64(change) * deferredBytes})
	before, listed := s.purgeEntry(s.Job(source))
	table.SetOrDelete(&s.untoldSpans, source, s.untoldSpans.Get(source)+change)
	if listed {
		s.finished.Delete(before)
	}
	if entry, listed := s.purgeEntry(s.Job(source)); listed {
		s.finished.Add(entry)
	}
}

// workOffBacklog does one step of the backlog, beginning with the user whose turn it is.
func (t *txn) workOffBacklog() {
	for t.work = 0; t.HasBacklog() && !t.spent(); {
		item, found := t.backlog.Ceiling(&deferred{uid: t.header.BacklogTurn})
		if !found {
			item, _ = t.backlog.First()
		}
		t.header.BacklogTurn = item.uid + 1
		t.resume(item)
		t.wakeWaiters()
	}
	if !t.HasBacklog() {
		t.header.BacklogTurn = 0
	}
}

// resume works on an item until it is done or the step is over.
func (t *txn) resume(item *deferred) {
	rest := *item
	var done bool
	if item.control != nil {
		rest.control, done = t.resumeControl(item.control)
	} else {
		done = t.tell(&rest.span)
	}
	if done {
		t.dropDeferred(item)
	} else {
		t.backlog.Add(&rest)
	}
}
