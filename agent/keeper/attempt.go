package keeper

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/agent/cgroup"
	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc/peer"
)

// endingError ends an attempt in some other way than by its script's exit. Any other error does so as
// a failed launch.
type endingError struct {
	ending peer.Ending
	detail string
}

func (e *endingError) Error() string { return e.detail }

func rejected(format string, args ...any) error {
	return &endingError{peer.Ending_ENDING_REJECTED, fmt.Sprintf(format, args...)}
}

var (
	errStopped  = &endingError{ending: peer.Ending_ENDING_STOPPED}
	errReleased = &endingError{peer.Ending_ENDING_STOPPED, "the node no longer holds the attempt"}
)

// attempt is this node's part of one attempt, from its first record to its last.
type attempt struct {
	keeper *keeper
	key    wire.Key
	plan   *wire.Plan
	result *peer.Report // filled in as the attempt goes

	group        *cgroup.Group // set before steps are let in
	gids         []uint32      // the owner's groups; set then too
	script       atomic.Pointer[runningScript]
	steps        *steps
	reservations *reservations             // used on the first node
	hold         *hold                     // used on the first node of an allocation
	started      atomic.Pointer[time.Time] // when the first node began to count the time limit, if that is known
	unkillable   atomic.Bool

	starved         atomic.Bool            // the kernel has killed a task at its memory limit
	nodeOutOfMemory atomic.Pointer[string] // a node that has run out of memory and killed a task within its limit

	assignment atomic.Pointer[peer.Assignment]
	changed    chan struct{}

	// aborted ends when every process must be killed at once. halted ends then too, and at any Stop:
	// it cuts short whatever comes before the script.
	aborted, halted context.Context
	abort, halt     context.CancelCauseFunc
}

func newAttempt(k *keeper, order *wire.Order) *attempt {
	a := &attempt{keeper: k, plan: order.GetPlan(), changed: make(chan struct{}, 1)}
	a.result = &peer.Report{Id: order.GetAssignment().GetId(), Phase: peer.Phase_PHASE_ENDED}
	a.aborted, a.abort = context.WithCancelCause(context.Background())
	a.halted, a.halt = context.WithCancelCause(a.aborted)
	a.key = wire.KeyOf(a.result.GetId())
	a.steps, a.reservations, a.hold = newSteps(), newReservations(a), newHold()
	a.update(order.GetAssignment())
	return a
}

func (a *attempt) update(assignment *peer.Assignment) {
	a.assignment.Store(assignment)
	if assignment.GetStop() != nil {
		a.halt(errStopped)
	}
	a.wake()
}

// wake makes the attempt look at its assignment and its clock again.
func (a *attempt) wake() {
	select {
	case a.changed <- struct{}{}:
	default:
	}
}

func (a *attempt) run() {
	defer a.abort(nil)
	begun := a.plan.GetEnded() != nil
	if begun {
		a.result = a.plan.GetEnded()
	} else {
		err := a.begin()
		if begun = err == nil; begun {
			err = a.perform()
		}
		a.conclude(err)
	}
	a.steps.close()
	ended := a.reservations.close()
	defer close(a.hold.over)
	if epilog := a.plan.GetEpilog(); epilog != nil && begun {
		a.keeper.journal.put(&wire.Record{Report: proto.CloneOf(a.result), Steps: ended})
		if err := a.runHook(context.Background(), "epilog", epilog, nil); err != nil {
			a.result.EpilogFailure = wire.Detail(err.Error())
		}
	}
	a.result.Unkillable = a.result.Unkillable || a.unkillable.Load()
	// The leader's commit is as good as the sync, so the report does not wait for it.
	a.keeper.journal.put(&wire.Record{Report: a.result, Steps: ended, Finished: true})
	a.keeper.news.Put(&wire.Update{Reports: []*peer.Report{a.result}})
}

