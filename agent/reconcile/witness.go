package reconcile

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/rpc/peer"
)

// witness vouches for other nodes while this one has no leader, and tells the leader how long ago it
// last did. Its times are the host's uptime.
type witness struct {
	started        time.Duration // an earlier agent may have vouched for anyone until then
	hasLeaderUntil time.Duration
	vouched        map[string]time.Duration
}

func newWitness(now time.Duration) *witness {
	return &witness{started: now, vouched: map[string]time.Duration{}}
}

// leaderConfirmed notes that the leader has just confirmed a lease. An open session alone does not
// show that there is a leader, since the leader may hang.
func (w *witness) leaderConfirmed(now, lease time.Duration) { w.hasLeaderUntil = now + lease/3 }

func (w *witness) leaderLost() { w.hasLeaderUntil = 0 }

// vouch reports whether the node may be vouched for, and if so notes that it is.
func (w *witness) vouch(node string, now time.Duration) bool {
	if now < w.hasLeaderUntil {
		return false
	}
	w.vouched[node] = now
	return true
}

// answer tells the leader, for each node of its query, for how long this witness has surely not vouched for it.
func (w *witness) answer(query *peer.WitnessQuery, now time.Duration) *peer.WitnessAnswer {
	answer := &peer.WitnessAnswer{Nonce: query.GetNonce()}
	for _, node := range query.GetNodes() {
		answer.Quiet = append(answer.Quiet, durationpb.New(now-max(w.started, w.vouched[node])))
	}
	return answer
}
