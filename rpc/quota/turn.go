package quota

import (
	"context"
	"runtime"

	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc/limits"
)

// mostWorking is how many of a user's reads are worked on at once, and how many of their changes. The two wait apart, so that
// users can cancel jobs while their own listings queue.
func mostWorking() int { return min(max(runtime.GOMAXPROCS(0)/2, 1), 4) }

type callKey struct{}

// Context returns a context from which CallOf gets the call.
func (c *Call) Context(ctx context.Context) context.Context {
	return context.WithValue(ctx, callKey{}, c)
}

// CallOf returns the call of a context, or nil.
func CallOf(ctx context.Context) *Call {
	call, _ := ctx.Value(callKey{}).(*Call)
	return call
}

// TakeTurn waits, behind the user's earlier calls, until this one may be worked on. The turn lasts until the call ends or
// waits for something else.
func (c *Call) TakeTurn(ctx context.Context, changes bool) error {
	c.mu.Lock()
	c.lane = c.usage.reading
	if changes {
		c.lane = c.usage.changing
	}
	c.mu.Unlock()
	return c.ResumeTurn(ctx)
}

// EndTurn lets the user's next call be worked on, while this one waits for something that takes no CPU. It does nothing for
// a nil Call.
func (c *Call) EndTurn() {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.works {
		<-c.lane
		c.works = false
	}
}

// ResumeTurn waits for another turn. It does nothing for a nil Call, or one that has never taken a turn.
func (c *Call) ResumeTurn(ctx context.Context) error {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lane == nil || c.works {
		return nil
	}
	select {
	case c.lane <- struct{}{}:
		c.works = true
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	}
	if c.lane != c.usage.reading {
		return nil
	}
	// Answers are made no faster than they are read, so a slow network does not bring a user to the limit.
	return c.awaitBelow(ctx, &c.usage.answers, limits.UserBytes/2, "unread answers")
}
