package step

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/agent/cgroup"
	"github.com/quorate/quorate/agent/launch"
	"github.com/quorate/quorate/agent/placement"
	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/step/layout"
	"github.com/quorate/quorate/agent/step/pmi"
	"github.com/quorate/quorate/agent/step/pmix"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/containerspec"
	"github.com/quorate/quorate/rpc/peer"
)

// run is one step's part of this node. Its processes wait for its client only when their output backs up.
type run struct {
	set          *Set
	attempt      *Attempt
	share        *share
	overflow     sync.Once // for grow
	spec         *peer.Tasks
	node         int // this node's index in the layout
	nodeOfRank   []int
	programs     *layout.Programs
	origin       string           // the IP address of its client's host
	placed       []placement.Task // its tasks on this node
	step         *launch.Step     // set by startTasks, unless the step could not be prepared
	finishWrites func()           // likewise, if its files are watched; see reportWrites

	epilogs sync.WaitGroup
	swept   chan struct{} // closed when each task has ended or has proved unkillable

	relay    *relay
	input    *inputFanout
	requests *wire.Queue[*peer.RunRequest] // signals and resizes, for supervise

	started      chan struct{} // closed when tasks is complete
	limitChanged chan struct{} // for endAtLimit

	pmi          *pmi.Server  // nil unless the step asks for one
	pmix         *pmix.Server // likewise
	fenceTurn    sync.Mutex   // held during the exchange for one fence
	abortOnce    sync.Once    // for abortIfAwaited
	partialFence []byte       // the pieces of a fence that have come so far; only takeFence uses it
	fences       chan []byte  // whole fences, for exchangeFence

	// killed ends when every process must die at once. halted ends then too, and when they are to get
	// SIGTERM. No more tasks are started once it has.
	killed, halted context.Context
	kill, halt     context.CancelFunc
	gone           chan struct{} // closed when no process is left
	endedByItself  atomic.Bool   // its tasks had all exited before it was halted

	mu      sync.Mutex
	cgroup  *cgroup.Group
	tasks   []*task
	outcome rpc.JobState // why the node ended the step, if it did
}

func newRun(set *Set, spec *peer.Tasks, origin string) (*run, error) {
	a := &set.attempt
	node, nodeOfRank, err := layout.Locate(spec.GetLayout(), a.Plan.GetLaunch().GetAllocation())
	if err != nil {
		return nil, err
	}
	programs, err := layout.ProgramsOf(spec, len(nodeOfRank))
	if err != nil {
		return nil, err
	}
	placed, err := a.Place(spec.GetLayout(), node)
	if err != nil {
		return nil, err
	}
	r := &run{
		set: set, attempt: a, share: set.newShare(), spec: spec, node: node, nodeOfRank: nodeOfRank, placed: placed,
		programs: programs, origin: origin, swept: make(chan struct{}),
		input: newInputFanout(), requests: wire.NewQueue[*peer.RunRequest](), fences: make(chan []byte, 1), gone: make(chan struct{}),
		started: make(chan struct{}), limitChanged: make(chan struct{}, 1),
	}
	r.killed, r.kill = context.WithCancel(a.Aborted)
	r.halted, r.halt = context.WithCancel(r.killed)
	r.relay = newRelay(r.handle)
	a.LearnStartTime(time.Now().Add(-spec.GetLayout().GetElapsed().AsDuration()))
	return r, nil
}

// cost returns what the step holds of the keeper from its start.
func (r *run) cost() holding {
	cost := holding{
		bytes: outputWindow + replayWindow + decodedSize(r.spec) + taskBytes*len(r.placed) + 16*len(r.programs.AppOfRank),
		files: stepFiles + taskFiles*len(r.placed),
	}
	if containerspec.Wanted(r.spec.GetContainer()) || containerspec.Wanted(r.attempt.Plan.GetLaunch().GetSpec().GetContainer()) {
		cost.files += containerFiles
	}
	return cost
}

