package keeper

import (
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc/peer"
)

func TestResultReachesDiskWithoutAnAgent(t *testing.T) {
	a := newFakeAgent(t)
	a.send(a.order(1, awaitGo+"exit 7"))
	a.reach(1, peer.Phase_PHASE_RUNNING)
	a.detach()
	a.proceed()
	a.until("the keeper and its watchdog exit", func() bool {
		pid, err := a.handle.dir.lockHolder(watchdogRole)
		return pid == 0 && err == nil
	})
	if record := a.cleanUp()[1]; !record.GetFinished() || record.GetReport().GetExitCode() != 7 {
		t.Errorf("the journal holds %v", record)
	}
}

func TestRetiredKeeperExitsWithItsLastJob(t *testing.T) {
	a := newFakeAgent(t)
	a.send(a.order(1, awaitGo+"exit 7"))
	a.handle.Send(&wire.Request{Retire: true})
	a.reach(1, peer.Phase_PHASE_RUNNING)
	a.proceed()
	receive(a, a.dead, "exit")
	if record := a.cleanUp()[1]; !record.GetFinished() || record.GetReport().GetExitCode() != 7 {
		t.Errorf("the journal holds %v", record)
	}
}

func TestFullDiskStartsNothingAndLosesNothing(t *testing.T) {
	a := newFakeAgent(t)
	a.send(a.order(1, awaitGo+"exit 7"))
	a.reach(1, peer.Phase_PHASE_RUNNING)
	keeper := a.signal(keeperRole, 0)
	var ample unix.Rlimit
	a.check(unix.Prlimit(keeper, unix.RLIMIT_FSIZE, nil, &ample))
	a.check(unix.Prlimit(keeper, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 8, Max: ample.Max}, nil))
	a.send(a.order(2, "true"))
	if a.ends(2, peer.Ending_ENDING_LAUNCH_FAILED, "cannot record the attempt").GetRan() {
		t.Error("a job ran without a record")
	}
	a.proceed()
	a.ends(1, peer.Ending_ENDING_EXITED, "")
	a.handle.Send(&wire.Request{Retire: true})
	a.leaseRequest()
	a.check(unix.Prlimit(keeper, unix.RLIMIT_FSIZE, &ample, nil))
	receive(a, a.dead, "exit")
	if record := a.cleanUp()[1]; !record.GetFinished() || record.GetReport().GetExitCode() != 7 {
		t.Errorf("the journal holds %v", record)
	}
}

func TestNoJobOutlivesItsKeeper(t *testing.T) {
	for name, c := range map[string]struct {
		prefix string
		fault  func(*fakeAgent)
	}{
		"killed": {"env -i", func(a *fakeAgent) { a.signal(keeperRole, syscall.SIGKILL) }},
		"hung past its lease": {"env -i", func(a *fakeAgent) {
			a.renew(time.Hour, true)
			a.renew(2*time.Second, true)
			a.leaseRequest()
			a.signal(keeperRole, syscall.SIGSTOP)
		}},
		"hung with its watchdog": {"env -i", func(a *fakeAgent) {
			a.renew(time.Hour, true)
			a.signal(watchdogRole, syscall.SIGSTOP)
			a.renew(2*time.Second, true)
			a.leaseRequest()
			a.signal(keeperRole, syscall.SIGSTOP)
			receive(a, a.dead, "death")
			a.cleanUp()
		}},
		"killed after its watchdog": {"", func(a *fakeAgent) {
			first := a.signal(watchdogRole, syscall.SIGKILL)
			a.until("there is another watchdog", func() bool {
				pid, _ := a.handle.dir.lockHolder(watchdogRole)
				return pid != 0 && pid != first
			})
			a.send(a.order(2, daemon("", "other")))
			a.ends(2, peer.Ending_ENDING_EXITED, "")
			if !alive(a.pid("daemon")) {
				a.Error("the job died with the watchdog")
			}
			a.signal(keeperRole, syscall.SIGKILL)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			a := newFakeAgent(t)
			order := a.order(1, "echo $$ >script\n"+daemon(c.prefix, "daemon")+"sleep 600")
			order.Plan.NoRequeue = true
			a.send(order)
			script, daemon := a.pid("script"), a.pid("daemon")
			c.fault(a)
			a.until("the job is dead", func() bool { return !alive(script) && !alive(daemon) })
			receive(a, a.dead, "death")
			record := a.cleanUp()[1]
			if report := record.GetReport(); record.GetFinished() || report.GetEnding() != peer.Ending_ENDING_LOST || !report.GetRan() {
				t.Errorf("the journal holds %v", record)
			}
		})
	}
}

