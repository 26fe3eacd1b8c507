//go:build upgrade

package upgrade

import (
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

// expectDelegationRefused checks that a cluster at version 1 promises no limit on rights that an older controller would ignore.
func expectDelegationRefused(t *testing.T, c *harness.Cluster) {
	t.Helper()
	for _, command := range [][]string{
		{"sacctmgr", "-i", "add", "coordinator", "account=root", "names=daemon"},
		{"sacctmgr", "-i", "modify", "user", "daemon", "set", "AdminLevel=Operator"},
		{"quorate", "token", "--scope", "accounts"},
		{"quorate", "config", "apply", c.WriteFile("new.yaml", "private_data: jobs")},
	} {
		c.Try(command[0], command[1:]...).Refused(t, "cluster version 2")
	}
}
