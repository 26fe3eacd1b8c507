package accounts

import (
	"slices"

	"github.com/quorate/quorate/rpc"
)

// MayUse reports whether an advance reservation is for a user's jobs of an account. It gives root no special right.
func (c *Catalog) MayUse(r *rpc.Reservation, user *rpc.User, account string) bool {
	allowed := len(r.Accounts) == 0
	for name := range c.Lineage(account) {
		if slices.Contains(r.DeniedAccounts, name) {
			return false
		}
		allowed = allowed || slices.Contains(r.Accounts, name)
	}
	return allowed && AdmitsUser(r, user)
}

// AdmitsUser reports whether a user may use an advance reservation with some account.
func AdmitsUser(r *rpc.Reservation, user *rpc.User) bool {
	listed := func(group *rpc.Group) bool { return slices.Contains(r.Groups, group.GetName()) }
	switch {
	case slices.Contains(r.DeniedUsers, user.GetName()):
		return false
	case len(r.Users)+len(r.Groups) == 0:
		return len(r.Accounts)+len(r.DeniedAccounts)+len(r.DeniedUsers) > 0
	}
	return slices.Contains(r.Users, user.GetName()) || listed(user.GetGroup()) || slices.ContainsFunc(user.GetGroups(), listed)
}
