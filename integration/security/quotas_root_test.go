//go:build root

package security

import (
	"net"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

func TestRootOneUsersConnectionsLeaveRoomForAnothers(t *testing.T) {
	t.Parallel()
	const files = 256
	c := harness.StartWithUsers(t)
	limitFiles(t, c, "login", files)
	before := openFiles(c, "login")
	holdConnections(t, 4*files, greeting, func() (net.Conn, error) { return harness.DialAs(harness.Alice, c.Socket("login")) })

	c.TryAs(harness.Bob, "squeue").Succeeded(t)
	if more := openFiles(c, "login") - before; more > files/4+8 {
		t.Errorf("the daemon has %d more files open", more)
	}
	c.TryAs(harness.Bob, "srun", "true").Succeeded(t)
	c.TryAs(harness.Alice, "squeue").Refused(t, "limit of 256 open files allows no more, although user_connections is 8192")
}
