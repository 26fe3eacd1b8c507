package squeue

import (
	"context"
	"slices"

	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

// hides reports whether the cluster is to leave out the jobs of hidden partitions. As in Slurm, it is not if jobs or
// partitions are named.
func (s *command) hides() bool {
	return !s.all && len(s.filter.Jobs)+len(s.filter.Partitions)+len(s.stepIDs) == 0
}

// withoutHiddenSteps keeps the steps of the jobs that a listing would show.
func (s *command) withoutHiddenSteps(ctx context.Context, steps []step) ([]step, error) {
	if !s.hides() || len(steps) == 0 {
		return steps, nil
	}
	jobs, err := view.Jobs(ctx, s.Console, view.NewStyle(s.Console), &rpc.ListJobsRequest{Filter: &s.filter, Brief: true, SkipHiddenPartitions: true})
	shown := make(map[uint64]bool, len(jobs))
	for _, j := range jobs {
		shown[j.GetId()] = true
	}
	return slices.DeleteFunc(steps, func(one step) bool { return !shown[one.Job.GetId()] }), err
}
