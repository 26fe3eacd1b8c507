package gossip

import (
	"context"
	"math/rand/v2"
	"net"
	"time"

	"github.com/quorate/quorate/rpc/peer"
)

// rejoin heals partitions, which memberlist does not: it never speaks again to a member that it has
// found dead. Each join copies the whole table, so a large cluster's members try less often.
func (m *Member) rejoin(ctx context.Context) {
	for {
		for _, address := range m.missing() {
			if ctx.Err() != nil {
				return
			}
			if _, err := m.list.Join([]string{address}); err != nil {
				m.options.Log.Debug("gossip join failed", "address", address, "error", err)
			}
		}
		pause := time.Second + time.Duration(m.list.NumMembers())*10*time.Millisecond
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause/2 + rand.N(pause)):
		}
	}
}

// seeds returns the gossip addresses of the controllers: those of the trust bundle, once the leader has sent one.
func (m *Member) seeds() (seeds []string) {
	for _, controller := range m.options.Credentials.TrustBundle().Controllers {
		seeds = append(seeds, peer.GossipAddress(controller))
	}
	if len(seeds) == 0 {
		return m.options.Seeds
	}
	return seeds
}

// missing returns the seeds that are not alive, and one other such member, picked at random.
func (m *Member) missing() []string {
	seeds := map[string]bool{}
	for _, seed := range m.seeds() {
		if resolved, err := net.ResolveTCPAddr("tcp", seed); err == nil {
			seeds[resolved.String()] = true
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	var missing, others []string
	for seed := range seeds {
		if !m.alive[seed] && seed != m.address {
			missing = append(missing, seed)
		}
	}
	for _, address := range m.addresses {
		if !m.alive[address] && !seeds[address] {
			others = append(others, address)
		}
	}
	if len(others) > 0 {
		missing = append(missing, others[rand.N(len(others))])
	}
	return missing
}
