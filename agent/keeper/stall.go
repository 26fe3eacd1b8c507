package keeper

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"github.com/quorate/quorate/agent/launch"
	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/rpc"
)

// lookWait is how long a look at the output files may take before it counts as one that found nothing new.
const lookWait = 5 * time.Second

// watchForStall sets a.stall once neither the script nor any step has written output for the job's stall_timeout. It returns then, or
// when ctx ends.
//
// It adds up the intervals in which it found nothing, and does not read a clock. So a time in which the keeper itself did not run
// is not held against the job.
func (a *attempt) watchForStall(ctx context.Context, files *launch.OutputFiles) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	timeout, interval := a.plan.GetLaunch().GetSpec().GetStallTimeout().AsDuration(), a.launcher.ActivityInterval()
	looks := make(chan bool)
	go files.Watch(ctx, interval, func(changed bool) {
		select {
		case looks <- changed:
		case <-ctx.Done():
		}
	})

	lastOutput, answers := time.Now(), true
	// News of a step's output may wait for an interval on its node, and for another in its client.
	for quiet := time.Duration(0); quiet < timeout+2*interval; {
		changed := false
		select {
		case changed = <-looks:
			quiet, answers = quiet+interval, true
		case <-time.After(interval + lookWait):
			quiet, answers = quiet+interval+lookWait, false
		case <-ctx.Done():
			return
		}
		if a.steps.Active() || changed {
			quiet, lastOutput = 0, time.Now()
		}
	}
	detail := fmt.Sprintf("the job's output has not grown for %s, since %s, and its --stall-timeout is %s",
		units.FormatDuration(time.Since(lastOutput).Truncate(time.Second)), lastOutput.Format(time.DateTime), units.FormatDuration(timeout))
	if !answers {
		detail += "; the file system of its output does not answer"
	}
	a.stall.Store(&detail)
	a.wake()
}

// warnOfStall says in the job's output that it has stalled, and gives it its warning signal, which may be nil. The other nodes know
// nothing of the stall, so the signal goes to the steps by way of their clients.
func (a *attempt) warnOfStall(warning *rpc.Signal) {
	script, number := a.script.Load(), syscall.Signal(warning.GetNumber())
	script.PrintError(*a.stall.Load())
	switch {
	case warning == nil:
	case warning.GetTarget() == rpc.SignalTarget_SIGNAL_TARGET_SCRIPT:
		script.Tree.SignalRoot(number)
	case warning.GetTarget() == rpc.SignalTarget_SIGNAL_TARGET_ALL:
		proc.Trees{script.Tree}.SignalExcept("srun", number)
		fallthrough
	default:
		a.steps.WarnOfStall(warning.GetNumber())
	}
}
