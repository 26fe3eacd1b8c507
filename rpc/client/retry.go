package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

// The pauses between repeats are short, because the daemon holds a call while it waits for a leader.
const (
	firstPause   = 2 * time.Millisecond
	longestPause = 200 * time.Millisecond
)

// repeatLimit is how long a change is repeated after it may have taken effect. Once the cluster has
// forgotten its answer, a repeat would take effect again. The ten minutes allow for leaders' clocks that differ.
const repeatLimit = limits.AnswerLife - 10*time.Minute

// Unreachable reports whether a call gave up for want of a daemon or of a quorum.
func Unreachable(err error) bool {
	return status.Code(err) == codes.Unavailable
}

// A Send makes one try of a call. It passes the options on to gRPC.
type Send func(ctx context.Context, options ...grpc.CallOption) error

// change is a request that changes something.
type change interface {
	proto.Message
	GetRequestId() string
}

// retrier repeats calls that fail with UNAVAILABLE, or that came too fast.
type retrier struct {
	patience time.Duration
	// awaitsOutcome says that a change which may have reached a leader outlasts the patience.
	awaitsOutcome bool
	repeatLimit   time.Duration
	notify        func(notice string)
	// remote says that the Client calls controllers directly, so no local daemon moves a call away from a frozen one.
	remote bool
}

func (r retrier) call(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	request = withRequestID(request)
	send := func(ctx context.Context, more ...grpc.CallOption) error {
		more = append(more, options...)
		if !r.remote {
			return invoke(ctx, method, request, reply, conn, more...)
		}
		// A remote try gets half the patience, so that the next may go to another controller.
		return sendBy(ctx, time.Now().Add(r.patience/2), func(ctx context.Context) error {
			return invoke(ctx, method, request, reply, conn, more...)
		})
	}
	_, changes := request.(change)
	switch {
	case changes:
		return r.change(ctx, func(ctx context.Context, giveUp time.Time, options ...grpc.CallOption) error {
			// The outcome of a try that times out is unknown, so the last try gets extra time to be told that there is no leader.
			return sendBy(ctx, giveUp.Add(limits.AnswerTime), func(ctx context.Context) error { return send(ctx, options...) })
		})
	case method == rpc.JobService_WaitJob_FullMethodName:
		return repeat(ctx, func() bool { return true }, func() error { return send(ctx) })
	default:
		return r.read(ctx, send)
	}
}

// read repeats a call that changes nothing until the patience runs out.
func (r retrier) read(ctx context.Context, send Send) error {
	giveUp := time.Now().Add(r.patience)
	err := repeat(ctx, func() bool { return time.Now().Before(giveUp) }, func() error {
		return sendBy(ctx, giveUp, func(ctx context.Context) error { return send(ctx) })
	})
	if worthRepeating(err) {
		return status.Errorf(codes.Unavailable, "no answer from the cluster in %v: %s", r.patience, status.Convert(err).Message())
	}
	return err
}

// change repeats a call that changes something until the patience runs out. If some try may have
// reached a leader by then, it says so and goes on, since the caller could only guess at the outcome.
func (r retrier) change(ctx context.Context, send func(ctx context.Context, giveUp time.Time, options ...grpc.CallOption) error) error {
	waited, giveUp := r.patience, time.Now().Add(r.patience)
	var doubted time.Time // when the first try that may have reached a leader began
	try := func() error {
		began := time.Now()
		var daemon peer.Peer // gRPC fills it in only if the call had a connection to go out on
		err := send(ctx, giveUp, grpc.Peer(&daemon))
		if doubted.IsZero() && Unreachable(err) && daemon.Addr != nil && !rpc.NothingDone(err) {
			doubted = began
		}
		if failure := rpc.FailureOf(err); !doubted.IsZero() && failure.GetProblem() == rpc.Problem_PROBLEM_TOO_MANY_OPEN {
			return status.Error(codes.Unavailable, failure.Message) // The refusal says nothing of the earlier try.
		}
		return err
	}
	mayRepeat := func() bool { return time.Now().Before(giveUp) && (doubted.IsZero() || age(doubted) < r.repeatLimit) }

	err := repeat(ctx, mayRepeat, try)
	if worthRepeating(err) && !doubted.IsZero() && r.awaitsOutcome {
		r.notify(fmt.Sprintf("the request may have reached the cluster, which has not answered in %v (%s); waiting for the outcome",
			r.patience, status.Convert(err).Message()))
		waited, giveUp = r.repeatLimit, doubted.Add(r.repeatLimit)
		if mayRepeat() {
			err = repeat(ctx, mayRepeat, try)
		}
	}

	cause := status.Convert(err).Message()
	switch {
	case !worthRepeating(err):
		return err
	case doubted.IsZero():
		return rpc.MarkNothingDone(status.Errorf(codes.Unavailable, "no answer from the cluster in %v: %s", waited, cause))
	default:
		return status.Errorf(codes.Unavailable, "no answer from the cluster in %v: %s; the request may have taken effect, or may yet",
			min(waited, r.repeatLimit), cause)
	}
}

// repeat tries a call once, and again for as long as that is worth it and allowed. If it runs out of
// tries, it returns the last error that names a cause.
func repeat(ctx context.Context, allowed func() bool, try func() error) error {
	last := errHangs
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := try()
		if !worthRepeating(err) {
			return err
		}
		if !errors.Is(err, errHangs) {
			last = err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		}
		if !allowed() {
			return last
		}
	}
}

var errHangs = status.Error(codes.Unavailable, "the call hangs")

// sendBy makes one try, which fails with errHangs if it has no answer by the deadline.
func sendBy(ctx context.Context, deadline time.Time, send func(context.Context) error) error {
	callers, set := ctx.Deadline()
	if set && !callers.After(deadline) {
		return send(ctx)
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	err := send(ctx)
	if status.Code(err) == codes.DeadlineExceeded {
		return errHangs
	}
	return err
}

// age returns the time since then. It also asks the wall clock, since the monotonic one stands still
// while the machine is suspended.
func age(then time.Time) time.Duration {
	return max(time.Since(then), time.Since(then.Round(0)))
}

func worthRepeating(err error) bool {
	return Unreachable(err) || rpc.FailureOf(err).GetProblem() == rpc.Problem_PROBLEM_TOO_FREQUENT
}

// withRequestID returns a copy of the request with a new id, if it has room for one and has none.
func withRequestID(request any) any {
	original, ok := request.(change)
	if !ok || original.GetRequestId() != "" {
		return request
	}
	filled := original.ProtoReflect().New()
	proto.Merge(filled.Interface(), original)
	filled.Set(filled.Descriptor().Fields().ByName("request_id"), protoreflect.ValueOfString(rand.Text()))
	return filled.Interface()
}
