package keeper

import (
	"context"
	"fmt"
	"math"
	"syscall"
	"time"

	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

const never = time.Duration(math.MaxInt64)

// supervision is what has been done to a running script. Its times count from the script's start.
type supervision struct {
	warning   *rpc.WarningSignal
	delivered int  // how many of the assignment's signals
	warned    bool // of the time limit
	stopping  bool
	stopAt    time.Duration
	notified  bool // a Stop's warning reached some process
}

// due is what must be done to a script now.
type due struct {
	signals []*rpc.Signal
	ending  peer.Ending // if set, it gets SIGTERM
	wait    time.Duration
}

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
				s.notified = warning.GetTarget() != rpc.SignalTarget_SIGNAL_TARGET_UNSPECIFIED
			}
		}
		s.stopAt = min(s.stopAt, elapsed+stop.GetGrace().AsDuration())
		if reached(s.stopAt) {
			d.ending = peer.Ending_ENDING_STOPPED
			return d
		}
	}
	if limit := assignment.GetTimeLimit(); limit != nil {
		if warning != nil && !s.warned && reached(limit.AsDuration()-s.warning.GetLead().AsDuration()) {
			s.warned = true
			d.signals = append(d.signals, warning)
		}
		if reached(limit.AsDuration()) {
			d.ending = peer.Ending_ENDING_TIME_LIMIT
		}
	}
	return d
}

// supervise returns when what is left of the family should be killed: nil if the script ended by itself.
func (a *attempt) supervise(family *proc.Family, as proc.Persona, begun time.Time) error {
	s := supervision{warning: a.plan.GetScript().GetWarning()}
	for {
		if _, exited := family.Status(); exited {
			if s.notified {
				return errStopped
			}
			return nil
		}
		if a.aborted.Err() != nil {
			return context.Cause(a.aborted)
		}
		d := s.next(a.assignment.Load(), time.Since(begun))
		for _, signal := range d.signals {
			deliver(family, signal)
		}
		if d.ending != peer.Ending_ENDING_UNSPECIFIED {
			a.terminate(family, as, d.ending)
			return &endingError{ending: d.ending}
		}
		select {
		case <-family.Exited():
		case <-a.aborted.Done():
		case <-a.changed:
		case <-time.After(d.wait):
		}
	}
}

func deliver(family *proc.Family, signal *rpc.Signal) {
	switch number := syscall.Signal(signal.GetNumber()); signal.GetTarget() {
	case rpc.SignalTarget_SIGNAL_TARGET_SCRIPT:
		family.SignalRoot(number)
	case rpc.SignalTarget_SIGNAL_TARGET_ALL:
		family.Signal(number)
	case rpc.SignalTarget_SIGNAL_TARGET_UNSPECIFIED: // It is for steps, and the script is not one.
	}
}

// terminate gives every process kill_wait to end, even if the script itself ends sooner.
func (a *attempt) terminate(family *proc.Family, as proc.Persona, ending peer.Ending) {
	var cause string
	switch outcome := a.assignment.Load().GetStop().GetOutcome(); {
	case ending == peer.Ending_ENDING_TIME_LIMIT:
		cause = " DUE TO TIME LIMIT"
	case outcome == rpc.JobState_JOB_STATE_PREEMPTED:
		cause = " DUE TO PREEMPTION"
	case outcome == rpc.JobState_JOB_STATE_REQUEUED:
		cause = " DUE TO JOB REQUEUE"
	case outcome == rpc.JobState_JOB_STATE_NODE_FAIL:
		cause = " DUE TO NODE FAILURE"
	}
	a.tell(as, fmt.Sprintf("*** JOB %d ON %s CANCELLED AT %s%s ***",
		a.result.GetId().GetJobId(), a.plan.GetNode(), time.Now().Format("2006-01-02T15:04:05"), cause))
	family.Terminate()
	select {
	case <-family.Gone():
	case <-a.aborted.Done():
	case <-time.After(a.plan.GetKillWait().AsDuration()):
	}
}
