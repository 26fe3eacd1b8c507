package keeper

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/quorate/quorate/agent/cgroup"
	"github.com/quorate/quorate/agent/pmi"
	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/step"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// stepRun is one step's part of this node. Its processes never wait for its client, except to write.
type stepRun struct {
	attempt    *attempt
	spec       *peer.Tasks
	node       int // among the layout's
	nodeOfRank []int
	conduit    *conduit

	orders *wire.Queue[*peer.RunRequest]
	input  *intake
	puts   []byte // the pieces of a fence that have come so far; only for obey
	fences chan []byte
	pmi    *pmi.Server

	// killed ends when every process must die at once. halted ends then too, and when they are to get
	// SIGTERM: no more tasks are started.
	killed, halted context.Context
	kill, halt     context.CancelFunc
	gone           chan struct{} // closed when no process is left

	mu      sync.Mutex
	group   *cgroup.Group
	tasks   []*task
	outcome rpc.JobState // why the node ended it
}

func newStepRun(a *attempt, spec *peer.Tasks) (*stepRun, error) {
	r := &stepRun{
		attempt: a, spec: spec, orders: wire.NewQueue[*peer.RunRequest](), input: newIntake(),
		fences: make(chan []byte, 1), gone: make(chan struct{}),
	}
	var err error
	if r.node, r.nodeOfRank, err = step.Locate(spec.GetLayout(), a.plan.GetLaunch().GetAllocation()); err != nil {
		return nil, err
	}
	if len(spec.GetCommand()) == 0 {
		return nil, errors.New("the step has no command")
	}
	r.killed, r.kill = context.WithCancel(a.aborted)
	r.halted, r.halt = context.WithCancel(r.killed)
	r.conduit = newConduit(r.obey)
	if a.started.CompareAndSwap(nil, new(time.Now().Add(-spec.GetLayout().GetElapsed().AsDuration()))) {
		a.wake()
	}
	return r, nil
}

func (r *stepRun) number() uint32 { return r.spec.GetLayout().GetStep() }

func (r *stepRun) name() string { return fmt.Sprintf("%d.%d", r.attempt.key.Job, r.number()) }

func (r *stepRun) placement() *peer.Placement { return r.spec.GetLayout().GetNodes()[r.node] }

// run returns when the client has confirmed everything, or has gone.
func (r *stepRun) run() {
	finished := make(chan struct{})
	defer close(finished)
	go func() {
		select {
		case <-r.conduit.client.gone:
			r.kill()
			r.conduit.desert()
		case <-finished:
		}
	}()
	limit := never
	if given := r.spec.GetTimeLimit(); given != nil {
		limit = given.AsDuration()
	}
	timeout := time.AfterFunc(limit, func() { r.terminate(rpc.JobState_JOB_STATE_TIMEOUT) })
	var reporters sync.WaitGroup
	r.startTasks(&reporters)
	go r.input.feed(r.tasks, r.conduit.tookInput)
	defer r.input.put(nil, true)
	r.supervise()
	timeout.Stop()
	awaitLeftovers(r.halted, r.families()...)
	r.attempt.finish(r.families()...)
	done := r.conclude()
	reporters.Wait()
	r.conduit.post(&peer.RunResponse{Done: done})
	r.conduit.awaitFinish()
}

// obey takes a request of the client's, in the conduit's order.
func (r *stepRun) obey(request *peer.RunRequest) {
	if len(request.GetInput()) > 0 || request.GetInputClosed() {
		r.input.put(request.GetInput(), request.GetInputClosed())
	}
	if fence := request.GetFence(); fence != nil {
		r.takeFence(fence)
	}
	switch {
	case request.GetSignal() == uint32(syscall.SIGKILL):
		r.kill()
	case request.GetTerminate():
		r.terminate(rpc.JobState_JOB_STATE_CANCELLED)
	case request.GetSignal() != 0 || request.GetResize() != nil:
		r.orders.Put(request)
	}
}

// takeFence joins the pieces of a fence, and hands the whole to the PMI server.
func (r *stepRun) takeFence(piece *peer.Fence) {
	if len(r.puts)+len(piece.GetPuts()) > peer.MaxFence {
		r.puts = nil
		r.kill() // srun refuses such a fence itself, and says why.
		return
	}
	r.puts = append(r.puts, piece.GetPuts()...)
	if piece.GetMore() {
		return
	}
	select {
	case r.fences <- r.puts:
	default: // Nobody has asked for it.
	}
	r.puts = nil
}

