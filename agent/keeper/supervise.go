package keeper

import (
	"cmp"
	"context"
	"math"
	"syscall"
	"time"

	"github.com/quorate/quorate/agent/launch"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

const never = time.Duration(math.MaxInt64)

// supervision is what has been done to a running attempt. Its times count from one origin.
type supervision struct {
	warning   *rpc.WarningSignal
	start     time.Duration // when the time limit began to count; never while that is not known
	stepsRun  bool          // some step is running, so a signal for the steps would reach a process
	delivered int           // how many of the assignment's signals have been delivered
	warned    bool          // the warning of the time limit has been sent
	stopping  bool
	stopAt    time.Duration
	notified  bool          // a preemption's warning reached some process, so an exit that follows counts as stopped
	stalled   bool          // the output has stopped growing
	stalling  bool          // that has been acted on, so the attempt ends as stalled whatever its script does
	stallEnd  time.Duration // when the time for it to react is up
}

// due is what must be done to an attempt now.
type due struct {
	signals []*rpc.Signal
	stall   bool          // the attempt is to be told that it has stalled
	ending  peer.Ending   // if set, the attempt is due for SIGTERM
	wait    time.Duration // until something more is due
}

// next returns what is due, and notes it as done.
func (s *supervision) next(assignment *peer.Assignment, elapsed time.Duration) due {
	d := due{wait: never}
	reached := func(moment time.Duration) bool {
		if moment > elapsed {
			d.wait = min(d.wait, moment-elapsed)
		}
		return moment <= elapsed
	}
	if signals := assignment.GetSignals(); len(signals) > s.delivered {
		d.signals = append(d.signals, signals[s.delivered:]...)
		s.delivered = len(signals)
	}
	warning := s.warning.GetSignal()
	if stop := assignment.GetStop(); stop != nil {
		if !s.stopping {
			s.stopping, s.stopAt = true, never
			if warning != nil && stop.GetOutcome() == rpc.JobState_JOB_STATE_PREEMPTED {
				d.signals = append(d.signals, warning)
				s.notified = s.warningArrives()
			}
		}
		s.stopAt = min(s.stopAt, elapsed+stop.GetGrace().AsDuration())
		if reached(s.stopAt) {
			d.ending = peer.Ending_ENDING_STOPPED
			return d
		}
	}
	if s.stalled && !s.stalling && !s.stopping {
		s.stalling, s.stallEnd, d.stall = true, elapsed, true
		if s.warningArrives() {
			s.stallEnd += s.warning.GetLead().AsDuration()
		}
	}
	if limit := assignment.GetTimeLimit(); limit != nil && s.start != never {
		end := s.start + limit.AsDuration()
		if warning != nil && !s.warned && !s.stalling && reached(end-s.warning.GetLead().AsDuration()) {
			s.warned = true
			d.signals = append(d.signals, warning)
		}
		if reached(end) {
			d.ending = peer.Ending_ENDING_TIME_LIMIT
		}
	}
	if s.stalling && (reached(s.stallEnd) || d.ending != peer.Ending_ENDING_UNSPECIFIED) {
		d.ending = peer.Ending_ENDING_STALLED
	}
	return d
}

// warningArrives reports whether the job has a warning signal that would reach some process.
func (s *supervision) warningArrives() bool {
	warning := s.warning.GetSignal()
	return warning != nil && (s.stepsRun || warning.GetTarget() != rpc.SignalTarget_SIGNAL_TARGET_UNSPECIFIED)
}

// supervise delivers signals until over is closed, the attempt is aborted, or its processes are due for
// SIGTERM, for which it returns an ending. The error is nil if the attempt has ended by itself.
func (a *attempt) supervise(over <-chan struct{}) (peer.Ending, error) {
	s := supervision{warning: a.plan.GetLaunch().GetSpec().GetWarning()}
	origin := time.Now()
	for {
		select {
		case <-over:
			return 0, a.endingAfterExit(&s)
		default:
		}
		if a.aborted.Err() != nil {
			return 0, context.Cause(a.aborted)
		}
		s.start, s.stepsRun, s.stalled = never, a.steps.AnyPlaced(), a.stall.Load() != nil
		if started := a.started.Load(); started != nil {
			s.start = started.Sub(origin)
		}
		assignment := a.assignment.Load()
		d := s.next(assignment, time.Since(origin))
		a.steps.Follow(assignment)
		for _, signal := range d.signals {
			a.deliver(signal)
		}
		if d.stall {
			a.warnOfStall(s.warning.GetSignal())
		}
		if d.ending != peer.Ending_ENDING_UNSPECIFIED {
			return d.ending, a.endingError(d.ending)
		}
		if err := a.lossOfNode(); err != nil {
			return peer.Ending_ENDING_LOST, err
		}
		select {
		case <-over:
		case <-a.aborted.Done():
		case <-a.changed:
		case <-time.After(d.wait):
		}
	}
}

// endingAfterExit returns how an attempt ends whose script has exited before any SIGTERM, or nil if its exit status decides.
func (a *attempt) endingAfterExit(s *supervision) error {
	switch {
	case s.stalling:
		return a.endingError(peer.Ending_ENDING_STALLED)
	case s.notified:
		return errStopped
	default:
		return a.lossOfNode()
	}
}

func (a *attempt) endingError(ending peer.Ending) error {
	if ending == peer.Ending_ENDING_STALLED {
		return &launch.EndingError{Ending: ending, Detail: *a.stall.Load()}
	}
	return &launch.EndingError{Ending: ending}
}

// lossOfNode notes in the result a node that some step has lost. If the job has auto_resume, it returns an ending by which the
// job runs again. The leader may take minutes to give that node up, or never do so if only its agent was away.
func (a *attempt) lossOfNode() error {
	node, resumes := a.steps.LostNode()
	a.result.LostNode = node
	if node == "" || !resumes {
		return nil
	}
	return &launch.EndingError{Ending: peer.Ending_ENDING_LOST, Detail: "a step has lost " + node}
}

func (a *attempt) deliver(signal *rpc.Signal) {
	number, target, script := syscall.Signal(signal.GetNumber()), signal.GetTarget(), a.script.Load()
	if target == rpc.SignalTarget_SIGNAL_TARGET_SCRIPT {
		if script != nil {
			script.Tree.SignalRoot(number)
		}
		return
	}
	trees := a.steps.Trees()
	if script != nil && target == rpc.SignalTarget_SIGNAL_TARGET_ALL {
		trees = append(trees, script.Tree)
	}
	switch number {
	case syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM:
		// An srun would only pass these on to its tasks, which have them already.
		trees.SignalExcept("srun", number)
	default:
		trees.Signal(number)
	}
}

// killWait returns the time between SIGTERM and SIGKILL. Each new assignment may shorten it.
func (a *attempt) killWait() time.Duration {
	wait := a.plan.GetKillWait().AsDuration()
	if sooner := a.assignment.Load().GetStop().GetKillWait(); sooner != nil {
		return min(wait, sooner.AsDuration())
	}
	return wait
}

// awaitAll waits until every channel is closed, the time is up or the attempt is aborted. It asks for the length of that time
// again whenever the assignment changes.
func (a *attempt) awaitAll(within func() time.Duration, channels ...<-chan struct{}) {
	begun := time.Now()
	for len(channels) > 0 {
		select {
		case <-channels[0]:
			channels = channels[1:]
		case <-a.changed:
			a.steps.Follow(a.assignment.Load())
		case <-time.After(within() - time.Since(begun)):
			return
		case <-a.aborted.Done():
			return
		}
	}
}

// outcomeOf says why the attempt's processes are told to end.
func (a *attempt) outcomeOf(ending peer.Ending) rpc.JobState {
	switch ending {
	case peer.Ending_ENDING_TIME_LIMIT:
		return rpc.JobState_JOB_STATE_TIMEOUT
	case peer.Ending_ENDING_LOST:
		return rpc.JobState_JOB_STATE_NODE_FAIL
	default:
		return cmp.Or(a.assignment.Load().GetStop().GetOutcome(), rpc.JobState_JOB_STATE_CANCELLED)
	}
}
