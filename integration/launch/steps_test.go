package launch

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/quorate/quorate/integration/harness"
)

func sortedLines(text string) string {
	return strings.Join(slices.Sorted(strings.Lines(text)), "")
}

// begin starts a command that the test talks to, and kills it if the test ends first.
func begin(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
}

func TestSrunOnItsOwn(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 3, GPUs: 2})
	const where = `sh -c 'echo $SLURMD_NODENAME'`
	for _, test := range []struct {
		line, stdout, stderr string
		code                 int
	}{
		{line: "srun -N2 -l " + where, stdout: "0: node1\n1: node2\n"},
		{line: "srun -N3 -n4 -l " + where, stdout: "0: node1\n1: node1\n2: node2\n3: node3\n"},
		{line: "srun -N2 --ntasks-per-node=2 -m cyclic -l " + where, stdout: "0: node1\n1: node2\n2: node1\n3: node2\n"},
		{line: "srun -O -n11 -l -o10 " + where, stdout: "10: node1\n"},
		{line: `srun -l sh -c "echo out; echo err >&2; printf partial"`, stdout: "0: out\n0: partial\n", stderr: "0: err\n"},
		{line: "echo hi | srun -N2 -l cat", stdout: "0: hi\n1: hi\n"},
		{line: "echo hi | srun -N2 -i1 -l cat", stdout: "1: hi\n"},
		{line: "yes | srun -N2 head -n1", stdout: "y\ny\n"},
		{line: "srun -N2 -o 'f%t' -e all " + where + "; head f0 f1", stdout: "\n==> f0 <==\n==> f1 <==\nnode1\nnode2\n"},
		{line: "echo old > both; srun -N2 -J both -o %x -l " + where + "; cat both", stdout: "0: node1\n1: node2\n"},
		{line: "A=1 B=2 srun --export=A sh -c 'echo $A$B'", stdout: "1\n"},
		{line: "srun --gres=gpu:2 printenv CUDA_VISIBLE_DEVICES", stdout: "0,1\n"},
		{line: "srun -O -n2 --gpus-per-task=1 -l printenv SLURM_STEP_GPUS SLURM_JOB_CPUS_PER_NODE", stdout: "0: 0\n0: 1\n1: 1\n1: 1\n"},
		{line: "srun -n2 false", stderr: "1: Exited with exit code 1", code: 1},
		{line: "srun -n3 sh -c 'exit $SLURM_PROCID'", stderr: "srun: error: node1: task 2: Exited with exit code 2", code: 2},
		{line: "srun sh -c 'kill -9 $$'", stderr: "srun: error: node1: task 0: Killed", code: 137},
		{line: "srun nosuchcmd", stderr: "nosuchcmd: No such file or directory", code: 2},
		{line: "srun -K -N2 sh -c '[ $SLURM_PROCID = 0 ] && exit 2; exec sleep 600'", stderr: "node2: task 1: Terminated", code: 143},
		{line: "srun -o /dev/full echo lost", stderr: "no space left on device", code: 1},
		{line: "srun -D missing -o logs/out true; ls missing", stderr: "a missing working directory is never made", code: 2},
		{line: "srun -n1 echo a : -n1 echo b", stderr: "heterogeneous jobs are not supported", code: 1},
		{line: "srun --mpi=list", stdout: "\tnone\n\tpmi2\n\tpmix\nMPI plugin types are...\n"},
		{line: "salloc -N2 --ntasks-per-node=2 -m cyclic srun -l " + where, stdout: "0: node1\n1: node2\n2: node1\n3: node2\n"},
		{line: "head -c 2000000 /dev/zero | srun -n2 sh -c '[ $SLURM_PROCID = 0 ] && wc -c && touch read; until [ -e read ]; do sleep 0.05; done'", stdout: "2000000\n"},
		{line: "nohup srun sh -c '" + harness.Gate("nohup") + "; echo kept' & until [ -s nohup.pid ]; do sleep 0.05; done; kill -HUP $!; touch nohup.open; wait", stdout: "kept\n"},
		{line: "srun -r1 true", stderr: "--relative counts the nodes of a job", code: 1},
		{line: "srun --labl true", stderr: "did you mean '--label'?", code: 255},
		{line: "srun -p nosuch true", stderr: "Unable to allocate resources: Invalid partition name specified", code: 1},
		{line: "srun --hold --immediate true", stderr: "Requested nodes are busy", code: 1},
		{line: "SLURM_JOB_ID=9999 srun true", stderr: "Unable to confirm allocation for job 9999: Invalid job id specified", code: 1},
		{line: "salloc -N2 srun -l " + where, stdout: "0: node1\n1: node2\n", stderr: "Relinquishing job allocation"},
		{line: "echo 'echo $SLURM_JOB_NAME; exit 4' | SHELL=/bin/sh salloc", stdout: "interactive\n", stderr: "Granted job allocation", code: 4},
		{line: "salloc -Q --no-shell -J kept && srun --jobid $(squeue -hn kept -o %i) " + where + " && scancel -n kept", stdout: "node1\n"},
	} {
		got := c.Shell(test.line)
		if sortedLines(got.Stdout) != test.stdout || !strings.Contains(got.Stderr, test.stderr) || got.Code != test.code {
			t.Errorf("%s\ngot %+v", test.line, got)
		}
		harness.Await(t, "the end of every job", func() bool { return c.Run("squeue", "--noheader") == "" })
	}
	harness.ExpectText(t, c.Run("squeue", "--noheader", "--states=all", "-o", "%j %T"), "cat COMPLETED", "false FAILED", "interactive FAILED", "kept CANCELLED")
}

