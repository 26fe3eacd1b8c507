package agent

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/rpc/peer"
)

const awaitGo = "until [ -e go ]; do sleep 0.02; done\n"

func TestResultIsRepeatedUntilReleased(t *testing.T) {
	s := newTestCluster(t, time.Hour)
	n := s.node("node1")
	job := s.job(1, "echo $SLURM_JOB_ID on $SLURMD_NODENAME; echo run >>runs; exit 7")
	session := n.welcome(job)
	if hardware := session.hello.GetHardware(); hardware.GetCpus() == 0 || hardware.GetMemoryMb() == 0 {
		t.Errorf("detected %v", hardware)
	}
	session.ends(1, peer.Ending_ENDING_EXITED)
	session.end()
	n.welcome(job).ends(1, peer.Ending_ENDING_EXITED)

	n.stop()
	s.until("the idle keeper exits", func() bool { return len(n.keepers()) == 0 })
	n.start()
	later := n.welcome(job)
	if report := later.ends(1, peer.Ending_ENDING_EXITED); report.GetExitCode() != 7 || later.hello.GetSpoolId() != session.hello.GetSpoolId() {
		t.Errorf("got %v after %v", report, later.hello)
	}
	later.outbox <- &peer.SessionResponse{Released: []*peer.AttemptId{job.GetId()}}
	s.until("the dead keeper's files are gone", func() bool {
		keepers, _ := os.ReadDir(filepath.Join(n.settings.DataDir, "spool", "keepers"))
		return len(keepers) == 1 && len(n.keepers()) == 1
	})
	if s.read("runs") != "run\n" || s.read("slurm-1.out") != "1 on node1\n" {
		t.Errorf("runs: %q; output: %q", s.read("runs"), s.read("slurm-1.out"))
	}
}

func TestNewAgentAdoptsJobsAndKillsStaleOnesFirst(t *testing.T) {
	s := newTestCluster(t, time.Hour)
	n := s.node("node1")
	kept := s.job(1, "echo run >>runs\n"+awaitGo+"exit 7")
	n.welcome(kept, s.job(2, "echo $$ >stale; exec sleep 600")).reach(1, peer.Phase_PHASE_RUNNING)
	s.awaitText("stale", "\n")
	keepers := n.keepers()
	n.stop()
	n.start()
	session := n.welcome(kept, s.job(3, "! kill -0 $(cat stale) && touch go"))
	if report := session.ends(3, peer.Ending_ENDING_EXITED); report.GetExitCode() != 0 {
		t.Fatal("new work started beside a stale attempt")
	}
	if report := session.ends(1, peer.Ending_ENDING_EXITED); report.GetExitCode() != 7 || s.read("runs") != "run\n" {
		t.Errorf("got %v after runs %q", report, s.read("runs"))
	}
	if !slices.Equal(n.keepers(), keepers) || session.reports[2] != nil {
		t.Errorf("keepers %v, then %v; the stale attempt's report: %v", keepers, n.keepers(), session.reports[2])
	}
}

func TestAttemptsOfUnknownOutcomeAreLostAndGetTheirEpilog(t *testing.T) {
	s := newTestCluster(t, time.Hour)
	s.config.Epilog = s.write("epilog", `echo "$SLURM_JOB_ID $SLURM_JOB_USER$PRIVATE" >>epilogs`)
	n := s.node("node1")
	const script = "echo $SLURM_JOB_ID >>runs; sleep 600"
	session := n.welcome(s.job(1, script))
	s.awaitText("runs", "1")
	s.check(syscall.Kill(n.keepers()[0], syscall.SIGKILL))
	session.ends(1, peer.Ending_ENDING_LOST)

	session.assign(s.job(2, script))
	s.awaitText("runs", "2")
	n.stop()
	s.check(PowerCut(n.settings.DataDir))
	n.start()
	session = n.welcome(s.job(2, script))
	if !session.ends(2, peer.Ending_ENDING_LOST).GetRan() {
		t.Error("a lost attempt is said not to have run")
	}

	unrecorded := s.job(3, script)
	unrecorded.Phase = peer.Phase_PHASE_RUNNING
	session.assign(unrecorded)
	session.ends(3, peer.Ending_ENDING_LOST)
	if s.read("runs") != "1\n2\n" || s.read("epilogs") != "1 tester\n2 tester\n3 tester\n" {
		t.Errorf("runs: %q; epilogs: %q", s.read("runs"), s.read("epilogs"))
	}
}

