package api

import (
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/peer"
)

// nodesAtOnce is how many nodes hear of a change of leadership before the others must take turns.
const nodesAtOnce = 100

// WatchLeader implements peer.ControllerServiceServer. Compute nodes hear of a change in turn: thousands that
// came to a new leader together would keep it from Raft's heartbeats until it was deposed, and the next likewise.
func (s *Server) WatchLeader(_ *peer.WatchLeaderRequest, stream peer.ControllerService_WatchLeaderServer) error {
	ctx := stream.Context()
	host, err := auth.HostOf(ctx)
	var sent *peer.WatchLeaderResponse
	for err == nil {
		leadership, changed := s.replica.Leadership()
		response := &peer.WatchLeaderResponse{Following: leadership.Following}
		if leadership.Term != nil {
			response.LeadingTerm = leadership.Term.Number
		}
		if !proto.Equal(response, sent) {
			if err := stream.Send(response); err != nil {
				return err
			}
			sent = response
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
		if host.Role == auth.RoleNode {
			err = s.nodeTurns.Wait(ctx)
		}
	}
	return err
}
