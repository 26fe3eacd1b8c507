//go:build faults

package faults

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/quorate/quorate/integration/harness"
	"github.com/quorate/quorate/rpc"
)

// nemesis causes faults on a site, and heals them.
type nemesis struct {
	*site
	random *rand.Rand
	// mayStop holds the hosts whose daemon may stop because of a fault. Any other daemon that stops fails the test.
	mayStop map[*host]bool
	apart   []*harness.Host
	// unmounted is the node whose mount is hidden, or nil.
	unmounted *host
}

// faultKinds holds every kind of fault. Each returns what it was done to.
var faultKinds = []struct {
	name string
	do   func(n *nemesis) string
}{
	{"kill the leader", func(n *nemesis) string { return n.stop(n.leader(), "KILL") }},
	{"kill a daemon", func(n *nemesis) string { return n.stop(n.pick(n.hosts()), "KILL") }},
	{"stop a daemon", func(n *nemesis) string { return n.stop(n.pick(n.hosts()), "TERM") }},
	{"kill every controller", func(n *nemesis) string {
		for _, h := range n.controllers {
			n.stop(h, "KILL")
		}
		return ""
	}},
	{"pause the leader", func(n *nemesis) string { return n.pause(n.leader()) }},
	{"pause a daemon", func(n *nemesis) string { return n.pause(n.pick(n.hosts())) }},
	{"kill a keeper", func(n *nemesis) string { return n.signalKeepers("KILL") }},
	{"pause a keeper", func(n *nemesis) string { return n.signalKeepers("STOP") }},
	{"cut a node's power", func(n *nemesis) string {
		h := n.pick(n.nodes)
		n.mayStop[h] = true
		h.Try("kill -KILL -1") // every process of that host
		return h.Name
	}},
	{"cut off the leader", func(n *nemesis) string { return n.cutOff(n.leader()) }},
	{"cut off a node", func(n *nemesis) string { return n.cutOff(n.pick(n.nodes)) }},
	{"cut off a minority", func(n *nemesis) string { return n.cutOff(n.leader(), n.pick(n.nodes), n.pick(n.nodes)) }},
	{"cut one way of a link", func(n *nemesis) string {
		from := n.leader()
		to := n.pick(slices.DeleteFunc(n.hosts(), func(h *host) bool { return h == from }))
		if n.random.IntN(2) == 0 {
			from, to = to, from
		}
		to.drop("ip saddr " + from.Address)
		return from.Name + " to " + to.Name
	}},
	{"drop packets", func(n *nemesis) string {
		h, percent := n.pick(n.hosts()), 10+n.random.IntN(40)
		h.drop(fmt.Sprint("numgen random mod 100 < ", percent))
		return fmt.Sprint(percent, "% at ", h.Name)
	}},
	{"fill a controller's disk", func(n *nemesis) string {
		h := n.pick(n.controllers)
		n.mayStop[h] = true
		h.fillDisk()
		return h.Name
	}},
	{"hang the leader's disk", func(n *nemesis) string { return n.leader().delaySyncs(harness.Hung) }},
	{"hang a controller's disk", func(n *nemesis) string { return n.pick(n.controllers).delaySyncs(harness.Hung) }},
	{"slow every controller's disk", (*nemesis).slowEveryController},
	{"fill a node's disk", func(n *nemesis) string {
		h := n.pick(n.nodes)
		h.fillDisk()
		return h.Name
	}},
	{"hide a node's mount", func(n *nemesis) string {
		// If a second node lost the mount too, a job might find no node that answers and has the mount, and rightly fail.
		if n.unmounted == nil {
			n.unmounted = n.pick(n.nodes)
			n.unmounted.hideMount()
		}
		return n.unmounted.Name
	}},
}

func (n *nemesis) pick(hosts []*host) *host { return hosts[n.random.IntN(len(hosts))] }

func (n *nemesis) stop(h *host, signal string) string {
	n.mayStop[h] = true
	h.signal(signal)
	if signal == "TERM" {
		h.signal("CONT")
	}
	// A daemon that stops in good order waits for its disk, and strace holds even a killed thread until its delay ends.
	h.endSyncDelay()
	h.awaitStop()
	return h.Name
}

func (n *nemesis) pause(h *host) string {
	h.signal("STOP")
	return h.Name
}

func (n *nemesis) signalKeepers(signal string) string {
	h := n.pick(n.nodes)
	h.signalKeepers(signal)
	return h.Name
}

func (n *nemesis) cutOff(hosts ...*host) (names string) {
	for _, h := range hosts {
		n.apart, names = append(n.apart, h.Host), names+h.Name+" "
	}
	n.network.Partition(n.apart...)
	return names
}

// heal ends every fault, and does what an operator would: it starts daemons and resumes nodes.
func (n *nemesis) heal() {
	n.t.Helper()
	if n.apart != nil {
		n.network.Partition()
	}
	for _, h := range n.controllers {
		h.endSyncDelay()
	}
	for _, h := range n.hosts() {
		h.Run("nft flush ruleset; rm -f /var/lib/quorate/filler")
		h.signal("CONT")
		if slices.Contains(n.nodes, h) {
			h.signalKeepers("CONT")
		}
	}
	if n.unmounted != nil {
		n.unmounted.showMount()
	}
	n.apart, n.unmounted = nil, nil
	harness.Await(n.t, "every daemon and node to be back", func() bool {
		for _, h := range n.hosts() {
			if h.running() {
				continue
			}
			if !n.mayStop[h] {
				n.t.Fatalf("%s has stopped without cause", h.Name)
			}
			h.start()
		}
		n.resumeNodes()
		return n.whole()
	})
	clear(n.mayStop)
}

// resumeNodes takes back the nodes that drained themselves. One that was cut off may do so late.
func (n *nemesis) resumeNodes() {
	for node, err := range n.login.client.Nodes(n.t.Context(), nil) {
		if err != nil || node.Drain == nil {
			continue
		}
		if node.Drain.Reason != diskFull {
			n.t.Fatalf("%s was drained: %s", node.Name, node.Drain.Reason)
		}
		// The next look shows whether it worked.
		_, _ = n.login.client.UpdateNodes(n.t.Context(), &rpc.UpdateNodesRequest{Nodes: node.Name, Action: rpc.NodeAction_NODE_ACTION_UNDRAIN})
	}
}
