package fsm

import (
	"slices"

	"github.com/quorate/quorate/rpc"
)

// TotalRequeues returns how many requeues have had this cause, in the whole life of the cluster.
func (t *headerTable) TotalRequeues(cause rpc.RequeueCause) uint64 {
	return total(t.header.RequeueTotals, int(cause))
}

// TotalSubmitted returns how many jobs have been submitted since cluster version 2, counting each task of an array.
func (t *headerTable) TotalSubmitted() uint64 { return t.header.SubmitTotal }

// TotalFinished returns how many jobs have finished in this state, counting each task of an array.
func (t *headerTable) TotalFinished(state rpc.JobState) uint64 {
	return total(t.header.FinishTotals, int(state))
}

func total(totals []uint64, i int) uint64 {
	if i < len(totals) {
		return totals[i]
	}
	return 0
}

// counted returns a copy of totals with n added at i. Earlier states share the original.
func counted[N uint32 | uint64](totals []N, i int, n N) []N {
	totals = slices.Concat(totals, make([]N, max(i+1-len(totals), 0)))
	totals[i] += n
	return totals
}
