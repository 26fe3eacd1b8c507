package reconcile

import (
	"bytes"
	"slices"
	"time"

	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc/peer"
)

// configureAtVersion1 turns off what a cluster of version 1 lacks. Its agents answer no probe, so none is sent. Its
// leader records witnesses without their addresses, so a proposed set loses any that it has. It can have some if the
// cluster has been rebuilt from an old backup.
func (l *leases) configureAtVersion1() {
	l.probes = nil
	if proposed := l.renewer.proposed; len(proposed.GetAddresses()) > 0 {
		l.renewer.proposed = &peer.WitnessSet{Names: proposed.Names}
		l.renewer.record(l.renewer.recorded)
	}
}

// A keeper of cluster version 1 takes every grant of the leader's, even a shorter lease that is dated so far back
// that it has run out already. Such a keeper runs on with its jobs after an upgrade, so the agent withholds those grants.

// datedRequests is the latest lease requests of all keepers, oldest first.
type datedRequests []datedRequest

type datedRequest struct {
	keeper  string
	request *wire.LeaseRequest
	heard   time.Duration
}

func (d *datedRequests) add(keeper string, request *wire.LeaseRequest, now time.Duration) {
	*d = append((*d)[max(0, len(*d)-requestsKept+1):], datedRequest{keeper, request, now})
}

// tooOld reports whether a lease is shorter than the one that a keeper holds, and half gone already.
func (d datedRequests) tooOld(keeper string, lease *peer.Lease, now time.Duration) bool {
	length := lease.GetLength().AsDuration()
	return slices.ContainsFunc(d, func(o datedRequest) bool {
		return o.keeper == keeper && bytes.Contains(lease.GetNonce(), o.request.GetNonce()) && o.request.GetEpoch() == lease.GetEpoch() &&
			length < o.request.GetLength().AsDuration() && now-o.heard > length/2
	})
}
