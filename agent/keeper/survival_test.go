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
	b := newBench(t)
	b.send(b.order(1, awaitGo+"exit 7"))
	b.reach(1, peer.Phase_PHASE_RUNNING)
	b.detach()
	b.proceed()
	b.until("the keeper and its watchdog exit", func() bool {
		pid, err := b.handle.home.occupant(watchdogRole)
		return pid == 0 && err == nil
	})
	if record := b.bury()[1]; !record.GetFinished() || record.GetReport().GetExitCode() != 7 {
		t.Errorf("the journal holds %v", record)
	}
}

func TestRetiredKeeperExitsWithItsLastJob(t *testing.T) {
	b := newBench(t)
	b.send(b.order(1, awaitGo+"exit 7"))
	b.handle.Send(&wire.Request{Retire: true})
	b.reach(1, peer.Phase_PHASE_RUNNING)
	b.proceed()
	receive(b, b.dead, "exit")
	if record := b.bury()[1]; !record.GetFinished() || record.GetReport().GetExitCode() != 7 {
		t.Errorf("the journal holds %v", record)
	}
}

func TestFullDiskStartsNothingAndLosesNothing(t *testing.T) {
	b := newBench(t)
	b.send(b.order(1, awaitGo+"exit 7"))
	b.reach(1, peer.Phase_PHASE_RUNNING)
	keeper := b.signal(keeperRole, 0)
	var ample unix.Rlimit
	b.check(unix.Prlimit(keeper, unix.RLIMIT_FSIZE, nil, &ample))
	b.check(unix.Prlimit(keeper, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 8, Max: ample.Max}, nil))
	b.send(b.order(2, "true"))
	if b.ends(2, peer.Ending_ENDING_LAUNCH_FAILED, "cannot record the attempt").GetRan() {
		t.Error("a job ran without a record")
	}
	b.proceed()
	b.ends(1, peer.Ending_ENDING_EXITED, "")
	b.handle.Send(&wire.Request{Retire: true})
	b.offer()
	b.check(unix.Prlimit(keeper, unix.RLIMIT_FSIZE, &ample, nil))
	receive(b, b.dead, "exit")
	if record := b.bury()[1]; !record.GetFinished() || record.GetReport().GetExitCode() != 7 {
		t.Errorf("the journal holds %v", record)
	}
}

func TestNoJobOutlivesItsKeeper(t *testing.T) {
	for name, c := range map[string]struct {
		prefix string
		strike func(*bench)
	}{
		"killed": {"env -i", func(b *bench) { b.signal(keeperRole, syscall.SIGKILL) }},
		"hung past its lease": {"env -i", func(b *bench) {
			b.renew(time.Hour, true)
			b.renew(2*time.Second, true)
			b.offer()
			b.signal(keeperRole, syscall.SIGSTOP)
		}},
		"hung with its watchdog": {"env -i", func(b *bench) {
			b.renew(time.Hour, true)
			b.signal(watchdogRole, syscall.SIGSTOP)
			b.renew(2*time.Second, true)
			b.offer()
			b.signal(keeperRole, syscall.SIGSTOP)
			receive(b, b.dead, "death")
			b.bury()
		}},
		"killed after its watchdog": {"", func(b *bench) {
			first := b.signal(watchdogRole, syscall.SIGKILL)
			b.until("there is another watchdog", func() bool {
				pid, _ := b.handle.home.occupant(watchdogRole)
				return pid != 0 && pid != first
			})
			b.send(b.order(2, daemon("", "other")))
			b.ends(2, peer.Ending_ENDING_EXITED, "")
			if !alive(b.pid("daemon")) {
				b.Error("the job died with the watchdog")
			}
			b.signal(keeperRole, syscall.SIGKILL)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			order := b.order(1, "echo $$ >script\n"+daemon(c.prefix, "daemon")+"sleep 600")
			order.Plan.NoRequeue = true
			b.send(order)
			script, daemon := b.pid("script"), b.pid("daemon")
			c.strike(b)
			b.until("the job is dead", func() bool { return !alive(script) && !alive(daemon) })
			receive(b, b.dead, "death")
			record := b.bury()[1]
			if report := record.GetReport(); record.GetFinished() || report.GetEnding() != peer.Ending_ENDING_LOST || !report.GetRan() {
				t.Errorf("the journal holds %v", record)
			}
		})
	}
}

