//go:build root

package nodes

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

func TestRootSSHIsAdmittedOnlyBesideARunningJob(t *testing.T) {
	t.Parallel()
	wrapper, users := harness.WithUsers(t)
	c := harness.Start(t, harness.Options{Wrapper: wrapper})
	admit := func(user, node string) harness.Result {
		cmd := c.Command("quorate", "admit-ssh", "--node", node, "--socket", c.Socket("node1"))
		cmd.Env = []string{"PAM_USER=" + user}
		return harness.Execute(t, cmd)
	}
	c.SubmitAs(harness.Bob, "--hold", "--wrap", "true")
	id := c.SubmitAs(harness.Alice, "--wrap", harness.Gate("job"))
	c.AwaitState(id, "RUNNING")

	admit("qalice", "node1").Succeeded(t)
	admit("qalice", "node2").Refused(t, "access denied")
	for _, user := range []string{"qbob", "61001", "nobody-at-all"} {
		admit(user, "node1").Refused(t, "access denied")
	}
	if err := os.WriteFile(filepath.Join(users, "passwd"), []byte("qalicia:x:61001:61001::/:/bin/sh\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	admit("qalicia", "node1").Succeeded(t) // the job is still hers under a new name
	admit("", "node1").Refused(t, "PAM_USER")

	c.Open("job")
	c.AwaitState(id, "COMPLETED")
	admit("qalice", "node1").Refused(t, "has no job running on node1")
	c.Dev("kill", "node1")
	admit("root", "node1").Succeeded(t)
}
