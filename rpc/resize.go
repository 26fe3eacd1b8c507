package rpc

import (
	"slices"

	"google.golang.org/protobuf/proto"
)

// An attempt's allocations stay as they were at its start. It may go on without some of those nodes, which it has lost
// to a failure or has dropped in a resize. It is charged for a lost node, but not for a dropped one.

// DroppedNodes returns the nodes that the attempt has given up in its resizes.
func (a *Attempt) DroppedNodes() (nodes []string) {
	for _, resize := range a.GetResizes() {
		nodes = append(nodes, resize.GetNodes()...)
	}
	return nodes
}

// HasDropped reports whether the attempt has given up a node in a resize.
func (a *Attempt) HasDropped(node string) bool {
	return slices.ContainsFunc(a.GetResizes(), func(resize *Resize) bool { return slices.Contains(resize.GetNodes(), node) })
}

// RemainingAllocations returns what the attempt holds on the nodes that it has neither lost nor dropped.
func (a *Attempt) RemainingAllocations() []*Allocation {
	return Without(a.GetAllocations(), append(a.DroppedNodes(), a.GetLostNodes()...))
}

// FinalAllocations returns what the attempt holds on the nodes that it has not dropped.
func (a *Attempt) FinalAllocations() []*Allocation {
	return Without(a.GetAllocations(), a.DroppedNodes())
}

// Without returns the allocations that are not on some nodes. With no nodes, that is the list itself.
func Without(allocations []*Allocation, nodes []string) []*Allocation {
	if len(nodes) == 0 {
		return allocations
	}
	gone := make(map[string]bool, len(nodes))
	for _, name := range nodes {
		gone[name] = true
	}
	return slices.DeleteFunc(slices.Clone(allocations), func(allocation *Allocation) bool { return gone[allocation.GetNode()] })
}

// FinalBilling returns what the attempt costs each second since its last resize, in thousandths.
func (a *Attempt) FinalBilling() uint64 {
	if resizes := a.GetResizes(); len(resizes) > 0 {
		return resizes[len(resizes)-1].GetBillingThousandths()
	}
	return a.GetBillingThousandths()
}

// After returns the attempt as if it had begun at the size that it had after so many of its resizes, and had had none.
// For an attempt that was never resized, that is the attempt itself.
func (a *Attempt) After(resizes int) *Attempt {
	if len(a.GetResizes()) == 0 {
		return a
	}
	sized := proto.CloneOf(a)
	sized.Resizes = sized.Resizes[:resizes]
	sized.Allocations, sized.BillingThousandths = sized.FinalAllocations(), sized.FinalBilling()
	if resizes > 0 {
		sized.TypedGpus = sized.Resizes[resizes-1].GetTypedGpus()
	}
	sized.Resizes = nil
	return sized
}

// Final is After for all the attempt's resizes.
func (a *Attempt) Final() *Attempt { return a.After(len(a.GetResizes())) }
