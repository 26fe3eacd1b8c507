package allocation

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/rpc/peer"
)

// fanOut is how many nodes are asked at a time.
const fanOut = 64

// Connect returns a client that can reach nodes. That needs a daemon on this host to vouch for the user, so a token
// will not do.
func Connect(ctx context.Context, c *console.Console) (*client.Client, error) {
	if c.Remote() {
		return nil, errors.New("a token does not reach a job's nodes: run this on a host of the cluster, without QUORATE_TOKEN")
	}
	return c.Client(ctx)
}

// Find returns a running job. If this command runs inside that job, Find asks no controller.
func Find(ctx context.Context, c *console.Console, id uint64) (Job, error) {
	cluster, err := Connect(ctx, c)
	if err != nil {
		return Job{}, err
	}
	name, address, known := strings.Cut(c.Getenv("QUORATE_FIRST_NODE"), "=")
	if known && c.Getenv("SLURM_JOB_ID") == strconv.FormatUint(id, 10) {
		return Job{ID: id, First: peer.Node{Name: name, Address: address}, Steps: peer.NewStepServiceClient(cluster.Connection())}, nil
	}
	job, err := lookUp(ctx, cluster, id)
	if err != nil {
		return Job{}, err
	}
	return reach(ctx, cluster, job)
}

func only(id uint64) *rpc.JobFilter {
	return &rpc.JobFilter{Jobs: []*rpc.JobRef{{Id: id}}}
}

func lookUp(ctx context.Context, cluster *client.Client, id uint64) (*rpc.Job, error) {
	// An array's id also picks its other tasks.
	for job, err := range cluster.Jobs(ctx, &rpc.ListJobsRequest{Filter: only(id)}) {
		if err != nil || job.GetId() == id {
			return job, err
		}
	}
	return nil, rpc.Problem_PROBLEM_UNKNOWN_JOB.Refuse("", "there is no job %d", id).Err()
}

func reach(ctx context.Context, cluster *client.Client, job *rpc.Job) (Job, error) {
	nodes, err := nodesOf(ctx, cluster, job)
	if err != nil {
		return Job{}, err
	}
	return Job{ID: job.GetId(), First: nodes[0], Steps: peer.NewStepServiceClient(cluster.Connection())}, nil
}

// AskNodes makes one call to each node of a running job, and returns the nodes with their answers.
func AskNodes[Answer any](ctx context.Context, cluster *client.Client, job *rpc.Job,
	ask func(context.Context, peer.StepServiceClient) (Answer, error),
) ([]peer.Node, []Answer, error) {
	nodes, err := nodesOf(ctx, cluster, job)
	if err != nil {
		return nil, nil, err
	}
	answers := make([]Answer, len(nodes))
	var group errgroup.Group
	group.SetLimit(fanOut)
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

// nodesOf returns the nodes of a running job, in its order. There is at least one.
func nodesOf(ctx context.Context, cluster *client.Client, job *rpc.Job) ([]peer.Node, error) {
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
	for _, share := range job.GetAttempts()[len(job.GetAttempts())-1].GetAllocations() {
		nodes = append(nodes, peer.Node{Name: share.GetNode(), Address: addresses[share.GetNode()]})
	}
	return nodes, nil
}
