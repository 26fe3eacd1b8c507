package launch

import (
	"fmt"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

// chatterUntil returns shell that keeps a script's output growing until a file exists, since srun may be slow to start.
func chatterUntil(file string) string {
	return "(until [ -e " + file + " ]; do echo starting; sleep 0.05; done) & "
}

func TestAStalledJobIsWarnedOnEveryNodeAndRequeued(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 2})
	// Each task notes its signal, and leaves with status 0. The stall cannot come before both have set their traps, since they
	// write until then.
	c.WriteFile("task", `#!/bin/sh
trap 'echo "USR1 on $SLURMD_NODENAME" >>signals; exit 0' USR1
touch ready.$SLURM_PROCID
until [ -e ready.0 ] && [ -e ready.1 ]; do echo waiting; sleep 0.05; done
while :; do sleep 0.05; done`)
	id := c.Submit("-N2", "--stall-timeout=0:3", "--signal=USR1@600", "-o", "out", "--wrap",
		`[ -z "$SLURM_RESTART_COUNT" ] || exit 0; `+chatterUntil("ready.0")+"srun ./task; echo over")
	job := c.AwaitState(id, "COMPLETED")
	if counts := harness.RequeueCounts(job); counts != "stall=1" {
		t.Errorf("its requeues are %q", counts)
	}
	harness.ExpectText(t, c.ReadFile("signals"), "USR1 on node1", "USR1 on node2")
	harness.ExpectText(t, c.ReadFile("out"), "error: the job's output has not grown for")
	harness.ExpectText(t, c.Run("scontrol", "show", "job", fmt.Sprint(id)), "StallTimeout=00:00:03", "Cause=stall", "its --stall-timeout is 3s")
}

// A silent job with a longer timeout is the clock: the others have outlasted theirs by the time that it has stalled.
func TestAJobWhoseStepsWriteElsewhereHasNotStalled(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 3})
	c.WriteFile("task", `#!/bin/sh
until [ -e done ]; do [ "$SLURM_NODEID" = 0 ] || echo "$SLURM_JOB_ID" | tee "wrote.$SLURM_JOB_ID"; sleep 0.1; done`)
	var ids []uint64
	for _, line := range []string{"srun -o shared.%j ./task", "srun -o own.%j.%t ./task", "srun ./task >/dev/null"} {
		id := c.Submit("-w", "node[1-2]", "--mem=256M", "--stall-timeout=0:3", "--wrap", chatterUntil("wrote.$SLURM_JOB_ID")+line)
		c.AwaitFile(fmt.Sprint("wrote.", id))
		ids = append(ids, id)
	}
	clock := func() {
		t.Helper()
		silent := c.Submit("-w", "node3", "--stall-timeout=0:4", "--no-requeue", "--wrap", "sleep 600")
		if reason := c.AwaitOneRun(silent, "FAILED").GetReason().Name(); reason != "Stalled" {
			t.Fatalf("the silent job has failed for the reason %s", reason)
		}
	}
	clock()
	// No output gets through while the agent of either node is away.
	for _, node := range []string{"node2", "node1"} {
		c.Dev("kill", node)
		clock()
		c.Dev("start", node)
	}
	c.WriteFile("done", "")
	for _, id := range ids {
		c.AwaitOneRun(id, "COMPLETED")
	}
}
