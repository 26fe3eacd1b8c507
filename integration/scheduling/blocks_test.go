package scheduling

import (
	"fmt"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

// TestBlocks has blocks whose nodes alternate, so that the order of names is not the order of blocks.
func TestBlocks(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Controllers: 3, Nodes: 4, CPUs: 2, Config: `
min_job_age: 0
topology:
  blocks: [{name: odd, nodes: "node[1,3]"}, {name: even, nodes: "node[2,4]"}]
  block_sizes: [2, 4]`})

	harness.ExpectText(t, c.Run("scontrol", "show", "topology", "node3"),
		"BlockName=odd BlockIndex=0 Nodes=node[1,3] BlockSize=2\nAggregatedBlock=odd,even BlockIndex=2 Nodes=node[1-4] BlockSize=4")
	harness.ExpectText(t, c.Run("scontrol", "show", "config"), "topology/block")
	c.Try("sbatch", "-N3", "--segment=3", "--wrap", "true").Refused(t, "a segment of 3 nodes is larger than any block")
	c.Try("salloc", "-N3", "--segment=2", "true").Refused(t, "3 nodes, which is not a multiple of its segment of 2")

	const report = `echo $SLURM_PROCID $SLURM_TOPOLOGY_ADDR $SLURM_TOPOLOGY_ADDR_PATTERN $SLURM_JOB_SEGMENT_SIZE $SLURM_JOB_NODELIST`
	harness.ExpectText(t, c.Run("srun", "-N4", "--segment=2", "sh", "-c", report),
		"0 odd.node1 block.node 2 node[1,3,2,4]", "1 odd.node3 ", "2 even.node2 ", "3 even.node4 ")
	c.AwaitEmptyQueue()

	// The nodes that a job with whole blocks leaves idle stay so under the next leader.
	owner := c.Submit("--exclusive=topo", "--segment=1", "-w", "node2", "-o", "/dev/null", "--wrap", harness.Gate("owner"))
	c.AwaitState(owner, "RUNNING")
	harness.ExpectText(t, c.Run("scontrol", "show", "job", fmt.Sprint(owner)), "Exclusive=TOPO", "SegmentSize=1")
	leader := c.AwaitLeader()
	c.Dev("kill", leader)
	c.AwaitLeader(leader)
	keptOut := c.Submit("-w", "node4", "-o", "/dev/null", "--wrap", "true")
	c.Run("srun", "-N2", "true") // So the new leader has planned since.
	harness.ExpectText(t, c.Run("quorate", "why", fmt.Sprint(keptOut)), fmt.Sprintf("in a block that job %d has to itself (node4)", owner))
	harness.ExpectText(t, c.Run("quorate", "why", "--node", "node4"), fmt.Sprintf("Job %d has the block to itself", owner))
	c.Open("owner")
	c.AwaitState(keptOut, "COMPLETED")
}
