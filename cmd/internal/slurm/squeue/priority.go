package squeue

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/cmd/internal/view"
)

// splitPartitions gives a job that waits in several partitions a row for each, with its priority there.
func (s *command) splitPartitions(ctx context.Context, jobs []job) ([]job, error) {
	type place struct {
		id        uint64
		partition string
	}
	listed, err := view.Priorities(ctx, s.Console, &s.filter)
	if err != nil {
		return nil, err
	}
	priorities := make(map[place]uint64, len(listed))
	for _, p := range listed {
		priorities[place{p.GetJobId(), p.GetPartition()}] = p.GetPriority()
	}
	split := make([]job, 0, len(jobs))
	for _, j := range jobs {
		partitions := j.GetSpec().GetPartitions()
		if !j.Pending() || len(partitions) < 2 {
			split = append(split, j)
			continue
		}
		for _, partition := range partitions {
			if len(s.filter.Partitions) > 0 && !slices.Contains(s.filter.Partitions, partition) {
				continue
			}
			row := j
			row.Job = proto.CloneOf(j.Job)
			row.Spec.Partitions = []string{partition}
			if priority, known := priorities[place{j.GetId(), partition}]; known {
				row.Priority = priority
			}
			split = append(split, row)
		}
	}
	return split, nil
}
