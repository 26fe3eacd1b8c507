//go:build root

package nodes

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/quorate/quorate/agent"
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

// login starts a shell that stands in for sshd: it runs admit-ssh as pam_exec would, and then some lines, and stays.
func login(t *testing.T, c *harness.Cluster, name, lines string) (pid string) {
	admit := "PAM_USER=qalice PAM_TYPE=account quorate admit-ssh --node node1 --socket " + c.Socket("node1")
	sshd := c.Command("/bin/sh", "-c", admit+" 2>&1 || exit\n"+lines+"\n"+harness.Gate(name))
	var output strings.Builder
	sshd.Stdout = &output
	if err := sshd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = sshd.Process.Kill()
		if _ = sshd.Wait(); t.Failed() {
			t.Log(&output)
		}
	})
	return c.AwaitGate(name)
}

func awaitEnd(t *testing.T, pid string) {
	t.Helper()
	harness.Await(t, "process "+pid+" to end", func() bool { return !harness.Running(pid) })
}

func TestRootASessionJoinsTheNewestJobAndEndsWithIt(t *testing.T) {
	t.Parallel()
	wrapper, _ := harness.WithUsers(t)
	c := harness.Start(t, harness.Options{
		Wrapper: wrapper, Config: "nodes: [{names: node1, gpus: [{type: a, files: /dev/zero}, {type: b, files: /dev/full}]}]",
	})
	look := func(file string) string {
		return "for gpu in zero full; do true < /dev/$gpu && echo $gpu; done 2>/dev/null > " + file
	}
	c.SubmitAs(harness.Alice, "--gres=gpu:a:1", "--wrap", harness.Gate("older"))
	c.AwaitGate("older")
	first := login(t, c, "first", look("first.gpus"))
	newer := c.SubmitAs(harness.Alice, "--gres=gpu:b:1", "--wrap", harness.Gate("newer"))
	c.AwaitGate("newer")
	second := login(t, c, "second", look("second.gpus")+"; (env -i setsid /bin/sleep 600 >/dev/null & echo $! > daemon)")
	if a, b := c.ReadFile("first.gpus"), c.ReadFile("second.gpus"); a != "zero" || b != "full" {
		t.Errorf("the sessions could open %q and %q", a, b)
	}

	c.Dev("kill", "node1")
	c.Dev("start", "node1")
	c.Open("newer")
	c.AwaitState(newer, "COMPLETED")
	if harness.Running(second) || harness.Running(c.ReadFile("daemon")) || !harness.Running(first) {
		t.Errorf("after the newer job, its session runs: %t, its daemon: %t, and the older job's session: %t",
			harness.Running(second), harness.Running(c.ReadFile("daemon")), harness.Running(first))
	}

	// A session does not outlive the keeper either, even while there is no agent.
	c.Dev("kill", "node1")
	keepers, err := agent.KeeperPIDs(filepath.Join(c.Dir, "node1"))
	if err != nil || len(keepers) != 1 {
		t.Fatal(keepers, err)
	}
	if err := syscall.Kill(keepers[0], syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	awaitEnd(t, first)
}

func TestRootASessionEndsWithAJobThatHasNoCgroups(t *testing.T) {
	t.Parallel()
	wrapper, _ := harness.WithUsers(t)
	c := harness.Start(t, harness.Options{Wrapper: wrapper, Config: "confine: false"})
	id := c.SubmitAs(harness.Alice, "--wrap", harness.Gate("job"))
	c.AwaitGate("job")
	session := login(t, c, "session", "setsid sleep 600 >/dev/null & echo $! > child")
	c.Run("scancel", fmt.Sprint(id))
	awaitEnd(t, session)
	awaitEnd(t, c.ReadFile("child"))
}

// A user's ~/.pam_environment comes before what pam_exec adds.
func TestRootPAMsOwnVariablesCount(t *testing.T) {
	t.Parallel()
	c := harness.StartWithUsers(t)
	path := filepath.Join(c.Dir, "bin", "quorate")
	// Package exec would drop the first of each pair.
	process, err := os.StartProcess(path, []string{path, "admit-ssh", "--node", "node1", "--socket", c.Socket("node1")},
		&os.ProcAttr{Env: []string{"PAM_USER=root", "PAM_TYPE=close_session", "PAM_USER=qbob", "PAM_TYPE=open_session"}})
	if err != nil {
		t.Fatal(err)
	}
	if state, err := process.Wait(); err != nil || state.ExitCode() != 1 {
		t.Errorf("a user without a job got %v, %v", state, err)
	}
}
