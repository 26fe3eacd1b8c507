//go:build faults

package faults

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

func TestMain(m *testing.M) { harness.Main(m) }

// No limit holds a job and no node is blamed, so that every job must finish in the end.
const document = `
node_timeout: 3s
kill_wait: 1s
min_job_age: 30d
confine: false
requeue: {launch_failure: unlimited, node_failure: unlimited}
blame: {launch_failures: false, quick_deaths: false}
fairshare: [{name: default, entity: user, half_life: 3650d}]
`

// Snapshots are frequent and the log is short, so that a controller that was away needs a snapshot.
const tuning = "QUORATE_SNAPSHOT_ENTRIES=500 QUORATE_SNAPSHOT_INTERVAL=1s QUORATE_TRAILING_ENTRIES=200 QUORATE_CPUS=4 QUORATE_MEMORY=4096"

// site is three controllers, four nodes and a login host.
type site struct {
	t                  testing.TB
	network            *harness.Network
	controllers, nodes []*host
	login              *host
}

// host has one daemon, whose data directory is on a small disk of its own.
type host struct {
	*harness.Host
	t      testing.TB
	kind   string // server or agent
	client *client.Client
}

func newSite(t testing.TB) *site {
	t.Helper()
	s := &site{t: t, network: harness.NewNetwork(t)}
	first := s.addHost("ctl1", "server")
	first.Run("cd /home; mkdir locks done bin " + mountPoint + "; ln -s /home " + workDir + "; ln -s " + harness.Quorate(t) + "-slurm bin/srun; ln -s " + harness.Quorate(t) + " bin/quorate")
	if err := errors.Join(os.CopyFS(s.network.Home, os.DirFS("testdata")), os.WriteFile(s.path("cluster.yaml"), []byte(document), 0o600)); err != nil {
		t.Fatal(err)
	}
	var tokens struct{ Controller, Node, Login string }
	if err := json.Unmarshal([]byte(first.Run("/home/bin/quorate init --json")), &tokens); err != nil {
		t.Fatal(err)
	}
	first.start()
	first.Run("/home/bin/quorate config apply /home/cluster.yaml")
	join := func(name, kind, token string) *host {
		h := s.addHost(name, kind)
		h.Run("/home/bin/quorate join " + token)
		h.start()
		return h
	}
	s.controllers = []*host{first, join("ctl2", "server", tokens.Controller), join("ctl3", "server", tokens.Controller)}
	for i := range 4 {
		s.nodes = append(s.nodes, join(fmt.Sprint("node", i+1), "agent", tokens.Node))
	}
	s.login = join("login", "agent", tokens.Login)
	s.awaitWhole()
	return s
}

func (s *site) addHost(name, kind string) *host {
	s.t.Helper()
	h := &host{Host: s.network.AddHost(name), t: s.t, kind: kind}
	h.Run("mkdir -p /var/lib/quorate; mount -t tmpfs -o size=512m,mode=755 disk /var/lib/quorate")
	var err error
	h.client, err = client.New(client.WithSocket(h.Path(client.DefaultSocket)), client.WithPatience(2*time.Second))
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() {
		_ = h.client.Close()
		if s.t.Failed() {
			s.t.Logf("the end of the log of %s:\n%s", name, h.Try("tail -n 25 /home/"+name+".log").Stdout)
		}
	})
	return h
}

func (s *site) path(name string) string { return filepath.Join(s.network.Home, name) }

func (s *site) hosts() []*host { return slices.Concat(s.controllers, s.nodes, []*host{s.login}) }

// awaitWhole waits until every controller votes and answers, and every node is in service.
func (s *site) awaitWhole() {
	s.t.Helper()
	harness.Await(s.t, "the whole cluster", s.whole)
}

func (s *site) whole() bool {
	status, err := s.login.client.GetStatus(s.t.Context(), new(rpc.GetStatusRequest))
	return err == nil && status.Leader != "" && status.NodesInService == 4 && len(status.Controllers) == 3 &&
		!slices.ContainsFunc(status.Controllers, func(c *rpc.Controller) bool { return !c.Reachable || !c.Voter })
}

// leader returns the controller that leads, or the first if none does.
func (s *site) leader() *host {
	status, _ := s.login.client.GetStatus(s.t.Context(), new(rpc.GetStatusRequest)) // a failure names no leader either
	return s.controllers[max(0, slices.IndexFunc(s.controllers, func(h *host) bool { return h.Name == status.GetLeader() }))]
}

func (h *host) start() {
	h.t.Helper()
	settings := tuning
	if h.Name == "login" {
		settings = ""
	}
	h.Run(fmt.Sprintf("%s setsid /home/bin/quorate %s >>/home/%s.log 2>&1 </dev/null & echo $! >/run/daemon.pid", settings, h.kind, h.Name))
}

func (h *host) running() bool { return h.Try("kill -0 $(cat /run/daemon.pid)").Code == 0 }

// signal signals the daemon, if it runs.
func (h *host) signal(name string) { h.Try("kill -" + name + " $(cat /run/daemon.pid)") }

// signalKeepers signals a node's keepers. The host has only its own processes.
func (h *host) signalKeepers(name string) {
	h.Try(`for p in /proc/[0-9]*; do [ "$(cat $p/comm)" != quorate-keeper ] || kill -` + name + ` ${p#/proc/}; done`)
}

func (h *host) awaitStop() {
	h.t.Helper()
	harness.Await(h.t, h.Name+" to stop", func() bool { return !h.running() })
}

func (h *host) fillDisk() {
	h.Try("fallocate -l $(($(stat -f -c '%a * %S' /var/lib/quorate))) /var/lib/quorate/filler; cat /dev/zero >>/var/lib/quorate/filler")
}

func (h *host) emptyDisk() { h.Run("rm -f /var/lib/quorate/filler") }

// drop has the host drop the packets from other hosts that a match of nftables picks.
func (h *host) drop(match string) {
	h.Run(`nft 'add table inet faults; add chain inet faults in { type filter hook input priority 0; }; add rule inet faults in iifname "eth0" ` + match + ` drop'`)
}

func (h *host) logHas(text string) bool {
	return strings.Contains(h.Try("cat /home/"+h.Name+".log").Stdout, text)
}
