package sched

import (
	"sync"

	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/rpc"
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
	return float64(associationPriority(catalog, owner)) / float64(c.top)
}

// associationPriority returns the priority of an owner's association, or else of the nearest account above that has one.
func associationPriority(catalog *accounts.Catalog, owner fairshare.Entity) uint32 {
	has := func(terms *rpc.Terms) bool { return terms != nil && terms.Priority != nil }
	if terms := catalog.Association(owner.User, owner.Account).GetTerms(); has(terms) {
		return *terms.Priority
	}
	for name := range catalog.Lineage(owner.Account) {
		if terms := catalog.Account(name).GetTerms(); has(terms) {
			return *terms.Priority
		}
	}
	return 0
}
