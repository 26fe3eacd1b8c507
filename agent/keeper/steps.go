package keeper

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// steps are those of an attempt's steps that have tasks on this node. They are let in from open to close.
type steps struct {
	opened, closed chan struct{}

	mu    sync.Mutex
	runs  map[uint32]*stepRun // until the client has had its last word
	begun map[uint32]bool
}

func newSteps() *steps {
	return &steps{opened: make(chan struct{}), closed: make(chan struct{}), runs: map[uint32]*stepRun{}, begun: map[uint32]bool{}}
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

func (s *steps) open() { close(s.opened) }

func (s *steps) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closing() {
		close(s.closed)
	}
}

func (s *steps) closing() bool { return isClosed(s.closed) }

func (s *steps) awaitOpen(ctx context.Context) error {
	select {
	case <-s.opened:
	case <-s.closed:
	case <-ctx.Done():
		return ctx.Err()
	}
	if !isClosed(s.opened) {
		return errEnded
	}
	return nil
}

// find returns the step that these tasks belong to, and starts it unless it has ever been started.
func (s *steps) find(a *attempt, tasks *peer.Tasks) (*stepRun, error) {
	number := tasks.GetLayout().GetStep()
	s.mu.Lock()
	defer s.mu.Unlock()
	switch run := s.runs[number]; {
	case tasks.GetLayout().GetAttempt() != a.key.Attempt:
		return nil, errEnded
	case run != nil:
		return run, nil
	case s.closing():
		return nil, errEnded
	case s.begun[number]:
		return nil, status.Error(codes.NotFound, "the step has ended")
	}
	run, err := newStepRun(a, tasks)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	s.runs[number], s.begun[number] = run, true
	go func() {
		run.run()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.runs, number)
	}()
	return run, nil
}

// live returns, in order, the steps of which some process may be left.
func (s *steps) live() []*stepRun {
	s.mu.Lock()
	defer s.mu.Unlock()
	runs := slices.SortedFunc(maps.Values(s.runs), func(a, b *stepRun) int { return cmp.Compare(a.number(), b.number()) })
	return slices.DeleteFunc(runs, func(run *stepRun) bool { return isClosed(run.gone) })
}

func (s *steps) families() (all proc.Trees) {
	for _, run := range s.live() {
		all = append(all, run.families()...)
	}
	return all
}

// terminate closes, and gives every step SIGTERM, and SIGKILL after kill_wait. The channel is closed
// when none has a process left.
func (s *steps) terminate(outcome rpc.JobState) <-chan struct{} {
	return s.end(func(run *stepRun) { run.terminate(outcome) })
}

// kill is terminate without the time to end.
func (s *steps) kill() <-chan struct{} {
	return s.end((*stepRun).cancel)
}

func (s *steps) end(each func(*stepRun)) <-chan struct{} {
	s.close()
	runs, gone := s.live(), make(chan struct{})
	for _, run := range runs {
		each(run)
	}
	go func() {
		for _, run := range runs {
			<-run.gone
		}
		close(gone)
	}()
	return gone
}
