//go:build hardware

package hardware

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

// sshServer is a real sshd on loopback, which knows the cluster's users and lets them all in by one key.
type sshServer struct {
	t         *testing.T
	dir, port string
	pam       string // its file in /etc/pam.d
}

func startSSHServer(t *testing.T, withUsers []string) sshServer {
	s := sshServer{t: t, dir: harness.TempDir(t), port: "2222", pam: "/etc/pam.d/sshd"}
	key := filepath.Join(s.dir, "key")
	harness.Execute(t, exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)).Succeeded(t)
	args := slices.Concat(withUsers, []string{
		"/usr/sbin/sshd", "-D", "-e", "-f", os.DevNull, "-h", key, "-p", s.port,
		"-oListenAddress=127.0.0.1", "-oUsePAM=yes", "-oStrictModes=no", "-oAuthorizedKeysFile=" + key + ".pub", "-oPidFile=none",
	})
	sshd := exec.Command(args[0], args[1:]...)
	log, err := os.Create(filepath.Join(s.dir, "log"))
	sshd.Stderr = log
	if err := errors.Join(err, sshd.Start(), log.Close()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = errors.Join(sshd.Process.Kill(), sshd.Wait())
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("sshd said:\n%s", text)
		}
	})
	harness.Await(t, "sshd to listen", func() bool {
		conn, err := net.Dial("tcp", "127.0.0.1:"+s.port)
		return err == nil && conn.Close() == nil
	})
	return s
}

func (s sshServer) configurePAM(lines ...string) {
	if err := os.WriteFile(s.pam, []byte("auth required pam_permit.so\n"+strings.Join(lines, "\n")+"\n"), 0o644); err != nil {
		s.t.Fatal(err)
	}
}

func (s sshServer) ssh(user, line string) *exec.Cmd {
	return exec.Command("ssh", "-F", os.DevNull, "-i", filepath.Join(s.dir, "key"), "-p", s.port, "-oBatchMode=yes", "-oLogLevel=ERROR",
		"-oStrictHostKeyChecking=no", "-oUserKnownHostsFile="+os.DevNull, "-oKexAlgorithms=curve25519-sha256", user+"@127.0.0.1", line)
}

func (s sshServer) run(user, line string) harness.Result {
	return harness.Execute(s.t, s.ssh(user, line))
}

func TestAnSSHSessionJoinsItsJob(t *testing.T) {
	t.Parallel()
	withUsers, _ := harness.WithUsers(t)
	c := harness.Start(t, harness.Options{
		CPUs: 16, Wrapper: withUsers, Config: "nodes: [{names: node1, gpus: [{type: a, files: /dev/zero}, {type: b, files: /dev/full}]}]",
	})
	server := startSSHServer(t, withUsers)
	admit := fmt.Sprintf("required pam_exec.so quiet stdout %s/bin/quorate admit-ssh --node node1 --socket %s", c.Dir, c.Socket("node1"))
	// This moves sshd's process for the connection to a cgroup of its own, as pam_systemd does.
	scope := "session required pam_exec.so type=open_session " +
		harness.WriteScript(t, "mkdir -p /sys/fs/cgroup/session.scope; echo $PPID > /sys/fs/cgroup/session.scope/cgroup.procs")
	const loginuid = "session required pam_loginuid.so"
	server.configurePAM("account "+admit, loginuid, scope, "session "+admit)

	look := c.WriteFile("look", `#!/bin/sh
echo $(sed -n 's/^Cpus_allowed_list:\s*//p' /proc/self/status) $(cat /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/../memory.max) \
	$(for gpu in zero full; do true < /dev/$gpu && echo $gpu; done 2>/dev/null)
`)
	id := c.SubmitAs(harness.Alice, "-c4", "--mem=100M", "--gres=gpu:a:1", "-o", "out", "--wrap", look+"; "+harness.Gate("job"))
	c.AwaitGate("job")
	want := fmt.Sprint(strings.Fields(c.ReadFile("out"))[0], " ", 100<<20, " zero")
	if got := server.run("qalice", look).Succeeded(t); got != want || strings.HasPrefix(got, "0-15") {
		t.Errorf("the session has %q, and its job %q", got, want)
	}
	if hog := server.run("qalice", "head -c 200M /dev/zero | tail -n1 > /dev/null"); hog.Code == 0 {
		t.Error("a session held twice its job's memory")
	}
	if stranger := server.run("qcarol", "echo in"); stranger.Code == 0 || stranger.Stdout != "" {
		t.Errorf("a user without a job got %+v", stranger)
	}
	harness.ExpectText(t, server.run("root", look).Succeeded(t), "0-15", "zero full")

	// Without the session line, the keeper takes the session back.
	server.configurePAM("account "+admit, loginuid, scope)
	if got := server.run("qalice", "until grep -q /ssh$ /proc/self/cgroup; do sleep 0.05; done; "+look).Succeeded(t); got != want {
		t.Errorf("the session that was moved has %q, and its job %q", got, want)
	}

	server.configurePAM("account "+admit, loginuid, scope, "session "+admit)
	expectEndWithJob(t, c, server, id)

	// Without cgroups, only the audit session tells whose a daemon is.
	c.Run("quorate", "config", "apply", c.WriteFile("unconfined.yaml", "confine: false"))
	id = c.SubmitAs(harness.Alice, "--wrap", harness.Gate("unconfined"))
	if cgroups, _ := os.ReadFile("/proc/" + c.AwaitGate("unconfined") + "/cgroup"); strings.Contains(string(cgroups), "/script") {
		t.Fatalf("the job is in %s", cgroups)
	}
	expectEndWithJob(t, c, server, id)
}

// expectEndWithJob cancels a job that has an open session, and a daemon from a session that is closed.
func expectEndWithJob(t *testing.T, c *harness.Cluster, server sshServer, id uint64) {
	daemon := server.run("qalice", "env -i setsid /bin/sleep 600 </dev/null >/dev/null 2>&1 & echo $!").Succeeded(t)
	gate := fmt.Sprint("session", id)
	open := server.ssh("qalice", "cd "+c.Work+"; "+harness.Gate(gate))
	closed := make(chan harness.Result, 1)
	go func() { closed <- harness.ExecuteWithin(t, open, 3*harness.Patience) }()
	shell := c.AwaitGate(gate)
	if !harness.Running(daemon) {
		t.Error("the daemon has ended before its job")
	}
	c.Run("scancel", fmt.Sprint(id))
	harness.Await(t, "the job to leave the node", func() bool { return c.Run("squeue", "-h") == "" })
	if harness.Running(shell) || harness.Running(daemon) {
		t.Errorf("after the job, the session runs: %t, and the daemon: %t", harness.Running(shell), harness.Running(daemon))
	}
	const connectionLost = 255
	if result := <-closed; result.Code != connectionLost {
		t.Errorf("ssh ended with %+v", result)
	}
}