func TestAnAgentWithoutItsKeepersRecordsClaimsNoSpool(t *testing.T) {
	s := newTestCluster(t, time.Hour)
	n := s.node("node1")
	job := s.job(1, awaitGo)
	before := n.welcome(job)
	before.reach(1, peer.Phase_PHASE_RUNNING)
	n.stop()
	keepers, aside := filepath.Join(n.settings.DataDir, "spool", "keepers"), filepath.Join(n.settings.DataDir, "aside")
	s.check(os.Rename(keepers, aside))
	n.start()
	after := n.welcome()
	if after.hello.GetSpoolId() == before.hello.GetSpoolId() {
		t.Error("the agent claims the records of a job that runs on without its knowledge")
	}

	s.until("a new keeper has its directory", func() bool {
		found, _ := os.ReadDir(keepers)
		return len(found) == 1
	})
	n.stop()
	lost, err := os.ReadDir(aside)
	s.check(err)
	s.check(os.Rename(filepath.Join(aside, lost[0].Name()), filepath.Join(keepers, lost[0].Name()))) // for the cleanup to find
	n.start()
	if id := n.welcome().hello.GetSpoolId(); id != after.hello.GetSpoolId() {
		t.Errorf("the new id %s became %s", after.hello.GetSpoolId(), id)
	}
}

func TestDataDirectoryTakesOneAgent(t *testing.T) {
	n := newTestCluster(t, time.Hour).node("node1")
	n.welcome()
	if err := Run(t.Context(), n.settings, slog.New(slog.DiscardHandler)); err == nil || !strings.Contains(err.Error(), "another agent") {
		t.Errorf("a second agent got %v", err)
	}
}

func TestAChildThatHasTheLockFileOpenDoesNotKeepTheNextAgentOut(t *testing.T) {
	dir := t.TempDir()
	lock, err := lockDataDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	inherited, err := unix.FcntlInt(lock.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer os.NewFile(uintptr(inherited), "inherited").Close()
	unlockDataDir(lock)
	next, err := lockDataDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	unlockDataDir(next)
}

func TestFailedHealthCheckAsksForADrain(t *testing.T) {
	for script, want := range map[string]string{
		"echo fine so far; echo GPU 3 is off the bus; exit 2": "(exit status 2): fine so far GPU 3 is off the bus",
		"sleep 600": "timed out after 2s",
	} {
		t.Run(want[:9], func(t *testing.T) {
			s := newTestCluster(t, time.Hour)
			s.config.HealthCheck = s.write("check", "[ -e passed ] || exec touch passed\n"+script)
			s.config.HealthCheckTimeout, s.config.HealthCheckInterval = durationpb.New(2*time.Second), durationpb.New(10*time.Millisecond)
			s.node("node1").welcome().await("drain for "+want, func(r *peer.SessionRequest) bool {
				return strings.HasSuffix(r.GetDrainReason(), want)
			})
		})
	}
}

func TestWitnessesCarryALeaseOnlyWhileTheyHaveNoLeader(t *testing.T) {
	const lease = 3 * time.Second
	s := newTestCluster(t, lease)
	busy, witness := s.node("node1"), s.node("node2")
	session, witnessSession := busy.welcome(), witness.welcome()
	session.changeWitnesses("node2")
	session.assign(s.job(1, "sleep 600"))
	session.reach(1, peer.Phase_PHASE_RUNNING)

	silenced := time.Now()
	session.silent.Store(true)
	session.ends(1, peer.Ending_ENDING_FENCED)
	quietSince := time.Since(silenced)
	witnessSession.outbox <- &peer.SessionResponse{WitnessQuery: &peer.WitnessQuery{Nonce: 5, Nodes: []string{"node1"}}}
	answer := witnessSession.await("answer", func(r *peer.SessionRequest) bool { return r.GetWitnessAnswer() != nil }).GetWitnessAnswer()
	if answer.GetNonce() != 5 || answer.GetQuiet()[0].AsDuration() < min(quietSince, lease) {
		t.Errorf("the witness answers %v after %v", answer, quietSince)
	}

	session.silent.Store(false)
	session.assign(s.job(2, "echo started; sleep 7; echo survived"))
	s.awaitText("slurm-2.out", "started")
	s.shutDown()
	for _, n := range []*testNode{busy, witness} {
		n.stop()
		n.start()
	}
	s.awaitText("slurm-2.out", "survived")
}