func TestCleanUpKillsWhatNoWatchdogDid(t *testing.T) {
	a := newFakeAgent(t)
	a.send(a.order(1, daemon("", "daemon")+"sleep 600"))
	daemon := a.pid("daemon")
	a.signal(keeperRole, syscall.SIGSTOP)
	a.signal(watchdogRole, syscall.SIGKILL)
	a.signal(keeperRole, syscall.SIGKILL)
	receive(a, a.dead, "death")
	a.cleanUp()
	if alive(daemon) {
		t.Error("a process outlived its keeper's clean-up")
	}
}

func TestExitStatusSurvivesACrashDuringTheEpilog(t *testing.T) {
	a := newFakeAgent(t)
	order := a.order(1, "exit 7")
	order.Plan.Epilog = a.hook("epilog", "echo $$ >started; sleep 600", patience)
	a.send(order)
	a.pid("started")
	a.send(a.order(2, "true")) // Its record is synced after the first job's.
	a.ends(2, peer.Ending_ENDING_EXITED, "")
	a.check(KillAll(a.dataDir))
	if record := a.cleanUp()[1]; record.GetFinished() || record.GetReport().GetExitCode() != 7 {
		t.Errorf("the journal holds %v", record)
	}
}

func TestLeaseFencesRequeueableJobsOnly(t *testing.T) {
	a := newFakeAgent(t)
	kept := a.order(2, awaitGo)
	kept.Plan.NoRequeue = true
	a.send(a.order(1, "trap '' TERM\n"+daemon("", "daemon")+"sleep 600"))
	a.send(kept)
	daemon := a.pid("daemon")
	a.reach(2, peer.Phase_PHASE_RUNNING)

	a.lapse(false)
	a.send(a.order(3, "cat 2.out"))
	if request := a.leaseRequest(); request.GetRemaining().AsDuration() != 0 || !alive(daemon) {
		t.Fatalf("without witnesses, the lease is %v and the job is alive: %v", request, alive(daemon))
	}
	a.check(os.Remove(a.path("2.out")), os.WriteFile(a.path("2.out"), []byte("renewed"), 0o644))
	a.renew(time.Hour, true)
	a.ends(3, peer.Ending_ENDING_EXITED, "")
	a.holds("3.out", "renewed")

	a.lapse(true)
	if report := a.ends(1, peer.Ending_ENDING_FENCED, "lease"); report.GetExitSignal() != 9 || alive(daemon) {
		t.Errorf("got %v; the daemon is alive: %v", report, alive(daemon))
	}
	a.send(a.order(4, "touch ran"))
	a.handle.Send(&wire.Request{Grant: &wire.Grant{Nonces: a.leaseRequest().GetNonce(), Epoch: 1, Length: durationpb.New(time.Hour), Fences: true}})
	if a.ends(4, peer.Ending_ENDING_FENCED, "").GetRan() {
		t.Error("a job ran under the lease of a later epoch")
	}
	a.proceed()
	a.ends(2, peer.Ending_ENDING_EXITED, "")
}

func TestReleaseKillsAndForgets(t *testing.T) {
	a := newFakeAgent(t)
	order := a.order(1, "trap '' TERM; sleep 600")
	a.send(order)
	a.send(a.order(2, "sleep 600"))
	a.reach(1, peer.Phase_PHASE_RUNNING)
	a.handle.Send(&wire.Request{Release: []*peer.AttemptId{order.GetAssignment().GetId()}})
	a.ends(1, peer.Ending_ENDING_STOPPED, "no longer holds")
	a.reattach()
	a.leaseRequest()
	for len(a.reports) > 0 {
		if report := <-a.reports; report.GetId().GetJobId() == 1 {
			t.Errorf("the keeper still knows %v", report)
		}
	}
}
