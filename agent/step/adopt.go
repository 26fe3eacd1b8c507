package step

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/agent/launch"
	"github.com/quorate/quorate/rpc/peer"
)

func (s service) Adopt(ctx context.Context, request *peer.AdoptRequest) (*peer.AdoptResponse, error) {
	set, err := s.authorize(ctx, localRoot)
	if err != nil {
		return nil, err
	}
	if err := set.awaitOpen(ctx); err != nil {
		return nil, err
	}
	switch err := set.attempt.Adopt(int(request.GetPid())); {
	case errors.Is(err, launch.ErrLoginsEnded):
		return nil, errEnded
	case err != nil:
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	return &peer.AdoptResponse{}, nil
}