// grow takes more of the keeper's memory for the step. If its user has no room, it kills the step and says why.
func (r *run) grow(bytes int) bool {
	err := r.share.take(holding{bytes: bytes})
	if err != nil {
		// The relay may be locked.
		r.overflow.Do(func() {
			go func() {
				r.notify(status.Convert(err).Message())
				r.kill()
			}()
		})
	}
	return err == nil
}

func (r *run) number() uint32 { return r.spec.GetLayout().GetStep() }

func (r *run) name() string { return fmt.Sprintf("%d.%d", r.attempt.Key.Job, r.number()) }

func (r *run) placement() *peer.Placement { return r.spec.GetLayout().GetNodes()[r.node] }

// execute takes the step from its start until the client has confirmed its last message, or has gone.
func (r *run) execute() {
	finished := make(chan struct{})
	defer close(finished)
	go r.killIfClientGoes(finished)
	liftLimit := r.endAtLimit()

	var reporters sync.WaitGroup
	r.startTasks(&reporters)
	close(r.started)
	go r.input.feed(r.tasks, func(bytes int) {
		r.share.giveBack(bytes)
		r.relay.tookInput(bytes)
	})
	defer r.input.put(nil, true)

	r.supervise()
	liftLimit()
	r.endedByItself.Store(r.halted.Err() == nil)
	launch.AwaitLeftovers(r.halted, r.trees()...)
	r.attempt.KillAndWait(r.trees()...)
	r.finishTasks()

	done := r.cleanUp()
	reporters.Wait()
	r.relay.post(&peer.RunResponse{Done: done})
	r.relay.awaitFinish()
}

func (r *run) killIfClientGoes(finished <-chan struct{}) {
	select {
	case <-r.relay.client.gone:
		r.kill()
		r.relay.abandon()
	case <-finished:
	}
}

// handle takes a request of the client's. The relay passes them in order, and it must not wait.
func (r *run) handle(request *peer.RunRequest) {
	if (len(request.GetInput()) > 0 || request.GetInputClosed()) && r.grow(len(request.GetInput())) {
		r.input.put(request.GetInput(), request.GetInputClosed())
	}
	if fence := request.GetFence(); fence != nil {
		r.takeFence(fence)
	}
	switch {
	case request.GetSignal() == uint32(syscall.SIGKILL):
		r.kill()
	case request.GetTerminate() && r.tasksExited():
		r.halt() // It reaches only what they left behind, so their exits say how the step went.
	case request.GetTerminate():
		r.terminate(rpc.JobState_JOB_STATE_CANCELLED)
	case (request.GetSignal() != 0 || request.GetResize() != nil) && r.grow(messageCost):
		kept := &peer.RunRequest{Signal: request.GetSignal()}
		if size := request.GetResize(); size != nil {
			kept.Resize = &peer.Terminal{Rows: size.GetRows(), Columns: size.GetColumns()}
		}
		r.requests.Put(kept)
	}
}

// terminate gives the tasks SIGTERM, and SIGKILL after kill_wait.
func (r *run) terminate(outcome rpc.JobState) { r.end(outcome, r.halt) }

// cancel kills the tasks at once, with no SIGTERM before. Unlike a SIGKILL from the client, it makes the step end as
// cancelled.
func (r *run) cancel() { r.end(rpc.JobState_JOB_STATE_CANCELLED, r.kill) }

// end stops the step, by halt or by kill. The first outcome counts.
func (r *run) end(outcome rpc.JobState, stop context.CancelFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.halted.Err() == nil {
		r.outcome = outcome
	}
	stop()
}

