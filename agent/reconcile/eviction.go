package reconcile

import (
	"slices"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc/peer"
)

// evictionVersion is the cluster version from which a node may ask that its jobs leave.
const evictionVersion = 2

// eviction is a request that the node's jobs leave. It is repeated in each session for as long as one of the attempts that it is
// about runs on, and for no longer. So it never reaches a job that started after an operator had resumed the node.
type eviction struct {
	reason   string
	attempts []wire.Key
	told     bool // to this session's leader
}

// Attempts returns the attempts that the node holds.
func (n *Node) Attempts() (keys []wire.Key) {
	for key, e := range n.attempts.entries {
		if !e.released && !e.ended() {
			keys = append(keys, key)
		}
	}
	return keys
}

// Evict is Drain for a node that its running jobs must leave. The attempts are those that it held before that was found out.
// At cluster version 1 it only drains.
func (n *Node) Evict(reason string, attempts []wire.Key) {
	n.Drain(reason)
	n.eviction = &eviction{reason: n.drainReason, attempts: attempts}
}

// CancelEviction drops a request of Evict's that has yet to take effect.
func (n *Node) CancelEviction() { n.eviction = nil }

// askForEviction tells the leader of the present session, if that is due.
func (n *Node) askForEviction() {
	v := n.eviction
	if v == nil || !n.connected {
		return
	}
	v.attempts = slices.DeleteFunc(v.attempts, func(key wire.Key) bool {
		e := n.attempts.entries[key]
		return e == nil || e.released || e.ended() || e.assignment.GetStop() != nil && e.assignment.GetStop().GetGrace() == nil
	})
	if len(v.attempts) == 0 || n.clusterVersion < evictionVersion {
		n.eviction = nil
		return
	}
	// An assignment from an earlier session may lack the Stop that this request has brought about.
	if !v.told && slices.ContainsFunc(v.attempts, func(key wire.Key) bool { return n.attempts.entries[key].current }) {
		n.host.TellLeader(&peer.SessionRequest{DrainReason: v.reason, Evict: true})
		v.told = true
	}
}
