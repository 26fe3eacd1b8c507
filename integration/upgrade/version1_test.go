//go:build upgrade

package upgrade

import (
	"path/filepath"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

// expectTrainingRefused checks that a cluster at version 1 ignores none of what it cannot honour for training jobs.
func expectTrainingRefused(t *testing.T, c *harness.Cluster) {
	t.Helper()
	for _, option := range []string{"--auto-resume", "--no-kill", "--stall-timeout=10", "--container-image=/image", "--exclusive=user"} {
		c.Try("sbatch", option, "--wrap", "true").Refused(t, "cluster version 2")
	}
	c.Try("srun", "--container-image=/image", "true").Refused(t, "cluster version 2")
	for _, key := range []string{"prolog: /etc/prolog.d/*", "controller_prolog: /before", "job_requeue: false", "submit_rules: [{when: requeue, reject: no}]"} {
		c.Try("quorate", "config", "apply", "--dry-run", c.WriteFile("new.yaml", key)).Refused(t, "cluster version 2")
	}
	c.Try("sacctmgr", "show", "event").Refused(t, "cluster version 2")
	c.Try("quorate", "import", "--history", c.WriteFile("dump", "JobID|User|Start|End|NCPUS|State\n1|ann|100|160|1|COMPLETED\n")).Refused(t, "cluster version 2")
	for _, key := range []string{"fence_program: /off", "partitions: [{name: batch, spares: 1}]", "topology: {blocks: [{name: rack, nodes: node1}]}"} {
		c.Try("quorate", "config", "apply", c.WriteFile("new.yaml", key)).Refused(t, "cluster version 2")
	}
}

// expectNodeLifeRefused checks that a cluster at version 1 neither puts nodes to sleep, deletes them, nor limits a token.
func expectNodeLifeRefused(t *testing.T, c *harness.Cluster) {
	t.Helper()
	c.Try("quorate", "config", "apply", c.WriteFile("new.yaml", "power: {suspend_program: /down, resume_program: /up}")).Refused(t, "cluster version 2")
	c.Try("scontrol", "update", "NodeName=node1", "State=POWER_DOWN").Refused(t, "cluster version 2")
	c.Try("scontrol", "delete", "NodeName=node1").Refused(t, "cluster version 2")
	c.Try("quorate", "hosts", "invite", "node", "--hosts", "node9").Refused(t, "cluster version 2")
}

// expectNewCommandsRefused checks that a cluster at version 1 ignores none of the newer commands and options of Slurm's.
func expectNewCommandsRefused(t *testing.T, c *harness.Cluster) {
	t.Helper()
	c.Run("quorate", "links", filepath.Join(c.Dir, "bin")) // The last release made no link for scrontab.
	c.Try("scrontab", c.WriteFile("table", "@daily true\n")).Refused(t, "cluster version 2")
	for _, option := range []string{"--contiguous", "--overcommit", "--nodes=1,3", "--extra=text", "--signal=R:USR1@60"} {
		c.Try("sbatch", option, "--wrap", "true").Refused(t, "cluster version 2")
	}
	c.Try("scontrol", "update", "NodeName=node1", "Comment=text").Refused(t, "cluster version 2")
	c.Try("quorate", "config", "apply", "--dry-run", c.WriteFile("new.yaml", "task_prolog: /before")).Refused(t, "cluster version 2")
}
