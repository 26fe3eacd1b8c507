package ui

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

// The overview has room for this many of the user's jobs, and of the reserved starts.
const ownJobsShown, startsShown = 8, 5

type overview struct {
	load
	InService  gauge
	Jobs       tally
	Map        *nodeMap
	Partitions []*partitionRow
	Starts     []*rpc.ReservedStart
	Own        []jobRow
	OwnJobs    tally
}

type partitionRow struct {
	*rpc.PartitionConfig
	load
	Jobs tally
}

// Closed returns the partition's state, unless it is up.
func (p *partitionRow) Closed() string {
	return map[rpc.PartitionState]string{
		rpc.PartitionState_PARTITION_STATE_DOWN: "down", rpc.PartitionState_PARTITION_STATE_DRAIN: "drain",
		rpc.PartitionState_PARTITION_STATE_INACTIVE: "inactive",
	}[p.State]
}

func (d *Dashboard) overview(ctx context.Context, v *pageRequest) (*overview, error) {
	var (
		o      overview
		config *rpc.GetConfigResponse
		counts *rpc.CountJobsResponse
		plan   *rpc.ListReservedStartsResponse
		nodes  []*rpc.Node
	)
	calls, ctx := errgroup.WithContext(ctx)
	calls.Go(func() (err error) { config, err = d.cluster.GetConfig(ctx, new(rpc.GetConfigRequest)); return err })
	calls.Go(func() (err error) { counts, err = d.cluster.CountJobs(ctx, new(rpc.CountJobsRequest)); return err })
	calls.Go(func() (err error) {
		plan, err = d.cluster.ListReservedStarts(ctx, new(rpc.ListReservedStartsRequest))
		return err
	})
	calls.Go(func() error { return d.addOwnJobs(ctx, v, &o) })
	calls.Go(func() error {
		for node, err := range d.cluster.Nodes(ctx, nil) {
			if err != nil {
				return err
			}
			nodes = append(nodes, node)
		}
		return nil
	})
	if err := calls.Wait(); err != nil {
		return nil, err
	}

	o.Map, o.Starts = newNodeMap(config.Config.Topology, nodes, plan.Starts), firstStarts(plan.Starts)
	o.InService.add(uint64(v.Status.NodesInService), uint64(v.Status.Nodes-v.Status.NodesAsleep))
	o.addUp(config.Config.Partitions, nodes, counts.Counts)
	return &o, nil
}

// firstStarts returns the earliest starts, and only one of each array, which could otherwise fill the list.
func firstStarts(all []*rpc.ReservedStart) (shown []*rpc.ReservedStart) {
	for _, start := range all {
		if len(shown) < startsShown && !slices.ContainsFunc(shown, func(s *rpc.ReservedStart) bool { return s.JobId == start.JobId }) {
			shown = append(shown, start)
		}
	}
	return shown
}

// addUp sums the nodes and the jobs, for the cluster and for each partition.
func (o *overview) addUp(partitions []*rpc.PartitionConfig, nodes []*rpc.Node, counts []*rpc.JobCount) {
	rows := map[string]*partitionRow{}
	for _, partition := range partitions {
		rows[partition.Name] = &partitionRow{PartitionConfig: partition}
		o.Partitions = append(o.Partitions, rows[partition.Name])
	}
	for _, node := range nodes {
		o.add(node)
		for _, name := range node.Partitions {
			if row := rows[name]; row != nil {
				row.add(node)
			}
		}
	}
	for _, count := range counts {
		o.Jobs.add(count)
		for _, name := range count.Partitions {
			if row := rows[name]; row != nil {
				row.Jobs.add(count)
			}
		}
	}
}

// addOwnJobs lists the user's running jobs and then the waiting ones, giving each kind its share of the
// room. Finished ones get what is left.
func (d *Dashboard) addOwnJobs(ctx context.Context, v *pageRequest, o *overview) error {
	me := []string{v.Caller.User.Name}
	counts, err := d.cluster.CountJobs(ctx, &rpc.CountJobsRequest{Filter: &rpc.JobFilter{Users: me}})
	if err != nil {
		return err
	}
	for _, count := range counts.Counts {
		o.OwnJobs.add(count)
	}
	for _, phase := range []string{running, waiting, finished} {
		room := uint64(ownJobsShown - len(o.Own))
		if phase == running {
			room -= min(o.OwnJobs.records[waiting], ownJobsShown/2)
		}
		if room == 0 || o.OwnJobs.records[phase] == 0 {
			continue
		}
		list, err := d.cluster.ListJobs(ctx, &rpc.ListJobsRequest{Filter: &rpc.JobFilter{Users: me, States: statesOf(phase)}, PageSize: uint32(room)})
		if err != nil {
			return err
		}
		o.Own = append(o.Own, view.Each(list.Jobs, v.jobRow)...)
	}
	return nil
}
