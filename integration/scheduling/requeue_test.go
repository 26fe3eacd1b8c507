package scheduling

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

// noteRun is a line of shell that adds the script's restart count and node to the file "runs".
const noteRun = `echo "${SLURM_RESTART_COUNT:-0} $SLURMD_NODENAME" >> runs`

// awaitRun waits for the nth line of "runs", and returns its node.
func awaitRun(t *testing.T, c *harness.Cluster, n int) string {
	t.Helper()
	var words []string
	harness.Await(t, fmt.Sprint("run ", n), func() bool {
		words = strings.Fields(c.ReadFile("runs"))
		return len(words) >= 2*n
	})
	if len(words) != 2*n || words[2*n-2] != fmt.Sprint(n-1) {
		t.Fatalf("at run %d, the runs are %q", n, words)
	}
	return words[2*n-1]
}

// After Slurm ticket 11498.
func TestPreemptionsAreFreeAndTheThirdNodeFailureHolds(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{
		Controllers: 3, Nodes: 3, CPUs: 1,
		Env: []string{"QUORATE_SNAPSHOT_ENTRIES=8", "QUORATE_SNAPSHOT_INTERVAL=100ms", "QUORATE_TRAILING_ENTRIES=4"},
		Config: `
requeue: {node_failure: 2, preemption: unlimited}
partitions:
  - {name: low, default: true, preempt: requeue}
  - {name: high, tier: 2}
`,
	})
	id := c.Submit("--wrap", noteRun+"; exec sleep 600")
	for run := 1; run <= 10; run++ {
		c.Run("sbatch", "--wait", "-p", "high", "-w", awaitRun(t, c, run), "--wrap", "true")
	}
	powerCycle := func(run int) string {
		node := awaitRun(t, c, run)
		c.Dev("crash", node)
		c.Dev("start", node)
		return node
	}
	powerCycle(11)
	powerCycle(12)
	awaitRun(t, c, 13)
	expectCounters := func(when, want string) {
		t.Helper()
		if got := harness.RequeueCounts(c.Job(id)); got != want {
			t.Fatalf("%s, the counters are %q, not %q", when, got, want)
		}
	}
	expectCounters("at first", "node_failure=2 preemption=10")

	c.Dev("start", c.Dev("kill", "leader"))
	expectCounters("under a new leader", "node_failure=2 preemption=10")

	c.AwaitControllers()
	applied := c.Status().Controllers[0].AppliedIndex
	harness.Await(t, "snapshots that hold the counters", func() bool {
		c.Run("sbatch", "--hold", "--wrap", "true")
		for _, controller := range c.Status().Controllers {
			if controller.SnapshotIndex < applied {
				return false
			}
		}
		return true
	})
	for _, verb := range []string{"kill", "start"} {
		for _, name := range harness.ThreeControllers {
			c.Dev(verb, name)
		}
	}
	c.AwaitControllers()
	expectCounters("after a restore", "node_failure=2 preemption=10")

	last := powerCycle(13)
	harness.Await(t, "the hold", func() bool { return c.Job(id).Reason == rpc.JobReason_JOB_REASON_JOB_HOLD_MAX_REQUEUE })
	expectCounters("at the end", "node_failure=3 preemption=10")
	harness.ExpectText(t, c.Run("squeue", "-h", "-j", fmt.Sprint(id), "-o", "%T %r"), "PENDING JobHoldMaxRequeue")
	harness.ExpectText(t, c.Job(id).ReasonDetail, "node_failure happened 3 times, on node", "is 2")
	harness.ExpectText(t, c.Run("quorate", "why", fmt.Sprint(id)), "node_failure", "preemption", last)

	c.Run("scontrol", "release", fmt.Sprint(id))
	awaitRun(t, c, 14)
	expectCounters("once released", "")
}

func TestExitCodesRequeueUpToTheJobsOwnLimit(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Config: "requeue: {exit_codes: [75]}"})
	id := c.Submit("--max-requeue=exit_code:2", "-o", "out", "--wrap", `echo "try ${SLURM_RESTART_COUNT:-0}"; exit 75`)
	harness.Await(t, "the hold", func() bool { return c.Job(id).Reason == rpc.JobReason_JOB_REASON_JOB_HOLD_MAX_REQUEUE })
	if diff := cmp.Diff("try 0\ntry 1\ntry 2", c.ReadFile("out")); diff != "" {
		t.Error(diff)
	}
	c.AwaitOneRun(c.Submit("--wrap", "exit 74"), "FAILED")
	c.Try("sbatch", "--max-requeue=node_falure:1", "--wrap", "true").Refused(t, "node_failure", "launch_failure")
}

