package srun

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/quorate/quorate/cmd/internal/slurm/allocation"
	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/rpc/peer"
)

const (
	// inputWindow is how much input may be on its way to a node's tasks, and so how far one task can read
	// ahead of another.
	inputWindow = 2 << 20
	// lastConfirmationWait bounds the wait for a node to take the confirmation of its last message.
	lastConfirmationWait = 2 * time.Second
)

// A channel carries messages to and from one node, each exactly once and in order. If its stream breaks, it opens
// another and sends again what was not confirmed.
type channel struct {
	placement   *peer.Placement
	joinsPieces bool // as the node said with its last fence; only the hub uses it
	// active is set when the tasks have written output, or when the node cannot be reached and they may have.
	active atomic.Bool
	// wanted ends when giveUp is called.
	wanted context.Context
	giveUp context.CancelCauseFunc

	mu      sync.Mutex
	changed *sync.Cond
	outbox  []*peer.RunRequest // what the node has not confirmed
	posted  uint64             // the number of the last request
	handled uint64             // the number of the last response that has been handled
	// The bytes of input that were posted, and that the tasks have taken.
	inputPosted, inputTaken uint64
	closed                  bool
}

func newChannel(placement *peer.Placement) *channel {
	c := &channel{placement: placement}
	c.changed = sync.NewCond(&c.mu)
	c.wanted, c.giveUp = context.WithCancelCause(context.Background())
	return c
}

// update makes a change, and wakes whoever waits for one.
func (c *channel) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	c.changed.Broadcast()
}

// post queues a request, whose contents other channels may share. It never waits.
func (c *channel) post(request *peer.RunRequest) {
	request = peer.ShallowCopy(request)
	c.update(func() {
		if !c.closed {
			c.posted++
			c.inputPosted += uint64(len(request.Input))
			request.Sequence = c.posted
			c.outbox = append(c.outbox, request)
		}
	})
}

// awaitRoom waits until the node has room for this much more input, or is done.
func (c *channel) awaitRoom(size int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for !c.closed && c.inputPosted+uint64(size) > c.inputTaken+inputWindow {
		c.changed.Wait()
	}
}

// run starts the tasks, and calls handle with each response until the last. handle blocks while srun's output is not
// being read, so another goroutine receives from the stream. An error means that the node is lost.
func (c *channel) run(ctx context.Context, job allocation.Job, tasks *peer.Tasks, handle func(*peer.RunResponse)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.wanted, cancel)()
	defer c.update(func() { c.closed = true })
	inbox := make(chan *peer.RunResponse, 1024)
	var lost error
	go func() {
		defer close(inbox)
		var arrived uint64
		lost = job.RetryWhileUnreachable(ctx, peer.Node{Name: c.placement.GetNode(), Address: c.placement.GetAddress()}, func(ctx context.Context) (err error) {
			defer func() {
				if client.Unreachable(err) {
					c.active.Store(true)
				}
			}()
			stream, err := job.Steps.Run(ctx)
			if err != nil {
				return err
			}
			go c.send(ctx, stream, tasks)
			return c.receive(stream, &arrived, inbox)
		})
	}()

	done := false
	for response := range inbox {
		if response.GetActive() || len(response.GetOutput())+len(response.GetErrorOutput()) > 0 {
			c.active.Store(true)
		}
		handle(response)
		c.update(func() { c.handled = response.GetSequence() })
		if response.GetDone() != nil {
			done = true
			time.AfterFunc(lastConfirmationWait, cancel)
		}
	}
	switch {
	case done:
		return nil
	case c.wanted.Err() != nil:
		return context.Cause(c.wanted)
	case lost == nil:
		return errors.New("it ended the step without saying how")
	default:
		return lost
	}
}

type runStream = grpc.BidiStreamingClient[peer.RunRequest, peer.RunResponse]

// send writes requests to one stream. If a write fails, receive gets the cause.
func (c *channel) send(ctx context.Context, stream runStream, tasks *peer.Tasks) {
	defer context.AfterFunc(ctx, func() { c.update(func() {}) })()
	c.mu.Lock()
	request := &peer.RunRequest{Tasks: tasks, Received: c.handled}
	c.mu.Unlock()
	for sent := uint64(0); request != nil && stream.Send(request) == nil; {
		sent = max(sent, request.GetSequence())
		request = c.next(ctx, sent, request.GetReceived())
	}
}

// next waits for something to send: a request after sent, or a confirmation of more than confirmed. It
// returns nil once ctx has ended.
func (c *channel) next(ctx context.Context, sent, confirmed uint64) *peer.RunRequest {
	c.mu.Lock()
	defer c.mu.Unlock()
	for ; ctx.Err() == nil; c.changed.Wait() {
		if unsent := min(c.posted-sent, uint64(len(c.outbox))); unsent > 0 {
			request := peer.ShallowCopy(c.outbox[uint64(len(c.outbox))-unsent])
			request.Received = c.handled
			return request
		}
		if c.handled > confirmed {
			return &peer.RunRequest{Received: c.handled}
		}
	}
	return nil
}

// receive reads one stream, and passes on the responses that are numbered after arrived.
func (c *channel) receive(stream runStream, arrived *uint64, inbox chan<- *peer.RunResponse) error {
	for {
		response, err := stream.Recv()
		if err != nil {
			return err
		}
		c.update(func() {
			c.inputTaken = max(c.inputTaken, response.GetInputTaken())
			for len(c.outbox) > 0 && c.outbox[0].GetSequence() <= response.GetReceived() {
				c.outbox[0], c.outbox = nil, c.outbox[1:]
			}
		})
		if response.GetSequence() > *arrived {
			*arrived = response.GetSequence()
			inbox <- response
		}
	}
}
