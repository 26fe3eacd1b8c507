package reconcile

import (
	"log/slog"
	"testing"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// evictionHost counts the requests to evict.
type evictionHost struct {
	clockedHost
	asked int
}

func (h *evictionHost) TellLeader(request *peer.SessionRequest) {
	if request.GetEvict() {
		h.asked++
	}
}

func TestAnEvictionIsRepeatedOnlyUntilItHasTakenEffect(t *testing.T) {
	old, later := &peer.AttemptId{JobId: 1, Attempt: 1}, &peer.AttemptId{JobId: 2, Attempt: 1}
	host := new(evictionHost)
	n := New(host, nil, nil, slog.New(slog.DiscardHandler))
	n.clusterVersion = evictionVersion
	welcome := func(ids ...*peer.AttemptId) {
		n.SessionEnded()
		n.FromLeader(&peer.SessionResponse{Welcome: &peer.Welcome{Attempts: ids}})
	}
	assign := func(id *peer.AttemptId, stop *peer.Stop) {
		n.FromLeader(&peer.SessionResponse{Assignments: []*peer.Assignment{{Id: id, Stop: stop}}})
	}
	for _, step := range []struct {
		what  string
		do    func()
		asked int
	}{
		{"the check fails", func() { welcome(old); assign(old, nil); n.Evict("no GPU", n.Attempts()) }, 1},
		{"the session lasts", func() { assign(old, nil) }, 0},
		{"a new session has yet to say how the job is", func() { welcome(old) }, 0},
		{"it still runs", func() { assign(old, nil) }, 1},
		{"it is being stopped, and the node has a new job", func() {
			welcome(old, later)
			assign(later, nil)
			assign(old, &peer.Stop{Outcome: rpc.JobState_JOB_STATE_NODE_FAIL})
		}, 0},
		{"only the new job is left", func() { welcome(later); assign(later, nil) }, 0},
		{"a check that began before that job fails", func() { n.Evict("no GPU", nil) }, 0},
		{"a check fails and then passes, between sessions", func() {
			n.SessionEnded()
			n.Evict("no GPU", n.Attempts())
			n.CancelEviction()
			welcome(later)
			assign(later, nil)
		}, 0},
		{"a check fails at version 1", func() { n.clusterVersion = 1; n.Evict("no GPU", n.Attempts()) }, 0},
	} {
		host.asked = 0
		step.do()
		n.askForEviction()
		if host.asked != step.asked {
			t.Errorf("%s: asked %d times, want %d", step.what, host.asked, step.asked)
		}
	}
}
