package keeper

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/quorate/quorate/agent/launch"
	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/step"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

var (
	errStopped  = &launch.EndingError{Ending: peer.Ending_ENDING_STOPPED}
	errReleased = &launch.EndingError{Ending: peer.Ending_ENDING_STOPPED, Detail: "the node no longer holds the attempt"}
)

// attempt is this node's part of one attempt, from its first record to its last.
type attempt struct {
	keeper *keeper
	key    wire.Key
	plan   *wire.Plan
	result *peer.Report // filled in as the attempt goes

	launcher   *launch.Launcher
	steps      *step.Set
	script     atomic.Pointer[launch.Script] // set while some process of the script may live
	started    atomic.Pointer[time.Time]     // when the first node began to count the time limit, if that is known
	stall      atomic.Pointer[string]        // set, to the figures, once its output has stopped growing for too long
	unkillable atomic.Bool

	assignment atomic.Pointer[peer.Assignment]
	changed    chan struct{}

	// aborted ends when every process must be killed at once. halted ends then too, and at any Stop:
	// it cuts short whatever comes before the script.
	aborted, halted context.Context
	abort, halt     context.CancelCauseFunc
}

func newAttempt(k *keeper, order *wire.Order) *attempt {
	id := order.GetAssignment().GetId()
	a := &attempt{
		keeper: k, key: wire.KeyOf(id), plan: order.GetPlan(),
		result: &peer.Report{Id: id, Phase: peer.Phase_PHASE_ENDED}, changed: make(chan struct{}, 1),
	}
	a.aborted, a.abort = context.WithCancelCause(context.Background())
	a.halted, a.halt = context.WithCancelCause(a.aborted)
	a.launcher = k.host.Launcher(launch.Attempt{
		Key: a.key, Plan: a.plan, Aborted: a.aborted, Halted: a.halted, AwaitLease: a.awaitLease, KillAndWait: a.killAndWait,
	})
	a.steps = step.NewSet(step.Attempt{
		Launcher:       a.launcher,
		StartTime:      func() time.Time { return *a.started.Load() },
		LearnStartTime: a.learnStartTime,
		Publish:        func(record *rpc.Step) { k.updates.Put(&wire.Update{Steps: []*rpc.Step{record}}) },
		ScriptUsage:    a.scriptUsage,
		Script:         a.script.Load,
		EndTime:        a.endTime,
		Wake:           a.wake,
		UserFiles:      k.dir.scripts(),
	})
	a.update(order.GetAssignment())
	return a
}

// run takes the attempt from its order to the report of its end.
func (a *attempt) run() {
	defer a.abort(nil)
	begun := true
	if ended := a.plan.GetEnded(); ended != nil {
		a.result = ended // It ran under a keeper that died, and only its epilog is left.
	} else if err := a.begin(); err != nil {
		begun = false
		a.noteEnding(err)
	} else {
		a.noteEnding(a.execute())
	}
	steps := a.steps.Close()
	defer a.steps.Hold().Close()
	if begun && a.plan.GetEpilog() != nil {
		// If the keeper dies during the epilog, this record keeps the script's exit status.
		a.keeper.journal.put(&wire.Record{Report: proto.CloneOf(a.result), Steps: steps})
		if err := a.launcher.RunEpilog(); err != nil {
			a.result.EpilogFailure = wire.Detail(err.Error())
		}
	}
	a.result.Unkillable = a.result.Unkillable || a.unkillable.Load()
	// The report does not wait for this record's sync. Once the leader has committed the report, the record is not needed.
	a.keeper.journal.put(&wire.Record{Report: a.result, Steps: steps, Finished: true})
	a.report(a.result)
}

