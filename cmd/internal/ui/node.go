package ui

import (
	"context"

	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
)

type nodePage struct {
	view.Node
	load
	State  nodeState
	Why    []string
	Jobs   []jobRow
	More   bool // it runs more jobs than those
	Starts []*rpc.ReservedStart
}

func (d *Dashboard) node(ctx context.Context, v *pageRequest) (*nodePage, error) {
	name := v.Query.Get("name")
	nodes, err := d.cluster.ListNodes(ctx, &rpc.ListNodesRequest{Nodes: name, PageSize: 1})
	if err != nil {
		return nil, err
	}
	if len(nodes.Nodes) == 0 || nodes.Nodes[0].Name != name {
		return nil, invalid.Refuse("name", "%.80q is not the name of one node", name).Err()
	}
	why, err := d.cluster.ExplainNodes(ctx, &rpc.ExplainNodesRequest{Nodes: name})
	if err != nil {
		return nil, err
	}
	plan, err := d.cluster.ListReservedStarts(ctx, &rpc.ListReservedStartsRequest{Nodes: name})
	if err != nil {
		return nil, err
	}
	jobs, err := d.cluster.ListJobs(ctx, &rpc.ListJobsRequest{Filter: &rpc.JobFilter{Nodes: name, States: statesOf(running)}, PageSize: jobsPerPage})
	if err != nil {
		return nil, err
	}
	node := nodes.Nodes[0]
	p := &nodePage{
		Node: view.Node{Node: node}, State: stateOf(node, len(plan.Starts) > 0), Why: why.Explanations[0].Sentences,
		Jobs: view.Each(jobs.Jobs, v.jobRow), More: jobs.NextPageToken != "", Starts: plan.Starts,
	}
	p.add(node)
	return p, nil
}
