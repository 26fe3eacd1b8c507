package step

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc/peer"
)

// startWait is how long a client that attaches waits for a step which has been laid out to reach this node.
const startWait = time.Minute

func (s service) Attach(stream peer.StepService_AttachServer) error {
	set, err := s.authorizeOpen(stream.Context(), ownerOnly)
	if err != nil {
		return err
	}
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	if set.attempt.Plan.OnFirstNode() { // It knows which steps there are to wait for.
		if _, err := set.reservations.locate(new(first.GetStep())); err != nil {
			return err
		}
	}
	r, err := set.awaitRun(stream.Context(), first.GetStep())
	if err != nil {
		return err
	}
	share := set.newShare()
	if err := share.take(holding{bytes: attachedWindow}); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	rank, served := first.InputRank, make(chan struct{})
	defer close(served)
	go func() {
		// This outlasts the call while a task does not read, and the call outlasts this while the client does not.
		defer share.close()
		defer func() { <-served }()
		defer cancel()
		for {
			request, err := stream.Recv()
			if err != nil || len(request.GetInput()) > peer.Chunk {
				return
			}
			r.giveInput(rank, request.GetInput())
		}
	}()
	return r.relay.history.serve(ctx, stream, first.GetReceived())
}

// awaitRun returns a step once it has begun on this node.
func (s *Set) awaitRun(ctx context.Context, number uint32) (*run, error) {
	overdue := time.After(startWait)
	for {
		s.mu.Lock()
		r, begun, added := s.runs[number], s.begun.has(number), s.added
		s.mu.Unlock()
		if r != nil {
			return r, nil
		}
		if begun {
			return nil, errStepEnded
		}
		select {
		case <-added:
		case <-s.closed:
			return nil, errEnded
		case <-overdue:
			return nil, status.Error(codes.FailedPrecondition, "the step has not begun here")
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// giveInput writes to one task, or to each that reads from the step's client. It waits for a task that does not read.
func (r *run) giveInput(rank *uint32, input []byte) {
	<-r.started
	for _, t := range r.tasks {
		if t.input != nil && (rank == nil || *rank == t.rank) {
			_, _ = t.input.Write(input) // It fails if the task or its input has ended.
		}
	}
}

// serve sends the events after the one of this number, until the last.
func (h *history) serve(ctx context.Context, stream peer.StepService_AttachServer, sent uint64) error {
	h.countReaders(1)
	defer h.countReaders(-1)
	err := stream.Send(&peer.AttachResponse{})
	var offset *uint64 // where the output that has been sent ends
	for err == nil {
		event, changed := h.after(sent)
		if changed != nil {
			select {
			case <-changed:
				continue
			case <-ctx.Done():
				return nil
			}
		}
		response := &peer.AttachResponse{Event: event.RunResponse}
		if offset != nil {
			response.MissedBytes = event.offset - *offset
		}
		sent = event.GetSequence()
		if offset != nil || event.GetExit() == nil { // Output that was dropped before the client came is not missed.
			offset = new(event.offset + outputSize(event.RunResponse))
		}
		err = stream.Send(response)
		if event.GetDone() != nil {
			break
		}
	}
	return err
}
