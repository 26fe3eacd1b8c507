package reconcile

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc/peer"
)

// tenure keeps the node's keepers in their leases: through the leader, or else through its witnesses.
type tenure struct {
	recorded, proposed *peer.WitnessSet // as saved; proposed is nil while no change is under way
	asked              bool             // this session's leader has been asked for the proposed set

	offers  map[string]*wire.Offer // each live keeper's latest; nil before its first
	granted time.Duration          // the length of the last lease that the leader confirmed
	ballots []*ballot              // oldest first
}

// ballot is the witnesses' answers to one keeper's nonce.
type ballot struct {
	keeper  string
	plea    *wire.Testimony
	vouched []peer.Witness
}

const ballotsKept = 64

func newTenure(saved *wire.Witnesses) *tenure {
	return &tenure{recorded: saved.GetRecorded(), proposed: saved.GetProposed(), offers: map[string]*wire.Offer{}}
}

// witnesses returns the members of both sets.
func (t *tenure) witnesses() []peer.Witness {
	members := t.recorded.Members()
	for _, member := range t.proposed.Members() {
		if !slices.Contains(members, member) {
			members = append(members, member)
		}
	}
	return members
}

// held returns the longest lease that some keeper may hold.
func (t *tenure) held() time.Duration {
	longest := t.granted
	for _, offer := range t.offers {
		longest = max(longest, offer.GetLength().AsDuration())
	}
	return longest
}

// interval returns the time between renewals, which shortens while some lease runs low.
func (t *tenure) interval() time.Duration {
	interval := time.Minute
	if t.granted > 0 {
		interval = min(interval, t.granted/6)
	}
	for _, offer := range t.offers {
		switch length := offer.GetLength().AsDuration(); {
		case length == 0:
			interval = min(interval, time.Second)
		case low(offer):
			interval = min(interval, length/12)
		default:
			interval = min(interval, length/6)
		}
	}
	return interval
}

// low reports whether a renewal has been missed: about a third of the lease is gone.
func low(offer *wire.Offer) bool {
	return offer.GetRemaining().AsDuration() < offer.GetLength().AsDuration()/10*7
}

// offered takes a keeper's offer. It returns the request for the leader, which carries every keeper's
// nonce, and the one for the witnesses if they are needed and can still help.
func (t *tenure) offered(keeper string, offer *wire.Offer) (*peer.Renewal, *wire.Testimony) {
	t.offers[keeper] = offer
	renewal := &peer.Renewal{Held: durationpb.New(t.held()), Revision: offer.GetRevision()}
	for _, id := range slices.Sorted(maps.Keys(t.offers)) {
		renewal.Nonce = append(renewal.Nonce, t.offers[id].GetNonce()...)
		renewal.Epoch = max(renewal.Epoch, t.offers[id].GetEpoch())
		renewal.Revision = min(renewal.Revision, t.offers[id].GetRevision())
	}
	if !low(offer) || offer.GetRemaining().AsDuration() == 0 {
		return renewal, nil
	}
	b := &ballot{keeper: keeper, plea: &wire.Testimony{Nonce: offer.GetNonce(), Epoch: offer.GetEpoch()}}
	t.ballots = append(t.ballots[max(0, len(t.ballots)-ballotsKept+1):], b)
	return renewal, b.plea
}

// confirmed turns the leader's confirmation into a grant for every keeper.
func (t *tenure) confirmed(lease *peer.Lease) *wire.Grant {
	t.granted = lease.GetLength().AsDuration()
	return &wire.Grant{
		Nonces: lease.GetNonce(), Epoch: lease.GetEpoch(), Length: lease.GetLength(), Revision: lease.GetRevision(),
		Fences: len(t.witnesses()) > 0,
	}
}

// vouched counts a witness's word. It returns a grant, and the keeper to give it to, once a majority of
// each set has vouched.
func (t *tenure) vouched(witness peer.Witness, word *wire.Testimony) (string, *wire.Grant) {
	at := slices.IndexFunc(t.ballots, func(b *ballot) bool {
		return bytes.Equal(b.plea.GetNonce(), word.GetNonce()) && b.plea.GetEpoch() == word.GetEpoch()
	})
	if at < 0 || !t.recorded.Has(witness) && !t.proposed.Has(witness) {
		return "", nil
	}
	b := t.ballots[at]
	b.vouched = append(b.vouched, witness)
	if !b.carries(t.recorded) || !b.carries(t.proposed) {
		return "", nil
	}
	t.ballots = slices.Delete(t.ballots, at, at+1)
	return b.keeper, &wire.Grant{Nonces: b.plea.GetNonce(), Epoch: b.plea.GetEpoch(), Witnessed: true}
}

func (b *ballot) carries(set *peer.WitnessSet) bool {
	count := 0
	for _, member := range set.Members() {
		if slices.ContainsFunc(b.vouched, member.Is) {
			count++
		}
	}
	return len(set.GetNames()) == 0 || 2*count > len(set.GetNames())
}

// record takes the set that the leader has on record, which may confirm a change.
func (t *tenure) record(set *peer.WitnessSet) {
	t.recorded = set
	if t.proposed != nil && t.proposed.Equal(set) {
		t.proposed, t.asked = nil, false
	}
}

// wants reports whether a suggestion should become the proposed set. One change is made at a time.
func (t *tenure) wants(suggested *peer.WitnessSet) bool {
	return suggested != nil && t.proposed == nil && !suggested.Equal(t.recorded)
}

// request returns the proposed set, once on each session, as soon as every keeper is known to fence.
func (t *tenure) request() *peer.WitnessSet {
	if t.proposed == nil || t.asked {
		return nil
	}
	for _, offer := range t.offers {
		if !offer.GetFences() && len(t.witnesses()) > 0 {
			return nil
		}
	}
	t.asked = true
	return t.proposed
}
