package fsm

import (
	"slices"

	"github.com/quorate/quorate/rpc"
)

// controlJobsV1 is controlJobs at cluster version 1, which acts on all the jobs at once and in order of id.
func (t *txn) controlJobsV1(cmd *ControlJobs) *Result {
	c := &control{ControlProgress: &ControlProgress{Command: cmd, Results: new(rpc.JobResults)}}
	for _, ref := range cmd.Filter.Jobs {
		if !t.knows(ref) {
			t.fail(c, ref, unknownJob)
		}
	}
	for _, match := range slices.Collect(t.Select(cmd.Filter, 0)) {
		t.controlMatch(c, match)
	}
	t.startRequeuedWaiting()
	return &Result{Jobs: c.Results}
}