func TestStepsShareTheirJob(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 2, CPUs: 2})
	id := c.Submit("--wait", "-o", "out", c.WriteFile("job", `#!/bin/sh
#SBATCH -N2 -n4
srun -l printenv SLURMD_NODENAME | sort
srun -N1 -n1 -r1 printenv SLURMD_NODENAME
srun -n5 true
srun --exact -n2 sh -c '`+harness.Gate("a")+`' &
srun --exact -n2 sh -c '`+harness.Gate("b")+`' &
until [ -s a.pid -a -s b.pid ]; do sleep 0.05; done
srun --immediate -n1 true
srun --overlap -n1 echo overlapped
sstat -anP -o JobID,NTasks -j $SLURM_JOB_ID
srun -n1 echo waited 2> waiting &
until [ -s waiting ]; do sleep 0.05; done
touch a.open b.open
wait
`))
	want := `0: node1\n1: node1\n2: node2\n3: node2\nnode2
.*Unable to create step for job JOB: More processors requested than permitted
.*the job has 2 CPUs on node1, 2 CPUs on node2
.*in all the job has 2 nodes, 4 CPUs, 8192 MiB of memory and 0 GPUs
.*Unable to create step for job JOB: Requested nodes are busy
.*other steps leave 0 CPUs, 8192 MiB of memory and 0 GPUs free
.*in all the job has 2 nodes, .*
overlapped\nJOB.batch\|1\nJOB.2\|2\nJOB.3\|2\n(JOB.4\|1\n)?waited`
	if got := c.ReadFile("out"); !regexp.MustCompile("^" + strings.ReplaceAll(want, "JOB", fmt.Sprint(id)) + "$").MatchString(got) {
		t.Errorf("the job printed:\n%s", got)
	}
	harness.ExpectText(t, c.ReadFile("waiting"), "step creation temporarily disabled", "Step created")
	harness.ExpectText(t, c.Run("sacct", "-nP", "-j", fmt.Sprint(id), "-o", "JobID,JobName,State,NTasks,AllocTRES"), fmt.Sprint(id, ".0|printenv|COMPLETED|4|cpu=4,mem=8G,node=2"))
	c.Try("srun", "--jobid", fmt.Sprint(id), "true").Refused(t, "has expired")
}

