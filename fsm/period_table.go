package fsm

import (
	"iter"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// periodTable has the present period of each node and of each advance reservation.
type periodTable struct {
	nodePeriods, reservationPeriods table.Map[string, *rpc.Period] // by name

	// declared is the layout of the cluster document alone. Unlike the whole layout, it outlasts the joining of nodes.
	// Only Apply uses it.
	declared *layout.Layout
}

func (t *periodTable) len() int { return t.nodePeriods.Len() + t.reservationPeriods.Len() }

func (t *periodTable) save(w *snapshotWriter) { writeAll(w, t.PresentPeriods()) }

func (t *periodTable) load(_ *State, encoded []byte) error {
	return decodeInto(encoded, func(period *rpc.Period) {
		if node := period.GetNode(); node != nil {
			t.nodePeriods.Set(node.Name, period)
		} else {
			t.reservationPeriods.Set(period.GetReservation().Name, period)
		}
	})
}

// PresentPeriods yields the periods that have not ended.
func (t *periodTable) PresentPeriods() iter.Seq[*rpc.Period] {
	return func(yield func(*rpc.Period) bool) {
		for _, periods := range []iter.Seq[*rpc.Period]{t.nodePeriods.Values(), t.reservationPeriods.Values()} {
			for period := range periods {
				if !yield(period) {
					return
				}
			}
		}
	}
}

// LastPeriod returns the number of the latest period.
func (t *headerTable) LastPeriod() uint64 { return t.header.Periods }

// FirstPeriodTime returns when the first period of any node began, or zero.
func (t *headerTable) FirstPeriodTime() int64 { return t.header.FirstPeriodTime }

// endedPeriodTable has the periods that have ended, until the history has them and min_job_age has passed.
type endedPeriodTable struct {
	endedPeriods     table.Map[uint64, *EndedPeriod] // by history index
	endedPeriodBytes int
}

func (t *endedPeriodTable) len() int { return t.endedPeriods.Len() }

func (t *endedPeriodTable) save(w *snapshotWriter) { writeAll(w, t.EndedPeriods()) }

func (t *endedPeriodTable) load(_ *State, encoded []byte) error {
	return decodeInto(encoded, t.storeEndedPeriod)
}

// EndedPeriods yields the ended periods that the state still holds, in order of history index.
func (t *endedPeriodTable) EndedPeriods() iter.Seq[*EndedPeriod] { return t.endedPeriods.Values() }

func (t *endedPeriodTable) storeEndedPeriod(ended *EndedPeriod) {
	t.endedPeriods.Set(ended.HistoryIndex, ended)
	t.endedPeriodBytes += proto.Size(ended)
}

// oldestArchivedPeriod returns the first of the ended periods if a majority of controllers has it, or else nil.
func (s *State) oldestArchivedPeriod() *EndedPeriod {
	if first := s.endedPeriods.First(); first != nil && first.HistoryIndex <= s.header.HistoryConfirmed {
		return first
	}
	return nil
}

// nextPeriodPurge returns when the oldest ended period may leave the state, or Never.
func (s *State) nextPeriodPurge() int64 {
	if first := s.oldestArchivedPeriod(); first != nil {
		return Nanos(first.Period.EndTime) + Span(s.Config().MinJobAge) + purgeSlack
	}
	return Never
}

func (t *txn) purgeOldPeriods() {
	for i := 0; i < tickBudget && t.nextPeriodPurge() <= t.now+purgeSlack; i++ {
		t.purgeOldestPeriod()
	}
}

func (t *txn) purgeOldestPeriod() {
	first := t.endedPeriods.First()
	t.endedPeriods.DeleteFirst()
	t.endedPeriodBytes -= proto.Size(first)
	t.header.HistoryPurged = max(t.header.HistoryPurged, first.HistoryIndex)
}