// begin waits for the lease, and then makes sure that no keeper will ever begin the attempt again.
func (a *attempt) begin() error {
	if shortfall := a.plan.GetMissingHardware(); shortfall != "" {
		return errors.New(shortfall)
	}
	if err := a.permit(); err != nil {
		return err
	}
	lost := &peer.Report{
		Id: a.result.GetId(), Phase: peer.Phase_PHASE_ENDED, Ending: peer.Ending_ENDING_LOST,
		Ran: a.first(), Detail: "the node or its keeper crashed",
	}
	select {
	case err := <-a.keeper.journal.put(&wire.Record{Report: lost}):
		if err != nil {
			return fmt.Errorf("cannot record the attempt: %w", err)
		}
		return nil
	case <-a.halted.Done():
		return context.Cause(a.halted)
	}
}

func (a *attempt) permit() error { return a.keeper.fence.admit(a.halted, a) }

// perform returns nil if the script ran and ended by itself.
func (a *attempt) perform() error {
	if prolog := a.plan.GetProlog(); prolog != nil {
		if err := a.runHook(a.halted, "prolog", prolog, a.permit); err != nil {
			if _, interrupted := errors.AsType[*endingError](err); interrupted {
				return err
			}
			return &endingError{peer.Ending_ENDING_PROLOG_FAILED, err.Error()}
		}
	}
	if err := a.resolveGroups(); err != nil {
		return err
	}
	group, release, err := a.keeper.confiner.confine(a.key, a.plan)
	if err != nil {
		return err
	}
	defer release()
	a.group = group
	if !a.first() {
		return a.assist()
	}
	for !a.assignment.Load().GetMayRun() {
		select {
		case <-a.changed:
		case <-a.halted.Done():
			return context.Cause(a.halted)
		}
	}
	if a.plan.GetScript() == nil {
		return a.runAllocation()
	}
	return a.runScript()
}

func (a *attempt) first() bool { return a.plan.GetScript() != nil || a.plan.GetLaunch().GetFirst() }

func (a *attempt) announce(phase peer.Phase) {
	a.keeper.news.Put(&wire.Update{Reports: []*peer.Report{{Id: a.result.GetId(), Phase: phase}}})
}

func (a *attempt) conclude(err error) {
	a.keeper.fence.dismiss(a)
	a.result.EndTime, a.result.Unkillable = timestamppb.Now(), a.unkillable.Load()
	a.result.Ending = peer.Ending_ENDING_EXITED
	if err == nil {
		return
	}
	a.result.Ending, a.result.Detail = peer.Ending_ENDING_LAUNCH_FAILED, wire.Detail(err.Error())
	if ending, ok := errors.AsType[*endingError](err); ok {
		a.result.Ending = ending.ending
	}
}

// leftoverWait is how long the processes that a program leaves behind have to end by themselves. The reader
// in `command > >(reader)` is one, and it has not always written its output when the shell exits.
const leftoverWait = 2 * time.Second

// awaitLeftovers waits until the families are gone, leftoverWait has passed, or ctx ends.
func awaitLeftovers(ctx context.Context, families ...*proc.Tree) {
	ctx, cancel := context.WithTimeout(ctx, leftoverWait)
	defer cancel()
	for _, family := range families {
		select {
		case <-family.Gone():
		case <-ctx.Done():
		}
	}
}

// finish kills what is left of some families and waits until they are gone. If that takes too long, it
// notes that for the result and goes on trying in the background.
func (a *attempt) finish(families ...*proc.Tree) {
	left := proc.Trees(families).Live()
	if len(left) == 0 {
		return
	}
	left.Kill()
	gone := left.Gone()
	go func() {
		for pause := 5 * time.Millisecond; ; pause = min(2*pause, 5*time.Second) {
			select {
			case <-gone:
				return
			case <-time.After(pause):
				left.Kill()
			}
		}
	}()
	patience := time.After(a.plan.GetUnkillableTimeout().AsDuration())
	for aborted := a.aborted.Done(); ; aborted = nil {
		select {
		case <-gone:
			return
		case <-patience:
			a.unkillable.Store(true)
			return
		case <-aborted:
			a.killEverything()
			a.keeper.fence.dismiss(a)
		}
	}
}

// killEverything sends SIGKILL to the script and to every step, without waiting.
func (a *attempt) killEverything() {
	all := a.steps.families()
	if script := a.script.Load(); script != nil {
		all = append(all, script.family)
	}
	all.Kill()
}
