package keeper

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/agent/launch"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

func TestScriptStartsWithItsUserDirectoryFilesAndVariables(t *testing.T) {
	a := newFakeAgent(t)
	// Signals from 32 on are left out: glibc's posix_spawn, which make uses, hands on its own two as ignored.
	order := a.order(1, `echo "$(id -u):$(id -g) $PWD $(umask) $1|$2 $A $B $C"; stat -c '%a %u' "$0" 1.out; cat
tr '\0' '\n' </proc/$$/environ | grep -a BASH_FUNC; echo $(ls /proc/self/fd); echo ignored $((0x$(sed -n 's/^SigIgn:.//p' /proc/self/status) & 0x7fffffff))
echo oops >&2; exit 7`)
	script := order.Plan.Script
	script.Umask, script.Arguments = 0o027, [][]byte{[]byte("a b"), {0xff}}
	script.Environment = append(script.Environment, []byte("A=old"), []byte("A=\xfe"), []byte("B=own"), []byte("BASH_FUNC_f%%=() { :; }"))
	order.Plan.DefaultEnvironment = [][]byte{[]byte("B=default"), []byte("C=default")}
	script.Stdin, script.Stderr = []byte(a.path("in")), []byte(a.path("err"))
	a.check(os.WriteFile(a.path("in"), []byte("input\n"), 0o644))
	a.send(order)
	if report := a.ends(1, peer.Ending_ENDING_EXITED, ""); report.GetExitCode() != 7 || !report.GetRan() {
		t.Errorf("got %v", report)
	}
	uid, gid := owner().GetUid(), owner().GetGroup().GetGid()
	a.holds("1.out", fmt.Sprintf("%d:%d %s 0027 a b|\xff \xfe own default\n500 %[1]d\n640 %[1]d\ninput\n"+
		"BASH_FUNC_f%%%%=() { :; }\n0 1 2 3\nignored 0\n", uid, gid, a.work))
	a.holds("err", "oops\n")
}

func TestOutputIsTruncatedOrAppended(t *testing.T) {
	a := newFakeAgent(t)
	for i, truncate := range []bool{true, false, true, false} {
		order := a.order(uint64(i+1), fmt.Sprintf("echo %d", i))
		order.Plan.Script.Stdout, order.Plan.Script.Truncate = []byte(a.path("shared")), truncate
		a.send(order)
		a.ends(uint64(i+1), peer.Ending_ENDING_EXITED, "")
	}
	a.holds("shared", "2\n3\n")
}

func TestJobsOwnFaultsAreRejections(t *testing.T) {
	a := newFakeAgent(t)
	a.check(os.WriteFile(a.path("locked"), []byte("kept"), 0o444))
	for i, c := range []struct {
		change func(*wire.Script)
		detail string
		path   string // that other nodes should look at
	}{
		{func(s *wire.Script) { s.Text = []byte("#!/no/such -x\n") }, `bad interpreter ("/no/such"): no such file`, "/no/such"},
		{func(s *wire.Script) { s.WorkDir = []byte(a.path("none")) }, "cannot enter the working directory", a.path("none")},
		{func(s *wire.Script) { s.Stdout = []byte("/no-such/\xff\x1b") }, "no-such/? : no such file", "/no-such/\xff\x1b"},
		{func(s *wire.Script) { s.Stderr = []byte(a.path("locked")) }, "cannot open the error file", a.path("locked")},
		{func(s *wire.Script) { s.Stderr = []byte(a.work) }, "is a directory", ""},
		{func(s *wire.Script) { s.Stdin = []byte("/proc/self/fd/0") }, "cannot open the input file", "/proc/self/fd/0"},
		{func(s *wire.Script) { s.Arguments = [][]byte{{0}} }, "cannot start the script", ""},
	} {
		order := a.order(uint64(i+1), "true")
		c.change(order.Plan.Script)
		a.send(order)
		report := a.ends(uint64(i+1), peer.Ending_ENDING_REJECTED, c.detail)
		if report.GetRan() {
			t.Errorf("%s: it is said to have run", c.detail)
		}
		path := report.GetFailedPath()
		if string(path.GetPath()) != c.path || path != nil && checkPath(path).GetUsable() {
			t.Errorf("%s: the failed path is %v", c.detail, path)
		}
	}
	a.holds("locked", "kept")
	a.holds("1.out", "quorate-node1: error: bad interpreter (\"/no/such\"): no such file or directory\n")
}

