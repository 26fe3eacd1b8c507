package api

import (
	"context"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/fsm/layout"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/server/validate"
)

// UpdatePartition implements rpc.ClusterServiceServer.
func (s *Server) UpdatePartition(ctx context.Context, request *rpc.UpdatePartitionRequest) (*rpc.UpdatePartitionResponse, error) {
	revision, err := s.editDocument(ctx, request.RequestId, func(view *fsm.State, change *fsm.SetConfig) *rpc.Failure {
		partition, failure := validate.Partition(view, "name", request.Name)
		if failure != nil {
			return failure
		}
		edited, err := config.SetPartitionKeys([]byte(change.Document), partition.Name, request.Keys)
		if err != nil {
			return badEdit("keys", err)
		}
		change.Document = string(edited)
		return checkKnownNodes(view, change.Document, partition.Name)
	})
	return &rpc.UpdatePartitionResponse{Revision: revision}, err
}

// CreatePartition implements rpc.ClusterServiceServer.
func (s *Server) CreatePartition(ctx context.Context, request *rpc.CreatePartitionRequest) (*rpc.CreatePartitionResponse, error) {
	revision, err := s.editDocument(ctx, request.RequestId, func(view *fsm.State, change *fsm.SetConfig) *rpc.Failure {
		if view.Layout().Partition(request.Name) != nil {
			return rpc.Problem_PROBLEM_UNKNOWN_PARTITION.Refuse("name", "there is a partition %s already", request.Name)
		}
		edited, err := config.AddPartition([]byte(change.Document), request.Name, request.Keys)
		if err != nil {
			return badEdit("keys", err)
		}
		change.Document = string(edited)
		return checkKnownNodes(view, change.Document, request.Name)
	})
	return &rpc.CreatePartitionResponse{Revision: revision}, err
}

// DeletePartition implements rpc.ClusterServiceServer.
func (s *Server) DeletePartition(ctx context.Context, request *rpc.DeletePartitionRequest) (*rpc.DeletePartitionResponse, error) {
	revision, err := s.editDocument(ctx, request.RequestId, func(view *fsm.State, change *fsm.SetConfig) *rpc.Failure {
		partition, failure := validate.Partition(view, "name", request.Name)
		if failure != nil {
			return failure
		}
		if partition.Default {
			return rpc.Problem_PROBLEM_IN_USE.Refuse("partition", "%s is the default partition; make another the default first", partition.Name)
		}
		edited, err := config.RemovePartition([]byte(change.Document), partition.Name)
		change.Document, change.DeletedPartition = string(edited), partition.Name
		return badEdit("name", err)
	})
	return &rpc.DeletePartitionResponse{Revision: revision}, err
}

// editDocument commits an administrator's edit of the cluster document, and makes it again if another has come between.
func (s *Server) editDocument(ctx context.Context, requestID string, edit func(*fsm.State, *fsm.SetConfig) *rpc.Failure) (revision uint64, err error) {
	c := callOf(ctx)
	if err := c.needAdmin(); err != nil {
		return 0, err
	}
	err = untilNoConflict(func() (err error) {
		view := c.view()
		if result := c.earlierAnswer(requestID); result != nil {
			revision = result.Id
			return nil
		}
		document, replaces := view.Document()
		change := &fsm.SetConfig{Document: document, Revision: &replaces}
		if failure := edit(view, change); failure != nil {
			return failure.Err()
		}
		revision, err = s.setConfig(ctx, requestID, change)
		return err
	})
	return revision, err
}

// checkKnownNodes refuses a document in which a partition names a node that the cluster does not have yet. The document would
// declare that node, so a slip in a name would add one.
func checkKnownNodes(view *fsm.State, document, partition string) *rpc.Failure {
	parsed, failure := parseDocument(view, document)
	if failure != nil {
		return failure
	}
	for _, p := range parsed.Partitions {
		if p.Name != partition {
			continue
		}
		for _, node := range layout.Expand(p.Nodes) {
			if view.Layout().Machine(node) == nil {
				return rpc.Problem_PROBLEM_UNKNOWN_NODE.Refuse("keys", "there is no node %s; quorate config apply declares new nodes", node)
			}
		}
	}
	return nil
}

func badEdit(field string, err error) *rpc.Failure {
	if err == nil {
		return nil
	}
	return rpc.Problem_PROBLEM_INVALID_CONFIG.Refuse(field, "%v", err)
}
