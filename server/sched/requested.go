package sched

import (
	"cmp"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// Requested returns what a job that never started asked for, as it was shown while the job waited: the
// least that it would get, and its time limit, which is zero for none. The totals must not be changed.
func Requested(view *fsm.State, job *fsm.Job) (totals *rpc.Totals, timeLimit int64) {
	for _, partition := range job.Spec.Partitions {
		d, _ := demandOutsidePass(view, job.Owner, fsm.SpecIn(job.Spec, partition), partition)
		if d.refusal == nil {
			return d.totals, d.limit
		}
	}

	// The cluster can no longer run the job, so only its own figures count.
	resources := cmp.Or(job.Spec.Resources, new(rpc.Resources))
	bare := &shape{resources: resources, partition: &fsm.Partition{PartitionConfig: new(rpc.PartitionConfig)}, totals: new(rpc.Totals)}
	_ = bare.readRequest() // one that contradicts itself was never admitted
	return bare.totals, fsm.Span(resources.TimeLimit)
}
