package agent

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc/auth"
)

// arrivalWait is how long a call waits for its job, of which the client may have heard before the node.
const arrivalWait = 3 * time.Second

// seeker is a call to StepService that waits to be told which keeper has its job.
type seeker struct {
	job      uint64
	deadline time.Duration
	conn     *grpc.ClientConn
	answered chan error
}

// route runs on a call's own goroutine. The keeper decides who may do what, since only it knows a job's
// owner while there is no leader.
func (n *node) route(ctx context.Context, caller auth.Caller, job uint64) (context.Context, *grpc.ClientConn, error) {
	who := &wire.Caller{Uid: caller.UID, JobId: job}
	if caller.Via.Role == auth.RoleNode {
		who.Node = caller.Via.Name
	}
	encoded, err := proto.Marshal(who)
	if err != nil {
		return nil, nil, err
	}
	s := &seeker{job: job, deadline: proc.Uptime() + arrivalWait, answered: make(chan error, 1)}
	n.inbox.Put(func() { n.seekers = append(n.seekers, s) })
	select {
	case err := <-s.answered:
		return metadata.AppendToOutgoingContext(ctx, wire.CallerKey, string(encoded)), s.conn, err
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
}

func (n *node) answerSeekers(now time.Duration) {
	n.seekers = slices.DeleteFunc(n.seekers, func(s *seeker) bool {
		var err error
		switch keeper, possible := n.decider.KeeperOf(s.job); {
		case keeper != "":
			s.conn, err = n.keepers.handles[keeper].Steps()
		case now < s.deadline:
			return false
		case possible:
			err = status.Errorf(codes.Unavailable, "%s is not ready for job %d", n.planner.node, s.job)
		default:
			err = status.Errorf(codes.NotFound, "job %d is not running on %s", s.job, n.planner.node)
		}
		s.answered <- err
		return true
	})
}
