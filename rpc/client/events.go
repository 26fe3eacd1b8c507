package client

import (
	"context"
	"errors"
	"io"
	"iter"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc"
)

// silence is how long a watch may bring nothing, not even a heartbeat, before another is opened.
const silence = 5 * time.Second

var errSilent = status.Error(codes.Unavailable, "the controller has fallen silent")

// Events yields each event that the request picks, once and in order. Once the cluster has answered,
// it rides out outages of any length; only ctx bounds it. An error is the last thing yielded.
func (c *Client) Events(ctx context.Context, request *rpc.WatchRequest) iter.Seq2[*rpc.Event, error] {
	return func(yield func(*rpc.Event, error) bool) {
		next, answered, giveUp := new(rpc.WatchRequest), false, time.Now().Add(c.retries.patience)
		proto.Merge(next, request)
		for pause := firstPause; ; pause = min(2*pause, longestPause) {
			err := c.watchOnce(ctx, next, func(response *rpc.WatchResponse) bool {
				next.Cursor, answered, pause = response.Cursor, true, firstPause
				for _, event := range response.Events {
					if !yield(event, nil) {
						return false
					}
				}
				return true
			})
			if err == nil {
				return
			}
			if !worthRepeating(err) || !answered && time.Now().After(giveUp) {
				yield(nil, err)
				return
			}
			select {
			case <-time.After(pause):
			case <-ctx.Done(): // the next call says so
			}
		}
	}
}

// watchOnce reads one stream until it ends, or until take returns false.
func (c *Client) watchOnce(ctx context.Context, request *rpc.WatchRequest, take func(*rpc.WatchResponse) bool) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(silence, func() { cancel(errSilent) })
	defer watchdog.Stop()

	var begun []*rpc.TaskRange // of an event that comes in parts
	stream, err := c.Watch(ctx, proto.CloneOf(request))
	for err == nil {
		var response *rpc.WatchResponse
		response, err = stream.Recv()
		if err != nil {
			break
		}
		watchdog.Stop()
		begun = joinEvent(begun, response)
		if !take(response) {
			return nil
		}
		watchdog.Reset(silence)
	}
	switch {
	case errors.Is(context.Cause(ctx), errSilent):
		return errSilent
	case errors.Is(err, io.EOF) && request.StopAtEnd:
		return nil
	case errors.Is(err, io.EOF):
		return status.Error(codes.Unavailable, "the controller ended the watch")
	}
	return err
}

// joinEvent takes a part of an event out of a response, or gives the last part the task ranges of the others. It returns
// the ranges that it holds back.
func joinEvent(begun []*rpc.TaskRange, response *rpc.WatchResponse) []*rpc.TaskRange {
	if len(begun) > 0 && len(response.Events) > 0 && response.Events[0].GetJob() != nil {
		change := response.Events[0].GetJob()
		change.Tasks = append(begun, change.Tasks...)
	}
	last := len(response.Events) - 1
	if !response.Continued || last < 0 {
		return nil
	}
	begun, response.Events = response.Events[last].GetJob().GetTasks(), response.Events[:last]
	return begun
}
