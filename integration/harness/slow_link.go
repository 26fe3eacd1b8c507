package harness

import "fmt"

// raftPort is the port at which each controller of quorate dev takes Raft's calls.
const raftPort = 17818

// OwnNetwork is a wrapper that runs a cluster in a network namespace of its own, with packets of Ethernet's size. Its local
// sockets are reached as usual. It needs root, iproute2 and util-linux.
var OwnNetwork = []string{"unshare", "--net", "sh", "-c", `ip link set lo up mtu 1500 && exec "$@"`, "sh"}

// inOwnNetwork runs a line of shell in the network of a cluster that was started with OwnNetwork.
func (c *Cluster) inOwnNetwork(line string) {
	c.t.Helper()
	const script = `[ "$(readlink /proc/$0/ns/net)" != "$(readlink /proc/self/ns/net)" ] || { echo the cluster has no network of its own >&2; exit 1; }
		exec nsenter --target "$0" --net sh -ec "$1"`
	c.Run("/bin/sh", "-c", script, c.PID("login"), line)
}

// StartInOwnNetwork starts a daemon of such a cluster again. Dev would give it another namespace.
func (c *Cluster) StartInOwnNetwork(daemon string) {
	c.t.Helper()
	c.inOwnNetwork(fmt.Sprintf("quorate dev --dir %q start %s", c.Dir, daemon))
}

// HoldRaft lets all of Raft's calls in such a cluster have so many Mbit/s together, as if the leader's link were that slow.
// What does not fit waits in one queue of half a second, heartbeats included.
func (c *Cluster) HoldRaft(megabits int) {
	c.t.Helper()
	c.inOwnNetwork(fmt.Sprintf(`PATH=$PATH:/usr/sbin:/sbin
		tc qdisc add dev lo root handle 1: htb
		tc class add dev lo parent 1: classid 1:1 htb rate %dmbit burst 128k cburst 128k quantum 65536
		tc qdisc add dev lo parent 1:1 bfifo limit %d
		tc filter add dev lo parent 1: protocol ip u32 match ip dport %d 0xffff flowid 1:1`, megabits, megabits*1_000_000/8/2, raftPort))
}
