package fsm

import (
	"iter"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// Watchers can catch up on this many events, or on as many as have this many bytes.
const keptEvents, keptEventBytes = 100_000, 16 << 20

// eventTable has the latest events, for watchers. They are part of the state so that their numbers are the
// same on every controller, however it came by its state.
type eventTable struct {
	events     table.Map[uint64, []byte] // by number; encoded, which takes a quarter of the memory
	eventBytes int
}

func (t *eventTable) len() int { return t.events.Len() }

func (t *eventTable) save(w *snapshotWriter) {
	for encoded := range t.events.Values() {
		w.writeEncoded(encoded)
	}
}

func (t *eventTable) load(s *State, encoded []byte) error { return decodeInto(encoded, s.keepEvent) }

// LastEvent returns the number of the latest event. They count from 1.
func (s *State) LastEvent() uint64 { return s.header.EventsDropped + uint64(s.events.Len()) }

// EventsDropped returns the number of the latest event that is no longer kept.
func (t *headerTable) EventsDropped() uint64 { return t.header.EventsDropped }

// Events yields the kept events after the one with this number, each with its own.
func (t *eventTable) Events(after uint64) iter.Seq2[uint64, *rpc.Event] {
	return func(yield func(uint64, *rpc.Event) bool) {
		for number, encoded := range t.events.From(after + 1) {
			if !yield(number, mustDecode(encoded, new(rpc.Event))) {
				return
			}
		}
	}
}

func (s *State) keepEvent(event *rpc.Event) {
	encoded := mustEncode(nil, event)
	s.events.Append(s.LastEvent()+1, encoded)
	s.eventBytes += len(encoded)
}

func (t *txn) publish(event *rpc.Event) {
	t.keepEvent(event)
	for t.events.Len() > keptEvents || t.eventBytes > keptEventBytes && !t.AtVersion1() {
		t.eventBytes -= len(t.events.First())
		t.events.DeleteFirst()
		t.header.EventsDropped++
	}
}

// publishRecorded publishes the events of a job that has just been saved.
func (t *txn) publishRecorded(job *Job) {
	for _, event := range t.recorded {
		change := &rpc.JobChange{
			JobId: job.Id, ArrayId: job.ArrayId, Tasks: job.Tasks, Name: job.Name, User: job.Owner.Name,
			State: job.State, Kind: event.Kind, Actor: event.Actor, Detail: event.Detail,
		}
		if !t.AtVersion1() {
			change.Account = job.ChargedAccount()
		}
		if event.Kind == rpc.JobEventKind_JOB_EVENT_KIND_FINISHED {
			change.ExitCode, change.ExitSignal = job.CurrentAttempt().GetExitCode(), job.CurrentAttempt().GetExitSignal()
		}
		t.publish(&rpc.Event{Time: event.Time, Change: &rpc.Event_Job{Job: change}})
	}
	t.recorded = t.recorded[:0]
}
