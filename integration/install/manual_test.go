//go:build install

package install

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/integration/harness"
)

var (
	example      = regexp.MustCompile("(?ms)^```sh\n(.*?)\n(.*?)\n```$")
	whereToRun   = regexp.MustCompile(`^# On ([^,]+)(?:, as (\w+))?$`)
	printedToken = regexp.MustCompile(`As a (\w+).*:\n +quorate join (\S+)`)
	execStart    = regexp.MustCompile(`(?m)^ExecStart=(.*)$`)
)

// site is hosts with an operator who has only the manual.
type site struct {
	t       *testing.T
	network *harness.Network
	names   []string
	hosts   map[string]*harness.Host
	tokens  []string // each stand-in of the manual, and then what init printed for it
}

func newSite(t *testing.T, names ...string) *site {
	s := &site{t: t, network: harness.NewNetwork(t), names: names, hosts: map[string]*harness.Host{}}
	for _, name := range names {
		s.hosts[name] = addHost(t, s.network, name)
		s.hosts[name].Run("useradd --uid 61001 --user-group --create-home alice")
	}
	return s
}

// follow runs every example of a page where it says to, and returns what the last line printed.
func (s *site) follow(page string) (output string) {
	text, err := os.ReadFile(page)
	if err != nil {
		s.t.Fatal(err)
	}
	for _, block := range example.FindAllStringSubmatch(string(text), -1) {
		where := whereToRun.FindStringSubmatch(block[1])
		if where == nil {
			s.t.Fatalf("an example does not say where it runs:\n%s", block[0])
		}
		names := s.names
		if where[1] != "every host" {
			names, err = hostlist.Expand(where[1])
			if err != nil {
				s.t.Fatal(err)
			}
		}
		for _, name := range names {
			for line := range strings.SplitSeq(block[2], "\n") {
				s.t.Logf("%s: %s", name, line)
				output = s.run(name, where[2], line)
			}
		}
	}
	return output
}

// run runs a line as a user in their home, or as root beside the packages.
func (s *site) run(name, user, line string) string {
	s.t.Helper()
	host := s.hosts[name]
	line = strings.NewReplacer(s.tokens...).Replace(line)
	if unit, starts := strings.CutPrefix(line, "systemctl enable --now "); starts {
		s.startUnit(host, unit)
		return ""
	}
	if user != "" {
		return host.Run("runuser --login " + user + " --command '" + strings.ReplaceAll(line, "'", `'\''`) + "'")
	}
	output := host.Run("cd " + downloads + " && " + line)
	for _, token := range printedToken.FindAllStringSubmatch(output, -1) {
		s.tokens = append(s.tokens, strings.ToUpper(token[1])+"_TOKEN", token[2])
	}
	return output
}

// startUnit does systemd's part: it runs the ExecStart of an installed unit, and waits to be told that
// it is ready. The daemon's pid is left in /run/UNIT.pid.
func (s *site) startUnit(host *harness.Host, unit string) {
	s.t.Helper()
	command := execStart.FindStringSubmatch(host.Run("cat /usr/lib/systemd/system/" + unit + ".service"))
	dir := harness.TempDir(s.t)
	socket, log := filepath.Join(dir, "notify"), filepath.Join(dir, "log")
	notices, err := net.ListenPacket("unixgram", socket)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() {
		text, _ := os.ReadFile(log)
		if notices.Close() == nil && s.t.Failed() {
			s.t.Logf("%s on %s logged:\n%s", unit, host.Name, text)
		}
	})
	host.Run(fmt.Sprintf("NOTIFY_SOCKET=%s setsid %s >%s 2>&1 & echo $! >/run/%s.pid", socket, command[1], log, unit))
	notice := make([]byte, 100)
	deadlineErr := notices.SetReadDeadline(time.Now().Add(harness.Patience))
	length, _, err := notices.ReadFrom(notice)
	if err := errors.Join(deadlineErr, err); err != nil || string(notice[:length]) != "READY=1" {
		s.t.Fatalf("%s on %s did not become ready: %q, %v", unit, host.Name, notice[:length], err)
	}
}

