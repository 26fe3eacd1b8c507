package sched

import (
	"cmp"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
)

// Requested returns what a job that ended while it waited had asked for. A job that was admitted at cluster
// version 1 has no record of that, so it is sized by the cluster as it is now.
func Requested(view *fsm.State, job *fsm.Job) *rpc.AdmittedSize {
	if size := job.Shape.AdmittedSize; size != nil {
		return size
	}
	return SizeAtAdmission(view, job.Owner, job.SpecForRules())
}

// SizeAtAdmission returns the least that a job would get in the first of its partitions that could run it.
func SizeAtAdmission(view *fsm.State, owner *rpc.User, spec *rpc.JobSpec) *rpc.AdmittedSize {
	for _, partition := range spec.Partitions {
		d, _ := demandOutsidePass(view, owner, fsm.SpecIn(spec, partition), partition)
		if d.refusal == nil {
			return d.admittedSize(d.limit)
		}
	}

	// The cluster can no longer run the job, so only its own figures count.
	resources := cmp.Or(spec.Resources, new(rpc.Resources))
	priced := &rpc.PartitionConfig{Billing: view.PastPartition(cmp.Or(spec.Partitions...)).GetBilling()}
	bare := &shape{site: siteOf(view.Layout()), resources: resources, partition: &layout.Partition{PartitionConfig: priced}, totals: new(rpc.Totals)}
	_ = bare.readRequest() // one that contradicts itself was never admitted
	return bare.admittedSize(fsm.Span(resources.TimeLimit))
}

func (s *shape) admittedSize(timeLimit int64) *rpc.AdmittedSize {
	totals := s.totals
	return &rpc.AdmittedSize{
		Nodes: totals.Nodes, Tasks: totals.Tasks, Cpus: totals.Cpus, MemoryMb: totals.MemoryMb, Gpus: totals.Gpus,
		TimeLimit: fsm.Duration(timeLimit), BillingThousandths: s.leastBilling(),
	}
}
