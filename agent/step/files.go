package step

import (
	"context"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/quota"
)

// mostTransfers is how many files of one attempt may be on their way to the node at once.
const mostTransfers = 64

// transferCost is what a file on its way holds of the keeper: its stream's window, a pipe, a process and a cgroup.
var transferCost = holding{bytes: 8 * peer.UserWindow, files: taskFiles + stepFiles}

func (s service) SendFile(stream peer.StepService_SendFileServer) error {
	set, err := s.authorizeOpen(stream.Context(), ownerOnly)
	if err != nil {
		return err
	}
	share := set.newShare()
	defer share.close()
	if err := share.take(transferCost); err != nil {
		return err
	}
	ctx, done, err := set.beginTransfer(stream.Context())
	if err != nil {
		return err
	}
	defer done()
	errno, err := set.attempt.ReceiveFile(ctx, func(receiver io.Writer) {
		for {
			request, err := stream.Recv()
			if err != nil || proto.Size(request) > quota.SmallMessage {
				return // The receiver finds that its input is short.
			}
			if _, err := protodelim.MarshalTo(receiver, request); err != nil {
				return
			}
		}
	})
	switch {
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return status.Error(codes.FailedPrecondition, err.Error())
	}
	return stream.SendAndClose(&peer.SendFileResponse{Errno: uint32(errno)})
}

// beginTransfer counts a file as on its way until done is called. The context ends when the attempt lets no more steps in.
func (s *Set) beginTransfer(call context.Context) (ctx context.Context, done func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if isClosed(s.closed) {
		return nil, nil, errEnded
	}
	if s.transfers >= mostTransfers {
		return nil, nil, status.Errorf(codes.ResourceExhausted, "%d files of the job are on their way to this node, which is the limit", mostTransfers)
	}
	s.transfers++
	s.receivers.Add(1)
	ctx, cancel := context.WithCancelCause(call)
	go func() {
		select {
		case <-s.closed:
			cancel(errEnded)
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		cancel(nil)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.transfers--
		s.receivers.Done()
	}, nil
}
