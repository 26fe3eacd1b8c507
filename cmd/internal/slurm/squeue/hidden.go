package squeue

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/quorate/quorate/cmd/internal/table"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

// clusterField returns the field for the cluster's name, which consultConfig finds.
func clusterField[R any](s *command) table.Field[R] {
	return table.Text("- Cluster CLUSTER", func(R) string { return s.clusterName })
}

func showsCluster[R any](fields iter.Seq[*table.Field[R]]) bool {
	return slices.ContainsFunc(slices.Collect(fields), func(f *table.Field[R]) bool { return f.Name == "Cluster" })
}

// consultConfig finds the cluster's name, if that is wanted, and the partitions whose jobs are left out. As in Slurm, none
// are for an operator, or if jobs or partitions are named.
func (s *command) consultConfig(ctx context.Context, wantsName bool) error {
	hides := !s.all && len(s.filter.Jobs)+len(s.filter.Partitions)+len(s.stepIDs) == 0
	if !hides && !wantsName {
		return nil
	}
	reply, err := view.Config(ctx, s.Console)
	if err != nil {
		return err
	}
	s.clusterName = reply.GetConfig().GetName()
	hidden := map[string]bool{}
	for _, partition := range reply.GetConfig().GetPartitions() {
		if hides && partition.GetHidden() {
			hidden[partition.GetName()] = true
		}
	}
	if len(hidden) == 0 {
		return nil
	}
	cluster, err := s.Client(ctx)
	if err != nil {
		return err
	}
	caller, err := cluster.GetCaller(ctx, new(rpc.GetCallerRequest))
	if !caller.GetOperator() {
		s.tests = append(s.tests, func(j job) bool {
			return slices.ContainsFunc(strings.Split(j.Partition(), ","), func(name string) bool { return !hidden[name] })
		})
	}
	return err
}
