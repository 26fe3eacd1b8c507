package allocation

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"

	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/rpc/peer"
)

const (
	// lostAfter is how long an unreachable node is retried. It is a little longer than a node waits for a client to
	// come back, so by then the node has given the step up.
	lostAfter = 65 * time.Second
	// establishedAfter is longer than a failure to connect takes, so a call that lasted this long had reached the
	// node.
	establishedAfter = 10 * time.Second
	reopenPause      = 100 * time.Millisecond
)

// Job is a running job, as the local daemon lets a command reach it.
type Job struct {
	ID    uint64
	First peer.Node
	Steps peer.StepServiceClient
	// LostAfter, unless it is zero, takes the place of lostAfter.
	LostAfter time.Duration
}

// RetryWhileUnreachable runs call with a context that leads to the node, and runs it again whenever it fails because
// the node cannot be reached. It gives up once the node has been unreachable for lostAfter. The end of a stream,
// io.EOF, counts as success.
func (j Job) RetryWhileUnreachable(ctx context.Context, node peer.Node, call func(context.Context) error) error {
	for lastSeen := time.Now(); ; {
		began := time.Now()
		attempt, cancel := context.WithCancel(peer.ToNode(ctx, node, j.ID))
		err := call(attempt)
		cancel()
		if time.Since(began) > establishedAfter {
			lastSeen = time.Now()
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if !client.Unreachable(err) || time.Since(lastSeen) > cmp.Or(j.LostAfter, lostAfter) {
			return err
		}
		select {
		case <-time.After(reopenPause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// A Claim is a stream to a job's first node. While it is open, the node holds something for this process: the job's
// allocation, or a step's resources. The first request takes that, and the last releases it.
type Claim[Request, Response any] struct {
	// Responses is closed when the claim is over. A new stream may repeat a response.
	Responses <-chan *Response

	told    chan *Request
	last    *Request
	closing chan struct{}
	over    chan struct{}
	err     error
}

// OpenClaim opens a claim with one of the job's Steps methods.
func OpenClaim[Request, Response any](ctx context.Context, job Job,
	open func(context.Context, ...grpc.CallOption) (grpc.BidiStreamingClient[Request, Response], error), first *Request,
) *Claim[Request, Response] {
	responses := make(chan *Response, 16)
	c := &Claim[Request, Response]{Responses: responses, told: make(chan *Request, 1), closing: make(chan struct{}), over: make(chan struct{})}
	call := func(ctx context.Context) error {
		stream, err := open(ctx)
		if err != nil {
			return err
		}
		// If a send fails, Recv returns the cause.
		_ = stream.Send(first)
		go func() {
			for {
				select {
				case request := <-c.told:
					_ = stream.Send(request)
				case <-c.closing:
					_ = stream.Send(c.last)
					return
				case <-ctx.Done():
					return
				}
			}
		}()
		for {
			response, err := stream.Recv()
			if err != nil {
				return err
			}
			select {
			case responses <- response:
			default: // nobody reads the responses any more, but the stream must stay open
			}
		}
	}
	go func() {
		c.err = job.RetryWhileUnreachable(ctx, job.First, call)
		close(c.over)
		close(responses)
	}()
	return c
}

// Tell sends a request that may be lost. It never waits.
func (c *Claim[Request, Response]) Tell(request *Request) {
	select {
	case c.told <- request:
	default: // the one before is still waiting
	}
}

// Err waits until the claim has ended, and returns the error that ended it, if any.
func (c *Claim[Request, Response]) Err() error {
	<-c.over
	return c.err
}

// Close sends the last request, and waits until the node has received it or the claim has ended in some other way. In
// both cases the node holds nothing more, so Close returns no error.
func (c *Claim[Request, Response]) Close(last *Request) {
	c.last = last
	close(c.closing)
	<-c.over
}