func TestOnlyRootRunsOtherUsersJobs(t *testing.T) {
	a := newFakeAgent(t)
	order := a.order(1, "id -G; cat \"${0%/*}\"/../../spool/keepers/*/journal 2>/dev/null || ls \"${0%/*}\" 2>/dev/null || echo closed")
	if os.Getuid() != 0 {
		order.Plan.Script.Owner.Uid++
		a.send(order)
		a.ends(1, peer.Ending_ENDING_REJECTED, "not as root")
		return
	}
	a.send(order)
	a.ends(1, peer.Ending_ENDING_EXITED, "")
	a.holds("1.out", "54322 54323\nclosed\n")
}

func TestTheJobsVariablesOverrideTheLoginEnvironment(t *testing.T) {
	a := newFakeAgent(t)
	order := a.order(1, `echo "$USER $LOGNAME ${HOME:+home} ${SHELL:+shell}"`)
	order.Plan.Script.LoginEnvironment, order.Plan.Script.Environment = true, [][]byte{[]byte("USER=own"), []byte("LOGNAME=own")}
	a.send(order)
	a.ends(1, peer.Ending_ENDING_EXITED, "")
	a.holds("1.out", "own own home shell\n")
}

func TestAFIFOStallsOnlyItsOwnJob(t *testing.T) {
	a := newFakeAgent(t)
	var orders []*wire.Order
	for job := range uint64(3) {
		fifo := a.path(fmt.Sprintf("%d.out", job+1))
		a.check(syscall.Mkfifo(fifo, 0o666), os.Chmod(fifo, 0o666))
		orders = append(orders, a.order(job+1, "echo through"))
	}
	orders[2].Assignment.TimeLimit = durationpb.New(100 * time.Millisecond)
	for _, order := range append(orders, a.order(4, "true")) {
		a.send(order)
	}
	a.ends(4, peer.Ending_ENDING_EXITED, "")
	a.ends(3, peer.Ending_ENDING_TIME_LIMIT, "still being opened")
	a.stop(orders[0])
	if a.ends(1, peer.Ending_ENDING_STOPPED, "").GetRan() {
		t.Error("a job that never had its output is said to have run")
	}
	reader, err := os.Open(a.path("2.out"))
	a.check(err)
	defer reader.Close()
	if output, err := io.ReadAll(reader); err != nil || string(output) != "through\n" {
		t.Errorf("read %q, %v", output, err)
	}
	a.ends(2, peer.Ending_ENDING_EXITED, "")
}

func TestTimeLimitWarnsTerminatesAndKills(t *testing.T) {
	a := newFakeAgent(t)
	order := a.order(1, "trap 'echo USR1' USR1; trap 'echo TERM' TERM; echo ready; while :; do sleep 0.02; done 2>/dev/null")
	order.Plan.KillWait = durationpb.New(time.Second)
	order.Plan.Launch.Spec.Warning = &rpc.WarningSignal{
		Signal: &rpc.Signal{Number: uint32(syscall.SIGUSR1), Target: rpc.SignalTarget_SIGNAL_TARGET_SCRIPT}, Lead: durationpb.New(time.Hour),
	}
	a.send(order)
	a.awaitText("1.out", "ready")
	order.Assignment.TimeLimit = durationpb.New(time.Hour)
	a.send(order)
	a.awaitText("1.out", "USR1")
	order.Assignment.TimeLimit = durationpb.New(time.Millisecond)
	a.send(order)
	if report := a.ends(1, peer.Ending_ENDING_TIME_LIMIT, ""); report.GetExitSignal() != 9 || report.GetRunTime().AsDuration() < time.Second {
		t.Errorf("got %v", report)
	}
	want := regexp.MustCompile(`^ready\nUSR1\nquorate-node1: error: \*\*\* JOB 1 ON node1 CANCELLED AT \S+T\S+ DUE TO TIME LIMIT \*\*\*\nTERM\n$`)
	if !want.MatchString(a.read("1.out")) {
		t.Errorf("the output is %q", a.read("1.out"))
	}
}

