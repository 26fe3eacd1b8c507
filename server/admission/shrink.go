package admission

import (
	"math"
	"slices"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/resource"
	"github.com/quorate/quorate/rpc"
)

// Shrink returns the command by which a running job keeps only some of its nodes, or why it may not. There is neither if
// the job has no others. The site's submit rules may reject it at its new size.
func Shrink(view *fsm.State, job *fsm.Job, owner *rpc.User, request *rpc.ShrinkJobRequest, now int64) (*fsm.ShrinkAttempt, *rpc.Failure) {
	if failure := job.CheckShrinkable(); failure != nil {
		return nil, failure
	}
	attempt := job.LastAttempt()
	keep, failure := nodesToKeep(attempt.RemainingAllocations(), request)
	if failure != nil {
		return nil, failure
	}
	held := attempt.FinalAllocations()
	dropped := nodesOf(rpc.Without(held, keep))
	if len(dropped) == 0 {
		return nil, nil
	}
	kept := rpc.Without(held, dropped)
	if _, failure := ruleOnRunning(view, owner, job.Spec(), attempt.Partition, kept, now); failure != nil {
		return nil, failure
	}
	return &fsm.ShrinkAttempt{
		JobId: job.Id, Attempt: attempt.Number, Resizes: uint32(len(attempt.Resizes)), Nodes: dropped, BillingThousandths: billingOfPart(view, attempt, kept),
	}, nil
}

func nodesToKeep(remaining []*rpc.Allocation, request *rpc.ShrinkJobRequest) ([]string, *rpc.Failure) {
	const badCount, badList = rpc.Problem_PROBLEM_TOO_MANY_NODES, rpc.Problem_PROBLEM_UNKNOWN_NODE
	has := nodesOf(remaining)
	if _, byName := request.Keep.(*rpc.ShrinkJobRequest_Nodes); !byName {
		switch count := int(request.GetNodeCount()); {
		case count == 0:
			return nil, badCount.Refuse("node_count", "a job keeps at least one node; scancel ends it")
		case count > len(has):
			return nil, badCount.Refuse("node_count", "a running job cannot grow, and this one has only %s", hostlist.Compress(has))
		default:
			return has[:count], nil
		}
	}
	keep, err := hostlist.Expand(request.GetNodes())
	if err != nil {
		return nil, badList.Refuse("nodes", "%v", err)
	}
	own := make(map[string]bool, len(has))
	for _, name := range has {
		own[name] = true
	}
	if i := slices.IndexFunc(keep, func(name string) bool { return !own[name] }); i >= 0 {
		return nil, badList.Refuse("nodes", "a running job cannot get %.64s: it has only %s", keep[i], hostlist.Compress(has))
	}
	if !slices.Contains(keep, has[0]) {
		return nil, badList.Refuse("nodes", "the job must keep its first node, %s, which runs its script and places its steps", has[0])
	}
	return keep, nil
}

func nodesOf(allocations []*rpc.Allocation) []string {
	names := make([]string, len(allocations))
	for i, allocation := range allocations {
		names[i] = allocation.Node
	}
	return names
}

// billingOfPart returns the share of an attempt's first billing that falls on some of its allocations. It goes by the
// partition's present weights, but a change of those never changes what the whole attempt costs.
func billingOfPart(view *fsm.State, attempt *rpc.Attempt, part []*rpc.Allocation) uint64 {
	weights := view.PastPartition(attempt.Partition).GetBilling()
	price := func(allocations []*rpc.Allocation) (sum float64) {
		for _, a := range allocations {
			sum += weights.Of(float64(a.Cpus), float64(a.MemoryMb), billedGPUs(view, a))
		}
		return sum
	}
	share := float64(len(part)) / float64(len(attempt.Allocations))
	if whole := price(attempt.Allocations); whole > 0 {
		share = price(part) / whole
	}
	return uint64(math.Round(share * float64(attempt.BillingThousandths)))
}

// billedGPUs returns an allocation's whole GPUs, and the parts of others that its shards are.
func billedGPUs(view *fsm.State, a *rpc.Allocation) float64 {
	gpus := float64(len(a.GpuIndexes))
	if a.Shards() == 0 {
		return gpus
	}
	for gpu, shards := range resource.ShardsOfGPUs(view.Layout().Machine(a.Node).Hardware) {
		if gpu < len(a.GpuShards) && shards > 0 && !slices.Contains(a.GpuIndexes, uint32(gpu)) {
			gpus += float64(a.GpuShards[gpu]) / float64(shards)
		}
	}
	return gpus
}
