package allocation

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"

	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/rpc/peer"
)

const (
	// lostAfter is a little longer than a node waits for a client, so nothing is left to come back to.
	lostAfter = 65 * time.Second
	// established is longer than a failure to connect takes.
	established = 10 * time.Second
	reopenPause = 100 * time.Millisecond
)

// Job is a running job, as the local daemon lets a command reach it.
type Job struct {
	ID    uint64
	First peer.Node
	Steps peer.StepServiceClient
}

// Persist calls converse, with a context that leads to the node, until it ends for another reason than
// that the node cannot be reached, or until the node has been out of reach for over a minute. The end
// of a stream, io.EOF, counts as success.
func (j Job) Persist(ctx context.Context, node peer.Node, converse func(context.Context) error) error {
	for lastSeen := time.Now(); ; {
		began := time.Now()
		attempt, cancel := context.WithCancel(peer.ToNode(ctx, node, j.ID))
		err := converse(attempt)
		cancel()
		if time.Since(began) > established {
			lastSeen = time.Now()
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if !client.Unreachable(err) || time.Since(lastSeen) > lostAfter {
			return err
		}
		select {
		case <-time.After(reopenPause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// A Claim is a stream to a job's first node that holds something from its first request to its last.
type Claim[Request, Response any] struct {
	// Responses is closed when the claim is over. A new stream may repeat a response.
	Responses <-chan *Response

	last    *Request
	closing chan struct{}
	over    chan struct{}
	err     error
}

// Stake opens a claim with one of the job's Steps methods.
func Stake[Request, Response any](ctx context.Context, job Job,
	open func(context.Context, ...grpc.CallOption) (grpc.BidiStreamingClient[Request, Response], error), first *Request,
) *Claim[Request, Response] {
	responses := make(chan *Response, 16)
	c := &Claim[Request, Response]{Responses: responses, closing: make(chan struct{}), over: make(chan struct{})}
	converse := func(ctx context.Context) error {
		stream, err := open(ctx)
		if err != nil {
			return err
		}
		// Why a send failed is for Recv to say.
		_ = stream.Send(first)
		go func() {
			select {
			case <-c.closing:
				_ = stream.Send(c.last)
			case <-ctx.Done():
			}
		}()
		for {
			response, err := stream.Recv()
			if err != nil {
				return err
			}
			select {
			case responses <- response:
			default: // no one listens any more, and the stream must still be kept
			}
		}
	}
	go func() {
		c.err = job.Persist(ctx, job.First, converse)
		close(c.over)
		close(responses)
	}()
	return c
}

// Err waits until the claim is over, and says why it is.
func (c *Claim[Request, Response]) Err() error {
	<-c.over
	return c.err
}

// Close sends the last request and waits until the node has taken it, or the claim is over otherwise.
// A claim that ends otherwise holds nothing either, so there is no error to act on.
func (c *Claim[Request, Response]) Close(last *Request) {
	c.last = last
	close(c.closing)
	<-c.over
}
