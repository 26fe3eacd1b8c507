package leases

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/quorate/quorate/agent"
	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

// leasedCluster returns four nodes of one CPU, each with the other three as its witnesses.
func leasedCluster(t *testing.T, controllers int, nodeTimeout string) *harness.Cluster {
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: controllers, Nodes: 4, CPUs: 1, Config: "node_timeout: " + nodeTimeout})
	for node := 1; node <= 4; node++ {
		name := fmt.Sprintf("node%d", node)
		harness.Await(t, name+" has its witnesses", func() bool { return len(c.Node(name).GetWitnesses()) == 3 })
	}
	return c
}

// lockedJob is a job whose every process, a daemon among them, holds a lock. Each run notes in
// NAME.runs whether it got that lock, and then stands at the gate NAME.
type lockedJob struct {
	*harness.Cluster
	t          *testing.T
	id         uint64
	name, node string
}

func startLockedJob(t *testing.T, c *harness.Cluster, name string, options ...string) lockedJob {
	script := fmt.Sprintf(`exec 9>>%[1]s.lock
if flock -n 9; then run=alone; else run=OVERLAP; fi
(setsid sleep 600 &)
echo "$run:${SLURM_RESTART_COUNT:-0}" >>%[1]s.runs
`, name) + harness.Gate(name)
	j := lockedJob{Cluster: c, t: t, name: name, id: c.Submit(append(options, "--wrap", script)...)}
	c.AwaitGate(name)
	j.node = c.AwaitState(j.id, "RUNNING").GetNodes()
	return j
}

func (j lockedJob) runs() []string { return strings.Fields(j.ReadFile(j.name + ".runs")) }

func (j lockedJob) awaitSecondRun() {
	j.t.Helper()
	harness.Await(j.t, j.name+" runs again", func() bool { return len(j.runs()) > 1 })
}

// finish lets the job end, and checks that it ran this many times, each time alone.
func (j lockedJob) finish(times int) {
	j.t.Helper()
	j.Open(j.name)
	attempts := j.AwaitState(j.id, "COMPLETED").GetAttempts()
	want := strings.Join([]string{"alone:0", "alone:1"}[:times], " ")
	if got := strings.Join(j.runs(), " "); got != want || len(attempts) != times {
		j.t.Fatalf("%s ran as %q, want %q; its attempts: %v", j.name, got, want, attempts)
	}
	if times > 1 && attempts[0].GetCause() != rpc.RequeueCause_REQUEUE_CAUSE_NODE_FAILURE {
		j.t.Errorf("the first attempt of %s is not put down to its node: %v", j.name, attempts[0])
	}
}

func awaitInService(t *testing.T, c *harness.Cluster, name string) {
	t.Helper()
	harness.Await(t, name+" is in service", func() bool {
		node := c.Node(name)
		return node.GetResponding() && node.GetDown() == nil
	})
	c.Run("sbatch", "--wait", "-w", name, "--wrap", "true")
}

// The case comes from report 624 in the tracker of ROCm/spur.
func TestControllerOutageOfTenLeasesDisturbsNoJob(t *testing.T) {
	c := leasedCluster(t, 3, "3s")
	var jobs []lockedJob
	for _, name := range []string{"a", "b", "c"} {
		jobs = append(jobs, startLockedJob(t, c, name))
	}
	clock := c.Submit("--wrap", harness.Gate("clock")+"\nsleep 30; echo over >outage; exit 7")
	c.AwaitGate("clock")
	controllers := []string{"ctl1", "ctl2", "ctl3"}
	for _, name := range controllers {
		c.Dev("kill", name)
	}
	c.Open("clock")
	c.Dev("kill", jobs[0].node)
	c.Dev("start", jobs[0].node)
	c.AwaitFile("outage")
	for _, name := range controllers {
		c.Dev("start", name)
	}
	c.AwaitLeader()
	if attempts := c.AwaitState(clock, "FAILED").GetAttempts(); len(attempts) != 1 || attempts[0].GetExitCode() != 7 {
		t.Errorf("the job that ended during the outage has the attempts %v", attempts)
	}
	// The new leader gets the time that it would need to give a node up.
	c.Run("sbatch", "--wait", "--wrap", "sleep 5")
	for _, j := range jobs {
		if down := c.Node(j.node).GetDown(); down != nil {
			t.Errorf("%s is down: %v", j.node, down)
		}
		j.finish(1)
	}
}

