package keeper

import (
	"syscall"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

func (a *fakeAgent) watched(job uint64, script string) *wire.Order {
	order := a.order(job, script)
	order.Plan.Launch.Spec.StallTimeout = durationpb.New(4 * time.Second)
	return order
}

func TestAStalledScriptIsWarnedAndEndsAsStalledWhateverItsStatus(t *testing.T) {
	a := newFakeAgent(t)
	warning := func(target rpc.SignalTarget) *rpc.WarningSignal {
		return &rpc.WarningSignal{Signal: &rpc.Signal{Number: uint32(syscall.SIGUSR1), Target: target}, Lead: durationpb.New(time.Hour)}
	}
	const script = "trap 'echo saved; exit 0' USR1; trap 'echo terminated; exit 0' TERM; sleep 600 & wait"
	warned, stepless := a.watched(1, script), a.watched(2, script)
	warned.Plan.Launch.Spec.Warning = warning(rpc.SignalTarget_SIGNAL_TARGET_SCRIPT)
	// A signal for the steps reaches nobody, so there is no reaction to wait for.
	stepless.Plan.Launch.Spec.Warning = warning(rpc.SignalTarget_SIGNAL_TARGET_UNSPECIFIED)
	a.send(warned)
	a.send(stepless)
	for job := range uint64(2) {
		if report := a.ends(job+1, peer.Ending_ENDING_STALLED, "its --stall-timeout is 4s"); report.GetRunTime().AsDuration() < 4*time.Second {
			t.Errorf("it stalled too soon: %v", report)
		}
	}
	a.awaitText("1.out", "its --stall-timeout is 4s\nsaved\n")
	a.awaitText("2.out", "terminated\n")
}

// Each writer goes on until a job that writes nothing, and has a longer timeout, has stalled.
func TestAnyWriteToEitherFileIsProgress(t *testing.T) {
	a := newFakeAgent(t)
	writers := []string{"echo out", "echo err >&2", "echo same >/dev/stdout", "mv 4.out rotated 2>/dev/null; echo more"}
	for i, write := range writers {
		order := a.watched(uint64(i+1), "until [ -e go ]; do "+write+"; sleep 0.05; done")
		if i == 1 {
			order.Plan.Script.Stdout, order.Plan.Script.Stderr = []byte("/dev/null"), []byte(a.path("err"))
		}
		a.send(order)
		a.reach(uint64(i+1), peer.Phase_PHASE_RUNNING)
	}
	silent := a.watched(9, "sleep 600")
	silent.Plan.Launch.Spec.StallTimeout = durationpb.New(6 * time.Second)
	a.send(silent)
	a.ends(9, peer.Ending_ENDING_STALLED, "has not grown for")
	a.proceed()
	for i := range writers {
		a.ends(uint64(i+1), peer.Ending_ENDING_EXITED, "")
	}
}

func TestOutputThatCannotBeWatchedIsRejected(t *testing.T) {
	a := newFakeAgent(t)
	order := a.watched(1, "true")
	order.Plan.Script.Stdout = []byte("/dev/zero")
	a.send(order)
	a.ends(1, peer.Ending_ENDING_REJECTED, "whether /dev/zero grows")
}

func TestALaterStopShortensTheWaitForSIGKILL(t *testing.T) {
	a := newFakeAgent(t)
	first, other := a.order(1, "trap 'echo TERM' TERM; echo up; while :; do sleep 0.05; done"), a.order(2, "")
	other.Plan.Script = nil
	a.send(first)
	a.send(other)
	a.awaitText("1.out", "up")
	a.reach(2, peer.Phase_PHASE_READY)
	a.stop(first)
	a.stop(other)
	a.awaitText("1.out", "TERM")
	for _, order := range []*wire.Order{first, other} {
		order.Assignment.Stop.KillWait = durationpb.New(100 * time.Millisecond)
		a.send(order)
	}
	if report := a.ends(1, peer.Ending_ENDING_STOPPED, ""); report.GetExitSignal() != uint32(syscall.SIGKILL) {
		t.Errorf("got %v", report)
	}
	a.ends(2, peer.Ending_ENDING_STOPPED, "")
}
