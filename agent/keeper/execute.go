package keeper

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/agent/cgroup"
	"github.com/quorate/quorate/agent/launch"
	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// A node's part of an attempt is one of three: the script, an allocation that has none, or only steps.

// runScript takes the script from its text to the end of its last process.
func (a *attempt) runScript() error {
	script, err := a.launcher.PrepareScript(filepath.Join(a.keeper.dir.scripts(), a.key.String()))
	if err != nil {
		return err
	}
	defer script.Close()
	begun := time.Now()
	a.started.Store(&begun)
	if err := script.Start(a.assignment.Load().GetTimeLimit()); err != nil {
		return err
	}
	a.script.Store(script)
	a.reportRunning()
	if script.Output != nil {
		go a.watchForStall(a.aborted, script.Output)
	}

	ending, err := a.supervise(script.Tree.Exited())
	if ending != peer.Ending_ENDING_UNSPECIFIED {
		// Every process has kill_wait to end, even if the script itself ends sooner.
		script.PrintError(a.launcher.CancelledNotice(fmt.Sprint("JOB ", a.key.Job), a.outcomeOf(ending)))
		stepsGone := a.steps.Terminate(a.outcomeOf(ending))
		proc.Trees{script.Tree}.Terminate()
		a.awaitAll(a.killWait, script.Tree.Gone(), stepsGone)
	}
	if err == nil {
		launch.AwaitLeftovers(a.halted, script.Tree)
	}
	a.result.RunTime = durationpb.New(time.Since(begun))
	stepsGone := a.steps.Kill()
	a.killAndWait(script.Tree)
	<-stepsGone
	a.script.Store(nil)
	script.RunEpilog()

	a.noteExit(launch.Exit(script.Tree))
	a.result.Usage = script.Usage()
	if err != nil {
		return err
	}
	if err := a.memoryEnding(script.Cgroup.OOMKill()); err != nil {
		script.PrintError(err.Error())
		return err
	}
	return nil
}

// releaseWait is how long the client of an allocation that is being ended has to send its exit status, once
// the steps on the first node have gone.
const releaseWait = 2 * time.Second

// runAllocation is runScript for a job that has no script. The job lasts until its client releases it or has gone. A
// detached one needs no client.
func (a *attempt) runAllocation() error {
	hold, begun := a.steps.Hold(), time.Now()
	if err := a.launcher.CheckOwner(); err != nil {
		return err
	}
	if err := a.awaitLease(); err != nil {
		return err
	}
	detached := a.plan.GetLaunch().GetSpec().GetDetached()
	if !detached {
		hold.ReleaseWhenClientGoes()
	}
	a.started.Store(&begun)
	a.reportRunning()

	ending, err := a.supervise(hold.Released())
	if ending != peer.Ending_ENDING_UNSPECIFIED {
		outcome := a.outcomeOf(ending)
		hold.AnnounceEnding(outcome)
		a.awaitAll(a.killWait, a.steps.Terminate(outcome))
		if !detached {
			a.awaitAll(func() time.Duration { return releaseWait }, hold.Released())
		}
	}
	a.result.RunTime = durationpb.New(time.Since(begun))
	<-a.steps.Kill()

	a.noteExit(hold.Release(&peer.Exit{}))
	if err != nil {
		return err
	}
	return a.memoryEnding(cgroup.NotKilled)
}

// runStepsOnly is the part of any node but the first: it runs steps until the attempt is stopped. It then holds
// its resources for as long as the script may take to end, so that no other job starts beside that.
// Only the first node says how an attempt ended.
func (a *attempt) runStepsOnly() error {
	a.reportReady()
	defer func() { <-a.steps.Kill() }()
	ending, err := a.supervise(nil)
	if ending == peer.Ending_ENDING_UNSPECIFIED {
		return err
	}
	stepsGone := a.steps.Terminate(a.outcomeOf(ending))
	for terminated := time.Now(); ; {
		assignment, left := a.assignment.Load(), a.killWait()-time.Since(terminated)
		late := left <= 0
		if assignment.GetStop() != nil && (late || assignment.GetFirstEnded() && stepsGone == nil) {
			return errStopped
		}
		if late {
			left = never
		}
		select {
		case <-stepsGone:
			stepsGone = nil
		case <-time.After(left):
		case <-a.changed:
		case <-a.aborted.Done():
			return context.Cause(a.aborted)
		}
	}
}

// reportRunning lets steps in on the first node, and tells the leader that the job runs.
func (a *attempt) reportRunning() {
	a.result.Ran = true
	a.steps.Open()
	a.report(&peer.Report{Id: a.result.GetId(), Phase: peer.Phase_PHASE_RUNNING})
}

// reportReady lets steps in on any other node, and tells the leader that the node is ready. The report also says if tasks
// could not enter the job's working directory here. The job may not need it on this node, so the leader decides what follows.
func (a *attempt) reportReady() {
	a.steps.Open()
	report := &peer.Report{Id: a.result.GetId(), Phase: peer.Phase_PHASE_READY}
	path, why := a.launcher.CheckWorkDir()
	if path != nil {
		report.FailedPath, report.Detail = path, wire.Detail(why.Error())
	}
	a.report(report)
}

func (a *attempt) noteExit(exit *peer.Exit) {
	a.result.ExitCode, a.result.ExitSignal = exit.GetCode(), exit.GetSignal()
}

// scriptUsage returns nil unless the script is running on this node.
func (a *attempt) scriptUsage() *rpc.Usage {
	script := a.script.Load()
	if script == nil {
		return nil
	}
	return script.Usage()
}

// memoryEnding returns how kills for lack of memory end an attempt whose exit has been noted, or nil if they do not. A kill
// among the script's own processes always counts. A kill in a step counts only if the script then failed, since a script may
// recover from a failed step.
func (a *attempt) memoryEnding(ofScript cgroup.OOMKill) error {
	failed := a.result.GetExitCode() != 0 || a.result.GetExitSignal() != 0
	node := a.steps.NodeOutOfMemory()
	switch {
	case ofScript == cgroup.KilledAtLimit, failed && a.steps.KilledAtLimit():
		return &launch.EndingError{
			Ending: peer.Ending_ENDING_OUT_OF_MEMORY,
			Detail: fmt.Sprintf("Exceeded job memory limit: a process was killed; the job has %d MiB on %s",
				a.plan.GetLaunch().GetAllocation().GetMemoryMb(), a.plan.GetNode()),
		}
	case ofScript == cgroup.KilledByHost:
		return launch.HostOutOfMemory(a.plan.GetNode())
	case failed && node != "":
		return launch.HostOutOfMemory(node)
	default:
		return nil
	}
}
