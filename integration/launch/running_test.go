package launch

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc/peer"
)

// The commands that talk to a running job's nodes share one cluster.
func TestTalkingToRunningJobs(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 2, CPUs: 4})
	t.Run("files", func(t *testing.T) { testFiles(t, c) })
	t.Run("attaching", func(t *testing.T) { testAttaching(t, c) })
	t.Run("a slow attacher", func(t *testing.T) { testSlowAttacher(t, c) })
	t.Run("a terminal", func(t *testing.T) { testAttachedTerminal(t, c) })
	t.Run("scontrol", func(t *testing.T) { testScontrolOnNodes(t, c) })
	t.Run("displays", func(t *testing.T) { testDisplays(t, c) })
	t.Run("a shrunk job", func(t *testing.T) { testShrunkJob(t, c) })
}

// shellCase is a line for the shell, a pattern for all of its output, some of its errors, and its exit status.
type shellCase struct {
	line, stdout, stderr string
	code                 int
}

// expectShell runs each case, with $JOB standing for a job's id.
func expectShell(t *testing.T, c *harness.Cluster, job string, cases ...shellCase) {
	t.Helper()
	fill := strings.NewReplacer("$JOB", job).Replace
	for _, test := range cases {
		got := c.Shell(fill(test.line))
		matches := regexp.MustCompile("^" + fill(test.stdout) + "$").MatchString(got.Stdout)
		if !matches || !strings.Contains(got.Stderr, fill(test.stderr)) || got.Code != test.code {
			t.Errorf("%s\ngot %+v", test.line, got)
		}
	}
}

// allocate returns the id of a job without a script, which lasts as long as the test.
func allocate(t *testing.T, c *harness.Cluster, options ...string) string {
	t.Helper()
	granted := c.Try("salloc", append(options, "--no-shell")...).Stderr
	id := regexp.MustCompile(`Granted job allocation (\d+)`).FindStringSubmatch(granted)
	if id == nil {
		t.Fatal(granted)
	}
	t.Cleanup(func() { c.Try("scancel", id[1]) })
	return id[1]
}