func TestStopWakesAndWaitsForEveryProcess(t *testing.T) {
	a := newFakeAgent(t)
	order := a.order(1, `sh -c 'trap "sleep 0.2; echo saved; exit" TERM; echo $$ >child; kill -STOP $$; while :; do sleep 0.02; done'; echo never`)
	a.send(order)
	child := a.pid("child")
	a.until("the child stops", func() bool {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", child))
		return strings.Contains(string(stat), ") T ")
	})
	a.stop(order)
	if report := a.ends(1, peer.Ending_ENDING_STOPPED, ""); report.GetExitSignal() != 15 || !strings.HasSuffix(a.read("1.out"), "saved\n") {
		t.Errorf("got %v with output %q", report, a.read("1.out"))
	}
}

func TestPreemptionWarnsFirstAndGraceCanShrink(t *testing.T) {
	a := newFakeAgent(t)
	order := a.order(1, "trap 'echo USR1' USR1; echo ready; while :; do sleep 0.02; done")
	order.Plan.Launch.Spec.Warning = &rpc.WarningSignal{Signal: &rpc.Signal{Number: uint32(syscall.SIGUSR1), Target: rpc.SignalTarget_SIGNAL_TARGET_SCRIPT}}
	a.send(order)
	a.awaitText("1.out", "ready")
	order.Assignment.Stop = &peer.Stop{Outcome: rpc.JobState_JOB_STATE_PREEMPTED, Grace: durationpb.New(time.Hour)}
	a.send(order)
	a.awaitText("1.out", "USR1")
	a.holds("1.out", "ready\nUSR1\n")
	order.Assignment.Stop.Grace = nil
	a.send(order)
	a.ends(1, peer.Ending_ENDING_STOPPED, "")
	a.awaitText("1.out", "DUE TO PREEMPTION ***")
}

func TestSignalsAreDeliveredOnceAcrossAgents(t *testing.T) {
	a := newFakeAgent(t)
	order := a.order(1, `trap 'echo USR1' USR1; trap 'exit 0' USR2; echo ready; while :; do sleep 0.02; done`)
	a.send(order)
	a.awaitText("1.out", "ready")
	order.Assignment.Signals = []*rpc.Signal{
		{Number: uint32(syscall.SIGKILL)}, // for steps only
		{Number: uint32(syscall.SIGUSR1), Target: rpc.SignalTarget_SIGNAL_TARGET_SCRIPT},
	}
	a.send(order)
	a.awaitText("1.out", "USR1")
	a.reattach()
	order.Assignment.Signals = append(order.Assignment.Signals, &rpc.Signal{Number: uint32(syscall.SIGUSR2), Target: rpc.SignalTarget_SIGNAL_TARGET_SCRIPT})
	a.send(order)
	a.ends(1, peer.Ending_ENDING_EXITED, "")
	a.holds("1.out", "ready\nUSR1\n")
}

func TestEveryProcessOfAJobDiesAndNoOtherJobs(t *testing.T) {
	a := newFakeAgent(t)
	a.send(a.order(1, daemon("", "marked1")+daemon("env -i", "bare1")+awaitGo))
	marked, bare := a.pid("marked1"), a.pid("bare1")
	a.send(a.order(3, daemon("", "marked3")+"(env -i sleep 600 & echo $! >session3)"))
	a.ends(3, peer.Ending_ENDING_EXITED, "")
	if alive(a.pid("marked3")) || alive(a.pid("session3")) {
		t.Error("a process outlived its job")
	}
	if !alive(marked) || !alive(bare) {
		t.Error("another job's process was killed")
	}
	a.proceed()
	a.ends(1, peer.Ending_ENDING_EXITED, "")
	if alive(marked) || alive(bare) {
		t.Error("a daemon outlived its job")
	}
}

