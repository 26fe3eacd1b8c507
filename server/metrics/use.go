package metrics

import (
	"cmp"
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/rpc"
)

const (
	// mostAccounts is how many accounts have series of their own.
	mostAccounts = 200
	// otherAccounts is the label of all the rest. No account can have that name.
	otherAccounts = "(other)"
)

// useFamilies are the metrics of what the jobs of a partition or an account hold.
type useFamilies struct{ jobs, cpus, memory, gpus, billing family }

func newUseFamilies(of string) useFamilies {
	return useFamilies{
		newFamily(of+"_running_jobs", "Jobs that hold resources.", of),
		newFamily(of+"_allocated_cpus", "CPUs that those hold.", of),
		newFamily(of+"_allocated_memory_bytes", "Memory that those hold.", of),
		newFamily(of+"_allocated_gpus", "GPUs that those hold.", of),
		newFamily(of+"_billing", "What those cost each second, in billing units.", of),
	}
}

var (
	partitionUse, accountUse = newUseFamilies("partition"), newUseFamilies("account")

	partitionCPUs   = newFamily("partition_cpus", "The CPUs of a partition's nodes.", "partition")
	partitionMemory = newFamily("partition_memory_bytes", "The memory of a partition's nodes.", "partition")
	partitionGPUs   = newFamily("partition_gpus", "The GPUs of a partition's nodes.", "partition")
)

// use is what some running jobs hold.
type use struct{ jobs, cpus, memoryMB, gpus, billingThousandths uint64 }

func (u use) plus(v use) use {
	return use{u.jobs + v.jobs, u.cpus + v.cpus, u.memoryMB + v.memoryMB, u.gpus + v.gpus, u.billingThousandths + v.billingThousandths}
}

func useOf(held resource.Vector) use {
	return use{cpus: uint64(held.CPUs), memoryMB: uint64(held.MemoryMB), gpus: uint64(held.GPUCount())}
}

func (s scrape) putUse(f useFamilies, u use, label string) {
	s.put(f.jobs, u.jobs, label)
	s.put(f.cpus, u.cpus, label)
	s.put(f.memory, u.memoryMB<<20, label)
	s.put(f.gpus, u.gpus, label)
	s <- prometheus.MustNewConstMetric(f.billing.Desc, f.billing.kind, float64(u.billingThousandths)/1000, label)
}

// heldBy returns what a live attempt holds on the nodes that have not confirmed its end.
func heldBy(view *fsm.State, job *fsm.Job) use {
	if job.Run.Holding == 0 {
		return use{}
	}
	attempt := job.LastAttempt()
	u, whole := use{jobs: 1, billingThousandths: attempt.FinalBilling()}, int(job.Run.Holding) == len(attempt.Allocations)
	for _, allocation := range attempt.RemainingAllocations() {
		if whole || view.Assignment(allocation.Node, job.Id) != nil {
			u = u.plus(useOf(resource.OfAllocation(allocation)))
		}
	}
	return u
}

func (s scrape) use(view *fsm.State) {
	byPartition, byAccount := map[string]use{}, map[string]use{}
	for running := range view.Running() {
		attempt, u := running.Job.LastAttempt(), heldBy(view, running.Job)
		byPartition[attempt.Partition] = byPartition[attempt.Partition].plus(u)
		account := cmp.Or(running.Job.Shape.Account, accounts.RootAccount)
		byAccount[account] = byAccount[account].plus(u)
	}
	for _, partition := range view.Layout().Partitions {
		var size use
		for _, machine := range partition.Machines {
			h := machine.Hardware
			size = size.plus(use{cpus: uint64(h.Cpus), memoryMB: h.MemoryMb, gpus: uint64(len(h.GpuTypes))})
		}
		s.put(partitionCPUs, size.cpus, partition.Name)
		s.put(partitionMemory, size.memoryMB<<20, partition.Name)
		s.put(partitionGPUs, size.gpus, partition.Name)
		s.putUse(partitionUse, byPartition[partition.Name], partition.Name)
	}
	if slices.ContainsFunc(view.Config().GetPrivateData(), hidesAccounts) {
		return // A scrape needs no token.
	}
	for label, u := range labelAccounts(byAccount, func(name string) bool { return view.Accounts().Account(name) != nil }) {
		s.putUse(accountUse, u, label)
	}
}

func hidesAccounts(kind rpc.PrivateData) bool {
	return kind == rpc.PrivateData_PRIVATE_DATA_ACCOUNTS || kind == rpc.PrivateData_PRIVATE_DATA_USAGE || kind == rpc.PrivateData_PRIVATE_DATA_JOBS
}

// labelAccounts keeps the accounts that cost the most, and sums up the rest. A job may name an account that does not exist,
// and such a name is a user's text.
func labelAccounts(byAccount map[string]use, exists func(string) bool) map[string]use {
	labelled := map[string]use{otherAccounts: {}}
	costlier := func(a, b string) int {
		return cmp.Or(cmp.Compare(byAccount[b].billingThousandths, byAccount[a].billingThousandths), cmp.Compare(a, b))
	}
	for _, name := range slices.SortedFunc(maps.Keys(byAccount), costlier) {
		label := otherAccounts
		if len(labelled) <= mostAccounts && exists(name) {
			label = name
		}
		labelled[label] = labelled[label].plus(byAccount[name])
	}
	return labelled
}
