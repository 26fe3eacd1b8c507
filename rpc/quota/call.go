package quota

import (
	"context"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
)

const (
	// SmallMessage is the size up to which the messages of a long stream need not be counted.
	SmallMessage = 64 << 10
	// mostReceiving is how many of a user's requests are read at once. The size of each is known only once it is whole.
	mostReceiving = limits.UserBytes / limits.Message
	// mostWaiting is how many may wait to be read, each with up to a window of it in memory.
	mostWaiting = 512
	// longestWait is how long a call waits for room before it is told why it does.
	longestWait = 5 * time.Second
)

// Call is one call of a user's, from its headers to its end.
type Call struct {
	users   *Users
	user    User
	usage   *usage
	conn    *Conn
	streams int
	request int // the bytes of its request that are held; Users.mu guards it

	mu    sync.Mutex
	lane  chan struct{} // where it takes its turns, once it has asked for one
	works bool          // it has a turn
}

// Begin counts an incoming call, unless the user has too many or has left too much unread. The caller must End it.
func (us *Users) Begin(ctx context.Context, user User) (*Call, error) {
	return us.BeginStream(ctx, user, 0)
}

// BeginStream is Begin for a call that also counts as so many of limits.UserStreams.
func (us *Users) BeginStream(ctx context.Context, user User, streams int) (call *Call, err error) {
	us.update(user, func(u *usage) {
		switch {
		case u.calls >= us.settings.Calls:
			err = us.refuse(user, fmt.Sprint(u.calls, " calls in progress"), fmt.Sprint("user_calls allows ", us.settings.Calls))
		case u.streams+streams > limits.UserStreams:
			err = us.refuse(user, fmt.Sprint(u.streams, " streams"), fmt.Sprint("the limit is ", limits.UserStreams))
		case u.answers >= limits.UserBytes:
			err = us.busy(user, fmt.Sprintf("%d MiB of unread answers, and the limit is %d MiB", u.answers>>20, limits.UserBytes>>20))
		default:
			u.calls++
			u.streams += streams
			call = &Call{users: us, user: user, usage: u, conn: ConnOf(ctx), streams: streams}
		}
	})
	return call, err
}

// End gives back all that the call holds, except for answers that have yet to be written.
func (c *Call) End() {
	c.EndTurn()
	c.dropRequest()
	c.users.update(c.user, func(u *usage) {
		u.calls--
		u.streams -= c.streams
	})
}

// Receive waits until the user has room for another request, and then calls receive, which returns the request's size. Those
// bytes count until the call ends.
func (c *Call) Receive(ctx context.Context, receive func() (size int, err error)) error {
	if err := c.awaitReceiving(ctx); err != nil {
		return err
	}
	defer func() { <-c.usage.receiving }()
	if err := c.awaitBelow(ctx, &c.usage.requests, limits.UserBytes, "requests in progress"); err != nil {
		return err
	}
	size, err := receive()
	c.users.update(c.user, func(u *usage) {
		u.requests += size
		c.request += size
	})
	return err
}

// PassOn prepares the request to be sent on, after which its bytes count only until they have been written.
func (c *Call) PassOn(request mem.BufferSlice) mem.BufferSlice {
	return append(request, whenFreed(c.dropRequest))
}

// PassOnLater is PassOn for a request after the first, which has been read without waiting. A small one is not counted, since
// flow control leaves a call only a few. If there is no room for a large one, it is freed, and the call should be broken off.
func (c *Call) PassOnLater(request mem.BufferSlice) (mem.BufferSlice, error) {
	size, held := request.Len(), 0
	if size <= SmallMessage {
		return request, nil
	}
	c.users.update(c.user, func(u *usage) {
		u.requests += size
		held = u.requests
	})
	request = append(request, whenFreed(func() { c.users.update(c.user, func(u *usage) { u.requests -= size }) }))
	if held > mostArriving {
		request.Free()
		return nil, c.busy(fmt.Sprint(held>>20, " MiB of requests in progress"))
	}
	return request, nil
}

func (c *Call) dropRequest() {
	c.users.update(c.user, func(u *usage) {
		u.requests -= c.request
		c.request = 0
	})
}

func (c *Call) awaitReceiving(ctx context.Context) error {
	select {
	case c.usage.receiving <- struct{}{}:
		return nil
	default:
	}
	var waiting int
	c.users.update(c.user, func(u *usage) {
		u.waiting++
		waiting = u.waiting
	})
	defer c.users.update(c.user, func(u *usage) { u.waiting-- })
	if waiting <= mostWaiting {
		select {
		case c.usage.receiving <- struct{}{}:
			return nil
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		case <-time.After(longestWait):
		}
	}
	return c.busy(fmt.Sprintf("%d requests that have yet to arrive whole, of which %d are read at a time", waiting+mostReceiving, mostReceiving))
}

// awaitBelow waits until one of the user's counts of bytes is below a limit.
func (c *Call) awaitBelow(ctx context.Context, bytes *int, limit int, what string) error {
	var overdue <-chan time.Time
	for {
		var held int
		var freed <-chan struct{}
		c.users.update(c.user, func(u *usage) {
			if *bytes >= limit && u.freed == nil {
				u.freed = make(chan struct{})
			}
			held, freed = *bytes, u.freed
		})
		if held < limit {
			return nil
		}
		if overdue == nil {
			overdue = time.After(longestWait)
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		case <-overdue:
			return c.busy(fmt.Sprintf("%d MiB of %s, and further calls wait from %d MiB on", held>>20, what, limit>>20))
		}
	}
}

// CutOff reports whether the daemon has closed the call's connection, since its user had too many partial messages.
func (c *Call) CutOff() bool { return c.conn.cutOff.Load() }

func (c *Call) busy(held string) error { return c.users.busy(c.user, held) }

// busy is the error of a call for which there may soon be room. Clients repeat such a call.
func (us *Users) busy(user User, held string) error {
	return rpc.MarkNothingDone(status.Errorf(codes.Unavailable, "at %s, %v has %s", us.settings.Daemon, user, held))
}
