package allocation

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/notation"
	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/rpc/peer"
)

// Target is a job, or one of its steps.
type Target struct {
	Job  *rpc.JobRef
	Step *uint32 // nil for the whole job
}

// ParseTarget reads JOB or JOB.STEP, where the job may be one task of an array.
func ParseTarget(name string) (Target, error) {
	id, digits, hasStep := strings.Cut(name, ".")
	job, err := notation.ParseJob(id)
	if err != nil {
		return Target{}, err
	}
	if tasks := job.GetTasks(); len(tasks) > 1 || len(tasks) == 1 && tasks[0].GetFirst() != tasks[0].GetLast() {
		return Target{}, fmt.Errorf("%.40q names several jobs", id)
	}
	if !hasStep {
		return Target{Job: job}, nil
	}
	step, err := strconv.ParseUint(digits, 10, 32)
	if err != nil {
		return Target{}, fmt.Errorf("%.40q is not the number of a step that srun has started", digits)
	}
	return Target{job, new(uint32(step))}, nil
}

// Find is the function Find for the target's job.
func (t Target) Find(ctx context.Context, c *console.Console) (Job, error) {
	if len(t.Job.GetTasks()) == 0 {
		return Find(ctx, c, t.Job.GetId())
	}
	cluster, err := Connect(ctx, c)
	if err != nil {
		return Job{}, err
	}
	for job, err := range cluster.Jobs(ctx, &rpc.ListJobsRequest{Filter: &rpc.JobFilter{Jobs: []*rpc.JobRef{t.Job}}}) {
		if err != nil {
			return Job{}, err
		}
		return reach(ctx, cluster, job)
	}
	return Job{}, rpc.Problem_PROBLEM_UNKNOWN_JOB.Refuse("", "there is no job %s", notation.FormatJob(t.Job)).Err()
}

// Locate returns the nodes of one of the job's running steps, or of the whole job for nil.
func (j Job) Locate(ctx context.Context, step *uint32) (nodes []*peer.Placement, err error) {
	err = j.RetryWhileUnreachable(ctx, j.First, func(ctx context.Context) error {
		response, err := j.Steps.Locate(ctx, &peer.LocateRequest{Step: step})
		nodes = response.GetNodes()
		return err
	})
	return nodes, Refusal(j.First.Name, err)
}

// OnEach runs call for each node as RetryWhileUnreachable does, view.FanOut at a time. The first failure ends the others.
func (j Job) OnEach(ctx context.Context, nodes []*peer.Placement, call func(ctx context.Context, node string) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(view.FanOut)
	for _, node := range nodes {
		group.Go(func() error {
			err := j.RetryWhileUnreachable(ctx, NodeOf(node), func(ctx context.Context) error { return call(ctx, node.GetNode()) })
			return Refusal(node.GetNode(), err)
		})
	}
	return group.Wait()
}

// NodeOf returns the way to a placement's node.
func NodeOf(placement *peer.Placement) peer.Node {
	return peer.Node{Name: placement.GetNode(), Address: placement.GetAddress()}
}

// Refusal returns the failure of a call to a node as a command reports it: a problem for which Slurm has a text, or else plain
// words that name the node. It returns nil, and any error that is not a call's, as it is.
func Refusal(node string, err error) error {
	call, isCall := status.FromError(err)
	switch {
	case err == nil || !isCall || rpc.FailureOf(err) != nil:
		return err
	case call.Code() == codes.PermissionDenied:
		return rpc.Problem_PROBLEM_NOT_PERMITTED.Refuse("", "%s", call.Message()).Err()
	case call.Code() == codes.NotFound:
		return rpc.Problem_PROBLEM_UNKNOWN_JOB.Refuse("", "%s", call.Message()).Err()
	case call.Code() == codes.Unimplemented:
		return fmt.Errorf("%s: that needs cluster version 2, and the job began under an older release", node)
	case client.Unreachable(err):
		return fmt.Errorf("%s cannot be reached: %s", node, call.Message())
	}
	return fmt.Errorf("%s: %s", node, call.Message())
}

// UntilSignal calls do, and returns its error. If a signal comes first, it ends do's context and returns the exit for that signal.
func UntilSignal(ctx context.Context, signals <-chan os.Signal, do func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- do(ctx) }()
	select {
	case err := <-done:
		return err
	case received := <-signals:
		return interrupted(received)
	}
}
