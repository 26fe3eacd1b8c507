package client

import (
	"context"
	"crypto/rand"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/quorate/quorate/rpc"
)

// The pauses between repeats are short, because the daemon holds a call while it waits for a leader.
const (
	firstPause   = 2 * time.Millisecond
	longestPause = 200 * time.Millisecond
)

// Unreachable reports whether a call gave up for want of a daemon or of a quorum.
func Unreachable(err error) bool {
	return status.Code(err) == codes.Unavailable
}

// retrier repeats calls that fail with UNAVAILABLE, or that came too fast.
type retrier struct {
	patience time.Duration
	// remote says that no daemon stands between, which would move a call on from a frozen controller.
	remote bool
}

func (r retrier) call(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	request = withRequestID(request)
	giveUp := time.Now().Add(r.patience)
	deadline, hasDeadline := ctx.Deadline()
	bounded := method != rpc.JobService_WaitJob_FullMethodName && (!hasDeadline || deadline.After(giveUp))
	if bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, giveUp)
		defer cancel()
	}

	cause := "the call hangs"
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := r.try(ctx, func(ctx context.Context) error { return invoke(ctx, method, request, reply, conn, options...) })
		if worthRepeating(err) {
			cause = status.Convert(err).Message()
			select {
			case <-time.After(pause):
				continue
			case <-ctx.Done():
				err = status.FromContextError(ctx.Err()).Err()
			}
		}
		if bounded && status.Code(err) == codes.DeadlineExceeded {
			return status.Errorf(codes.Unavailable, "no answer from the cluster in %v: %s", r.patience, cause)
		}
		return err
	}
}

// try makes one attempt. A remote one gets half the patience, so that the next may go to another controller.
func (r retrier) try(ctx context.Context, invoke func(context.Context) error) error {
	if !r.remote {
		return invoke(ctx)
	}
	attempt, cancel := context.WithTimeout(ctx, r.patience/2)
	defer cancel()
	err := invoke(attempt)
	if status.Code(err) == codes.DeadlineExceeded && ctx.Err() == nil {
		return status.Error(codes.Unavailable, "the call hangs")
	}
	return err
}

func worthRepeating(err error) bool {
	return Unreachable(err) || rpc.FailureOf(err).GetProblem() == rpc.Problem_PROBLEM_TOO_FREQUENT
}

// withRequestID returns a copy of the request with a new id, if it has room for one and has none.
func withRequestID(request any) any {
	change, ok := request.(interface {
		proto.Message
		GetRequestId() string
	})
	if !ok || change.GetRequestId() != "" {
		return request
	}
	filled := change.ProtoReflect().New()
	proto.Merge(filled.Interface(), change)
	filled.Set(filled.Descriptor().Fields().ByName("request_id"), protoreflect.ValueOfString(rand.Text()))
	return filled.Interface()
}
