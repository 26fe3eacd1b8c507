package harness

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// The uids of the users qalice, qbob and qcarol, whom only a cluster started by way of WithUsers knows. Each user's
// gid is the same as the uid. qalice is also in the group qphysics.
const (
	Alice = 61001
	Bob   = 61002
	Carol = 61003
)

// StartWithUsers starts a cluster of the default size that knows those users. It takes root.
func StartWithUsers(t testing.TB) *Cluster {
	t.Helper()
	wrapper, _ := WithUsers(t)
	return Start(t, Options{Wrapper: wrapper})
}

// WithUsers returns a wrapper that runs a cluster in a mount namespace of its own, where libnss-extrausers
// serves the users from the files passwd and group in dir. The host's /etc stays as it is. It takes root.
func WithUsers(t testing.TB) (wrapper []string, dir string) {
	t.Helper()
	if _, err := os.Stat("/var/lib/extrausers"); err != nil || os.Geteuid() != 0 {
		t.Fatal("this test needs root and the package libnss-extrausers")
	}
	dir = TempDir(t)
	for name, content := range map[string]string{
		"nsswitch.conf": "passwd: files extrausers\ngroup: files extrausers\nhosts: files\n",
		"passwd":        "qalice:x:61001:61001::/:/bin/sh\nqbob:x:61002:61002::" + dir + ":/bin/sh\nqcarol:x:61003:61003::/:/bin/sh\n",
		".profile":      "exit 3\n", // qbob's
		"group":         "qalice:x:61001:\nqbob:x:61002:\nqphysics:x:61010:qalice\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	const mount = `mount --bind "$0" /var/lib/extrausers && mount --bind "$0/nsswitch.conf" /etc/nsswitch.conf && exec "$@"`
	return []string{"unshare", "--mount", "--propagation", "private", "sh", "-c", mount, dir}, dir
}

// TryAs is Try as another user, who has no supplementary groups.
func (c *Cluster) TryAs(uid uint32, program string, args ...string) Result {
	c.t.Helper()
	cmd := c.Command(program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
	return Execute(c.t, cmd)
}

// SubmitAs is Submit as another user.
func (c *Cluster) SubmitAs(uid uint32, args ...string) uint64 {
	c.t.Helper()
	return c.jobID(c.TryAs(uid, "sbatch", append([]string{"--parsable"}, args...)...))
}
