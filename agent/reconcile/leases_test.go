package reconcile

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc/peer"
)

func TestAHostThatTakesAWitnesssNameDoesNotSpeakForIt(t *testing.T) {
	witness := peer.Witness{Name: "a", Address: "192.0.2.1:1"}
	renewer := newRenewer(&wire.Witnesses{Recorded: peer.NewWitnessSet([]peer.Witness{witness})})
	_, toWitnesses := renewer.requested("k", request("n", 40, true))
	if _, grant := renewer.vouched(peer.Witness{Name: "a", Address: "192.0.2.2:1"}, toWitnesses); grant != nil {
		t.Error("granted on the word of another host")
	}
	if _, grant := renewer.vouched(witness, toWitnesses); grant == nil {
		t.Error("granted nothing on the witness's word")
	}
}

func TestOnlyAWitnessThatMissesSeveralProbesIsUnreached(t *testing.T) {
	var p probes
	witnesses, sent := set("near", "walled"), map[string]int{}
	p.follow(witnesses)
	var now time.Duration
	for len(p.unreached()) == 0 && now < probeInterval {
		due, next := p.due(witnesses, now)
		for _, witness := range due {
			sent[witness.Name]++
		}
		p.answered(peer.Witness{Name: "near"}, now)
		now = next
	}
	if got := p.unreached(); !slices.Equal(got, []string{"walled"}) || sent["near"] != 1 || sent["walled"] != missesBeforeUnreached+1 {
		t.Errorf("after %v and the probes %v, the unreached are %v", now, sent, got)
	}
	p.answered(peer.Witness{Name: "walled"}, now)
	if got := p.unreached(); got != nil {
		t.Errorf("after an answer, the unreached are %v", got)
	}
}

func TestAKeeperIsSparedAShorterLeaseOnAnOldNonce(t *testing.T) {
	var requests datedRequests
	held := durationpb.New(5 * time.Minute)
	requests.add("slow", &wire.LeaseRequest{Nonce: []byte("old-----"), Length: held}, 0)
	requests.add("quick", &wire.LeaseRequest{Nonce: []byte("new-----"), Length: held}, 40*time.Second)
	for _, c := range []struct {
		keeper string
		length time.Duration
		want   bool
	}{{"slow", 10 * time.Second, true}, {"quick", 10 * time.Second, false}, {"slow", 2 * time.Minute, false}, {"slow", 5 * time.Minute, false}} {
		lease := &peer.Lease{Nonce: []byte("new-----old-----"), Length: durationpb.New(c.length)}
		if got := requests.tooOld(c.keeper, lease, 41*time.Second); got != c.want {
			t.Errorf("a lease of %v for the %s keeper is too old: %v", c.length, c.keeper, got)
		}
	}
}