// The case comes from report 754 in the tracker of ROCm/spur: the leader dies just after a launch, and the first attempt's end is reported late.
func TestALateReportOfAnEarlierAttemptIsIgnored(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: 3, Nodes: 2, CPUs: 1})
	id := c.Submit("--wrap", noteRun+`; if [ -z "$SLURM_RESTART_COUNT" ]; then `+harness.Gate("first")+"; exit 3; fi; "+harness.Gate("second"))
	node, pid := awaitRun(t, c, 1), c.AwaitGate("first")
	c.Dev("start", c.Dev("kill", "leader"))

	// The first attempt ends with its result on the node's disk and no agent to report it.
	c.Dev("kill", node)
	c.Open("first")
	harness.Await(t, "the first attempt to exit", func() bool { return !harness.Running(pid) })
	harness.Await(t, "the node to be missed", func() bool { return !c.Node(node).Responding })
	c.Run("scontrol", "update", "NodeName="+node, "State=DOWN", "PoweredOff=yes", "Reason=test")
	awaitRun(t, c, 2)

	c.Dev("start", node)
	c.Run("scontrol", "update", "NodeName="+node, "State=RESUME")
	c.Run("sbatch", "--wait", "-w", node, "--wrap", "true")
	if job := c.Job(id); job.State != rpc.JobState_JOB_STATE_RUNNING || harness.RequeueCounts(job) != "node_failure=1" {
		t.Fatalf("after the node's return, the job is %v", job)
	}
	c.Open("second")
	c.AwaitState(id, "COMPLETED")
	awaitRun(t, c, 2)
}

// The case comes from reports 1050 and 19564 in Nomad's tracker.
func TestOnlyUnfinishedTasksOfALostNodeRunAgain(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 2, CPUs: 4, Config: "node_timeout: 3s"})
	// Tasks up to 20 finish at once. Of the rest, eight are running when node1 is lost.
	id := c.Submit("-a", "1-50", "-o", "/dev/null", "--wrap",
		`echo "$SLURMD_NODENAME" >> task.$SLURM_ARRAY_TASK_ID; [ $SLURM_ARRAY_TASK_ID -le 20 ] || { `+harness.Gate("tasks")+`; }`)
	for task := 21; task <= 28; task++ {
		c.AwaitFile(fmt.Sprint("task.", task))
	}
	harness.Await(t, "node1's witness", func() bool { return len(c.Node("node1").Witnesses) == 1 })
	c.Dev("crash", "node1")
	c.Run("scontrol", "update", "NodeName=node2", "State=DRAIN", "Reason=test")
	harness.Await(t, "node1 to be given up", func() bool { return c.Node("node1").Down != nil })
	c.Run("scontrol", "update", "NodeName=node2", "State=RESUME")
	c.Open("tasks")

	if outcome, err := c.Client.Wait(t.Context(), id); err != nil || outcome.State != rpc.JobState_JOB_STATE_COMPLETED {
		t.Fatalf("the array ended as %v, %v", outcome, err)
	}
	again := 0
	for task := 1; task <= 50; task++ {
		runs := strings.Fields(c.ReadFile(fmt.Sprint("task.", task)))
		want := 1
		if task > 20 && runs[0] == "node1" {
			want, again = 2, again+1
		}
		if len(runs) != want {
			t.Errorf("task %d ran on %v", task, runs)
		}
	}
	if again != 4 {
		t.Errorf("%d tasks ran again, not the 4 that node1 held", again)
	}
}

func TestAnOperatorsDownRequeuesOnceTheJobIsDead(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 2, CPUs: 2, Config: "kill_wait: 1s"})
	// The lock proves that the first copy, which ignores SIGTERM, is gone when the second starts.
	id := c.Submit("--wrap", `trap '' TERM; exec 9> lock; flock -n 9 || echo overlap > overlap; `+noteRun+"; exec sleep 600")
	node := awaitRun(t, c, 1)
	pinned := c.Submit("--no-requeue", "-w", node, "--wrap", harness.Gate("pinned"))
	c.AwaitGate("pinned")
	c.Run("scontrol", "update", "NodeName="+node, "State=DOWN", "Reason=test")

	if awaitRun(t, c, 2) == node || c.ReadFile("overlap") != "" {
		t.Errorf("the second copy ran on the same node, or beside the first: %v", c.Job(id))
	}
	c.AwaitOneRun(pinned, "NODE_FAIL")
}

func TestAPreemptedJobGetsItsSignalAndItsGraceTime(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{CPUs: 1, Config: `
partitions:
  - {name: low, default: true, preempt: requeue, grace_time: 1h}
  - {name: high, tier: 2}
`})
	victim := c.Submit("--signal=B:USR1", "--wrap",
		`trap '`+harness.Gate("checkpoint")+`; echo saved >> order; exit 0' USR1; `+noteRun+`; [ -n "$SLURM_RESTART_COUNT" ] || { sleep 600 & wait; }`)
	awaitRun(t, c, 1)
	c.Submit("--time=1", "--wrap", "echo bystander >> order")
	urgent := c.Submit("-p", "high", "--wrap", "echo urgent >> order")
	c.AwaitGate("checkpoint")
	if reason := c.Job(urgent).Reason; reason != rpc.JobReason_JOB_REASON_PREEMPTING {
		t.Errorf("the urgent job waits for %s", reason.Name())
	}
	c.Open("checkpoint")
	if job := c.AwaitState(victim, "COMPLETED"); harness.RequeueCounts(job) != "preemption=1" {
		t.Errorf("the victim is %v", job)
	}
	if order := c.ReadFile("order"); !strings.HasPrefix(order, "saved\nurgent") {
		t.Errorf("the order was %q", order)
	}
}