func testFiles(t *testing.T, c *harness.Cluster) {
	noise := make([]byte, 100_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // It never fails.
	c.WriteFile("source", string(noise)+strings.Repeat("text\n", 100_000))
	// This ldd says that the program needs a library of the test's, and one that every node has.
	c.WriteFile("ldd", "#!/bin/sh\nprintf '\\tlinux-vdso.so.1 (0x1)\\n\\tlibmine.so => %s/source (0x2)\\n\\tlibc.so.6 => /lib/libc.so.6 (0x3)\\n\\tlibgone.so => not found\\n' \"$PWD\"\n")
	c.WriteFile("program", "#!/bin/sh\necho ${0##*/} ${LD_LIBRARY_PATH##*/} $1\n")
	expectShell(t, c, allocate(t, c, "-N2"), []shellCase{
		{line: "chmod 751 source ldd program; touch -d 2020-01-02 source; sbcast -j $JOB source a && cmp source a && stat -c %a a && test a -nt source", stdout: "751\n"},
		{line: "sbcast -j $JOB source a", stderr: "/a: File exists", code: int(syscall.EEXIST)},
		{line: "echo old > b; SLURM_JOB_ID=$JOB SBCAST_FORCE=1 sbcast -vpC -F4 -s1m source b && cmp source b && date -r b +%F", stdout: "2020-01-02\n", stderr: "600000 bytes, to node[1-2]"},
		{line: ": > empty; sbcast -j $JOB -vw node2 empty c && wc -c < c", stdout: "0\n", stderr: "to node2\n"},
		{line: "mkfifo fifo; sbcast -fj $JOB source fifo; test -p fifo", stderr: "fifo: Operation not supported"},
		{line: "sbcast -j $JOB source missing/d", stderr: "missing/d: No such file or directory", code: int(syscall.ENOENT)},
		{line: "sbcast -j $JOB source missing/", stderr: "DEST must name a file", code: 1},
		{line: "sbcast -j $JOB . d", stderr: ". is not a regular file", code: 255},
		{line: "sbcast -j $JOB -w node3 source d", stderr: "--nodelist has node3, but job $JOB runs on node[1-2]", code: 255},
		{line: "sbcast -j $JOB.0 source d", stderr: "Slurm job $JOB.0 lookup error: Invalid job id specified", code: 255},
		{line: "sbcast source d", stderr: "give --jobid", code: 1},
		{line: "PATH=$PWD:$PATH sbcast -j $JOB --send-libs program d && ls d_libs", stdout: "source\n", stderr: "needs libgone.so"},
		{line: "PATH=$PWD:$PATH sbcast -j $JOB --send-libs --exclude=/lib,$PWD program e && test ! -e e_libs"},
		// None of that has taken a step's number.
		{line: "srun --jobid $JOB -N2 --bcast program x | sort", stdout: "slurm_bcast_$JOB.0_node1 x\nslurm_bcast_$JOB.0_node2 x\n"},
		{line: "PATH=$PWD:$PATH LD_LIBRARY_PATH= srun --jobid $JOB -N1 --bcast=a --compress --send-libs ./program && cmp source a_libs/source", stdout: "a a_libs\n"},
		// A directory that has not been sent may be another user's.
		{line: "PATH=$PWD:$PATH LD_LIBRARY_PATH=/inherited srun --jobid $JOB -N1 --bcast=f --send-libs --bcast-exclude=/lib,$PWD ./program", stdout: "f inherited\n"},
		{line: "srun --jobid $JOB --bcast=missing/ true", stderr: "cannot write", code: 1},
		{line: "srun --bcast nosuch", stderr: "Can not execute nosuch", code: 1},
		{line: "ls -A | grep -c sbcast-", stdout: "0\n", code: 1},
	}...)
}

// background starts a command whose input and output the test has.
func background(t *testing.T, c *harness.Cluster, program string, args ...string) (io.WriteCloser, *bufio.Reader, *os.Process, func() int) {
	t.Helper()
	cmd := c.Command(program, args...)
	input, _ := cmd.StdinPipe() // These fail only if the command has been started.
	output, _ := cmd.StdoutPipe()
	cmd.Stderr = cmd.Stdout
	begin(t, cmd)
	return input, bufio.NewReader(output), cmd.Process, func() int {
		_ = cmd.Wait() // The status says how it went.
		return cmd.ProcessState.ExitCode()
	}
}

// expectLines reads as many lines as are wanted, which may come in any order.
func expectLines(t *testing.T, from *bufio.Reader, want ...string) {
	t.Helper()
	var got string
	for range want {
		line, _ := from.ReadString('\n') // What is missing shows below.
		got += line
	}
	if sortedLines(got) != sortedLines(strings.Join(want, "\n")+"\n") {
		t.Fatalf("got %q, and not %q", got, want)
	}
}

func testAttaching(t *testing.T, c *harness.Cluster) {
	job := allocate(t, c, "-N2")
	_, own, _, srunStatus := background(t, c, "srun", "--jobid", job, "-N2", "sh", "-c",
		`echo early $SLURM_PROCID; read line; echo got $line; read line; exit $((SLURM_PROCID + 2))`)
	expectLines(t, own, "early 0", "early 1")
	expectShell(t, c, job, []shellCase{
		{line: "sattach --layout $JOB.0", stdout: `Job step layout:\n\t2 tasks, 2 nodes \(node\[1-2\]\)\n\n\tNode 0 \(node1\), 1 task\(s\): 0 \n\tNode 1 \(node2\), 1 task\(s\): 1 \n`},
		{line: "sattach $JOB.1", stderr: "Could not get job step info: Invalid job id specified", code: 1},
		{line: "SLURM_EXIT_ERROR=9 sattach $JOB", stderr: "name one step", code: 9},
		{line: "sattach --input-filter 2 $JOB.0", stderr: "names task 2, but the step has 2", code: 1},
		{line: "sattach --pty --error-filter 0 $JOB.0", stderr: "cannot go with a filter", code: 1},
	}...)

	// Neither the end of its input nor its death disturbs the step.
	input, filtered, vanishing, _ := background(t, c, "sattach", "--input-filter=1", "--output-filter=1", job+".0")
	fmt.Fprintln(input, "one")
	_ = input.Close() // Any failure shows below.
	expectLines(t, filtered, "early 1", "got one")
	if err := vanishing.Kill(); err != nil {
		t.Fatal(err)
	}

	input, all, _, status := background(t, c, "sattach", "-l", job+".0")
	expectLines(t, all, "0: early 0", "1: early 1", "1: got one")
	fmt.Fprint(input, "two\nthree\n")
	expectLines(t, all, "0: got two", "sattach: error: task 0 exited with exit code 2", "sattach: error: task 1 exited with exit code 3")
	// srun's report of one task's exit may come before the other's output.
	if rest, _ := io.ReadAll(own); !strings.Contains(string(rest), "got one\n") || !strings.Contains(string(rest), "got two\n") {
		t.Errorf("srun has printed %q", rest)
	}
	if attached, started := status(), srunStatus(); attached != 3 || started != 3 {
		t.Errorf("sattach has exited with %d, and srun with %d", attached, started)
	}
}

func testSlowAttacher(t *testing.T, c *harness.Cluster) {
	job := allocate(t, c)
	_, _, _, srunStatus := background(t, c, "srun", "--jobid", job, "-o", "flood", "sh", "-c", "echo ready; read line; head -c 12000000 /dev/zero; echo; echo last")
	c.AwaitFile("flood")
	input, output, _, status := background(t, c, "sattach", job+".0")
	expectLines(t, output, "ready")
	fmt.Fprintln(input)
	if code := srunStatus(); code != 0 || len(c.ReadFile("flood")) != 12000011 {
		t.Errorf("srun has exited with %d, and written %d bytes", code, len(c.ReadFile("flood")))
	}
	rest, _ := io.ReadAll(output) // What is missing shows below.
	text := strings.ReplaceAll(string(rest), "\x00", "")
	if code := status(); code != 0 || !strings.Contains(text, "bytes from node") || !strings.HasSuffix(text, "\nlast\n") {
		t.Errorf("sattach has exited with %d after %q", code, text)
	}
}

func testAttachedTerminal(t *testing.T, c *harness.Cluster) {
	job := allocate(t, c)
	inTerminal := func(program string, args ...string) (*os.File, *bufio.Reader) {
		cmd := c.Command(program, args...)
		terminal, err := pty.Start(cmd)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _, _, _ = cmd.Process.Kill(), cmd.Wait(), terminal.Close() })
		return terminal, bufio.NewReader(terminal)
	}
	_, own := inTerminal("srun", "--jobid", job, "--pty", "sh", "-c", "stty -echo; trap 'echo interrupted' INT; echo ready; read line")
	expectLines(t, own, "ready\r")
	keys, attached := inTerminal("sattach", "--pty", job+".0")
	expectLines(t, attached, "ready\r")
	fmt.Fprint(keys, "\x03")
	expectLines(t, attached, "interrupted\r")
}

