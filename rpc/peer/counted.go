package peer

import (
	"errors"
	"io"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/quota"
)

// countedStream is an incoming call that is passed on undecoded, within its user's quotas.
type countedStream struct {
	grpc.ServerStream
	call *quota.Call
	// ofSteps says that the answers come from a keeper, which itself holds back what its client does not confirm.
	ofSteps bool

	first    mem.BufferSlice
	firstErr error
	pending  bool // the first request has been read, and not yet taken

	refusal atomic.Pointer[error] // why a later request was not passed on
}

// passCounted counts a call, reads its first request when there is room, and then calls pass.
func passCounted(users *quota.Users, user quota.User, incoming grpc.ServerStream, pass func(*countedStream) error) error {
	ctx := incoming.Context()
	call, err := users.Begin(ctx, user)
	if err != nil {
		return err
	}
	defer call.End()
	method, _ := grpc.Method(ctx)
	s := &countedStream{ServerStream: incoming, call: call, ofSteps: strings.HasPrefix(method, stepPrefix), pending: true}
	s.firstErr = call.Receive(ctx, func() (int, error) {
		err := incoming.RecvMsg(&s.first)
		return s.first.Len(), err
	})
	if s.firstErr != nil && !errors.Is(s.firstErr, io.EOF) {
		return s.firstErr
	}
	err = pass(s)
	if refusal := s.refusal.Load(); err != nil && refusal != nil {
		return *refusal
	}
	return ShortenError(err)
}

// overQuota reports whether the daemon has broken the call off, rather than its caller.
func (s *countedStream) overQuota() bool { return s.refusal.Load() != nil || s.call.CutOff() }

// next returns the next request, which the caller must send on or free.
func (s *countedStream) next() (request mem.BufferSlice, err error) {
	if s.pending {
		request, s.first, s.pending = s.first, nil, false
		if s.firstErr != nil {
			return nil, s.firstErr
		}
		return s.call.PassOn(request), nil
	}
	if err := s.RecvMsg(&request); err != nil {
		return nil, err
	}
	request, err = s.call.PassOnLater(request)
	if refusal := err; refusal != nil {
		s.refusal.Store(&refusal)
	}
	return request, err
}

// answer sends an answer, and frees it.
func (s *countedStream) answer(response mem.BufferSlice) (err error) {
	if !s.ofSteps || response.Len() > quota.SmallMessage {
		response, err = s.call.Answer(response)
	}
	if err != nil {
		return err
	}
	return s.SendMsg(&response)
}

// longestMessage bounds the text of an error in bytes.
const longestMessage = 64 << 10

// ShortenError cuts the text of an error, which may quote a request. An error travels in headers, and headers that are too long
// end the connection that all of a host's users share.
func ShortenError(err error) error {
	if err == nil || len(err.Error()) <= longestMessage {
		return err
	}
	shorten := func(text string) string {
		return strings.ToValidUTF8(text[:min(len(text), longestMessage)], "") + "..."
	}
	if failure := rpc.FailureOf(err); failure != nil {
		failure.Message = shorten(failure.Message)
		return failure.Err()
	}
	return status.Error(status.Code(err), shorten(status.Convert(err).Message()))
}
