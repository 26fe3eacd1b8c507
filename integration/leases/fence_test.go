package leases

import (
	"fmt"
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

// No lease runs out within the test's patience, so only the fence program can let the job run again. Each of two leaders may run it.
func TestAJobResumesOnASpareOnceItsLostNodeIsFenced(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: 3, Nodes: 4, CPUs: 1})
	program := c.WriteFile("power-off", fmt.Sprintf("#!/bin/sh\necho \"$@\" >>%s/fenced\n", c.Work))
	c.Run("quorate", "config", "apply", c.WriteFile("cluster.yaml", fmt.Sprintf("{fence_program: %s, partitions: [{name: train, spares: 1}]}", program)))

	job := c.Submit("--auto-resume", "-N3", "--wrap", `echo "${SLURM_RESTART_COUNT:-0} $SLURM_JOB_NODELIST" >>runs; srun sleep 600`)
	c.AwaitFile("runs")
	waiting := c.Submit("--wrap", "true")
	if why := c.Run("quorate", "why", "--node", "node4"); !strings.Contains(why, "It is a spare of partition train") {
		t.Errorf("node4 should be the spare:\n%s", why)
	}

	c.Dev("crash", "node2")
	harness.Await(t, "the loss to be on record", func() bool { return !c.Node("node2").GetResponding() })
	c.Dev("kill", "leader")
	harness.Await(t, "the second attempt", func() bool { return strings.Contains(c.ReadFile("runs"), "\n") })
	if runs, fenced := c.ReadFile("runs"), c.ReadFile("fenced"); runs != "0 node[1-3]\n1 node[1,3-4]" || fenced != "node2" && fenced != "node2\nnode2" {
		t.Errorf("the job ran as %q, and the program for %q", runs, fenced)
	}
	if counts := harness.RequeueCounts(c.Job(job)); counts != "node_failure=1" || len(c.Job(waiting).Attempts) > 0 {
		t.Errorf("the job counts %q, and the one that waited is %v", counts, c.Job(waiting))
	}
	if down := c.Node("node2").Down; down.GetActor() != "fence_program" {
		t.Errorf("node2 is down as %v", down)
	}
}

func TestSrunDoesNotWaitForANodeThatIsOff(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 3, Config: "kill_wait: 1h"})
	c.Submit("-N2", "--wrap", `srun sh -c 'trap "trap : TERM; sleep 0.3; echo saved >saved; exit" TERM; echo up >up.${SLURM_RESTART_COUNT:-0}.$SLURM_PROCID; sleep 600 & wait'`)
	c.AwaitFile("up.0.0")
	c.AwaitFile("up.0.1")
	c.Dev("crash", "node2")
	harness.Await(t, "node2 to be declared off", func() bool {
		return c.Try("scontrol", "update", "NodeName=node2", "State=DOWN", "PoweredOff=yes", "Reason=off").Code == 0
	})
	c.AwaitFile("up.1.1")
	if c.ReadFile("saved") == "" {
		t.Error("the task on the healthy node had no time to end")
	}
}
