package scheduling

import (
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

func TestAJobWithoutMemoryGetsItsShareAndWhatDoesNotFitIsSkipped(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{CPUs: 4, MemoryMB: 4000})
	first := c.Submit("--wrap", harness.Gate("first"))
	c.AwaitGate("first")
	waiting := c.Submit("--mem", "3500", "--wrap", "true")
	c.AwaitState(c.Submit("--time", "1", "--wrap", "true"), "COMPLETED")
	if memory, state := c.Job(first).Totals.MemoryMb, c.Job(waiting).State.Name(); memory != 1000 || state != "PENDING" {
		t.Errorf("one CPU of four came with %d MiB, and a job that does not fit beside it is %s", memory, state)
	}
	c.Open("first")
	c.AwaitState(waiting, "COMPLETED")
}

func TestAMultiNodeJobHoldsItsGPUs(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 2, GPUs: 2})
	id := c.Submit("-N", "2", "--gres", "gpu:2", "--wrap", "echo $SLURM_JOB_NODELIST $CUDA_VISIBLE_DEVICES > seen; "+harness.Gate("job"))
	c.AwaitGate("job")
	if seen, held := c.ReadFile("seen"), c.Node("node2").AllocatedGpuIndexes; seen != "node[1-2] 0,1" || len(held) != 2 {
		t.Errorf("the job saw %q, and holds the GPUs %v of node2", seen, held)
	}
	c.Open("job")
	c.AwaitState(id, "COMPLETED")
}