func TestAnAllocationEndsWithItsClient(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	idle := func() bool { return c.Run("squeue", "--noheader") == "" }

	srun := c.Command("srun", "sh", "-c", "setsid sh -c 'echo $$ > daemon; exec sleep 600' & "+harness.Gate("task"))
	begin(t, srun)
	task, daemon := c.AwaitGate("task"), c.AwaitFile("daemon")
	if err := srun.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	harness.Await(t, "the job to end", idle)
	if harness.Running(task) || harness.Running(daemon) {
		t.Error("a process outlived its job")
	}

	// The other way round: a client whose job is cancelled ends its command.
	salloc := c.Command("salloc", "-J", "shell", "sh", "-c", harness.Gate("shell"))
	begin(t, salloc)
	c.AwaitGate("shell")
	c.Run("scancel", "-n", "shell")
	if err := salloc.Wait(); fmt.Sprint(err) != "exit status 143" {
		t.Errorf("salloc ended with %v", err)
	}

	// A job that still waits is withdrawn.
	waiting := c.Command("srun", "--hold", "true")
	begin(t, waiting)
	harness.Await(t, "the job to be queued", func() bool { return c.Run("squeue", "--noheader", "--states=PD") != "" })
	if err := waiting.Process.Signal(syscall.SIGINT); err != nil {
		t.Fatal(err)
	}
	harness.Await(t, "the job to be withdrawn", idle)
}

func TestSrunFollowsItsJobThroughFailedLaunches(t *testing.T) {
	t.Parallel()
	prolog := harness.WriteScript(t, `[ "$SLURMD_NODENAME" = node2 ] && [ "$SLURM_JOB_ID" = 1 ] || { echo no scratch; exit 1; }`)
	c := harness.Start(t, harness.Options{Nodes: 2, Config: "{nodes: [{names: node2, weight: 10}], requeue: {launch_failure: 1}, prolog: " + prolog + "}"})
	if node := c.Run("srun", "printenv", "SLURMD_NODENAME"); node != "node2" {
		t.Errorf("it ran on %s", node)
	}
	c.Try("salloc", "true").Refused(t, "job 2 could not be launched", "no scratch")
	c.AwaitState(2, "CANCELLED")
}

func TestSrunPassesSignalsOn(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	srun := c.Command("srun", "-X", "sh", "-c", "trap 'echo USR1 > got' USR1; trap 'exit 3' INT; "+harness.Gate("task"))
	begin(t, srun)
	c.AwaitGate("task")
	if err := srun.Process.Signal(syscall.SIGUSR1); err != nil {
		t.Fatal(err)
	}
	c.AwaitFile("got")
	if err := srun.Process.Signal(syscall.SIGINT); err != nil {
		t.Fatal(err)
	}
	if err := srun.Wait(); fmt.Sprint(err) != "exit status 3" {
		t.Errorf("srun ended with %v", err)
	}
}

// The process that the task leaves behind keeps the step on its node until srun's request to end it has come.
func TestAStepWhoseOnlyTaskFailsHasFailed(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	id := c.Submit("--wrap", "srun --kill-on-bad-exit sh -c 'sleep 600 & exit 3'")
	c.AwaitState(id, "FAILED")
	harness.ExpectText(t, c.Run("sacct", "-nP", "-j", fmt.Sprint(id), "-o", "JobID,State,ExitCode"), ".0|FAILED|3:0")
}

func TestScancelReachesOneStep(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 2})
	c.WriteFile("task", "#!/bin/sh\nme=$1$SLURM_PROCID; trap 'echo USR1 > $me.got' USR1; "+harness.Gate("$me"))
	id := c.Submit("-N2", "-o", "out", "--wrap", "srun --overlap ./task a & until [ -s a0.pid ]; do sleep 0.05; done; srun --overlap ./task b; wait")
	for _, task := range []string{"a0", "a1", "b0", "b1"} {
		c.AwaitGate(task)
	}
	harness.Await(t, "three steps", func() bool {
		return len(strings.Fields(c.Run("squeue", "-h", "-o%i", fmt.Sprint("--steps=", id)))) == 3
	})
	harness.ExpectText(t, c.Run("scontrol", "-o", "show", "step", fmt.Sprint(id, ".1")), fmt.Sprint("StepId=", id, ".1 "), "State=RUNNING", "NodeList=node[1-2]", "Tasks=2 Name=task")
	if got := c.Try("scontrol", "show", "step", fmt.Sprint(id, ".7")); got.Code != 1 || !strings.Contains(got.Stdout, "not found") {
		t.Errorf("for a step that does not exist, got %+v", got)
	}
	c.Run("scancel", "--signal=USR1", fmt.Sprint(id, ".1"))
	c.AwaitFile("b0.got")
	c.AwaitFile("b1.got")
	c.Try("scancel", "--signal=USR1", fmt.Sprint(id, ".7")).Refused(t, "job step id", "Invalid job id specified")
	// A filter narrows the steps, and picks no job by itself.
	c.Run("scancel", "--me", fmt.Sprintf("%d.1,%[1]d.7", id))
	c.Run("scancel", "--name=other", fmt.Sprint(id, ".0"))
	c.Open("a0")
	c.Open("a1")
	c.AwaitState(id, "COMPLETED")
	harness.ExpectText(t, c.Run("sacct", "-nP", "-j", fmt.Sprint(id), "-o", "JobID,State,ExitCode"), ".0|COMPLETED|0:0", ".1|CANCELLED|0:9")
	if c.ReadFile("a0.got") != "" {
		t.Error("the other step got the signal")
	}
}

