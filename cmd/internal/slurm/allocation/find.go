package allocation

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/rpc/peer"
)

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
	nodes, err := view.NodesOf(ctx, cluster, job)
	if err != nil {
		return Job{}, err
	}
	return Job{ID: job.GetId(), First: nodes[0], Steps: peer.NewStepServiceClient(cluster.Connection())}, nil
}
