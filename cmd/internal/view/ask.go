package view

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/rpc/peer"
)

// FanOut is how many nodes are asked at a time.
const FanOut = 64

// AskNodes makes one call to each node of a running job, and returns the nodes with their answers.
func AskNodes[Answer any](ctx context.Context, cluster *client.Client, job *rpc.Job,
	ask func(context.Context, peer.StepServiceClient) (Answer, error),
) ([]peer.Node, []Answer, error) {
	nodes, err := NodesOf(ctx, cluster, job)
	if err != nil {
		return nil, nil, err
	}
	if i := slices.IndexFunc(nodes, func(node peer.Node) bool { return node.Address == "" }); i >= 0 {
		return nil, nil, rpc.Problem_PROBLEM_NOT_PERMITTED.Refuse("", "node %s cannot be asked, since its address is private here (private_data)", nodes[i].Name).Err()
	}
	answers := make([]Answer, len(nodes))
	var group errgroup.Group
	group.SetLimit(FanOut)
	for i, node := range nodes {
		group.Go(func() (err error) {
			answers[i], err = ask(peer.ToNode(ctx, node, job.GetId()), peer.NewStepServiceClient(cluster.Connection()))
			if err != nil {
				return &NodeError{Node: node.Name, Status: status.Convert(err)}
			}
			return nil
		})
	}
	return nodes, answers, group.Wait()
}

// NodeError is a node's refusal, or the failure to reach it.
type NodeError struct {
	Node   string
	Status *status.Status
}

func (e *NodeError) Error() string { return e.Node + ": " + e.Status.Message() }

// NodesOf returns the nodes that a running job has neither lost nor dropped, in its order. There is at least one.
func NodesOf(ctx context.Context, cluster *client.Client, job *rpc.Job) ([]peer.Node, error) {
	switch job.GetState() {
	case rpc.JobState_JOB_STATE_RUNNING:
	case rpc.JobState_JOB_STATE_PENDING:
		return nil, rpc.Problem_PROBLEM_JOB_PENDING.Refuse("", "job %d has not started", job.GetId()).Err()
	default:
		return nil, rpc.Problem_PROBLEM_JOB_FINISHED.Refuse("", "job %d is %s", job.GetId(), job.GetState().Name()).Err()
	}
	addresses := map[string]string{}
	for node, err := range cluster.Nodes(ctx, nil) {
		if err != nil {
			return nil, err
		}
		addresses[node.GetName()] = node.GetAgent().GetAddress()
	}
	var nodes []peer.Node
	attempt := job.GetAttempts()[len(job.GetAttempts())-1]
	for _, share := range attempt.RemainingAllocations() {
		nodes = append(nodes, peer.Node{Name: share.GetNode(), Address: addresses[share.GetNode()]})
	}
	return nodes, nil
}