// The script's srun would pass its own signal on. Here a link by that name stands in for it, since a signal
// that does not come twice cannot be waited for.
func TestAFullSignalPassesOverSrun(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	c.WriteFile("listen", `trap 'echo USR1 >> $1.got' USR1; trap 'echo WINCH >> $1.got' WINCH; echo ready > $1.ready; while :; do sleep 0.05; done`)
	id := c.Submit("--wrap", "trap : USR1; ln -s /bin/sh srun; ./srun listen srun & sh listen other & while :; do wait; done")
	c.AwaitFile("srun.ready")
	c.AwaitFile("other.ready")
	c.Run("scancel", "--full", "--signal=USR1", fmt.Sprint(id))
	c.AwaitFile("other.got")
	c.Run("scancel", "--full", "--signal=WINCH", fmt.Sprint(id))
	if got := c.AwaitFile("srun.got"); got != "WINCH" {
		t.Errorf("srun got %q", got)
	}
}

func TestEveryNodeOfAPreemptedJobGetsItsSignalAndItsGraceTime(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 2, CPUs: 1, Config: `
partitions:
  - {name: low, default: true, preempt: cancel, grace_time: 1h}
  - {name: high, tier: 2}
`})
	c.WriteFile("task", `#!/bin/sh
trap '`+harness.Gate("$SLURMD_NODENAME")+`; echo $SLURMD_NODENAME >> order; exit 0' USR1
echo ready > $SLURMD_NODENAME.ready
while :; do sleep 0.05; done
`)
	victim := c.Submit("-N2", "--signal=USR1", "--wrap", "srun ./task")
	c.AwaitFile("node1.ready")
	c.AwaitFile("node2.ready")
	urgent := c.Submit("-p", "high", "-w", "node2", "--wrap", "echo urgent >> order")
	c.AwaitGate("node1")
	c.AwaitGate("node2")
	c.Open("node1")
	c.AwaitFile("order")
	c.Open("node2")
	c.AwaitState(urgent, "COMPLETED")
	c.AwaitState(victim, "PREEMPTED")
	if order := c.ReadFile("order"); order != "node1\nnode2\nurgent" {
		t.Errorf("the order was %q", order)
	}
}

