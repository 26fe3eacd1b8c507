package step

import (
	"context"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc/peer"
)

// silentStream is a client's stream that confirms nothing.
type silentStream struct {
	peer.StepService_RunServer
	ctx  context.Context
	sent chan *peer.RunResponse
}

func (s silentStream) Context() context.Context { return s.ctx }

func (s silentStream) Send(response *peer.RunResponse) error {
	s.sent <- response
	return nil
}

func (s silentStream) Recv() (*peer.RunRequest, error) {
	<-s.ctx.Done()
	return nil, s.ctx.Err()
}

func TestANewStreamEndsTheOneBefore(t *testing.T) {
	r, ends := newRelay(func(*peer.RunRequest) {}), make(chan error, 2)
	r.post(&peer.RunResponse{Notice: "unconfirmed"})
	for range 2 {
		stream := silentStream{ctx: t.Context(), sent: make(chan *peer.RunResponse)}
		go func() { ends <- r.serve(stream, new(peer.RunRequest)) }()
		if response := <-stream.sent; response.GetNotice() != "unconfirmed" {
			t.Errorf("a stream began with %v", response)
		}
	}
	if err := <-ends; status.Code(err) != codes.Unavailable {
		t.Errorf("the first stream ended with %v", err)
	}
}
