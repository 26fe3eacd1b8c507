package agent

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/peer"
)

// listProcesses joins the answers of all the node's keepers. It runs on the call's own goroutine.
func (n *node) listProcesses(ctx context.Context, caller auth.Caller, request *peer.ListProcessesRequest) (*peer.ListProcessesResponse, error) {
	ctx, err := withCaller(ctx, caller, 0)
	if err != nil {
		return nil, err
	}
	keepers, err := n.liveKeepers(ctx)
	if err != nil {
		return nil, err
	}
	all := new(peer.ListProcessesResponse)
	for _, keeper := range keepers {
		response, err := peer.NewStepServiceClient(keeper).ListProcesses(ctx, request)
		if status.Code(err) == codes.Unimplemented {
			return nil, status.Errorf(codes.FailedPrecondition, "%s still runs jobs that began under an older release, and those cannot be listed", n.planner.node)
		}
		if err != nil {
			return nil, err
		}
		all.Jobs = append(all.Jobs, response.GetJobs()...)
	}
	slices.SortFunc(all.Jobs, func(a, b *peer.JobProcesses) int { return cmp.Compare(a.GetJobId(), b.GetJobId()) })
	return all, nil
}

func (n *node) liveKeepers(ctx context.Context) ([]*grpc.ClientConn, error) {
	var conns []*grpc.ClientConn
	answered := make(chan error, 1)
	n.inbox.Put(func() {
		for _, id := range n.reconciler.LiveKeepers() {
			conn, err := n.keepers.handles[id].Steps()
			if err != nil {
				answered <- err
				return
			}
			conns = append(conns, conn)
		}
		answered <- nil
	})
	select {
	case err := <-answered:
		return conns, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
