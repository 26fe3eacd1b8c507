package access

import (
	"cmp"
	"slices"

	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// checkOwn keeps coordinators from escaping the terms that they have been given themselves, whether by changing their
// association, by deleting it, or by adding one for a partition or in an account below.
func (c *change) checkOwn(a *rpc.Association) *rpc.Failure {
	if a.User != c.caller.Name {
		return nil
	}
	top := c.topAfter(a.Account)
	if like(c.catalog, a) == nil && like(c.after, a) != nil {
		// The accounts above the top count too, since a token for fewer accounts, or giving up a role, lowers the top.
		for above := range c.catalog.Lineage(top) {
			if above != a.Account && c.restrictedIn(above) {
				return notPermitted.Refuse("changes", "%s: a coordinator cannot add themselves below account %s, where their own association is restricted; ask an operator", placeOf(a), above)
			}
		}
	}
	if top != a.Account {
		return nil
	}
	return c.checkOwnAtTop(a)
}

func (c *change) checkOwnAtTop(a *rpc.Association) *rpc.Failure {
	was, is := like(c.catalog, a), like(c.after, a)
	if c.onlyInPartitions(a.Account) && (was == nil && is != nil || len(c.after.AssociationsWith(a.User, a.Account)) == 0) {
		return notPermitted.Refuse("changes", "%s: a coordinator who is in the account only for some partitions cannot change that; ask an operator", placeOf(a))
	}
	general := table.Edit(a)
	general.Partition = ""
	old, now := cmp.Or(was, like(c.catalog, general)), cmp.Or(is, like(c.after, general))
	if old == nil {
		return nil
	}
	if hasNoShares(old.Terms) && !hasNoShares(now.GetTerms()) {
		return notPermitted.Refuse("changes", "%s: a coordinator who has Fairshare=0 cannot raise that, or delete the association that has it; ask an operator", placeOf(a))
	}
	own := holdingOf(c.catalog, old.Terms, a.Account)
	if was == nil && is != nil && own.limits.limitsUse() || was != nil && is == nil && limitsIn(was.Terms).limitsUse() {
		return notPermitted.Refuse("changes", "%s: each association counts its own use, so a coordinator who has limits cannot add or delete their own", placeOf(a))
	}
	edit := termsEdit{"changes", placeOf(a), old.Terms, now.GetTerms(), own, holdingOf(c.after, now.GetTerms(), a.Account)}
	return edit.check("their own association", own, true)
}

// onlyInPartitions reports whether the caller is in an account, but not for every partition.
func (c *change) onlyInPartitions(account string) bool {
	return c.catalog.Association(c.caller.Name, account) != nil && c.catalog.AssociationIn(c.caller.Name, account, "") == nil
}

// restrictedIn reports whether the caller has less in an account than a new member would.
func (c *change) restrictedIn(account string) bool {
	member := holdingOf(c.catalog, nil, account)
	return c.onlyInPartitions(account) || slices.ContainsFunc(c.catalog.AssociationsWith(c.caller.Name, account), func(a *rpc.Association) bool {
		own := holdingOf(c.catalog, a.Terms, account)
		return hasNoShares(a.Terms) || limitsIn(a.Terms).limitsUse() || member.raisedPast(own, own, true) != "" || member.qosBeyond(own, own) != ""
	})
}
