package reconcile

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc/peer"
)

// leases connects tenure and witness to the keepers, the leader, the other nodes and the disk.
type leases struct {
	node    *Node
	tenure  *tenure
	witness *witness
	probes  probes
	offers  datedOffers

	saved     *wire.Witnesses
	suggested *peer.WitnessSet
	strangers bool          // the suggestion waits for gossip to say where its members are
	renewed   time.Duration // when the keepers were last asked for offers; zero to ask at once
}

// renew asks the keepers for offers if that is due, and returns when it next is.
func (l *leases) renew(now time.Duration) time.Duration {
	interval := l.tenure.interval()
	if l.strangers {
		interval = min(interval, time.Second)
	}
	if l.renewed == 0 || now >= l.renewed+interval {
		l.renewed = now
		l.node.keepers.askOffers(now)
		l.save(l.tenure.proposed) // Addresses come and change by gossip.
	}
	witnesses, nextProbe := l.probes.due(l.tenure.recorded, now)
	for _, witness := range witnesses {
		l.node.host.TellNode(witness, &wire.Testimony{Probe: true})
	}
	return min(l.renewed+interval, nextProbe)
}

func (l *leases) keeperJoined(id string) { l.tenure.offers[id], l.renewed = nil, 0 }

func (l *leases) keeperLeft(id string) { delete(l.tenure.offers, id) }

func (l *leases) sessionEnded() {
	l.tenure.asked = false
	l.witness.leaderless()
}

// configure takes new settings, which every session begins with, and renews under them at once.
func (l *leases) configure(settings *peer.NodeSettings) {
	l.tenure.record(settings.GetWitnesses())
	if settings.GetClusterVersion() > 1 {
		l.probes.follow(settings.GetWitnesses())
	} else {
		l.configureAtVersion1()
	}
	l.suggested, l.renewed = settings.GetSuggestedWitnesses(), 0
}

func (l *leases) offered(keeper string, offer *wire.Offer) {
	renewal, plea := l.tenure.offered(keeper, offer)
	l.offers.add(keeper, offer, l.node.host.Uptime())
	renewal.UnreachedWitnesses = l.probes.unreached()
	request := &peer.SessionRequest{Renewal: renewal}
	if !l.node.keepers.accounted() {
		renewal.Revision = 0 // a keeper that has not spoken may hold any lease
	} else if l.node.connected {
		request.Witnesses = l.tenure.request()
	}
	l.node.host.TellLeader(request)
	if plea != nil {
		for _, witness := range l.tenure.witnesses() {
			l.node.host.TellNode(witness, plea)
		}
	}
}

// confirmed passes on the leader's lease. It is also the moment to take up new witnesses, because the
// keepers then learn that they must fence together with a lease that lets their jobs live.
func (l *leases) confirmed(lease *peer.Lease) {
	l.witness.led(l.node.host.Uptime(), lease.GetLength().AsDuration())
	// A witness that cannot be asked would cost the node its jobs in the first outage of the controllers.
	wanted := l.tenure.wants(l.suggested)
	l.strangers = wanted && slices.ContainsFunc(l.suggested.Members(), func(witness peer.Witness) bool {
		return witness.Address == "" && l.node.host.Address(witness.Name) == ""
	})
	changing := wanted && !l.strangers && l.save(l.suggested)
	if changing {
		l.tenure.proposed = l.suggested
	}
	// The leader waits for the longest lease that the node may hold, so it is told at once of another length.
	resized := l.tenure.granted != lease.GetLength().AsDuration()
	grant := l.tenure.confirmed(lease)
	for _, keeper := range l.node.keepers.live() {
		request := &wire.Request{Grant: grant, Renew: changing || resized}
		if l.offers.tooOld(keeper, lease, l.node.host.Uptime()) {
			request.Grant = nil
		}
		l.node.host.TellKeeper(keeper, request)
	}
}

func (l *leases) heard(from peer.Witness, word *wire.Testimony) {
	host := l.node.host
	switch {
	case word.GetProbe() && word.GetVouches():
		l.probes.answered(from, host.Uptime())
	case word.GetProbe():
		host.TellNode(from, &wire.Testimony{Probe: true, Vouches: true})
	case word.GetVouches():
		if keeper, grant := l.tenure.vouched(from, word); grant != nil {
			host.TellKeeper(keeper, &wire.Request{Grant: grant})
		}
	case l.witness.vouch(from.Name, host.Uptime()):
		host.TellNode(from, &wire.Testimony{Nonce: word.GetNonce(), Epoch: word.GetEpoch(), Vouches: true})
	}
}

// save makes the recorded set, this proposed one and their addresses durable, unless they are already.
func (l *leases) save(proposed *peer.WitnessSet) bool {
	state := &wire.Witnesses{Recorded: l.tenure.recorded, Proposed: proposed, Addresses: map[string]string{}}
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
