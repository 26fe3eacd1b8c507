package reconcile

import (
	"slices"
	"time"

	"github.com/quorate/quorate/rpc/peer"
)

const (
	// probeInterval is the time between probes of a witness that answers.
	probeInterval = time.Minute
	// A probe without an answer is repeated after firstRetry, and then twice as late each time. A witness is
	// unreached once it has missed missesBeforeUnreached probes.
	firstRetry, missesBeforeUnreached = 500 * time.Millisecond, 3
)

// probes tests that the node can reach each of its witnesses, so that the leader can warn of one that it cannot. Gossip
// does not show that, since it also counts a node as alive that only a third can reach. Without probes, a firewall
// between a node and its witnesses would first show in an outage of the controllers, when the node kills its jobs.
type probes map[peer.Witness]*probe

type probe struct {
	unanswered int
	next       time.Duration
}

// follow begins to probe the members of a set, and stops probing any others.
func (p *probes) follow(set *peer.WitnessSet) {
	old := *p
	*p = probes{}
	for _, witness := range set.Members() {
		(*p)[witness] = new(probe)
		if old[witness] != nil {
			(*p)[witness] = old[witness]
		}
	}
}

// due returns the members of the set that are to be probed now, and when the next one is.
func (p probes) due(set *peer.WitnessSet, now time.Duration) (witnesses []peer.Witness, next time.Duration) {
	next = never
	for _, witness := range set.Members() {
		probe := p[witness]
		if probe == nil {
			continue
		}
		if now >= probe.next {
			witnesses = append(witnesses, witness)
			probe.next = now + min(firstRetry<<min(probe.unanswered, 10), probeInterval)
			probe.unanswered++
		}
		next = min(next, probe.next)
	}
	return witnesses, next
}

func (p probes) answered(from peer.Witness, now time.Duration) {
	for witness, probe := range p {
		if witness.Is(from) {
			probe.unanswered, probe.next = 0, now+probeInterval
		}
	}
}

// unreached returns the names of the witnesses that do not answer, sorted. The last probe may be on its way.
func (p probes) unreached() (names []string) {
	for witness, probe := range p {
		if probe.unanswered > missesBeforeUnreached {
			names = append(names, witness.Name)
		}
	}
	slices.Sort(names)
	return names
}
