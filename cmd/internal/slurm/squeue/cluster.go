package squeue

import (
	"context"
	"iter"

	"github.com/quorate/quorate/cmd/internal/table"
	"github.com/quorate/quorate/cmd/internal/view"
)

// clusterField returns the field for the cluster's name, which findClusterName finds.
func clusterField[R any](s *command) table.Field[R] {
	return table.Text("- Cluster CLUSTER", func(R) string { return s.clusterName })
}

// findClusterName asks for the cluster's name, if one of the fields shows it.
func findClusterName[R any](ctx context.Context, s *command, fields iter.Seq[*table.Field[R]]) error {
	for field := range fields {
		if field.Name == "Cluster" {
			reply, err := view.Config(ctx, s.Console)
			s.clusterName = reply.GetConfig().GetName()
			return err
		}
	}
	return nil
}
