package accounts

import (
	"time"

	"github.com/quorate/quorate/rpc"
)

// HeldBy returns what an attempt holds on all of its nodes, with its job's licences: first from its start, and then
// after each of its resizes.
func HeldBy(attempt *rpc.Attempt, licenses []*rpc.License) []Amounts {
	droppedAt := map[string]int{} // counts resizes from 1
	for i, resize := range attempt.Resizes {
		for _, node := range resize.Nodes {
			droppedAt[node] = i + 1
		}
	}
	var onNodes Amounts
	dropped := make([]Amounts, 1+len(attempt.Resizes))
	for _, allocation := range attempt.Allocations {
		here := onNode(allocation, nil)
		onNodes = onNodes.Plus(here)
		if i := droppedAt[allocation.Node]; i > 0 {
			dropped[i] = dropped[i].Plus(here)
		}
	}

	held := make([]Amounts, len(dropped))
	typedGPUs, billing := attempt.TypedGpus, attempt.BillingThousandths
	for i := range held {
		if i > 0 {
			onNodes = onNodes.Minus(dropped[i])
			typedGPUs, billing = attempt.Resizes[i-1].TypedGpus, attempt.Resizes[i-1].BillingThousandths
		}
		held[i] = AmountsOf(typedGPUs).WithLicenses(licenses).Plus(onNodes)
		held[i].Billing = int64(billing)
	}
	return held
}

// CostOf returns what an attempt costs between two of its seconds, given what HeldBy says of it.
func CostOf(attempt *rpc.Attempt, held []Amounts, from, until int64) (cost Amounts) {
	factor := FactorOfAttempt(attempt)
	for i, resize := range attempt.Resizes {
		second := int64(resize.Time.AsTime().Sub(attempt.StartTime.AsTime()).Round(time.Second) / time.Second)
		if end := min(second, until); end > from {
			cost, from = cost.Plus(factor.Cost(held[i], end-from)), end
		}
	}
	return cost.Plus(factor.Cost(held[len(held)-1], until-from))
}

// UseOf returns what a live attempt counts for with a time limit, once so many of its resizes have freed their nodes.
func UseOf(attempt *rpc.Attempt, licenses []*rpc.License, timeLimit int64, completedResizes int) Use {
	held := HeldBy(attempt, licenses)
	r := Request{SubmittedJobs: 1, RunningJobs: 1, Held: held[len(held)-1], TimeLimit: timeLimit, Factor: FactorOfAttempt(attempt)}
	use := r.Use(attempt.StartTime.AsTime().UnixNano())
	use.Held = held[completedResizes]
	if use.commitment != nil && len(attempt.Resizes) > 0 {
		use.commitment.cost = CostOf(attempt, held, 0, r.seconds())
	}
	return use
}
