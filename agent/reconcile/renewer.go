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

// renewer gets the keepers' leases renewed: by the leader, or else by the node's witnesses.
type renewer struct {
	recorded, proposed *peer.WitnessSet // as saved; proposed is nil while no change is under way
	asked              bool             // this session's leader has been asked for the proposed set

	requests map[string]*wire.LeaseRequest // each live keeper's latest; nil before its first
	granted  time.Duration                 // the length of the last lease that the leader confirmed
	votes    []*witnessVote                // oldest first
}

// witnessVote counts the witnesses that have vouched for one request of one keeper.
type witnessVote struct {
	keeper   string
	question *wire.WitnessMessage
	vouched  []peer.Witness
}

const requestsKept = 64

func newRenewer(saved *wire.Witnesses) *renewer {
	return &renewer{recorded: saved.GetRecorded(), proposed: saved.GetProposed(), requests: map[string]*wire.LeaseRequest{}}
}

// witnesses returns the members of the recorded set and of the proposed one.
func (r *renewer) witnesses() []peer.Witness {
	members := r.recorded.Members()
	for _, member := range r.proposed.Members() {
		if !slices.Contains(members, member) {
			members = append(members, member)
		}
	}
	return members
}

// held returns the longest lease that some keeper may hold.
func (r *renewer) held() time.Duration {
	longest := r.granted
	for _, request := range r.requests {
		longest = max(longest, request.GetLength().AsDuration())
	}
	return longest
}

// interval returns the time between renewals, which shortens while some lease runs low.
func (r *renewer) interval() time.Duration {
	interval := time.Minute
	if r.granted > 0 {
		interval = min(interval, r.granted/6)
	}
	for _, request := range r.requests {
		switch length := request.GetLength().AsDuration(); {
		case length == 0:
			interval = min(interval, time.Second)
		case low(request):
			interval = min(interval, length/12)
		default:
			interval = min(interval, length/6)
		}
	}
	return interval
}

// low reports whether a renewal has been missed: about a third of the lease is gone.
func low(request *wire.LeaseRequest) bool {
	return request.GetRemaining().AsDuration() < request.GetLength().AsDuration()/10*7
}

// requested takes a keeper's request. It returns the message for the leader, which carries every keeper's nonce. If
// the lease runs low and has not run out, it also returns a message for the witnesses.
func (r *renewer) requested(keeper string, request *wire.LeaseRequest) (*peer.Renewal, *wire.WitnessMessage) {
	r.requests[keeper] = request
	renewal := &peer.Renewal{Held: durationpb.New(r.held()), Revision: request.GetRevision()}
	for _, id := range slices.Sorted(maps.Keys(r.requests)) {
		renewal.Nonce = append(renewal.Nonce, r.requests[id].GetNonce()...)
		renewal.Epoch = max(renewal.Epoch, r.requests[id].GetEpoch())
		renewal.Revision = min(renewal.Revision, r.requests[id].GetRevision())
	}
	if !low(request) || request.GetRemaining().AsDuration() == 0 {
		return renewal, nil
	}
	vote := &witnessVote{keeper: keeper, question: &wire.WitnessMessage{Nonce: request.GetNonce(), Epoch: request.GetEpoch()}}
	r.votes = append(r.votes[max(0, len(r.votes)-requestsKept+1):], vote)
	return renewal, vote.question
}

// confirmed turns the leader's confirmation into a grant for every keeper.
func (r *renewer) confirmed(lease *peer.Lease) *wire.Grant {
	r.granted = lease.GetLength().AsDuration()
	return &wire.Grant{
		Nonces: lease.GetNonce(), Epoch: lease.GetEpoch(), Length: lease.GetLength(), Revision: lease.GetRevision(),
		Fences: len(r.witnesses()) > 0,
	}
}

// vouched counts a witness's answer. It returns a grant, and the keeper to give it to, once a majority of
// each set has vouched.
func (r *renewer) vouched(witness peer.Witness, message *wire.WitnessMessage) (string, *wire.Grant) {
	at := slices.IndexFunc(r.votes, func(vote *witnessVote) bool {
		return bytes.Equal(vote.question.GetNonce(), message.GetNonce()) && vote.question.GetEpoch() == message.GetEpoch()
	})
	if at < 0 || !r.recorded.Has(witness) && !r.proposed.Has(witness) {
		return "", nil
	}
	vote := r.votes[at]
	vote.vouched = append(vote.vouched, witness)
	if !vote.hasMajority(r.recorded) || !vote.hasMajority(r.proposed) {
		return "", nil
	}
	r.votes = slices.Delete(r.votes, at, at+1)
	return vote.keeper, &wire.Grant{Nonces: vote.question.GetNonce(), Epoch: vote.question.GetEpoch(), Witnessed: true}
}

func (vote *witnessVote) hasMajority(set *peer.WitnessSet) bool {
	count := 0
	for _, member := range set.Members() {
		if slices.ContainsFunc(vote.vouched, member.Is) {
			count++
		}
	}
	return len(set.GetNames()) == 0 || 2*count > len(set.GetNames())
}

// record takes the set that the leader has on record, which may confirm a change.
func (r *renewer) record(set *peer.WitnessSet) {
	r.recorded = set
	if r.proposed != nil && r.proposed.Equal(set) {
		r.proposed, r.asked = nil, false
	}
}

// wants reports whether a suggestion should become the proposed set. One change is made at a time.
func (r *renewer) wants(suggested *peer.WitnessSet) bool {
	return suggested != nil && r.proposed == nil && !suggested.Equal(r.recorded)
}

// proposal returns the set to ask the leader for, or nil. It returns it once on each session, and only when every
// keeper is known to fence, since the leader may give up a node as soon as that has witnesses on record.
func (r *renewer) proposal() *peer.WitnessSet {
	if r.proposed == nil || r.asked {
		return nil
	}
	for _, request := range r.requests {
		if !request.GetFences() && len(r.witnesses()) > 0 {
			return nil
		}
	}
	r.asked = true
	return r.proposed
}
