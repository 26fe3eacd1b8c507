package leases

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

func cutPower(c *harness.Cluster, node string) {
	c.Dev("crash", node)
	c.Run("scontrol", "update", "NodeName="+node, "State=DOWN", "PoweredOff=yes", "Reason=power")
}

func sortedLines(text string) string {
	return strings.Join(slices.Sorted(strings.SplitSeq(text, "\n")), " ")
}

func TestAJobWithNoKillGoesOnWithoutALostNode(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 3, CPUs: 2})
	c.WriteFile("task", "#!/bin/sh\n"+harness.Gate("$1.$SLURMD_NODENAME")+"\necho $SLURMD_NODENAME >>$1.done")
	id := c.Submit("-N3", "-n6", "--no-kill", "-o", "out", "--wrap", `
(srun -n3 --exact ./task plain; echo "$?" >plain.status) &
(srun -n3 --exact --no-kill ./task tolerant; echo "$?" >tolerant.status) &
`+harness.Gate("script")+`
srun -N1 -n1 -w node2 true 2>waiter.err || echo refused >waiter.status
wait
srun printenv SLURMD_NODENAME >later
srun -N3 true 2>explicit.err
`+harness.Gate("end"))
	for _, node := range []string{"node1", "node2", "node3"} {
		c.AwaitGate("plain." + node)
		c.AwaitGate("tolerant." + node)
	}
	c.Open("script")
	harness.ExpectText(t, c.AwaitFile("waiter.err"), "retrying")

	cutPower(c, "node2")
	c.AwaitFile("waiter.status")
	harness.ExpectText(t, c.ReadFile("waiter.err"), "and has lost node2")
	if status := c.AwaitFile("plain.status"); status != "1" || harness.Running(c.AwaitGate("plain.node3")) {
		t.Errorf("the plain step has the status %s, or a task of it lives", status)
	}
	c.Open("tolerant.node1")
	c.Open("tolerant.node3")
	if status, done := c.AwaitFile("tolerant.status"), sortedLines(c.ReadFile("tolerant.done")); status != "1" || done != "node1 node3" {
		t.Errorf("the step with --no-kill has the status %s, and finished on %q", status, done)
	}
	c.AwaitGate("end")
	if later := sortedLines(c.ReadFile("later")); later != "node1 node1 node3 node3" {
		t.Errorf("the later step ran on %q", later)
	}
	harness.ExpectText(t, c.ReadFile("explicit.err"), "and has lost node2")
	harness.ExpectText(t, c.ReadFile("out"), "node2 is lost to StepId=")
	harness.ExpectText(t, c.Run("scontrol", "show", "job", fmt.Sprint(id)), "NoKill=1", "LostNodes=node2")
	c.Run("sstat", "-a", "-j", fmt.Sprint(id))
	c.Open("end")
	c.AwaitOneRun(id, "COMPLETED")
}

// The job ignores SIGTERM and kill_wait is an hour, so only the shorter wait of a job that resumes lets it run again.
func TestSrunTurnsOnAutoResume(t *testing.T) {
	t.Parallel()
	for _, lost := range []string{"node1", "node2"} {
		t.Run(lost, func(t *testing.T) {
			t.Parallel()
			c := harness.Start(t, harness.Options{Nodes: 3, Config: "kill_wait: 1h"})
			c.WriteFile("task", "#!/bin/sh\ntrap '' TERM\n"+harness.Gate("task${SLURM_RESTART_COUNT:-0}.$SLURM_PROCID"))
			id := c.Submit("-N2", "--wrap", "trap 'exit 0' TERM; srun --auto-resume=1 ./task; echo over")
			c.AwaitGate("task0.0")
			c.AwaitGate("task0.1")
			harness.Await(t, "the job to have auto_resume", func() bool { return c.Job(id).GetSpec().GetAutoResume() })
			cutPower(c, lost)
			c.Open("task1.0")
			c.Open("task1.1")
			if job := c.AwaitState(id, "COMPLETED"); len(job.GetAttempts()) != 2 || job.GetAttempts()[0].GetFailedNode() != lost {
				t.Errorf("its attempts are %v", job.GetAttempts())
			}
		})
	}
}

// The test plays an srun that has given a node up, which a real one does only after 65 s.
func TestAStepThatLosesANodeEndsTheAttemptOfAJobThatResumes(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 3})
	id := c.Submit("-N2", "--auto-resume", "--wrap", "trap 'exit 0' TERM; "+harness.Gate("run${SLURM_RESTART_COUNT:-0}"))
	c.AwaitGate("run0")
	first := peer.Node{Name: "node1", Address: c.Node("node1").GetAgent().GetAddress()}
	stream, err := peer.NewStepServiceClient(c.Client.Connection()).Reserve(peer.ToNode(t.Context(), first, id))
	if err != nil {
		t.Fatal(err)
	}
	result := &peer.StepResult{Outcome: rpc.JobState_JOB_STATE_NODE_FAIL, LostNode: "node2"}
	if err := errors.Join(stream.Send(&peer.ReserveRequest{RequestId: "r", Shape: &peer.StepShape{}}), stream.Send(&peer.ReserveRequest{Result: result})); err != nil {
		t.Fatal(err)
	}
	c.Open("run1")
	job := c.AwaitState(id, "COMPLETED")
	if counts := harness.RequeueCounts(job); counts != "stall=1" {
		t.Errorf("its requeues are %q", counts)
	}
	harness.ExpectText(t, job.GetAttempts()[0].GetDetail(), "a step has lost node2, which still responds")
}

func TestSrunRefusesAutoResumeWhereAJobCannotRunAgain(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	c.Try("srun", "--auto-resume=1", "true").Refused(t, "in no batch job")
	c.Try("salloc", "srun", "--auto-resume=1", "true").Refused(t, "a job of salloc or srun has none")
	c.AwaitOneRun(c.Submit("--no-requeue", "-o", "out", "--wrap", "srun --auto-resume=0 echo ran; srun --auto-resume=1 true"), "FAILED")
	harness.ExpectText(t, c.ReadFile("out"), "ran", "its --no-requeue forbids")
}

func TestAJobThatFailsOnASickNodeResumesBeforeTheNextCheckIsDue(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 4})
	check := c.WriteFile("check", "#!/bin/sh\n[ ! -e "+c.Work+"/sick.$SLURMD_NODENAME ] || { echo no GPU; exit 86; }\n")
	c.Run("quorate", "config", "apply", c.WriteFile("cluster.yaml", "{health_check: "+check+", health_check_interval: 1d}"))
	c.AwaitOneRun(c.Submit("-N2", "--auto-resume", "--wrap", "exit 1"), "FAILED")

	id := c.Submit("-N2", "--auto-resume", "--wrap", `case $SLURM_RESTART_COUNT in "") touch sick.node2; exit 1;; 1) touch sick.node1; exit 1;; esac`)
	var failed []string
	for _, attempt := range c.AwaitState(id, "COMPLETED").GetAttempts() {
		failed = append(failed, attempt.GetFailedNode())
	}
	if got := strings.Join(failed, ","); got != "node2,node1," {
		t.Errorf("the nodes that failed are %q", got)
	}
	harness.ExpectText(t, c.Node("node2").GetDrain().GetReason(), "no GPU")
}
