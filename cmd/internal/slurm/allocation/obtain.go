package allocation

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/rpc/peer"
)

const (
	// queuedAfter is how long a job may take to start before its user is told that it waits.
	queuedAfter = 300 * time.Millisecond
	// relaunchPause is how often a job is polled while a failed attempt ends.
	relaunchPause = 100 * time.Millisecond
	// interruptGrace is how long a command that is told to end still waits for the cluster's answer to a change.
	interruptGrace = 3 * time.Second
)

// Submission is a request for a job without a script.
type Submission struct {
	Spec *rpc.JobSpec
	Hold bool
	// Within, unless it is zero, is how long the job may wait before it is withdrawn.
	Within time.Duration
	// OnQueued is called if the job has to wait.
	OnQueued func(id uint64)
	// Signals withdraw a job that waits.
	Signals <-chan os.Signal
}

// Obtain submits the job, and returns once every node of it is ready. A detached job is not held, and
// is returned as soon as it has nodes. If Obtain fails, no job is left waiting.
func Obtain(ctx context.Context, c *console.Console, submission Submission) (Job, *Held, error) {
	cluster, err := Connect(ctx, c)
	if err != nil {
		return Job{}, nil, err
	}
	submission.Spec.Allocation = true
	var id uint64
	received, err := submission.interruptibly(ctx, func(ctx context.Context) error {
		submitted, err := cluster.SubmitJob(ctx, &rpc.SubmitJobRequest{Spec: submission.Spec, Hold: submission.Hold})
		if c.DropRefusedPriority(submission.Spec, err) {
			submitted, err = cluster.SubmitJob(ctx, &rpc.SubmitJobRequest{Spec: submission.Spec, Hold: submission.Hold})
		}
		id = submitted.GetJobId()
		return err
	})
	switch {
	case received != nil && err == nil:
		submission.withdraw(ctx, c, cluster, id)
		return Job{}, nil, interrupted(received)
	case received != nil && status.Code(err) == codes.Canceled:
		c.Notef("the job may yet be queued: look in squeue, and cancel it with scancel")
		return Job{}, nil, interrupted(received)
	case err != nil:
		return Job{}, nil, err
	}
	job, held, err := submission.awaitReady(ctx, cluster, id)
	if err != nil {
		submission.withdraw(ctx, c, cluster, id)
		return Job{}, nil, err
	}
	return job, held, nil
}

func (s Submission) withdraw(ctx context.Context, c *console.Console, cluster *client.Client, id uint64) {
	_, err := s.interruptibly(ctx, func(ctx context.Context) error {
		_, err := cluster.CancelJobs(ctx, &rpc.CancelJobsRequest{Filter: only(id)})
		return err
	})
	if err != nil {
		c.Notef("error: job %d could not be withdrawn: cancel it with scancel", id)
		return
	}
	c.Notef("Job allocation %d has been revoked", id)
}

// interruptibly calls change, which may wait long for the cluster's answer, and returns any signal that arrived
// meanwhile. After a signal, change is cancelled unless it returns within interruptGrace.
func (s Submission) interruptibly(ctx context.Context, change func(context.Context) error) (os.Signal, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answered := make(chan error, 1)
	go func() { answered <- change(ctx) }()
	select {
	case err := <-answered:
		return nil, err
	case received := <-s.Signals:
		defer time.AfterFunc(interruptGrace, cancel).Stop()
		return received, <-answered
	}
}

// awaitReady waits until a launch of the job succeeds. If one fails, for example in a prolog, it waits for the next
// attempt.
func (s Submission) awaitReady(ctx context.Context, cluster *client.Client, id uint64) (Job, *Held, error) {
	queued := sync.OnceFunc(func() { s.OnQueued(id) })
	for {
		record, err := s.awaitStart(ctx, cluster, id, queued)
		if err != nil {
			return Job{}, nil, err
		}
		if err := whyNeverReady(record); err != nil {
			return Job{}, nil, err
		}
		if record.GetState() == rpc.JobState_JOB_STATE_RUNNING && record.GetReason() != rpc.JobReason_JOB_REASON_PROLOG {
			job, err := reach(ctx, cluster, record)
			if err != nil || s.Spec.GetDetached() {
				return job, nil, err
			}
			if held, err := job.hold(ctx, s.Signals); !errors.Is(err, errNeverReady) {
				return job, held, err
			}
		}
		select {
		case received := <-s.Signals:
			return Job{}, nil, interrupted(received)
		case <-time.After(relaunchPause):
		}
	}
}

