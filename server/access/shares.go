package access

import (
	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/rpc"
)

// checkShares refuses more shares for whatever competes with accounts that are not the caller's.
func (c *change) checkShares() *rpc.Failure {
	for _, put := range c.GetPut().GetAccounts() {
		account, old, top := c.after.Account(put.Name), c.catalog.Account(put.Name), c.topAfter(put.Name)
		if top == put.Name || !competesOutside(c.after, account.Parent, top) {
			continue
		}
		// A further competitor would rank as one that has used nothing, whatever the others have.
		if old == nil || !competesOutside(c.catalog, old.Parent, top) {
			return notPermitted.Refuse("changes.put.accounts", "account %s: account %s has Fairshare=parent, so it would compete with other accounts, and only an operator may put it there", put.Name, top)
		}
		if raisesShares(old.Terms, account.Terms) {
			return refuseShares("changes.put.accounts.terms.shares", "account "+put.Name, top)
		}
	}
	for _, put := range c.GetPut().GetAssociations() {
		top := c.topAfter(put.Account)
		if competesOutside(c.after, put.Account, top) && raisesShares(like(c.catalog, put).GetTerms(), like(c.after, put).GetTerms()) {
			return refuseShares("changes.put.associations.terms.shares", placeOf(put), top)
		}
	}
	return nil
}

// competesOutside reports whether what is directly below an account is ranked among the siblings of a top account, as
// it is if all the accounts up to that one have Fairshare=parent.
func competesOutside(catalog *accounts.Catalog, below, top string) bool {
	for name := range catalog.Lineage(below) {
		if name == accounts.RootAccount || !catalog.Account(name).GetTerms().GetSharesOfParent() {
			return false
		}
		if name == top {
			return true
		}
	}
	return false
}

// raisesShares counts Fairshare=parent as a rise: it ranks a user first, and brings an account's members up a level.
func raisesShares(before, after *rpc.Terms) bool {
	if after.GetSharesOfParent() {
		return !before.GetSharesOfParent()
	}
	shares := func(terms *rpc.Terms) uint32 {
		if terms == nil || terms.Shares == nil || terms.GetSharesOfParent() {
			return 1
		}
		return *terms.Shares
	}
	return shares(after) > shares(before)
}

// hasNoShares reports whether terms put their holder last, whatever the others have.
func hasNoShares(terms *rpc.Terms) bool {
	return terms != nil && terms.Shares != nil && *terms.Shares == 0 && !terms.GetSharesOfParent()
}

func refuseShares(field, place, top string) *rpc.Failure {
	return notPermitted.Refuse(field, "%s: account %s has Fairshare=parent, so these shares count against other accounts, and only an operator may raise them", place, top)
}