// begin waits for the lease, and then syncs the record that keeps any keeper from ever starting the attempt again.
func (a *attempt) begin() error {
	if missing := a.plan.GetMissingHardware(); missing != "" {
		return errors.New(missing)
	}
	if err := a.awaitLease(); err != nil {
		return err
	}
	lost := &peer.Report{
		Id: a.result.GetId(), Phase: peer.Phase_PHASE_ENDED, Ending: peer.Ending_ENDING_LOST,
		Ran: a.plan.OnFirstNode(), Detail: "the node or its keeper crashed",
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

// execute runs the prolog and then this node's part of the job. It returns nil if the script ran and ended by itself.
func (a *attempt) execute() error {
	if err := a.launcher.RunProlog(); err != nil {
		if launch.IsEnding(err) {
			return err
		}
		return &launch.EndingError{Ending: peer.Ending_ENDING_PROLOG_FAILED, Detail: err.Error()}
	}
	release, err := a.launcher.SetUp()
	if err != nil {
		return err
	}
	defer release()
	removeTmp, err := a.launcher.MakeTmpPrivate(a.keeper.dir.prefix(), a.keeper.dir.scripts())
	if err != nil {
		return err
	}
	defer removeTmp()
	defer a.endLogins()
	if !a.plan.OnFirstNode() {
		return a.runStepsOnly()
	}
	if err := a.awaitOtherNodes(); err != nil {
		return err
	}
	if a.plan.GetScript() == nil {
		return a.runAllocation()
	}
	return a.runScript()
}

func (a *attempt) awaitLease() error { return a.keeper.fence.admit(a.halted, a) }

// awaitOtherNodes returns nil once the leader says that every other node of the attempt is ready.
func (a *attempt) awaitOtherNodes() error {
	for !a.assignment.Load().GetMayRun() {
		select {
		case <-a.changed:
		case <-a.halted.Done():
			return context.Cause(a.halted)
		}
	}
	return nil
}

// noteEnding puts in the result how the attempt ended. The error is nil if its script ended by itself.
func (a *attempt) noteEnding(err error) {
	a.keeper.fence.unguard(a)
	a.result.EndTime, a.result.Unkillable = timestamppb.Now(), a.unkillable.Load()
	a.result.Ending = peer.Ending_ENDING_EXITED
	if err == nil {
		return
	}
	a.result.Ending, a.result.Detail = peer.Ending_ENDING_LAUNCH_FAILED, wire.Detail(err.Error())
	if ending, ok := errors.AsType[*launch.EndingError](err); ok {
		a.result.Ending, a.result.FailedPath = ending.Ending, ending.FailedPath
	}
}

func (a *attempt) report(report *peer.Report) {
	a.keeper.updates.Put(&wire.Update{Reports: []*peer.Report{report}})
}

// update takes the leader's latest assignment.
func (a *attempt) update(assignment *peer.Assignment) {
	a.assignment.Store(assignment)
	if assignment.GetStop() != nil {
		a.halt(errStopped)
	}
	a.wake()
}

// learnStartTime starts the count of the time limit, unless that has begun already.
func (a *attempt) learnStartTime(started time.Time) {
	if a.started.CompareAndSwap(nil, &started) {
		a.wake()
	}
}

// endTime returns when the attempt meets its time limit, or the zero time if it has none or this node does not know.
func (a *attempt) endTime() time.Time {
	started, limit := a.started.Load(), a.assignment.Load().GetTimeLimit()
	if started == nil || limit == nil {
		return time.Time{}
	}
	return started.Add(limit.AsDuration())
}

// wake makes the attempt look at its assignment and its clock again.
func (a *attempt) wake() {
	select {
	case a.changed <- struct{}{}:
	default:
	}
}

// killAndWait kills what is left of some process trees and waits until they are gone. If that takes longer than
// unkillable_timeout, it notes that for the result, returns, and goes on trying in the background.
func (a *attempt) killAndWait(trees ...*proc.Tree) {
	left := proc.Trees(trees).Live()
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
	overdue, aborted := time.After(a.plan.GetUnkillableTimeout().AsDuration()), a.aborted.Done()
	for {
		select {
		case <-gone:
			return
		case <-overdue:
			a.unkillable.Store(true)
			return
		case <-aborted:
			// The keeper has done all that fencing asks once every process has SIGKILL. The watchdog must not kill it, and
			// its other jobs, because one of these is slow to die.
			aborted = nil
			a.killEverything()
			a.keeper.fence.unguard(a)
		}
	}
}

// killEverything sends SIGKILL to the script, every step and every ssh session, without waiting.
func (a *attempt) killEverything() {
	all := a.steps.Trees()
	if script := a.script.Load(); script != nil {
		all = append(all, script.Tree)
	}
	all.Kill()
	a.launcher.KillLogins()
}
