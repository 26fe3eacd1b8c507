package reconcile

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc/peer"
)

// leases connects the renewer, the witness and the probes to the keepers, the leader, the other nodes and the disk.
type leases struct {
	node     *Node
	renewer  *renewer
	witness  *witness
	probes   probes
	requests datedRequests

	saved           *wire.Witnesses
	suggested       *peer.WitnessSet
	awaitsAddresses bool          // gossip has yet to give the address of some suggested witness
	renewed         time.Duration // when the keepers were last asked to renew; zero to ask at once
}

// renew asks the keepers to renew and probes the witnesses, as far as that is due. It returns when more is due.
func (l *leases) renew(now time.Duration) time.Duration {
	interval := l.renewer.interval()
	if l.awaitsAddresses {
		interval = min(interval, time.Second)
	}
	if l.renewed == 0 || now >= l.renewed+interval {
		l.renewed = now
		l.node.keepers.askToRenew(now)
		l.save(l.renewer.proposed) // Gossip may have brought new addresses.
	}
	witnesses, nextProbe := l.probes.due(l.renewer.recorded, now)
	for _, witness := range witnesses {
		l.node.host.TellNode(witness, &wire.WitnessMessage{Probe: true})
	}
	return min(l.renewed+interval, nextProbe)
}

func (l *leases) keeperJoined(id string) { l.renewer.requests[id], l.renewed = nil, 0 }

func (l *leases) keeperLeft(id string) { delete(l.renewer.requests, id) }

func (l *leases) sessionEnded() {
	l.renewer.asked = false
	l.witness.leaderLost()
}

// configure takes new settings, and has the leases renewed under them at once. Every session begins with settings.
func (l *leases) configure(settings *peer.NodeSettings) {
	l.renewer.record(settings.GetWitnesses())
	if settings.GetClusterVersion() > 1 {
		l.probes.follow(settings.GetWitnesses())
	} else {
		l.configureAtVersion1()
	}
	l.suggested, l.renewed = settings.GetSuggestedWitnesses(), 0
}

// requested passes a keeper's request on to the leader, and to the witnesses too if its lease runs low.
func (l *leases) requested(keeper string, request *wire.LeaseRequest) {
	renewal, toWitnesses := l.renewer.requested(keeper, request)
	l.requests.add(keeper, request, l.node.host.Uptime())
	renewal.UnreachedWitnesses = l.probes.unreached()
	toLeader := &peer.SessionRequest{Renewal: renewal}
	if !l.node.keepers.accounted() {
		renewal.Revision = 0 // A keeper that has not been heard from may hold a lease of any revision.
	} else if l.node.connected {
		toLeader.Witnesses = l.renewer.proposal()
	}
	l.node.host.TellLeader(toLeader)
	if toWitnesses != nil {
		for _, witness := range l.renewer.witnesses() {
			l.node.host.TellNode(witness, toWitnesses)
		}
	}
}

// confirmed passes the leader's lease on to the keepers. A change of witnesses begins only here: the grant that tells
// a keeper to start fencing must also give it a live lease, or the keeper would kill its jobs at once.
func (l *leases) confirmed(lease *peer.Lease) {
	l.witness.leaderConfirmed(l.node.host.Uptime(), lease.GetLength().AsDuration())
	// A witness that cannot be asked would cost the node its jobs in the first outage of the controllers.
	wanted := l.renewer.wants(l.suggested)
	l.awaitsAddresses = wanted && slices.ContainsFunc(l.suggested.Members(), func(witness peer.Witness) bool {
		return witness.Address == "" && l.node.host.Address(witness.Name) == ""
	})
	changing := wanted && !l.awaitsAddresses && l.save(l.suggested)
	if changing {
		l.renewer.proposed = l.suggested
	}
	// The leader waits for the longest lease that the node may hold. So when the length changes, the keepers renew again
	// at once, which tells the leader what they now hold.
	resized := l.renewer.granted != lease.GetLength().AsDuration()
	grant := l.renewer.confirmed(lease)
	for _, keeper := range l.node.keepers.live() {
		request := &wire.Request{Grant: grant, Renew: changing || resized}
		if l.requests.tooOld(keeper, lease, l.node.host.Uptime()) {
			request.Grant = nil
		}
		l.node.host.TellKeeper(keeper, request)
	}
}

// heard takes a message from another node: the answer to a probe, a probe, a witness's vouching, or a request for it.
func (l *leases) heard(from peer.Witness, message *wire.WitnessMessage) {
	host := l.node.host
	switch {
	case message.GetProbe() && message.GetVouches():
		l.probes.answered(from, host.Uptime())
	case message.GetProbe():
		host.TellNode(from, &wire.WitnessMessage{Probe: true, Vouches: true})
	case message.GetVouches():
		keeper, grant := l.renewer.vouched(from, message)
		if grant != nil {
			host.TellKeeper(keeper, &wire.Request{Grant: grant})
		}
	case l.witness.vouch(from.Name, host.Uptime()):
		host.TellNode(from, &wire.WitnessMessage{Nonce: message.GetNonce(), Epoch: message.GetEpoch(), Vouches: true})
	}
}

// save makes the recorded set, this proposed one and their addresses durable, unless they are already.
func (l *leases) save(proposed *peer.WitnessSet) bool {
	state := &wire.Witnesses{Recorded: l.renewer.recorded, Proposed: proposed, Addresses: map[string]string{}}
	for _, set := range []*peer.WitnessSet{state.Recorded, state.Proposed} {
		for _, name := range set.GetNames() {
			if address := l.node.host.Address(name); address != "" {
				state.Addresses[name] = address
			}
		}
	}
	if proto.Equal(state, l.saved) {
		return true
	}
	if err := l.node.host.SaveWitnesses(state); err != nil {
		l.node.log.Error("cannot save the witnesses", "error", err)
		return false
	}
	l.saved = state
	return true
}
