package accounts

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/rpc"
)

func compareGrants(a, b *rpc.Grant) int {
	return cmp.Or(cmp.Compare(a.Account, b.Account), cmp.Compare(a.Name, b.Name))
}

// GrantID returns the name by which an attempt records a grant.
func GrantID(grant *rpc.Grant) string { return grant.Account + "/" + grant.Name }

// Grant returns the grant of an id, or nil.
func (c *Catalog) Grant(id string) *rpc.Grant {
	account, name, _ := strings.Cut(id, "/")
	return find(c.All.Grants, &rpc.Grant{Account: account, Name: name}, compareGrants)
}

// GrantsOf returns an account's own grants, in order of time.
func (c *Catalog) GrantsOf(account string) []*rpc.Grant {
	grants := slices.Clone(run(c.All.Grants, account, (*rpc.Grant).GetAccount))
	slices.SortStableFunc(grants, func(a, b *rpc.Grant) int { return a.StartTime.AsTime().Compare(b.StartTime.AsTime()) })
	return grants
}

// GrantsAt returns the ids of the grants that pay for an account's attempt which starts at a time.
func (c *Catalog) GrantsAt(account string, start int64) (ids []string) {
	if len(c.All.Grants) == 0 {
		return nil
	}
	for name := range c.Lineage(account) {
		if grant := InForce(c.GrantsOf(name), start); grant != nil {
			ids = append(ids, GrantID(grant))
		}
	}
	return ids
}

// InForce returns the one of an account's grants whose span holds a time, or nil.
func InForce(grants []*rpc.Grant, at int64) *rpc.Grant {
	if grant := Unexpired(grants, at); len(grant) > 0 && grant[0].StartTime.AsTime().UnixNano() <= at {
		return grant[0]
	}
	return nil
}

// Unexpired returns those of an account's grants, which are in order of time, that end after a time.
func Unexpired(grants []*rpc.Grant, at int64) []*rpc.Grant {
	for len(grants) > 0 && grants[0].EndTime.AsTime().UnixNano() <= at {
		grants = grants[1:]
	}
	return grants
}

// Under returns a limit of grants as it is while one of them is in force, or with nil, none.
func (l Limit) Under(grant *rpc.Grant) Limit {
	l.Allocation = &Allocation{Grants: l.Allocation.Grants, Grant: grant}
	l.Bounds = []Bound{{TotalTime, rpc.TresBilling, int64(grant.GetHours()) * 3600}}
	if grant != nil {
		l.Scope = GrantScope(GrantID(grant))
		l.Allocation.Ledger = l.Scope
	}
	return l
}

// mostGrants is how many grants one account may have.
const mostGrants = 256

// checkGrants refuses grants of no account, and those of one account that overlap.
func (c *Catalog) checkGrants() *rpc.Failure {
	const field = "changes.put.grants"
	for rest := c.All.Grants; len(rest) > 0; {
		account := rest[0].Account
		grants := c.GrantsOf(account)
		rest = rest[len(grants):]
		switch {
		case c.Account(account) == nil:
			return invalidAccount.Refuse(field, "grant %s would be of account %s, which does not exist", grants[0].Name, account)
		case len(grants) > mostGrants:
			return rpc.Problem_PROBLEM_TOO_LARGE.Refuse(field, "account %s may have at most %d grants; delete some that have ended", account, mostGrants)
		}
		for i, grant := range grants[1:] {
			if before := grants[i]; grant.StartTime.AsTime().Before(before.EndTime.AsTime()) {
				return rpc.Problem_PROBLEM_INVALID_VALUE.Refuse(field, "in account %s, grant %s would begin at %s, before grant %s ends at %s; "+
					"one account's grants may not overlap, so change the dates, or add hours to the other grant",
					account, grant.Name, grant.StartTime.AsTime().Format(time.RFC3339), before.Name, before.EndTime.AsTime().Format(time.RFC3339))
			}
		}
	}
	return nil
}