func testScontrolOnNodes(t *testing.T, c *harness.Cluster) {
	harness.Await(t, "the end of every job", func() bool { return c.Run("squeue", "--noheader") == "" })
	id := c.Submit("-N2", "-t10", "-o", "told", "--wrap", "srun -t5 sh -c 'sleep 600 & echo $$ $! > pids$SLURM_PROCID; wait'")
	job, task := fmt.Sprint(id), strings.Fields(c.AwaitFile("pids1"))
	c.AwaitFile("pids0")
	awaitLimit := func(want string) {
		t.Helper()
		harness.Await(t, "a limit of "+want, func() bool {
			return strings.Contains(c.Try("scontrol", "show", "step", job+".0").Stdout, "TimeLimit="+want+"\n")
		})
	}
	awaitLimit("00:05:00")
	onNode2 := "QUORATE_SOCKET=" + c.Socket("node2") + " scontrol "
	expectShell(t, c, job, []shellCase{
		{line: onNode2 + "listpids", stdout: fmt.Sprintf("PID +JOBID +STEPID +LOCALID GLOBALID\n%s +$JOB +0 +0 +1 +\n%s +$JOB +0 +- +- +\n", task[0], task[1])},
		{line: "scontrol listpids $JOB.batch node1 | grep -c 'batch  *0  *0'", stdout: "1\n"},
		{line: "scontrol listpids $JOB.1 node1", stdout: "PID.*\n", stderr: "StepId=$JOB.1 does not exist on node node1.", code: 1},
		{line: "scontrol liststeps node1", stdout: "JOBID +STEPID\n$JOB +batch *\n$JOB +0 *\n"},
		{line: onNode2 + "listjobs", stdout: "JOBID\n$JOB *\n"},
		{line: "SLURMD_NODENAME=node2 scontrol listjobs", stdout: "JOBID\n$JOB *\n"}, // as through a controller's socket
		{line: "scontrol listjobs", stderr: "this host is not a compute node", code: 1},
		{line: onNode2 + "pidinfo " + task[1], stdout: `Slurm JobId=$JOB ends at \w+ \w+ \d+ [\d:]+ \d+\nJob remaining time is [1-6]\d\d seconds\n`},
		{line: "sstat -inP -j $JOB", stdout: fmt.Sprintf(`$JOB.0\|node1\|\d+,\d+\n$JOB.0\|node2\|%s,%s\n`, task[0], task[1])},
		{line: onNode2 + "pidinfo 1", stderr: "Failed to locate job for requested pid", code: 1},

		{line: `scontrol notify $JOB disk "$(printf 'is\033[2J\nfull')" && cat told`, stdout: `quorate-node1: error: disk is\?\[2J\?full\n`},
		{line: "scontrol notify $JOB " + strings.Repeat("x", 1001), stderr: "from 1 to 1000 bytes", code: 1},
		{line: "mv told aside; scontrol notify $JOB x; echo $?; mv aside told", stdout: "1\n", stderr: "cannot write to the error file of job $JOB"},
		{line: "scontrol notify 9999 x", stderr: "job notify failure: Invalid job id specified", code: 1},
		{line: `salloc sh -c 'scontrol notify $SLURM_JOB_ID hello; until grep -q hello said; do sleep 0.05; done' 2> said; grep hello said`, stdout: "salloc: hello\n"},
		{line: `srun sh -c 'scontrol notify $SLURM_JOB_ID again; until grep -q again said; do sleep 0.05; done' 2> said; grep again said`, stdout: "srun: again\n"},

		{line: "scontrol update StepId=$JOB.0 TimeLimit=-5", stderr: "would have no time left", code: 1},
		{line: "scontrol update StepId=$JOB.1 TimeLimit=5", stderr: "Invalid job id specified", code: 1},
		{line: "scontrol update StepId=$JOB.0 TimeLimit=+1:10"},
	}...)
	awaitLimit("00:07:00")
	expectShell(t, c, job, []shellCase{
		{line: "squeue -hs -j $JOB -o '%i %l'", stdout: "$JOB.0 7:00\n$JOB.batch UNLIMITED\n"},
		{line: "sacct -nP -j $JOB -o Timelimit,TimelimitRaw", stdout: `00:10:00\|10\n\|\n00:07:00\|7\n`},
		{line: "scontrol update StepId=$JOB TimeLimit=UNLIMITED"},
		{line: "scontrol update StepId=$JOB TimeLimit+=1", stderr: "has no time limit", code: 1},
	}...)
	awaitLimit("UNLIMITED")

	// Commands round a limit up to a minute, so the test calls the node itself.
	limitStep(t, c, id, "node2")
	harness.Await(t, "the end of the step on node2", func() bool { return !harness.Running(task[0]) })
	limitStep(t, c, id, "node1")
	c.AwaitState(id, "FAILED")
	harness.ExpectText(t, c.ReadFile("told"), "DUE TO TIME LIMIT")
	harness.Await(t, "an empty list", func() bool { return c.Shell(onNode2+"listjobs").Code == 1 })
}

