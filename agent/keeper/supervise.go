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
	notified  bool // a preemption's warning reached some process, so an exit that follows counts as stopped
}

// due is what must be done to an attempt now.
type due struct {
	signals []*rpc.Signal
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
				s.notified = s.stepsRun || warning.GetTarget() != rpc.SignalTarget_SIGNAL_TARGET_UNSPECIFIED
			}
		}
		s.stopAt = min(s.stopAt, elapsed+stop.GetGrace().AsDuration())
		if reached(s.stopAt) {
			d.ending = peer.Ending_ENDING_STOPPED
			return d
		}
	}
	if limit := assignment.GetTimeLimit(); limit != nil && s.start != never {
		end := s.start + limit.AsDuration()
		if warning != nil && !s.warned && reached(end-s.warning.GetLead().AsDuration()) {
			s.warned = true
			d.signals = append(d.signals, warning)
		}
		if reached(end) {
			d.ending = peer.Ending_ENDING_TIME_LIMIT
		}
	}
	return d
}

// supervise delivers signals until over is closed, the attempt is aborted, or its processes are due for
// SIGTERM, for which it returns an ending. The error is nil if the attempt has ended by itself.
func (a *attempt) supervise(over <-chan struct{}) (peer.Ending, error) {
	s := supervision{warning: a.plan.GetLaunch().GetSpec().GetWarning()}
	origin := time.Now()
	for {
		select {
		case <-over:
			if s.notified {
				return 0, errStopped
			}
			return 0, nil
		default:
		}
		if a.aborted.Err() != nil {
			return 0, context.Cause(a.aborted)
		}
		s.start, s.stepsRun = never, a.steps.AnyPlaced()
		if started := a.started.Load(); started != nil {
			s.start = started.Sub(origin)
		}
		d := s.next(a.assignment.Load(), time.Since(origin))
		for _, signal := range d.signals {
			a.deliver(signal)
		}
		if d.ending != peer.Ending_ENDING_UNSPECIFIED {
			return d.ending, &launch.EndingError{Ending: d.ending}
		}
		select {
		case <-over:
		case <-a.aborted.Done():
		case <-a.changed:
		case <-time.After(d.wait):
		}
	}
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

// awaitAll waits until every channel is closed, the time is up or the attempt is aborted.
func (a *attempt) awaitAll(within time.Duration, channels ...<-chan struct{}) {
	ctx, cancel := context.WithTimeout(a.aborted, within)
	defer cancel()
	for _, channel := range channels {
		select {
		case <-channel:
		case <-ctx.Done():
		}
	}
}

// outcomeOf says why the attempt's processes are told to end.
func (a *attempt) outcomeOf(ending peer.Ending) rpc.JobState {
	if ending == peer.Ending_ENDING_TIME_LIMIT {
		return rpc.JobState_JOB_STATE_TIMEOUT
	}
	return cmp.Or(a.assignment.Load().GetStop().GetOutcome(), rpc.JobState_JOB_STATE_CANCELLED)
}
