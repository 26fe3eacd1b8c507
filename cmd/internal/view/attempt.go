package view

import (
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
)

// Bound returns a limit's count, or nil if there is no limit.
func Bound(limit *rpc.Limit) *uint32 {
	if limit == nil || limit.GetUnlimited() {
		return nil
	}
	return new(limit.GetCount())
}

// Attempt is one try at running a job.
type Attempt struct{ *rpc.Attempt }

// Nodes returns the host list of the attempt's nodes.
func (a Attempt) Nodes() string {
	var names []string
	for _, allocation := range a.GetAllocations() {
		names = append(names, allocation.GetNode())
	}
	return hostlist.Compress(names)
}

// State returns how the attempt ended, or RUNNING.
func (a Attempt) State() string {
	if a.GetOutcome() == rpc.JobState_JOB_STATE_UNSPECIFIED {
		return rpc.JobState_JOB_STATE_RUNNING.Name()
	}
	return a.GetOutcome().Name()
}

// CauseName returns the kind of requeue that the attempt's end called for, or "".
func (a Attempt) CauseName() string {
	if a.GetCause() == rpc.RequeueCause_REQUEUE_CAUSE_UNSPECIFIED {
		return ""
	}
	return a.GetCause().Name()
}
