package api

import (
	"context"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// GetConfig implements rpc.ClusterServiceServer.
func (s *Server) GetConfig(ctx context.Context, _ *rpc.GetConfigRequest) (*rpc.GetConfigResponse, error) {
	view, err := callOf(ctx).term.Read(ctx)
	if err != nil {
		return nil, err
	}
	document, revision := view.Document()
	return &rpc.GetConfigResponse{Document: document, Config: view.Config(), Revision: revision, NextJobId: view.NextJobID()}, nil
}

// ApplyConfig implements rpc.ClusterServiceServer. The log gets the document's meaning beside its
// text, so that a later release's parser and defaults cannot change what was applied.
func (s *Server) ApplyConfig(ctx context.Context, request *rpc.ApplyConfigRequest) (*rpc.ApplyConfigResponse, error) {
	c := callOf(ctx)
	if err := c.needAdmin(); err != nil {
		return nil, err
	}
	parsed, err := config.Parse([]byte(request.Document))
	if err != nil {
		return nil, rpc.Problem_PROBLEM_INVALID_CONFIG.Refuse("document", "%v", err).Err()
	}
	change := &fsm.SetConfig{Document: request.Document, Config: parsed, Revision: request.Revision}
	result, err := c.propose(ctx, request.RequestId, &fsm.Command{Op: &fsm.Command_SetConfig{SetConfig: change}})
	if err != nil {
		return nil, err
	}
	s.log.Info("the cluster document was applied", "by", c.user.Name, "revision", result.Id)
	return &rpc.ApplyConfigResponse{Revision: result.Id}, nil
}