// supervise delivers signals, and returns when what is left of the tasks should be killed.
func (r *run) supervise() {
	trees, exited := r.trees(), make(chan struct{})
	go func() {
		for _, tree := range trees {
			<-tree.Exited()
		}
		close(exited)
	}()
	var over <-chan struct{} = exited
	var overdue <-chan time.Time
	halted := r.halted.Done()
	for {
		select {
		case <-r.requests.Ready():
			for _, request := range r.requests.Take() {
				r.share.giveBack(messageCost)
				if size := request.GetResize(); size != nil {
					r.tasks[0].resize(size)
				} else {
					trees.Signal(syscall.Signal(request.GetSignal()))
				}
			}
		case <-halted:
			if outcome := r.cause(); outcome != 0 && r.node == 0 {
				r.notify(r.attempt.CancelledNotice("STEP "+r.name(), outcome))
			}
			if r.killed.Err() != nil {
				return
			}
			trees.Terminate()
			// From now on every process has kill_wait to end, even if the tasks themselves end sooner.
			halted, over, overdue = nil, trees.Gone(), time.After(r.attempt.Plan.GetKillWait().AsDuration())
		case <-over:
			return
		case <-overdue:
			return
		case <-r.killed.Done():
			if halted == nil { // Otherwise the case for halted is ready too, and must first tell the client.
				return
			}
		}
	}
}

func (r *run) cause() rpc.JobState {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.outcome
}

// cleanUp frees all that the step holds on the node, and returns how it went.
func (r *run) cleanUp() *peer.Done {
	measured := r.measure()
	done := &peer.Done{Usage: measured.GetUsage(), Tasks: measured.GetPlacements()}
	kill, outcome := r.cgroup.OOMKill(), r.cause()
	switch {
	case outcome == rpc.JobState_JOB_STATE_TIMEOUT:
		done.Outcome = outcome
	case kill == cgroup.KilledAtLimit: // Such a kill is often why the other tasks were cancelled.
		done.Outcome = rpc.JobState_JOB_STATE_OUT_OF_MEMORY
		r.set.killedAtLimit.Store(true)
	case kill == cgroup.KilledByHost:
		node := r.attempt.Plan.GetNode()
		done.Outcome, done.HostOutOfMemory = rpc.JobState_JOB_STATE_NODE_FAIL, true
		r.set.nodeOutOfMemory.Store(&node)
		r.notify(launch.HostOutOfMemory(node).Error())
	case outcome != 0:
		done.Outcome = rpc.JobState_JOB_STATE_CANCELLED
	}
	if r.finishWrites != nil {
		r.finishWrites()
	}
	r.closePMI()
	r.step.CloseContainer()
	r.cgroup.Close()
	_ = r.cgroup.Remove() // If it stays, it is removed with the attempt's.
	r.kill()
	close(r.gone)
	return done
}

// tasksExited reports whether each task has exited or has failed to start.
func (r *run) tasksExited() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.tasks) == len(r.placed) && !slices.ContainsFunc(r.tasks, func(t *task) bool {
		return t.tree != nil && !isClosed(t.tree.Exited())
	})
}

func (r *run) trees() (all proc.Trees) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.tasks {
		if t.tree != nil {
			all = append(all, t.tree)
		}
	}
	return all
}

func (r *run) measure() *peer.Measurement {
	r.mu.Lock()
	group := r.cgroup
	var ranks []uint32
	var trees proc.Trees
	for _, t := range r.tasks {
		if t.tree != nil {
			ranks, trees = append(ranks, t.rank), append(trees, t.tree)
		}
	}
	r.mu.Unlock()
	return &peer.Measurement{
		Step: new(r.number()), Tasks: uint32(len(r.placed)), Usage: launch.Usage(group, r.node, ranks, trees),
		Placements: placement.Report(r.placed, r.placement(), r.attempt.Unpinned(r.spec.GetLayout().GetShape().GetCpuBinding())),
	}
}

// notify puts a line on the client's standard error.
func (r *run) notify(text string) {
	r.relay.post(&peer.RunResponse{Notice: r.attempt.ErrorLine(wire.Detail(text))})
}

// inform is notify for what is no error.
func (r *run) inform(text string) {
	r.relay.post(&peer.RunResponse{Notice: r.attempt.InfoLine(wire.Detail(text))})
}
