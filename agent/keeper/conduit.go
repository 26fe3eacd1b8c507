package keeper

import (
	"context"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc/peer"
)

const (
	// outputWindow is how much may be unconfirmed before tasks are held back. A message counts for
	// messageCost more than its output.
	outputWindow, messageCost = 1 << 20, 256
	// mostInput is far more than a client that keeps to the protocol has on its way.
	mostInput = 4 << 20
)

// conduit carries one step's messages to and from its client, each once and in order, over as many
// streams as it takes.
type conduit struct {
	client *presence
	obey   func(*peer.RunRequest) // must not wait

	mu      sync.Mutex
	changed *sync.Cond
	outbox  []*peer.RunResponse // what the client has not confirmed
	size    int                 // of the outbox
	posted  uint64              // the number of the last response
	dealt   uint64              // the number of the last request that has been obeyed
	// The bytes of input that have come, and that the tasks have taken.
	inputCome, inputTaken uint64
	complete              bool // the last response has been posted
	deserted              bool // the client has gone
}

func newConduit(obey func(*peer.RunRequest)) *conduit {
	c := &conduit{client: newPresence(), obey: obey}
	c.changed = sync.NewCond(&c.mu)
	return c
}

// update makes a change, and wakes whoever waits for one.
func (c *conduit) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	c.changed.Broadcast()
}

func cost(response *peer.RunResponse) int {
	return messageCost + len(response.GetOutput()) + len(response.GetErrorOutput())
}

// post queues a response. It waits for room only if that is output.
func (c *conduit) post(response *peer.RunResponse) {
	c.update(func() {
		for cost(response) > messageCost && c.size >= outputWindow && !c.deserted {
			c.changed.Wait()
		}
		if !c.deserted && !c.complete {
			c.posted++
			response.Sequence = c.posted
			c.outbox, c.size, c.complete = append(c.outbox, response), c.size+cost(response), response.GetDone() != nil
		}
	})
}

func (c *conduit) tookInput(size int) { c.update(func() { c.inputTaken += uint64(size) }) }

// desert drops all that is and will be posted.
func (c *conduit) desert() { c.update(func() { c.deserted, c.outbox = true, nil }) }

// finished reports whether nothing more will ever be sent. The caller holds c.mu.
func (c *conduit) finished() bool { return c.deserted || c.complete && len(c.outbox) == 0 }

func (c *conduit) awaitFinish() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for !c.finished() {
		c.changed.Wait()
	}
}

// serve keeps one stream, whose first request has been read.
func (c *conduit) serve(stream peer.StepService_RunServer, first *peer.RunRequest) error {
	ctx, cancel := context.WithCancelCause(stream.Context())
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() { c.update(func() {}) })()
	err := c.take(first)
	c.client.attend(func() (err error) {
		for err == nil {
			var request *peer.RunRequest
			if request, err = stream.Recv(); err == nil {
				if err = c.take(request); err != nil {
					cancel(err)
				}
			}
		}
		return err
	})
	for last := new(peer.RunResponse); err == nil; {
		next := c.next(ctx, last)
		if next == nil {
			return context.Cause(ctx)
		}
		err = stream.Send(next)
		last = &peer.RunResponse{Sequence: max(last.GetSequence(), next.GetSequence()), Received: next.GetReceived(), InputTaken: next.GetInputTaken()}
	}
	return err
}

func (c *conduit) take(request *peer.RunRequest) (err error) {
	c.update(func() {
		for len(c.outbox) > 0 && c.outbox[0].GetSequence() <= request.GetReceived() {
			c.size -= cost(c.outbox[0])
			c.outbox[0], c.outbox = nil, c.outbox[1:]
		}
		switch come := c.inputCome + uint64(len(request.GetInput())); {
		case request.GetSequence() <= c.dealt:
		case come > c.inputTaken+mostInput:
			err = status.Error(codes.ResourceExhausted, "more input was sent than the tasks have room for")
		default:
			c.dealt, c.inputCome = request.GetSequence(), come
			c.obey(request)
		}
	})
	return err
}

// next waits for something to add to what a stream has said. It returns nil once there will be nothing,
// or ctx has ended.
func (c *conduit) next(ctx context.Context, said *peer.RunResponse) *peer.RunResponse {
	c.mu.Lock()
	defer c.mu.Unlock()
	for ; ctx.Err() == nil && !c.finished(); c.changed.Wait() {
		if unsent := min(c.posted-said.GetSequence(), uint64(len(c.outbox))); unsent > 0 {
			response := peer.ShallowCopy(c.outbox[uint64(len(c.outbox))-unsent])
			response.Received, response.InputTaken = c.dealt, c.inputTaken
			return response
		}
		if c.dealt > said.GetReceived() || c.inputTaken > said.GetInputTaken() {
			return &peer.RunResponse{Received: c.dealt, InputTaken: c.inputTaken}
		}
	}
	return nil
}
