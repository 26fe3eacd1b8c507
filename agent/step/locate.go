package step

import (
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc/peer"
)

var errNotFirst = status.Error(codes.FailedPrecondition, "only a job's first node can answer that")

func (s service) Locate(ctx context.Context, request *peer.LocateRequest) (*peer.LocateResponse, error) {
	set, err := s.authorizeOpen(ctx, ownerOrRoot)
	if err != nil {
		return nil, err
	}
	if !set.attempt.Plan.OnFirstNode() {
		return nil, errNotFirst
	}
	nodes, err := set.reservations.locate(request.Step)
	return &peer.LocateResponse{Nodes: nodes}, err
}

// locate returns the nodes of a running step, or of the job if that is nil.
func (rs *reservations) locate(step *uint32) (nodes []*peer.Placement, err error) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if step != nil {
		found, err := rs.running(step)
		if err != nil {
			return nil, err
		}
		return rs.withoutLost(found[0].layout.GetNodes()), nil
	}
	launch := rs.set.attempt.Plan.GetLaunch()
	for i, address := range launch.GetAddresses() {
		nodes = append(nodes, &peer.Placement{Node: launch.GetAllocations()[i].GetNode(), Address: address})
	}
	return rs.withoutLost(nodes), nil
}

// running returns the step of this number, or else fails. For nil, it returns all that run, in order. The caller holds rs.mu.
func (rs *reservations) running(step *uint32) (found []*reservation, err error) {
	for _, r := range rs.current {
		if r.layout != nil && (step == nil || r.layout.GetStep() == *step) {
			found = append(found, r)
		}
	}
	if step != nil && len(found) == 0 {
		return nil, status.Errorf(codes.NotFound, "step %d.%d is not running", rs.set.attempt.Key.Job, *step)
	}
	slices.SortFunc(found, func(a, b *reservation) int { return int(a.layout.GetStep()) - int(b.layout.GetStep()) })
	return found, nil
}

// withoutLost returns the placements on nodes that the job still has. The caller holds rs.mu.
func (rs *reservations) withoutLost(nodes []*peer.Placement) []*peer.Placement {
	gone := slices.Concat(rs.lost, rs.dropped)
	return slices.DeleteFunc(slices.Clone(nodes), func(node *peer.Placement) bool { return slices.Contains(gone, node.GetNode()) })
}
