package tracker

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc/peer"
)

// sameRecords reports whether two hellos come from agents with the same records. A copy of a host's disk has
// that host's spool id, so an agent that has changed its address must also have the same boot id.
func sameRecords(a, b *peer.Hello) bool {
	moved := a.GetGossipAddress() != "" && b.GetGossipAddress() != "" && a.GetGossipAddress() != b.GetGossipAddress()
	return a.GetSpoolId() == b.GetSpoolId() && (!moved || a.GetBootId() == b.GetBootId())
}

// mustWait reports whether the agent lacks the records of attempts that its node holds. Those attempts may
// still be running, on another host or under a keeper that this agent cannot reach. A new boot id does not prove that the
// node has rebooted, since another host would have a different one too.
func (s *Session) mustWait(view *fsm.State) bool {
	known := view.Node(s.node).GetHello()
	return known != nil && !sameRecords(known, s.hello) && len(view.Assignments(s.node)) > 0
}

// wait keeps the session without letting the node in. The node counts as silent, so it is given up once its
// lease has run out. Meanwhile it answers as a witness: when hosts without disks all lose their power, they
// must be able to answer for each other, or none could be given up.
func (s *Session) wait(view *fsm.State) {
	until := "their lease has run out"
	if len(view.Node(s.node).Witnesses) == 0 {
		until = "their host is declared off, with: scontrol update NodeName=" + s.node + " State=DOWN PoweredOff=yes Reason=off"
	}
	s.waitReason = fmt.Sprintf("this host lacks the records of node %s, whose jobs may still run; it joins once %s", s.node, until)
	s.tracker.Log.Warn("a node waits to be let in", "node", s.node, "address", s.hello.Agent.GetAddress(), "reason", s.waitReason)
	s.tracker.mu.Lock()
	defer s.tracker.mu.Unlock()
	s.tracker.waiting[s.node] = s
}

func (s *Session) tellToWait(send func(*peer.SessionResponse) error) error {
	if s.sent.toWait {
		return nil
	}
	s.sent.toWait = true
	return send(&peer.SessionResponse{WaitReason: s.waitReason})
}

// endWaits ends the sessions that need not wait any longer, so that their nodes register.
func (t *Tracker) endWaits(view *fsm.State) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(t.waiting)) {
		if s := t.waiting[name]; !s.mustWait(view) {
			s.stream.End(status.Error(codes.Unavailable, "the node's earlier attempts have ended, so it may register"))
		}
	}
}
