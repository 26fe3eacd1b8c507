package api

import (
	"context"
	"fmt"
	"slices"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/validate"
)

// DeleteNodes implements rpc.ClusterServiceServer. An operator may, since it only takes names out of the cluster document.
func (s *Server) DeleteNodes(ctx context.Context, request *rpc.DeleteNodesRequest) (*rpc.DeleteNodesResponse, error) {
	c := callOf(ctx)
	if err := c.needOperator(scopeNodes); err != nil {
		return nil, err
	}
	if answer := c.earlierAnswer(request.RequestId); answer != nil {
		return &rpc.DeleteNodesResponse{Revision: answer.Id}, nil
	}
	response := new(rpc.DeleteNodesResponse)
	return response, untilNoConflict(func() error {
		deletion, failure := prepareDeletion(c.view(), request.Nodes)
		if failure != nil {
			return failure.Err()
		}
		result, err := c.propose(ctx, request.RequestId, &fsm.Command{Op: &fsm.Command_DeleteNodes{DeleteNodes: deletion}})
		response.Revision = result.GetId()
		return err
	})
}

func prepareDeletion(view *fsm.State, list string) (*fsm.DeleteNodes, *rpc.Failure) {
	if view.AtVersion1() {
		return nil, notReady.Refuse("", "deleting nodes needs cluster version 2, and the cluster is at 1 until quorate upgrade finalize is run")
	}
	names, failure := validate.Nodes(view, "nodes", list)
	if failure != nil {
		return nil, failure
	}
	if len(names) == 0 {
		return nil, invalid.Refuse("nodes", "no node is named")
	}
	slices.SortFunc(names, hostlist.Compare)
	doomed := make(map[string]bool, len(names))
	for _, name := range names {
		doomed[name] = true
	}
	if failure := view.CheckUnused(doomed); failure != nil {
		return nil, failure
	}
	document, revision := view.Document()
	change, err := documentWithout(document, doomed)
	if err != nil {
		return nil, rpc.Problem_PROBLEM_INVALID_CONFIG.Refuse("nodes", "%v", err)
	}
	return &fsm.DeleteNodes{Nodes: slices.Compact(names), SetConfig: change, Revision: revision}, nil
}

// documentWithout returns the change that takes some nodes out of a document, or nil if it names none of them.
func documentWithout(document string, nodes map[string]bool) (*fsm.SetConfig, error) {
	edited, err := config.RemoveNodes([]byte(document), nodes)
	if err != nil || edited == nil {
		return nil, err
	}
	parsed, err := config.Parse(edited)
	if err != nil {
		return nil, fmt.Errorf("without those nodes, the cluster document would be invalid: %w", err)
	}
	return &fsm.SetConfig{Document: string(edited), Config: parsed}, nil
}
