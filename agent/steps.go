package agent

import (
	"context"
	"net"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc/auth"
)

// arrivalWait is how long a call waits for its job. The client may hear of a job before the node does.
const arrivalWait = 3 * time.Second

// pendingCall is a call to StepService that waits to be told which keeper has its job.
type pendingCall struct {
	job      uint64
	deadline time.Duration
	conn     *grpc.ClientConn
	answered chan error
}

// route returns the connection to the keeper that has a call's job, and a context that names the caller. It runs on the
// call's own goroutine. The keeper decides who may do what, since only it knows a job's owner while there is no leader.
func (n *node) route(ctx context.Context, caller auth.Caller, job uint64) (context.Context, *grpc.ClientConn, error) {
	named, err := withCaller(ctx, caller, job)
	if err != nil {
		return nil, nil, err
	}
	call := &pendingCall{job: job, deadline: proc.Uptime() + arrivalWait, answered: make(chan error, 1)}
	n.inbox.Put(func() { n.pendingCalls = append(n.pendingCalls, call) })
	select {
	case err := <-call.answered:
		return named, call.conn, err
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
}

// withCaller returns a context that tells a keeper who calls, and about which job.
func withCaller(ctx context.Context, caller auth.Caller, job uint64) (context.Context, error) {
	who := &wire.Caller{Uid: caller.UID, JobId: job}
	if caller.Via.Role == auth.RoleNode {
		who.Node = caller.Via.Name
	}
	if remote, known := peer.FromContext(ctx); known {
		who.Address, _, _ = net.SplitHostPort(remote.Addr.String()) // It stays empty if that is no address of TCP.
	}
	encoded, err := proto.Marshal(who)
	return metadata.AppendToOutgoingContext(ctx, wire.CallerKey, string(encoded)), err
}

func (n *node) routePendingCalls(now time.Duration) {
	n.pendingCalls = slices.DeleteFunc(n.pendingCalls, func(call *pendingCall) bool {
		var err error
		keeper, possible := n.reconciler.KeeperOf(call.job)
		switch {
		case keeper != "":
			call.conn, err = n.keepers.handles[keeper].Steps()
		case now < call.deadline:
			return false
		case possible:
			err = status.Errorf(codes.Unavailable, "%s is not ready for job %d", n.planner.node, call.job)
		default:
			err = status.Errorf(codes.NotFound, "job %d is not running on %s", call.job, n.planner.node)
		}
		call.answered <- err
		return true
	})
}