// whyNeverReady says why a job will never be ready, if it will not.
func whyNeverReady(job *rpc.Job) error {
	switch {
	case job.GetReason() == rpc.JobReason_JOB_REASON_JOB_LAUNCH_FAILURE:
		return fmt.Errorf("job %d could not be launched: %s", job.GetId(), job.GetReasonDetail())
	case job.GetState().Finished():
		return rpc.Problem_PROBLEM_JOB_FINISHED.Refuse("", "job %d is %s before it could be used", job.GetId(), job.GetState().Name()).Err()
	case job.GetReason() == rpc.JobReason_JOB_REASON_JOB_HOLD_MAX_REQUEUE:
		last := job.GetAttempts()[len(job.GetAttempts())-1]
		return fmt.Errorf("job %d could not be launched: %s; on %s: %s", job.GetId(), job.GetReasonDetail(), last.GetFailedNode(), last.GetDetail())
	}
	return nil
}

// Interrupts returns the signals that ask the command to end. Under nohup, SIGHUP is not among them.
func Interrupts() chan os.Signal {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	return signals
}

func interrupted(received os.Signal) error {
	number, _ := received.(syscall.Signal)
	return console.Exit(128 + int(number))
}

// awaitStart returns the job once it has started or ended, or once it is clear that it will never be ready.
func (s Submission) awaitStart(ctx context.Context, cluster *client.Client, id uint64, queued func()) (*rpc.Job, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var reply *rpc.WaitJobResponse
	answered := make(chan error, 1)
	go func() {
		var err error
		reply, err = cluster.WaitJob(ctx, &rpc.WaitJobRequest{JobId: id, UntilStarted: true})
		answered <- err
	}()
	slow := time.After(queuedAfter)
	if s.Within > 0 {
		slow = time.After(s.Within)
	}
	for {
		select {
		case err := <-answered:
			return reply.GetJob(), err
		case received := <-s.Signals:
			return nil, interrupted(received)
		case <-slow:
			job, _ := lookUp(ctx, cluster, id)
			switch {
			case job != nil && (job.GetState() != rpc.JobState_JOB_STATE_PENDING || whyNeverReady(job) != nil):
				return job, nil
			case s.Within > 0:
				return nil, rpc.Problem_PROBLEM_NODES_BUSY.Refuse("", "job %d could not start within %v", id, s.Within).Err()
			}
			queued()
		}
	}
}

// Held is an allocation that lasts until it is released, or until this process has gone.
type Held struct {
	*Claim[peer.HoldRequest, peer.HoldResponse]
	// Environment holds the job's variables, as NAME=value.
	Environment []string
}

var errNeverReady = errors.New("the attempt ended before its nodes were ready")

// hold returns once every node of the job is ready.
func (j Job) hold(ctx context.Context, signals <-chan os.Signal) (*Held, error) {
	held := &Held{Claim: OpenClaim(ctx, j, j.Steps.Hold, &peer.HoldRequest{})}
	select {
	case received := <-signals:
		return nil, interrupted(received)
	case ready, open := <-held.Responses:
		if !open && held.Err() != nil && status.Code(held.Err()) != codes.NotFound {
			return nil, held.Err()
		} else if !open || ready.GetEnding() != rpc.JobState_JOB_STATE_UNSPECIFIED {
			return nil, errNeverReady
		}
		for _, variable := range ready.GetEnvironment() {
			held.Environment = append(held.Environment, string(variable))
		}
		return held, nil
	}
}

// Release ends the job as if its script had ended with this exit status.
func (h *Held) Release(exit *peer.Exit) {
	h.Close(&peer.HoldRequest{Release: exit})
}

// Status returns the exit status that a shell would report for a process that ended so.
func Status(exit *peer.Exit) int {
	if exit.GetSignal() != 0 {
		return 128 + int(exit.GetSignal())
	}
	return int(exit.GetCode())
}
