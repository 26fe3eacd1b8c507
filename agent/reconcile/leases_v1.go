package reconcile

import (
	"bytes"
	"slices"
	"time"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc/peer"
)

// configureAtVersion1 does without what a cluster of version 1 lacks. Its agents answer no probe. Its leader
// records no addresses, which a change may hold if the cluster has been rebuilt from an old backup.
func (l *leases) configureAtVersion1() {
	l.probes = nil
	if proposed := l.tenure.proposed; len(proposed.GetAddresses()) > 0 {
		l.tenure.proposed = &peer.WitnessSet{Names: proposed.Names}
		l.tenure.record(l.tenure.recorded)
	}
}

// A keeper of cluster version 1 takes every grant of the leader's, also a shorter lease that is dated so far
// back that it has run out. It stays with its jobs after an upgrade, so the agent keeps such grants from it.

// datedOffers is the latest offers of all keepers, oldest first.
type datedOffers []datedOffer

type datedOffer struct {
	keeper string
	offer  *wire.Offer
	heard  time.Duration
}

func (d *datedOffers) add(keeper string, offer *wire.Offer, now time.Duration) {
	*d = append((*d)[max(0, len(*d)-ballotsKept+1):], datedOffer{keeper, offer, now})
}

// tooOld reports whether a lease is shorter than the one that a keeper holds, and half gone already.
func (d datedOffers) tooOld(keeper string, lease *peer.Lease, now time.Duration) bool {
	length := lease.GetLength().AsDuration()
	return slices.ContainsFunc(d, func(o datedOffer) bool {
		return o.keeper == keeper && bytes.Contains(lease.GetNonce(), o.offer.GetNonce()) && o.offer.GetEpoch() == lease.GetEpoch() &&
			length < o.offer.GetLength().AsDuration() && now-o.heard > length/2
	})
}
