package api

import (
	"context"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/server/validate"
)

// GetConfig implements rpc.ClusterServiceServer.
func (s *Server) GetConfig(ctx context.Context, _ *rpc.GetConfigRequest) (*rpc.GetConfigResponse, error) {
	view, err := callOf(ctx).term.Read(ctx)
	if err != nil {
		return nil, err
	}
	document, revision := view.Document()
	response := &rpc.GetConfigResponse{Revision: revision, NextJobId: view.NextJobID()}
	response.Config, response.Partial = callOf(ctx).rights.At(view).VisibleConfig(view.Config())
	if !response.Partial {
		response.Document = document
	}
	return response, nil
}

// ApplyConfig implements rpc.ClusterServiceServer.
func (s *Server) ApplyConfig(ctx context.Context, request *rpc.ApplyConfigRequest) (*rpc.ApplyConfigResponse, error) {
	if err := callOf(ctx).needAdmin(); err != nil {
		return nil, err
	}
	revision, err := s.setConfig(ctx, request.RequestId, &fsm.SetConfig{Document: request.Document, Revision: request.Revision})
	return &rpc.ApplyConfigResponse{Revision: revision}, err
}

// setConfig logs the document's meaning beside its text, so that a later release's parser and defaults
// cannot change what was applied.
func (s *Server) setConfig(ctx context.Context, requestID string, change *fsm.SetConfig) (revision uint64, err error) {
	c := callOf(ctx)
	parsed, failure := parseDocument(c.view(), change.Document)
	if failure != nil {
		return 0, failure.Err()
	}
	change.Config = parsed
	result, err := c.propose(ctx, requestID, &fsm.Command{Op: &fsm.Command_SetConfig{SetConfig: change}})
	if err != nil {
		return 0, err
	}
	return result.Id, nil
}

func parseDocument(view *fsm.State, document string) (*rpc.Config, *rpc.Failure) {
	if len(document) > limits.Document {
		return nil, validate.TooLarge("document", "the document", limits.Document)
	}
	parsed, err := config.Parse([]byte(document))
	if err != nil {
		return nil, rpc.Problem_PROBLEM_INVALID_CONFIG.Refuse("document", "%v", err)
	}
	if view.AtVersion1() {
		return parsed, refuseRulesV1(parsed)
	}
	return parsed, nil
}
