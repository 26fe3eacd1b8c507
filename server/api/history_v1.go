package api

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// ReadHistory implements peer.ControllerServiceServer.
func (s *Server) ReadHistory(ctx context.Context, request *peer.ReadHistoryRequest) (*peer.ReadHistoryResponse, error) {
	if err := needController(ctx); err != nil {
		return nil, err
	}
	before := s.history.ID()
	part, err := s.history.Since(ctx, request.After)
	if before != request.HistoryId || s.history.ID() != before {
		return nil, status.Error(codes.Unavailable, "this controller has yet to load the history of a restore")
	}
	return part, err
}

// refuseHistoryAtVersion1 refuses a use of the history that needs cluster version 2.
func refuseHistoryAtVersion1(what string) error {
	return rpc.Problem_PROBLEM_CLUSTER_NOT_READY.Refuse("", "%s needs cluster version 2, and the cluster is at 1 until quorate upgrade finalize is run", what).Err()
}
