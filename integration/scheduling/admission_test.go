package scheduling

import (
	"fmt"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

func TestRulesHoldForTheSizeAndPartitionThatAJobGets(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 2, CPUs: 8, GPUs: 2, Config: `
partitions: [{name: batch, nodes: node2}, {name: owners, nodes: node1, tier: 2}, {name: all}]
submit_rules:
  - {when: 'partition == "owners"', set: {account: '"resv"'}}
  - {when: 'gpus > 2', reject: at most 2 GPUs a job}
`})
	for _, options := range []string{"-w 'node[1-2]' --gres=gpu:2", "-n16 --gres=gpu:2", "-N2 --exclusive"} {
		c.Shell("sbatch -p all "+options+" --wrap true").Refused(t, "at most 2 GPUs a job")
	}

	var ids []uint64
	for _, want := range []string{"owners resv", "batch lab"} {
		id := c.Submit("-p", "batch,owners", "-A", "lab", "-n8", "-t10", "--wrap", harness.Gate("job"))
		c.AwaitState(id, "RUNNING")
		harness.ExpectText(t, c.Run("squeue", "-h", "-j", fmt.Sprint(id), "-o", "%P %a"), want)
		ids = append(ids, id)
	}

	c.Run("quorate", "config", "apply", c.WriteFile("cluster.yaml", "partitions: [{name: batch}]"))
	for _, id := range ids {
		c.Run("scontrol", "update", fmt.Sprint("JobId=", id), "TimeLimit=20")
		harness.ExpectText(t, c.Run("squeue", "-h", "-j", fmt.Sprint(id), "-o", "%l"), "20:00")
	}
}
