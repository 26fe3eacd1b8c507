//go:build upgrade

package upgrade

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

// restart starts a daemon anew from a release's programs.
func restart(t *testing.T, c *harness.Cluster, name, release string) {
	t.Helper()
	c.Dev("kill", name)
	install(t, c, release)
	c.Dev("start", name)
	c.AwaitControllers()
}

func lead(t *testing.T, c *harness.Cluster, name string) {
	t.Helper()
	harness.Await(t, name+" to lead", func() bool {
		c.Try("quorate", "controllers", "lead", name)
		return c.Status().Leader == name
	})
}

func TestRestoresAndARecoveryLeaveTheWayBackOpen(t *testing.T) {
	old, this := buildOld(t), filepath.Dir(harness.Quorate(t))
	c := harness.Start(t, harness.Options{Controllers: 3, Quorate: filepath.Join(old, "quorate"), Config: "min_job_age: 0"})
	version := c.Status().ClusterVersion
	c.Submit("-J", "finished", "--wait", "--wrap", "true")
	harness.Await(t, "the job to leave the queue", func() bool { return c.Run("squeue", "-h", "-t", "all") == "" })
	c.Submit("-J", "held", "--hold", "--wrap", "true")
	highest := c.Submit("-J", "waiting", "--begin=now+1hour", "--wrap", "true")
	c.Run("quorate", "backup", "backup")
	expectWhole := func() {
		t.Helper()
		harness.Await(t, "the history", func() bool {
			return strings.HasPrefix(c.Try("sacct", "-nPX", "-o", "JobName").Stdout, "finished\nheld\nwaiting\n")
		})
		next := c.Submit("--wait", "--wrap", "true")
		if at := c.Status().ClusterVersion; next <= highest || at != version {
			t.Fatalf("job %d follows job %d, at cluster version %d", next, highest, at)
		}
		highest = next
		c.Run("quorate", "verify")
	}

	// Each release's leader restores, and the other's followers come to the same state.
	restart(t, c, "ctl1", this)
	for _, leader := range []string{"ctl2", "ctl1"} {
		lead(t, c, leader)
		c.Run("quorate", "restore", "--yes", "backup")
		expectWhole()
	}

	// The old release goes on from this one's recovery.
	address := c.Status().Controllers[0].Address
	for _, name := range []string{"ctl1", "ctl2", "ctl3"} {
		c.Dev("kill", name)
	}
	c.Run("quorate", "recover", "--yes", "--settings=", "--name=ctl1", "--listen="+address, "--controllers=ctl1="+address,
		"--data-dir="+filepath.Join(c.Dir, "ctl1"))
	install(t, c, old)
	c.Dev("start", "ctl1")
	c.AwaitLeader()
	expectWhole()
}