func TestBurialKillsWhatNoWatchdogDid(t *testing.T) {
	b := newBench(t)
	b.send(b.order(1, daemon("", "daemon")+"sleep 600"))
	daemon := b.pid("daemon")
	b.signal(keeperRole, syscall.SIGSTOP)
	b.signal(watchdogRole, syscall.SIGKILL)
	b.signal(keeperRole, syscall.SIGKILL)
	receive(b, b.dead, "death")
	if b.bury(); alive(daemon) {
		t.Error("a process outlived its keeper's burial")
	}
}

func TestExitStatusSurvivesACrashDuringTheEpilog(t *testing.T) {
	b := newBench(t)
	order := b.order(1, "exit 7")
	order.Plan.Epilog = b.hook("epilog", "echo $$ >started; sleep 600", patience)
	b.send(order)
	b.pid("started")
	b.send(b.order(2, "true")) // Its record is synced after the first job's.
	b.ends(2, peer.Ending_ENDING_EXITED, "")
	b.check(KillAll(b.dataDir))
	if record := b.bury()[1]; record.GetFinished() || record.GetReport().GetExitCode() != 7 {
		t.Errorf("the journal holds %v", record)
	}
}

func TestLeaseFencesRequeueableJobsOnly(t *testing.T) {
	b := newBench(t)
	kept := b.order(2, awaitGo)
	kept.Plan.NoRequeue = true
	b.send(b.order(1, "trap '' TERM\n"+daemon("", "daemon")+"sleep 600"))
	b.send(kept)
	daemon := b.pid("daemon")
	b.reach(2, peer.Phase_PHASE_RUNNING)

	b.lapse(false)
	b.send(b.order(3, "cat 2.out"))
	if offer := b.offer(); offer.GetRemaining().AsDuration() != 0 || !alive(daemon) {
		t.Fatalf("without witnesses, the lease is %v and the job is alive: %v", offer, alive(daemon))
	}
	b.check(os.Remove(b.path("2.out")), os.WriteFile(b.path("2.out"), []byte("renewed"), 0o644))
	b.renew(time.Hour, true)
	b.ends(3, peer.Ending_ENDING_EXITED, "")
	b.holds("3.out", "renewed")

	b.lapse(true)
	if report := b.ends(1, peer.Ending_ENDING_FENCED, "lease"); report.GetExitSignal() != 9 || alive(daemon) {
		t.Errorf("got %v; the daemon is alive: %v", report, alive(daemon))
	}
	b.send(b.order(4, "touch ran"))
	b.handle.Send(&wire.Request{Grant: &wire.Grant{Nonces: b.offer().GetNonce(), Epoch: 1, Length: durationpb.New(time.Hour), Fences: true}})
	if b.ends(4, peer.Ending_ENDING_FENCED, "").GetRan() {
		t.Error("a job ran under the lease of a later epoch")
	}
	b.proceed()
	b.ends(2, peer.Ending_ENDING_EXITED, "")
}

func TestReleaseKillsAndForgets(t *testing.T) {
	b := newBench(t)
	order := b.order(1, "trap '' TERM; sleep 600")
	b.send(order)
	b.send(b.order(2, "sleep 600"))
	b.reach(1, peer.Phase_PHASE_RUNNING)
	b.handle.Send(&wire.Request{Release: []*peer.AttemptId{order.GetAssignment().GetId()}})
	b.ends(1, peer.Ending_ENDING_STOPPED, "no longer holds")
	b.reattach()
	b.offer()
	for len(b.reports) > 0 {
		if report := <-b.reports; report.GetId().GetJobId() == 1 {
			t.Errorf("the keeper still knows %v", report)
		}
	}
}
