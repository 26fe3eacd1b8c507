package replica

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
)

// The log is one line, so a command, a barrier or a lease renewal waits for all that was handed to raft before it.
// Users' commands therefore wait here, where they can be passed, and only a little of them is in flight.

const (
	// userWindow bounds the weight of one user's commands in flight, and sharedWindow that of all users'.
	// A command that weighs more than userWindow is large. One of those may be in flight besides.
	userWindow, sharedWindow = 1 << 20, 4 << 20
	// A command weighs its bytes, but no less than its time to apply calls for. A plain submission is quick, and a user
	// may fill a batch with them. Any other command may be a step over thousands of jobs.
	submissionWeight, stepWeight = userWindow / batchEntries, userWindow / 4
	// After a large command, the next waits for as long as that one took, up to longestRest. So work that takes
	// several commits, such as starting a job, does not wait for a large command at each.
	longestRest = 2 * time.Second
	// A node's report of more than largeReport bytes holds little but users' steps. It waits like a user's command.
	largeReport = 64 << 10
	// allNodes is the sender of such reports. It is no uid.
	allNodes = -1
)

// proposals admits commands to the log. Its semaphores serve in order of arrival, and a sender must get through their
// own window to queue for a shared one. So senders take turns, of one window each.
type proposals struct {
	shared, large *semaphore.Weighted

	mu      sync.Mutex
	senders map[int64]*sender // by uid; those with a command that waits or is in flight
}

type sender struct {
	window   *semaphore.Weighted
	commands int // guarded by proposals.mu
}

func newProposals() *proposals {
	return &proposals{shared: semaphore.NewWeighted(sharedWindow), large: semaphore.NewWeighted(1), senders: map[int64]*sender{}}
}

// weigh returns whose turn a command takes, and its weight. The leader's own decisions weigh nothing.
func weigh(cmd *fsm.Command) (from, weight int64) {
	switch {
	case cmd.Actor != nil && cmd.GetSubmit() != nil:
		return int64(cmd.Actor.Uid), int64(max(proto.Size(cmd), submissionWeight))
	case cmd.Actor != nil:
		return int64(cmd.Actor.Uid), int64(max(proto.Size(cmd), stepWeight))
	case len(cmd.GetReportAttempts().GetSteps()) > 0 && proto.Size(cmd) > largeReport:
		return allNodes, int64(proto.Size(cmd))
	default:
		return 0, 0
	}
}

// admit waits for a command's turn, or for ctx to end. The caller must call done once raft has finished with it.
// Steps is what fsm.State.Steps says of the command.
func (p *proposals) admit(ctx context.Context, cmd *fsm.Command, steps float64) (done func(), err error) {
	from, weight := weigh(cmd)
	if weight == 0 {
		return func() {}, nil
	}
	weight = max(weight, int64(steps*stepWeight))
	own, ownWeight := p.join(from), min(weight, userWindow)
	if err := own.Acquire(ctx, ownWeight); err != nil {
		p.leave(from)
		return nil, err
	}
	releaseOwn := func() {
		own.Release(ownWeight)
		p.leave(from)
	}
	releaseShared, err := p.acquireShared(ctx, weight)
	if err != nil {
		releaseOwn()
		return nil, err
	}
	return func() {
		releaseShared()
		releaseOwn()
	}, nil
}

func (p *proposals) acquireShared(ctx context.Context, weight int64) (release func(), err error) {
	if weight <= userWindow {
		return func() { p.shared.Release(weight) }, p.shared.Acquire(ctx, weight)
	}
	err = p.large.Acquire(ctx, 1)
	began := time.Now()
	return func() { time.AfterFunc(min(time.Since(began), longestRest), func() { p.large.Release(1) }) }, err
}

func (p *proposals) join(from int64) *semaphore.Weighted {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.senders[from] == nil {
		p.senders[from] = &sender{window: semaphore.NewWeighted(userWindow)}
	}
	p.senders[from].commands++
	return p.senders[from].window
}

func (p *proposals) leave(from int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.senders[from].commands--
	if p.senders[from].commands == 0 {
		delete(p.senders, from)
	}
}
