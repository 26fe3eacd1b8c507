package step

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc/peer"
)

// waitingMessages is how many messages may wait for the client of an allocation.
const waitingMessages = 16

// longestMessage is in bytes.
const longestMessage = 1000

func (s service) Notify(ctx context.Context, request *peer.NotifyRequest) (*peer.NotifyResponse, error) {
	set, err := s.authorizeOpen(ctx, ownerOrAnyRoot)
	if err != nil {
		return nil, err
	}
	a, text := &set.attempt, wire.Detail(request.GetMessage())
	switch {
	case !a.Plan.OnFirstNode():
		return nil, errNotFirst
	case text == "" || len(request.GetMessage()) > longestMessage:
		return nil, status.Errorf(codes.InvalidArgument, "a message has from 1 to %d bytes of text", longestMessage)
	case a.Plan.GetLaunch().GetSpec().GetDetached():
		return nil, status.Errorf(codes.FailedPrecondition, "job %d was made with --no-shell, so nothing of it could show a message", a.Key.Job)
	case a.Plan.GetScript() != nil:
		script := a.Script()
		if script == nil {
			return nil, errEnded
		}
		if err := script.PrintMessage(text); err != nil {
			return nil, status.Errorf(codes.FailedPrecondition, "cannot write to the error file of job %d: %v", a.Key.Job, err)
		}
		return new(peer.NotifyResponse), nil
	}
	select {
	case set.hold.messages <- text:
		return new(peer.NotifyResponse), nil
	default:
		return nil, status.Errorf(codes.ResourceExhausted, "the srun or salloc of job %d has not taken its last %d messages", a.Key.Job, waitingMessages)
	}
}