// screen is all that a terminal has shown.
type screen struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *screen) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func TestAnInteractiveShellOutlivesTheLeaderAndTheAgents(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: 3})
	srun := c.Command("srun", "--pty", "bash", "--norc")
	terminal, err := pty.StartWithSize(srun, &pty.Winsize{Rows: 24, Cols: 80})
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	var shown screen
	go func() { _, _ = io.Copy(&shown, terminal) }()
	defer func() { t.Logf("the terminal showed:\n%s", &shown) }()
	// What is typed is echoed, so each command prints something that it does not itself contain.
	enter := func(keys, want string) {
		t.Helper()
		fmt.Fprint(terminal, keys)
		harness.Await(t, want+" on the terminal", func() bool { return strings.Contains(shown.String(), want) })
	}

	enter("kept=7; stty size\r", "24 80")
	c.Dev("kill", "leader")
	enter("echo leader-$((kept * 6))\r", "leader-42")
	for _, agent := range []string{"node1", "login"} {
		c.Dev("kill", agent)
		fmt.Fprintf(terminal, "echo %s-$((kept * 7))\r", agent)
		c.Dev("start", agent)
		enter("", agent+"-49")
	}
	if err := pty.Setsize(terminal, &pty.Winsize{Rows: 50, Cols: 132}); err != nil {
		t.Fatal(err)
	}
	enter(`until [ "$(stty size)" != "24 80" ]; do sleep 0.05; done; stty size`+"\r", "50 132")
	enter("sh -c 'echo sleep-$0; exec sleep 600' $kept\r", "sleep-7")
	enter("\x03", "^C")
	fmt.Fprint(terminal, "srun echo inner-$kept; exit 5\r")
	enter("", "inner-7")
	harness.Await(t, "srun to exit", func() bool { return !harness.Running(fmt.Sprint(srun.Process.Pid)) })
	if err := srun.Wait(); fmt.Sprint(err) != "exit status 5" || strings.Count(shown.String(), "node1-49") != 1 {
		t.Errorf("srun ended with %v", err)
	}
}

// kernelCount returns a figure from a process's file in /proc, such as VmHWM from status.
func kernelCount(t *testing.T, pid, file, name string) int {
	t.Helper()
	text, _ := os.ReadFile("/proc/" + pid + "/" + file)
	match := regexp.MustCompile(name + `:\s+(\d+)`).FindSubmatch(text)
	if match == nil {
		t.Fatalf("process %s has no %s", pid, name)
	}
	n, _ := strconv.Atoi(string(match[1]))
	return n
}

func TestAGigabytePassesIntactToASlowReader(t *testing.T) {
	t.Parallel()
	const (
		size      = 1 << 30
		block     = 1<<20 + 1 // so that a piece that is lost or repeated shifts all that follows
		allowance = 64 << 20
	)
	c := harness.Start(t, harness.Options{})
	pattern := make([]byte, block)
	_, _ = rand.NewChaCha8([32]byte{}).Read(pattern)
	c.WriteFile("pattern", string(pattern))
	srun := c.Command("srun", "sh", "-c", fmt.Sprint("echo $$ > writer; exec cat", strings.Repeat(" pattern", size/block+1)))
	stdout, err := srun.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	begin(t, srun)
	writer, out := c.AwaitFile("writer"), bufio.NewReader(stdout)

	got := make([]byte, block)
	for i := range size/block + 1 {
		if i == 100 {
			// Nothing is read for as long as a restart takes, and the stream breaks with data on its way.
			c.Dev("kill", "node1")
			c.Dev("start", "node1")
		}
		if i%100 == 0 && i < size/block-allowance/block {
			ahead, peak := kernelCount(t, writer, "io", "wchar")-i*block, kernelCount(t, fmt.Sprint(srun.Process.Pid), "status", "VmHWM")<<10
			if ahead > allowance || peak > allowance && !harness.Race() {
				t.Fatalf("after %d MiB the task is %d MiB ahead, and srun has held %d MiB", i, ahead>>20, peak>>20)
			}
		}
		if _, err := io.ReadFull(out, got); err != nil || !bytes.Equal(got, pattern) {
			t.Fatalf("block %d is damaged: %v", i, err)
		}
	}
	if rest, _ := io.ReadAll(out); len(rest) > 0 || srun.Wait() != nil {
		t.Errorf("srun printed %d bytes more, and ended with %v", len(rest), srun.ProcessState)
	}
}

func TestInputReachesEveryNodeIntact(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 2})
	input := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(input)
	srun := c.Command("srun", "-N2", "sha256sum")
	srun.Stdin = bytes.NewReader(input)
	if got, want := harness.Execute(t, srun).Succeeded(t), fmt.Sprintf("%x  -\n%[1]x  -", sha256.Sum256(input)); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestADaemonisedChildDiesWithItsJob(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	c.Submit("--wait", "--wrap", "(setsid sh -c 'echo $$ > child; exec sleep 600' < /dev/null > /dev/null 2>&1 &); until [ -s child ]; do sleep 0.05; done")
	if child := c.ReadFile("child"); harness.Running(child) {
		t.Errorf("process %s outlived its job", child)
	}
}
