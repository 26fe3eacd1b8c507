package sched

import (
	"sync"

	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/server/fairshare"
)

// associationCache has the highest priority of any account or association, for as long as the accounts last.
type associationCache struct {
	mu      sync.Mutex
	catalog *accounts.Catalog
	top     uint32
}

// factor returns the priority of an owner's association, over the highest.
func (c *associationCache) factor(catalog *accounts.Catalog, owner fairshare.Entity) float64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.catalog != catalog {
		c.catalog, c.top = catalog, 1
		for _, account := range catalog.All.Accounts {
			c.top = max(c.top, account.Terms.GetPriority())
		}
		for _, association := range catalog.All.Associations {
			c.top = max(c.top, association.Terms.GetPriority())
		}
	}
	return float64(catalog.Terms(owner.User, owner.Account, owner.Partition).GetPriority()) / float64(c.top)
}
