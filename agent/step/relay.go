package step

import (
	"context"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc/peer"
)

const (
	// outputWindow is how much may be unconfirmed before tasks are held back. Each message counts as
	// its output plus messageCost.
	outputWindow, messageCost = 1 << 20, 256
	// maxInput is far more than a client that keeps to the protocol ever has in flight.
	maxInput = 4 << 20
)

// errReplaced is one that a client repeats, in case a stream that it had given up reached the keeper late.
var errReplaced = status.Error(codes.Unavailable, "the step has a newer stream")

// relay carries one step's messages to and from its client, each once and in order, over as many
// streams as it takes, one at a time.
type relay struct {
	client  *client
	handle  func(*peer.RunRequest) // must not wait
	history history                // for other clients, which attach

	mu        sync.Mutex
	changed   *sync.Cond
	endStream context.CancelCauseFunc // ends the latest stream
	outbox    []*peer.RunResponse     // what the client has not confirmed
	size      int                     // of the outbox
	posted    uint64                  // the number of the last response
	handled   uint64                  // the number of the last request that has been handled
	// The bytes of input that have been received, and that the tasks have taken.
	inputReceived, inputTaken uint64
	complete                  bool // the last response has been posted
	abandoned                 bool // the client has gone
}

func newRelay(handle func(*peer.RunRequest)) *relay {
	r := &relay{client: newClient(), handle: handle, endStream: func(error) {}}
	r.changed = sync.NewCond(&r.mu)
	return r
}

// update makes a change, and wakes whoever waits for one.
func (r *relay) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	r.changed.Broadcast()
}

func cost(response *peer.RunResponse) int {
	return messageCost + len(response.GetOutput()) + len(response.GetErrorOutput())
}

// post queues a response. If the response carries output, it first waits for room in the window.
func (r *relay) post(response *peer.RunResponse) {
	r.history.add(response)
	r.update(func() {
		for cost(response) > messageCost && r.size >= outputWindow && !r.abandoned {
			r.changed.Wait()
		}
		if !r.abandoned && !r.complete {
			r.posted++
			response.Sequence = r.posted
			r.outbox = append(r.outbox, response)
			r.size += cost(response)
			r.complete = response.GetDone() != nil
		}
	})
}

func (r *relay) tookInput(size int) { r.update(func() { r.inputTaken += uint64(size) }) }

// abandon drops all that is and will be posted.
func (r *relay) abandon() { r.update(func() { r.abandoned, r.outbox = true, nil }) }

// finished reports whether nothing more will ever be sent. The caller holds r.mu.
func (r *relay) finished() bool { return r.abandoned || r.complete && len(r.outbox) == 0 }

func (r *relay) awaitFinish() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for !r.finished() {
		r.changed.Wait()
	}
}

// serve keeps one stream, whose first request has been read, and ends the one before.
func (r *relay) serve(stream peer.StepService_RunServer, first *peer.RunRequest) error {
	ctx, cancel := context.WithCancelCause(stream.Context())
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() { r.update(func() {}) })() // This wakes next.
	r.update(func() {
		r.endStream(errReplaced)
		r.endStream = cancel
	})
	err := r.take(first)
	r.client.track(func() error {
		for {
			request, err := stream.Recv()
			if err != nil {
				return err
			}
			if err := r.take(request); err != nil {
				cancel(err)
				return err
			}
		}
	})
	last := new(peer.RunResponse)
	for err == nil {
		next := r.next(ctx, last)
		if next == nil {
			return context.Cause(ctx)
		}
		err = stream.Send(next)
		last = &peer.RunResponse{Sequence: max(last.GetSequence(), next.GetSequence()), Received: next.GetReceived(), InputTaken: next.GetInputTaken()}
	}
	return err
}

// take drops the responses that a request confirms, and hands the request on if it is new.
func (r *relay) take(request *peer.RunRequest) (err error) {
	r.update(func() {
		for len(r.outbox) > 0 && r.outbox[0].GetSequence() <= request.GetReceived() {
			r.size -= cost(r.outbox[0])
			r.outbox[0], r.outbox = nil, r.outbox[1:]
		}
		received := r.inputReceived + uint64(len(request.GetInput()))
		switch {
		case request.GetSequence() <= r.handled: // It is a repeat, or only confirms.
		case received > r.inputTaken+maxInput:
			err = status.Error(codes.ResourceExhausted, "more input was sent than the tasks have room for")
		default:
			r.handled, r.inputReceived = request.GetSequence(), received
			r.handle(request)
		}
	})
	return err
}

// next waits for the next message for a stream, given the highest numbers that the stream has sent. It returns nil
// once there will be no more, or ctx has ended.
func (r *relay) next(ctx context.Context, sent *peer.RunResponse) *peer.RunResponse {
	r.mu.Lock()
	defer r.mu.Unlock()
	for ; ctx.Err() == nil && !r.finished(); r.changed.Wait() {
		if unsent := min(r.posted-sent.GetSequence(), uint64(len(r.outbox))); unsent > 0 {
			response := peer.ShallowCopy(r.outbox[uint64(len(r.outbox))-unsent])
			response.Received, response.InputTaken = r.handled, r.inputTaken
			return response
		}
		if r.handled > sent.GetReceived() || r.inputTaken > sent.GetInputTaken() {
			return &peer.RunResponse{Received: r.handled, InputTaken: r.inputTaken}
		}
	}
	return nil
}