func TestManyJobsAtOnceEachGetTheirOwnStatus(t *testing.T) {
	a := newFakeAgent(t)
	for job := uint64(1); job <= 100; job++ {
		a.send(a.order(job, fmt.Sprintf("[ %d = 0 ] && (sleep 600 &); exit %d", job%10, job)))
	}
	for job := uint64(1); job <= 100; job++ {
		if report := a.ends(job, peer.Ending_ENDING_EXITED, ""); uint64(report.GetExitCode()) != job {
			t.Errorf("got %v", report)
		}
	}
}

func TestPrologAndEpilog(t *testing.T) {
	a := newFakeAgent(t)
	epilog := a.hook("epilog", "echo epilog >>log; echo dirty >&2; exit 4", patience)
	for i, c := range []struct {
		prolog *wire.Hook
		detail string
	}{
		{a.hook("fails", "seq 1000; echo no scratch; exit 3", patience), "999 1000 no scratch"},
		{a.hook("hangs", "sleep 600", 100*time.Millisecond), "hangs timed out after 100ms"},
		{&wire.Hook{Path: a.path("none"), Timeout: durationpb.New(patience)}, "none is missing"},
	} {
		order := a.order(uint64(i+1), "touch ran")
		order.Plan.Prolog, order.Plan.Epilog = c.prolog, epilog
		a.send(order)
		report := a.ends(uint64(i+1), peer.Ending_ENDING_PROLOG_FAILED, c.detail)
		if report.GetRan() || len(report.GetDetail()) > 1000 || !strings.HasSuffix(report.GetEpilogFailure(), "exited with status 4: dirty") {
			t.Errorf("got %v", report)
		}
	}
	a.holds("log", "epilog\nepilog\nepilog\n")

	a.check(os.Remove(a.path("log")))
	second := a.order(4, "")
	second.Plan.Script, second.Plan.Prolog, second.Plan.Epilog = nil, a.hook("passes", "echo prolog >>log", patience), epilog
	a.send(second)
	a.reach(4, peer.Phase_PHASE_READY)
	a.holds("log", "prolog\n")
	second.Assignment.FirstEnded = true
	a.stop(second)
	a.ends(4, peer.Ending_ENDING_STOPPED, "")
	a.holds("log", "prolog\nepilog\n")
}

func TestScriptWaitsForTheOtherNodes(t *testing.T) {
	a := newFakeAgent(t)
	first := a.order(1, "cat 2.out")
	first.Assignment.MayRun = false
	a.send(first)
	a.send(a.order(2, "sleep 0.1; echo earlier"))
	a.ends(2, peer.Ending_ENDING_EXITED, "")
	first.Assignment.MayRun = true
	a.send(first)
	a.ends(1, peer.Ending_ENDING_EXITED, "")
	a.holds("1.out", "earlier\n")
}

func TestOtherNodesLookAtAPathWithTheJobsGroups(t *testing.T) {
	a := newFakeAgent(t)
	order := a.order(1, "true")
	order.Plan.Script.WorkDir = []byte(a.path("mount"))
	a.send(order)
	path := a.ends(1, peer.Ending_ENDING_REJECTED, "cannot enter").GetFailedPath()

	a.check(os.Mkdir(a.path("mount"), 0o750))
	if os.Getuid() == 0 {
		a.check(os.Chown(a.path("mount"), 0, int(owner().Groups[1].Gid)))
		if checkPath(&peer.JobPath{Path: path.GetPath(), Use: path.GetUse()}).GetUsable() {
			t.Error("the directory can be used without its group")
		}
	}
	if answer := checkPath(path); !answer.GetUsable() || !answer.GetSameMount() {
		t.Errorf("for %v the answer is %v", path, answer)
	}
	order = a.order(2, "true")
	order.Plan.Script.WorkDir = []byte("/proc/no/such")
	a.send(order)
	path.Mount = a.ends(2, peer.Ending_ENDING_REJECTED, "cannot enter").GetFailedPath().GetMount()
	if len(path.Mount) == 0 {
		t.Fatal("the mount of /proc is not described")
	}
	if answer := checkPath(path); !answer.GetUsable() || answer.GetSameMount() {
		t.Errorf("for %v the answer is %v", path, answer)
	}
}

func checkPath(path *peer.JobPath) *peer.PathAnswer {
	return launch.AnswerPathQuery(&peer.PathQuery{User: owner(), Path: path})
}
