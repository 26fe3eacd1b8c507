package agent

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc/peer"
)

// The pause between sessions stays far below the shortest lease.
const (
	shortestPause = 10 * time.Millisecond
	longestPause  = 250 * time.Millisecond
)

// leaveTime is how long an agent that stops waits for the leader to hear of that.
const leaveTime = 2 * time.Second

// outbox holds what waits to be sent on one session. It is dropped with that session.
type outbox = wire.Queue[*peer.SessionRequest]

// leaderEvent is a message from the leader. One without a response is the end of the session.
type leaderEvent struct {
	outbox   *outbox
	response *peer.SessionResponse
}

// keepSessions keeps one session at a time with whichever controller leads, until ctx ends.
func keepSessions(ctx context.Context, link *peer.Link, hello *peer.Hello, deliver func(leaderEvent), log *slog.Logger) {
	var lastCause string
	paths := new(pathChecks)
	for pause := shortestPause; ; pause = min(2*pause, longestPause) {
		begun := time.Now()
		err := runSession(ctx, link, hello, paths, deliver)
		if ctx.Err() != nil {
			return
		}
		deliver(leaderEvent{})
		if time.Since(begun) > time.Second {
			pause, lastCause = shortestPause, ""
		}
		if cause := status.Convert(err).Message(); cause != lastCause {
			log.Warn("the session with the leader ended", "error", cause)
			lastCause = cause
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func runSession(ctx context.Context, link *peer.Link, hello *peer.Hello, paths *pathChecks, deliver func(leaderEvent)) error {
	lasting, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	keepOpen := context.AfterFunc(ctx, end)
	defer keepOpen()
	conn, lasting, cancel, err := link.Leader(lasting)
	if err != nil {
		return err
	}
	defer cancel()
	stream, err := peer.NewNodeServiceClient(conn).Session(lasting)
	if err != nil {
		return err
	}
	// From here on, an agent that stops tells the leader, which might otherwise have the node's power cut.
	keepOpen()
	ctx, stopSending := context.WithCancel(ctx)
	defer stopSending()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(leaveTime, end) })()
	waiting := wire.NewQueue[*peer.SessionRequest]()
	waiting.Put(&peer.SessionRequest{Hello: hello})
	go func() {
		sendRequests(ctx, waiting, stream.Send)
		_ = stream.CloseSend() // If this or a send fails, Recv gives the cause.
	}()
	startLoadReports := sync.OnceFunc(func() { go reportLoad(ctx, waiting) })
	for {
		response, err := stream.Recv()
		if err != nil {
			return err
		}
		if response.GetSettings().GetClusterVersion() >= loadVersion {
			startLoadReports()
		}
		if query := response.GetPathQuery(); query != nil {
			paths.answer(query, waiting)
			continue
		}
		deliver(leaderEvent{waiting, response})
	}
}