// terminate gives the tasks SIGTERM, and SIGKILL after kill_wait. The first cause counts.
func (r *stepRun) terminate(outcome rpc.JobState) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.halted.Err() == nil {
		r.outcome = outcome
		r.halt()
	}
}

// cancel kills the tasks for a cause that is not their client's.
func (r *stepRun) cancel() {
	r.terminate(rpc.JobState_JOB_STATE_CANCELLED)
	r.kill()
}

// supervise returns when what is left of the tasks should be killed.
func (r *stepRun) supervise() {
	families, exited := r.families(), make(chan struct{})
	go func() {
		for _, family := range families {
			<-family.Exited()
		}
		close(exited)
	}()
	var over <-chan struct{} = exited
	var overdue <-chan time.Time
	for halted := r.halted.Done(); ; {
		select {
		case <-r.orders.Ready():
			for _, order := range r.orders.Take() {
				if size := order.GetResize(); size != nil {
					r.tasks[0].resize(size)
				} else {
					families.Signal(syscall.Signal(order.GetSignal()))
				}
			}
		case <-halted:
			if outcome := r.cause(); outcome != 0 && r.node == 0 {
				r.notify(r.attempt.cancelledLine("STEP "+r.name(), outcome))
			}
			if r.killed.Err() != nil {
				return
			}
			families.Terminate()
			halted, over, overdue = nil, families.Gone(), time.After(r.attempt.plan.GetKillWait().AsDuration())
		case <-over:
			return
		case <-overdue:
			return
		case <-r.killed.Done():
			if halted == nil {
				return
			}
		}
	}
}

func (r *stepRun) cause() rpc.JobState {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.outcome
}

// conclude gives up all that the step holds on the node, and says how it went.
func (r *stepRun) conclude() *peer.Done {
	done := &peer.Done{Usage: r.measure().GetUsage()}
	kill := r.group.OOMKill()
	switch outcome := r.cause(); {
	case outcome == rpc.JobState_JOB_STATE_TIMEOUT:
		done.Outcome = outcome
	case outcome != 0:
		done.Outcome = rpc.JobState_JOB_STATE_CANCELLED
	case kill == cgroup.KilledAtLimit:
		done.Outcome = rpc.JobState_JOB_STATE_OUT_OF_MEMORY
		r.attempt.starved.Store(true)
	case kill == cgroup.KilledByHost:
		node := r.attempt.plan.GetNode()
		done.Outcome, done.HostOutOfMemory = rpc.JobState_JOB_STATE_NODE_FAIL, true
		r.attempt.nodeOutOfMemory.Store(&node)
		r.notify(hostOutOfMemory(node).Error())
	}
	if r.pmi != nil {
		r.pmi.Close()
	}
	r.group.Close()
	_ = r.group.Remove() // If it stays, it goes with the attempt's.
	r.kill()
	close(r.gone)
	return done
}

func (r *stepRun) families() (all proc.Trees) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.tasks {
		if t.family != nil {
			all = append(all, t.family)
		}
	}
	return all
}

func (r *stepRun) measure() *peer.Measurement {
	r.mu.Lock()
	group := r.group
	r.mu.Unlock()
	return &peer.Measurement{Step: new(r.number()), Tasks: uint32(len(r.placement().GetRanks())), Usage: usageOf(group, r.families()...)}
}

// notify puts a line on the client's standard error.
func (r *stepRun) notify(line string) {
	r.conduit.post(&peer.RunResponse{Notice: fmt.Sprintf("quorate-%s: error: %s", r.attempt.plan.GetNode(), wire.Detail(line))})
}

// servePMI makes the server that the tasks find each other by.
func (r *stepRun) servePMI() {
	described := pmi.Step{Name: r.name(), NodeOfRank: r.nodeOfRank, Node: r.node, Abort: func(rank, status int, message string) {
		if message != "" {
			r.notify(fmt.Sprintf("task %d: %s", rank, message))
		}
		r.conduit.post(&peer.RunResponse{Rank: uint32(rank), Abort: &peer.Exit{Code: uint32(status)}})
	}}
	if len(r.spec.GetLayout().GetNodes()) > 1 {
		described.Fence = func(ctx context.Context, puts []byte) ([]byte, error) {
			r.conduit.post(&peer.RunResponse{Fence: &peer.Fence{Puts: puts}})
			select {
			case all := <-r.fences:
				return all, nil
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
	}
	r.pmi = pmi.NewServer(described)
}
