package step

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/agent/launch"
	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// Attempt is what steps need from the keeper's attempt.
type Attempt struct {
	*launch.Launcher

	// StartTime returns when the attempt's time limit began to count. It is called only on the first node, after Open.
	StartTime func() time.Time
	// LearnStartTime is given that time as each step's layout states it. Nodes other than the first have no other source.
	LearnStartTime func(time.Time)
	// Publish sends the leader the record of a step that has started or ended. It must not wait.
	Publish func(*rpc.Step)
	// ScriptUsage returns what the script has used so far, or nil unless it is running on this node.
	ScriptUsage func() *rpc.Usage
	// Script returns nil unless some process of the script may live on this node.
	Script func() *launch.Script
	// EndTime returns when the attempt meets its time limit, or the zero time if it has none or this node does not know.
	EndTime func() time.Time
	// UserFiles is a directory of the keeper's in which the owner can reach a file.
	UserFiles string
	// Wake is called when the answer of LostNode has changed. It must not wait.
	Wake func()
}

// Set is the steps of one attempt on this node. Its methods are safe for concurrent use.
type Set struct {
	attempt      Attempt
	shares       *shares       // set by Server.Add
	reservations *reservations // used on the first node
	hold         *Hold         // used on the first node of an allocation

	opened, closed chan struct{} // steps are let in between the closing of these two

	timedOut        atomic.Bool // the attempt has met its time limit
	active          atomic.Bool // some step has written output since Active was called
	killedAtLimit   atomic.Bool
	nodeOutOfMemory atomic.Pointer[string]

	mu    sync.Mutex
	runs  map[uint32]*run // by step; each stays until its client has confirmed its last message, or has gone
	begun recent[uint32]
	added chan struct{} // closed and replaced when a step begins

	timeLimits map[uint32]time.Duration // those that LimitStep has changed, by step
	displays   map[string]*display      // by id
	transfers  int                      // how many files are on their way
	receivers  sync.WaitGroup           // of those files
}

// NewSet returns a set in which steps wait until Open.
func NewSet(attempt Attempt) *Set {
	s := &Set{
		attempt: attempt, hold: newHold(), opened: make(chan struct{}), closed: make(chan struct{}),
		runs: map[uint32]*run{}, added: make(chan struct{}), timeLimits: map[uint32]time.Duration{}, displays: map[string]*display{},
	}
	s.reservations = newReservations(s)
	return s
}

// Open lets steps in. The attempt's launcher must have been set up.
func (s *Set) Open() { close(s.opened) }

// Hold returns the hold of an allocation's client.
func (s *Set) Hold() *Hold { return s.hold }

// AnyPlaced reports whether some step holds a share of the job, on any node. Only the first node knows.
func (s *Set) AnyPlaced() bool { return s.reservations.anyPlaced() }

// Follow takes in whether the job has auto_resume, and the nodes that the attempt has lost or dropped. On the first node, it keeps later steps off
// those, refuses the steps that wait for them, and tells the clients of those that run on a lost one. A repeat changes nothing.
func (s *Set) Follow(assignment *peer.Assignment) {
	if s.attempt.Plan.OnFirstNode() {
		s.reservations.followAutoResume(assignment.GetAutoResume())
		s.reservations.drop(assignment.GetDroppedNodes())
		s.reservations.lose(assignment.GetLostNodes())
	}
}

// KilledAtLimit reports whether the kernel has killed a task at its memory limit.
func (s *Set) KilledAtLimit() bool { return s.killedAtLimit.Load() }

// NodeOutOfMemory returns a node that has run out of memory and killed a task that was within its limit, or "".
func (s *Set) NodeOutOfMemory() string {
	if node := s.nodeOutOfMemory.Load(); node != nil {
		return *node
	}
	return ""
}

// Trees returns the processes of every live task.
func (s *Set) Trees() (all proc.Trees) {
	for _, r := range s.live() {
		all = append(all, r.trees()...)
	}
	return all
}

// Terminate refuses new steps, and gives every step SIGTERM, and SIGKILL after kill_wait. The channel is closed when no
// step has a process left.
func (s *Set) Terminate(outcome rpc.JobState) <-chan struct{} {
	if outcome == rpc.JobState_JOB_STATE_TIMEOUT {
		s.timedOut.Store(true)
	}
	return s.endAll(func(r *run) { r.terminate(outcome) })
}

// Kill is like Terminate, but sends SIGKILL at once.
func (s *Set) Kill() <-chan struct{} {
	return s.endAll((*run).cancel)
}

// Close refuses new steps, removes the displays, and records the steps that have no result yet as killed. On the first node, it returns
// the final records of the attempt's steps.
func (s *Set) Close() []*rpc.Step {
	s.refuseNew()
	s.removeDisplays()
	return s.reservations.close()
}

func (s *Set) endAll(end func(*run)) <-chan struct{} {
	s.refuseNew()
	runs, gone := s.live(), make(chan struct{})
	for _, r := range runs {
		end(r)
	}
	go func() {
		for _, r := range runs {
			<-r.gone
		}
		s.receivers.Wait()
		close(gone)
	}()
	return gone
}

func (s *Set) refuseNew() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !isClosed(s.closed) {
		close(s.closed)
	}
}

func (s *Set) awaitOpen(ctx context.Context) error {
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

// findOrStart returns the step that these tasks belong to, and starts it unless it has ever been started.
func (s *Set) findOrStart(tasks *peer.Tasks, origin string) (*run, error) {
	number := tasks.GetLayout().GetStep()
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case tasks.GetLayout().GetAttempt() != s.attempt.Key.Attempt:
		return nil, errEnded
	case s.runs[number] != nil:
		return s.runs[number], nil
	case isClosed(s.closed):
		return nil, errEnded
	case s.begun.has(number):
		return nil, errStepEnded
	}
	r, err := newRun(s, tasks, origin)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	if err := r.share.take(r.cost()); err != nil {
		r.kill()
		return nil, err
	}
	s.runs[number] = r
	s.begun.add(number)
	close(s.added)
	s.added = make(chan struct{})
	go func() {
		r.execute()
		r.share.close()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.runs, number)
		delete(s.timeLimits, number)
	}()
	return r, nil
}

// newShare returns an empty share of the keeper for one of the job's steps.
func (s *Set) newShare() *share {
	plan := s.attempt.Plan
	return &share{shares: s.shares, uid: plan.GetLaunch().GetOwner().GetUid(), node: plan.GetNode()}
}

// live returns, in order, the steps of which some process may be left.
func (s *Set) live() []*run {
	s.mu.Lock()
	defer s.mu.Unlock()
	runs := slices.SortedFunc(maps.Values(s.runs), func(a, b *run) int { return cmp.Compare(a.number(), b.number()) })
	return slices.DeleteFunc(runs, func(r *run) bool { return isClosed(r.gone) })
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}
