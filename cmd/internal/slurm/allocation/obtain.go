package allocation

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/quorate/quorate/cmd/internal/slurm/console"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/rpc/peer"
)

// queuedAfter is how long a job may take to start before its user is told that it waits.
const queuedAfter = 300 * time.Millisecond

// Order is a request for a job without a script.
type Order struct {
	Spec *rpc.JobSpec
	Hold bool
	// Within, unless it is zero, is how long the job may wait before it is withdrawn.
	Within time.Duration
	// OnQueued is called if the job has to wait.
	OnQueued func(id uint64)
	// Signals withdraw a job that waits.
	Signals <-chan os.Signal
}

// Obtain submits the job and waits for it to start. If it fails, no job is left waiting.
func Obtain(ctx context.Context, c *console.Console, order Order) (Job, error) {
	cluster, err := Connect(ctx, c)
	if err != nil {
		return Job{}, err
	}
	order.Spec.Allocation = true
	submitted, err := cluster.SubmitJob(ctx, &rpc.SubmitJobRequest{Spec: order.Spec, Hold: order.Hold})
	if err != nil {
		return Job{}, err
	}
	id := submitted.GetJobId()
	job, err := order.await(ctx, cluster, id)
	if err != nil {
		if _, cancelErr := cluster.CancelJobs(ctx, &rpc.CancelJobsRequest{Filter: only(id)}); cancelErr != nil {
			c.Notef("error: job %d could not be withdrawn: cancel it with scancel", id)
		} else {
			c.Notef("Job allocation %d has been revoked", id)
		}
		return Job{}, err
	}
	if job.GetState() != rpc.JobState_JOB_STATE_RUNNING {
		return Job{}, rpc.Problem_PROBLEM_JOB_FINISHED.Refuse("", "job %d is %s before it could be used", id, job.GetState().Name()).Err()
	}
	return reach(ctx, cluster, job)
}

func (o Order) await(ctx context.Context, cluster *client.Client, id uint64) (*rpc.Job, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var reply *rpc.WaitJobResponse
	answered := make(chan error, 1)
	go func() {
		var err error
		reply, err = cluster.WaitJob(ctx, &rpc.WaitJobRequest{JobId: id, UntilStarted: true})
		answered <- err
	}()
	waits := func() bool {
		job, _ := lookUp(ctx, cluster, id)
		return job == nil || job.GetState() == rpc.JobState_JOB_STATE_PENDING
	}
	slow := time.After(queuedAfter)
	if o.Within > 0 {
		slow = time.After(o.Within)
	}
	for {
		select {
		case err := <-answered:
			return reply.GetJob(), err
		case signal := <-o.Signals:
			if number, ok := signal.(syscall.Signal); ok {
				return nil, console.Exit(128 + int(number))
			}
		case <-slow:
			if !waits() {
				continue
			} else if o.Within > 0 {
				return nil, rpc.Problem_PROBLEM_NODES_BUSY.Refuse("", "job %d could not start within %v", id, o.Within).Err()
			}
			o.OnQueued(id)
		}
	}
}

// Held is an allocation that lasts until it is released, or until this process has gone.
type Held struct {
	*Claim[peer.HoldRequest, peer.HoldResponse]
	// Environment holds the job's variables, as NAME=value.
	Environment []string
}

// Hold returns once every node of the job is ready.
func (j Job) Hold(ctx context.Context, signals <-chan os.Signal) (*Held, error) {
	held := &Held{Claim: Stake(ctx, j, j.Steps.Hold, &peer.HoldRequest{})}
	select {
	case <-signals:
		return nil, errors.New("interrupted while the job's nodes were being prepared")
	case ready, open := <-held.Responses:
		if !open && held.Err() != nil {
			return nil, held.Err()
		} else if !open || ready.GetEnding() != rpc.JobState_JOB_STATE_UNSPECIFIED {
			return nil, fmt.Errorf("job %d ended before its nodes were ready; quorate why %[1]d says more", j.ID)
		}
		for _, variable := range ready.GetEnvironment() {
			held.Environment = append(held.Environment, string(variable))
		}
		return held, nil
	}
}

// Release ends the job as if its script had ended so.
func (h *Held) Release(exit *peer.Exit) {
	h.Close(&peer.HoldRequest{Release: exit})
}

// Status returns the exit status that a shell would give for this end.
func Status(exit *peer.Exit) int {
	if exit.GetSignal() != 0 {
		return 128 + int(exit.GetSignal())
	}
	return int(exit.GetCode())
}