// When its node's daemon is killed for good, Slurm runs a job twice at once.
func TestJobIsDeadBeforeItsSecondCopyStarts(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{
		"the agent is killed":            0,
		"with its keeper":                syscall.SIGKILL,
		"and its keeper hangs meanwhile": syscall.SIGSTOP,
	} {
		t.Run(name, func(t *testing.T) {
			c := leasedCluster(t, 1, "3s")
			j := startLockedJob(t, c, "job")
			keepers, err := agent.KeeperPIDs(filepath.Join(c.Dir, j.node))
			if err != nil || len(keepers) != 1 {
				t.Fatalf("the keepers are %v: %v", keepers, err)
			}
			c.Dev("kill", j.node)
			if err := syscall.Kill(keepers[0], signal); err != nil {
				t.Fatal(err)
			}
			j.awaitSecondRun()
			if c.Node(j.node).GetDown() == nil {
				t.Errorf("%s is not down", j.node)
			}
			j.finish(2)
			c.Dev("start", j.node)
			awaitInService(t, c, j.node)
		})
	}
}

func TestNoLeaseKillsAJobThatCannotBeRequeued(t *testing.T) {
	c := leasedCluster(t, 1, "3s")
	j := startLockedJob(t, c, "job", "--no-requeue")
	script := c.AwaitGate("job")
	c.Dev("kill", j.node)
	c.AwaitState(j.id, "NODE_FAIL")
	if !harness.Running(script) {
		t.Error("the job was killed")
	}
	c.Dev("start", j.node)
	awaitInService(t, c, j.node)
	if harness.Running(script) || len(j.runs()) != 1 {
		t.Errorf("after its node's return, the job is alive: %v; its runs: %v", harness.Running(script), j.runs())
	}
}

// The case comes from report 12680 in Nomad's tracker. An agent that is stopped is as cut off as one without a network.
func TestCutOffNodeNeverMakesTwoLiveCopies(t *testing.T) {
	t.Run("healed before the timeout", func(t *testing.T) {
		c := leasedCluster(t, 1, "5m")
		j := startLockedJob(t, c, "job")
		c.Dev("kill", j.node, "--signal", "STOP")
		harness.Await(t, j.node+" is not responding", func() bool { return !c.Node(j.node).GetResponding() })
		c.Dev("kill", j.node, "--signal", "CONT")
		j.finish(1)
		awaitInService(t, c, j.node)
	})
	t.Run("healed after it", func(t *testing.T) {
		c := leasedCluster(t, 1, "3s")
		j := startLockedJob(t, c, "job")
		c.Dev("kill", j.node, "--signal", "STOP")
		j.awaitSecondRun()
		c.Dev("kill", j.node, "--signal", "CONT")
		awaitInService(t, c, j.node)
		j.finish(2)
	})
}

func TestNothingIsRequeuedWhenMostNodesVanish(t *testing.T) {
	c := leasedCluster(t, 1, "3s")
	jobs := []lockedJob{startLockedJob(t, c, "a"), startLockedJob(t, c, "b"), startLockedJob(t, c, "c")}
	silence(c, jobs[0].node, jobs[1].node, jobs[2].node)
	c.Run("sbatch", "--wait", "--wrap", "sleep 9")
	for _, j := range jobs {
		if job := c.Job(j.id); job.GetState() != rpc.JobState_JOB_STATE_RUNNING || len(job.GetAttempts()) != 1 {
			t.Fatalf("after three leases, %s is %v", j.name, job)
		}
	}

	off := jobs[0]
	for _, said := range []string{c.Run("quorate", "why", fmt.Sprint(off.id)), c.Run("quorate", "why", "--node", off.node)} {
		harness.ExpectText(t, said, "witnesses do not answer", "scontrol update NodeName="+off.node+" State=DOWN PoweredOff=yes")
	}
	c.Run("scontrol", "update", "NodeName="+off.node, "State=DOWN", "Reason=unplugged", "PoweredOff=yes")
	off.awaitSecondRun()
	off.finish(2)
	for _, j := range jobs[1:] {
		c.Dev("start", j.node)
		j.awaitSecondRun()
		j.finish(2)
	}
}
