package fsm

import (
	"cmp"
	"fmt"
	"iter"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
)

// keptEvents is how many events watchers can catch up on. They are part of the state, so that their
// numbers are the same on every controller, however it came by its state.
const keptEvents = 100_000

// LastEvent returns the number of the latest event. They count from 1.
func (s *State) LastEvent() uint64 { return s.header.EventsDropped + uint64(s.events.Len()) }

// EventsDropped returns the number of the latest event that is no longer kept.
func (s *State) EventsDropped() uint64 { return s.header.EventsDropped }

// Events yields the kept events after the one with this number, each with its own.
func (s *State) Events(after uint64) iter.Seq2[uint64, *rpc.Event] {
	return func(yield func(uint64, *rpc.Event) bool) {
		s.events.Ascend(after+1, func(number uint64, encoded []byte) bool {
			event := new(rpc.Event)
			if err := proto.Unmarshal(encoded, event); err != nil {
				panic(fmt.Sprintf("fsm: event %d cannot be decoded: %v", number, err))
			}
			return yield(number, event)
		})
	}
}

// keepEvent appends an event. It is kept encoded, in a quarter of the memory.
func (s *State) keepEvent(event *rpc.Event) {
	encoded, err := proto.Marshal(event)
	if err != nil {
		panic(fmt.Sprintf("fsm: an event cannot be encoded: %v", err))
	}
	s.events.Load(s.LastEvent()+1, encoded)
}

func (t *txn) publish(event *rpc.Event) {
	t.keepEvent(event)
	if t.events.Len() > keptEvents {
		t.events.PopMin()
		t.header.EventsDropped++
	}
}

// publishRecorded publishes the events of a job that has just been saved.
func (t *txn) publishRecorded(job *Job) {
	for _, event := range t.recorded {
		change := &rpc.JobChange{
			JobId: job.Id, ArrayId: job.ArrayId, Tasks: job.Tasks, Name: job.Spec.Name, User: job.Owner.Name,
			State: job.State, Kind: event.Kind, Actor: event.Actor, Detail: event.Detail,
		}
		if event.Kind == rpc.JobEventKind_JOB_EVENT_KIND_FINISHED {
			change.ExitCode, change.ExitSignal = job.CurrentAttempt().GetExitCode(), job.CurrentAttempt().GetExitSignal()
		}
		t.publish(&rpc.Event{Time: event.Time, Change: &rpc.Event_Job{Job: change}})
	}
	t.recorded = t.recorded[:0]
}

// saveNode stores an edited node, and publishes a change in how it stands.
func (t *txn) saveNode(node *Node) {
	old := t.Node(node.Name)
	t.storeNode(node)
	if node.Reboot != nil || old.GetReboot() != nil {
		t.notifyNode(node.Name)
	}
	down := cmp.Or(node.Down, node.GivenUp)
	if old.GetResponding() != node.Responding || old.Draining() != node.Draining() || cmp.Or(old.GetDown(), old.GetGivenUp()) != down {
		change := &rpc.NodeChange{Name: node.Name, Responding: node.Responding, Drain: node.Draining(), Down: down}
		t.publish(&rpc.Event{Time: Timestamp(t.now), Change: &rpc.Event_Node{Node: change}})
	}
}
