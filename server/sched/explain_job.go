package sched

import (
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// ExplainJob says what a pending job waits for.
func (f *Forecast) ExplainJob(job *fsm.Job) *rpc.JobExplanation {
	o := f.Outlook(job, true)
	return &rpc.JobExplanation{Reason: o.Reason, Sentences: []string{o.Detail}, StartTime: fsm.Timestamp(o.Start), Nodes: o.Nodes}
}

// ExplainNode says why a node of the Layout is not full.
func (f *Forecast) ExplainNode(name string) *rpc.NodeExplanation {
	return &rpc.NodeExplanation{Node: name}
}
