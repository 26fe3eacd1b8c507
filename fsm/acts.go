package fsm

import (
	"iter"

	"github.com/quorate/quorate/rpc"
)

// keptActs bounds the record of administrative acts. The leader's log has each of them too.
const keptActs = 10_000

// Acts yields the kept administrative acts from the one with this number on.
func (s *State) Acts(from uint64) iter.Seq2[uint64, *rpc.Act] {
	return func(yield func(uint64, *rpc.Act) bool) { s.acts.Ascend(from, yield) }
}

func (t *txn) recordAct(act *rpc.Act) {
	last, _, _ := t.acts.Max()
	act = edit(act)
	act.Number, act.Time = last+1, Timestamp(t.now)
	t.acts.Set(act.Number, act)
	if t.acts.Len() > keptActs {
		t.acts.PopMin()
	}
}