func testShrunkJob(t *testing.T, c *harness.Cluster) {
	job := allocate(t, c, "-N2")
	_, own, _, _ := background(t, c, "srun", "--jobid", job, "-N2", "sh", "-c", "echo ready; read line")
	expectLines(t, own, "ready", "ready")
	c.Run("scontrol", "update", "JobId="+job, "NumNodes=1")
	harness.Await(t, "a layout of one node", func() bool { return strings.Contains(c.Run("sattach", "--layout", job+".0"), " 1 nodes") })
	expectShell(t, c, job, []shellCase{
		{line: "echo text > small; sbcast -vj $JOB small shrunk", stderr: "5 bytes, to node1\n"},
		{line: "scontrol update StepId=$JOB.0 TimeLimit=5"},
	}...)
}

func limitStep(t *testing.T, c *harness.Cluster, job uint64, node string) {
	t.Helper()
	ctx := peer.ToNode(t.Context(), peer.Node{Name: node, Address: c.Node(node).GetAgent().GetAddress()}, job)
	request := &peer.LimitStepRequest{Step: new(uint32), TimeLimit: durationpb.New(time.Millisecond), Enforce: true}
	if _, err := peer.NewStepServiceClient(c.Client.Connection()).LimitStep(ctx, request); err != nil {
		t.Fatal(err)
	}
}