func (s *site) await(what, name, line string, holds func(output string) bool) {
	s.t.Helper()
	harness.Await(s.t, what, func() bool { return holds(s.hosts[name].Try(line).Stdout) })
}

func is(want string) func(string) bool {
	return func(output string) bool { return strings.TrimSpace(output) == want }
}

func TestTheManualBuildsACluster(t *testing.T) {
	s := newSite(t, "ctl1", "ctl2", "ctl3", "node1", "node2", "node3", "login1")
	if got := s.follow("../../docs/install.md"); got != "alice\nnode1\nnode2\nnode3" {
		t.Fatalf("the first job printed %q", got)
	}
	s.await("three voters", "login1", `quorate status --json | grep -c '"voter": true'`, is("3"))
	documented := map[string]string{"ctl": "tcp 7817 tcp 7818 tcp 7819 tcp 7820 udp 7819", "node": "tcp 7827 tcp 7829 udp 7829"}
	for _, host := range s.hosts {
		ports := host.Run(`ss -Hlntu | awk '{ sub(/.*:/, "", $5); print $1, $5 }' | sort | xargs`)
		if want := documented[strings.TrimRight(host.Name, "123")]; ports != want {
			t.Errorf("%s listens at %q, not %q", host.Name, ports, want)
		}
		if open := host.Run("find /var/lib/quorate/*/keys -perm /077 -name '*.key' -o -perm /077 -name roster"); open != "" {
			t.Errorf("on %s, others may read %s", host.Name, open)
		}
	}

	// A job outlasts the package being installed again, an upgrade into it, and a restart of its agent.
	id := s.run("login1", "alice", "sbatch --parsable --no-requeue --nodelist=node2 --wrap '"+harness.Gate("long")+"'")
	s.await("the long job", "login1", "test -s /home/alice/long.pid && echo runs", is("runs"))
	s.run("node2", "", "dpkg -i quorate_*_$(dpkg --print-architecture).deb")
	s.run("login1", "", "quorate upgrade --force --hosts node2")
	s.run("node2", "", "pid=$(cat /run/quorate-agent.pid) && test /proc/$pid/exe -ef /usr/bin/quorate && kill $pid")
	s.await("the agent to stop", "node2", "test -e /proc/$(cat /run/quorate-agent.pid) || echo gone", is("gone"))
	s.startUnit(s.hosts["node2"], "quorate-agent")

	// Meanwhile pam_exec lets its owner in there, and nowhere else.
	for name, admitted := range map[string]bool{"node2": true, "node3": false} {
		s.run(name, "", "grep ^account /usr/share/doc/quorate/maintenance.md >/etc/pam.d/sshd")
		result := s.hosts[name].Try("pamtester sshd alice acct_mgmt")
		if (result.Code == 0) != admitted || strings.Contains(result.Stdout, "has no job running on "+name) == admitted {
			t.Errorf("on %s, PAM answers %+v", name, result)
		}
	}

	// The hosts were told only of the first controller, and do without it.
	s.network.Partition(s.hosts["ctl1"])
	s.await("ctl1 to be missed", "login1", "quorate status | grep -c '^ctl1 .*unreachable'", is("1"))
	s.run("login1", "alice", "touch long.open")
	s.await("the long job to complete", "login1", "squeue --noheader --states=all -o %T --jobs "+id, is("COMPLETED"))
	s.network.Partition()
	s.await("ctl1 to return", "login1", `quorate status --json | grep -c '"reachable": true'`, is("3"))

	s.run("ctl3", "", `quorate join --socket "" NODE_TOKEN`)
	s.startUnit(s.hosts["ctl3"], "quorate-agent")
	s.await("a controller to be a node too", "ctl3", "scontrol show node ctl3 | grep -c State=IDLE", is("1"))
}
