package srun

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/cmd/internal/slurm/allocation"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// attachment is sattach's streams to the nodes of one step.
type attachment struct {
	*sattach
	job            allocation.Job
	step           uint32
	stdout, stderr *printer
	terminal       *terminal   // nil without --pty
	attached       atomic.Bool // some node has had the step

	mu    sync.Mutex
	worst int // the highest exit status so far
}

// attachedNode is one of those nodes.
type attachedNode struct {
	*peer.Placement
	input    chan []byte
	done     chan struct{}
	received uint64 // the number of its last event
	attached bool   // it has had the step
}

func (s *sattach) newAttachment(job allocation.Job, step uint32, tasks int) (a *attachment, err error) {
	a = &attachment{sattach: s, job: job, step: step}
	if s.pty {
		s.inputRank, s.outputRank = new(uint32), new(uint32)
		a.terminal, err = takeTerminal()
	}
	var mu sync.Mutex
	printerTo := func(out *os.File, only *uint32) *printer {
		p := &printer{
			out: out, only: only, immediate: s.pty || (tasks == 1 || only != nil) && !s.label,
			mu: &mu, held: map[uint32][]byte{}, midLine: map[uint32]bool{},
		}
		if s.label && !s.pty {
			p.labelWidth = len(strconv.Itoa(tasks - 1))
		}
		return p
	}
	a.stdout, a.stderr = printerTo(os.Stdout, s.outputRank), printerTo(os.Stderr, s.errorRank)
	return a, err
}

// run returns when every node is done. One that is lost does not end the others.
func (a *attachment) run(ctx context.Context, placements []*peer.Placement) error {
	var group errgroup.Group
	var readers []*attachedNode
	for _, placement := range placements {
		node := &attachedNode{Placement: placement, input: make(chan []byte), done: make(chan struct{})}
		if a.inputRank == nil || slices.Contains(node.GetRanks(), *a.inputRank) {
			readers = append(readers, node)
		}
		group.Go(func() error {
			defer close(node.done)
			err := a.job.RetryWhileUnreachable(ctx, allocation.NodeOf(placement), func(ctx context.Context) error { return a.follow(ctx, node) })
			for _, rank := range node.GetRanks() {
				a.flush(rank)
			}
			switch {
			case status.Code(err) != codes.NotFound:
				return allocation.Refusal(node.GetNode(), err)
			case node.attached:
				return fmt.Errorf("the tasks on %s ended while it could not be reached, so their last output and their statuses are missing", node.GetNode())
			}
			return nil // Its tasks had ended before.
		})
	}
	// The end of the input is not passed on, since the step's own srun may have more.
	go readInput(func(input []byte, _ bool) {
		for _, node := range readers {
			select {
			case node.input <- input:
			case <-node.done:
			}
		}
	})
	err := group.Wait()
	if err == nil && !a.attached.Load() {
		return rpc.Problem_PROBLEM_UNKNOWN_JOB.Refuse("", "step %d.%d has ended", a.job.ID, a.step).Err()
	}
	return err
}

// follow keeps one stream to a node.
func (a *attachment) follow(ctx context.Context, node *attachedNode) error {
	stream, err := a.job.Steps.Attach(ctx)
	if err != nil {
		return err
	}
	// If a send fails, Recv returns the cause.
	_ = stream.Send(&peer.AttachRequest{Step: a.step, Received: node.received, InputRank: a.inputRank})
	if _, err := stream.Recv(); err != nil {
		return err
	}
	node.attached = true
	a.attached.Store(true)
	if a.verbose {
		a.say("sattach: attached to %d task(s) on %s", len(node.GetRanks()), node.GetNode())
	}
	go func() {
		for {
			select {
			case input := <-node.input:
				_ = stream.Send(&peer.AttachRequest{Input: input})
			case <-ctx.Done():
				return
			}
		}
	}()
	for {
		response, err := stream.Recv()
		if err != nil {
			return err
		}
		if missed := response.GetMissedBytes(); missed > 0 && !a.quiet {
			a.say("sattach: %d bytes from %s were skipped, since they came faster than they were read here", missed, node.GetNode())
		}
		node.received = response.GetEvent().GetSequence()
		if err := a.onEvent(response.GetEvent()); err != nil || response.GetEvent().GetDone() != nil {
			return err
		}
	}
}

func (a *attachment) onEvent(event *peer.RunResponse) error {
	switch rank := event.GetRank(); {
	case len(event.GetOutput()) > 0:
		return a.stdout.print(rank, event.GetOutput())
	case len(event.GetErrorOutput()) > 0:
		return a.stderr.print(rank, event.GetErrorOutput())
	case event.GetNotice() != "":
		a.say("%s", event.GetNotice())
	case event.GetExit() != nil:
		a.flush(rank)
		a.onExit(rank, event.GetExit())
	}
	return nil
}

func (a *attachment) onExit(rank uint32, exit *peer.Exit) {
	switch {
	case exit.GetSignal() != 0:
		a.say("sattach: error: task %d killed by signal %d", rank, exit.GetSignal())
	case exit.GetCode() != 0:
		a.say("sattach: error: task %d exited with exit code %d", rank, exit.GetCode())
	case a.verbose:
		a.say("sattach: task %d has ended", rank)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.worst = max(a.worst, allocation.Status(exit))
}

func (a *attachment) status() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.worst
}

// flush writes a task's unfinished lines.
func (a *attachment) flush(rank uint32) {
	for _, p := range []*printer{a.stdout, a.stderr} {
		if err := p.flush(rank); err != nil {
			a.say("sattach: error: %v", err)
		}
	}
}

func (a *attachment) say(format string, args ...any) {
	a.Say(fmt.Sprintf(format, args...))
	a.terminal.endLine()
}
