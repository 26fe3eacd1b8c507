//go:build upgrade

package upgrade

import (
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

// expectTrainingRefused checks that a cluster at version 1 ignores none of what it cannot honour for training jobs.
func expectTrainingRefused(t *testing.T, c *harness.Cluster) {
	t.Helper()
	for _, option := range []string{"--auto-resume", "--no-kill", "--stall-timeout=10", "--container-image=/image"} {
		c.Try("sbatch", option, "--wrap", "true").Refused(t, "cluster version 2")
	}
	c.Try("srun", "--container-image=/image", "true").Refused(t, "cluster version 2")
	for _, key := range []string{"fence_program: /off", "partitions: [{name: batch, spares: 1}]", "topology: {blocks: [{name: rack, nodes: node1}]}"} {
		c.Try("quorate", "config", "apply", c.WriteFile("new.yaml", key)).Refused(t, "cluster version 2")
	}
}
