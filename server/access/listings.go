package access

import (
	"slices"

	"github.com/quorate/quorate/fsm/accounts"
	"github.com/quorate/quorate/fsm/table"
	"github.com/quorate/quorate/rpc"
)

// keep returns a new list of the items that pass a test.
func keep[T any](items []T, passes func(T) bool) (kept []T) {
	for _, item := range items {
		if passes(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// VisibleAccounts returns what the caller may see of the accounts. It is always a tree from root. The caller may set
// the message's own fields.
func (r *Rights) VisibleAccounts(all *rpc.Accounts) *rpc.Accounts {
	shown := table.Edit(all)
	if !r.Hides(Accounts, Users) {
		return shown
	}
	shown.Accounts = keep(all.Accounts, func(a *rpc.Account) bool { return a.Name == accounts.RootAccount || r.SeesAccount(a.Name) })
	for i, account := range shown.Accounts {
		if len(account.Coordinators) > 0 {
			shown.Accounts[i] = table.Edit(account)
			shown.Accounts[i].Coordinators = keep(account.Coordinators, func(user string) bool { return r.SeesAssociation(user, account.Name) })
		}
	}
	shown.Associations = keep(all.Associations, func(a *rpc.Association) bool { return r.SeesAssociation(a.User, a.Account) })
	shown.Grants = keep(all.Grants, func(g *rpc.Grant) bool { return r.SeesAccount(g.Account) })
	shown.DeletedAccounts = keep(all.DeletedAccounts, func(a *rpc.DeletedAccount) bool { return r.SeesAccount(a.Name) })
	shown.UserLevels = keep(all.UserLevels, func(l *rpc.UserLevel) bool { return l.User == r.caller.Name || !r.Hides(Users) })
	return shown
}

// VisibleShares returns what the caller may see of a fairshare tree, whose nodes each come before those below it. A
// hidden node that has a visible one below it stays, without its figures.
func (r *Rights) VisibleShares(shares []*rpc.Share) (shown []*rpc.Share) {
	if !r.Hides(Accounts, Users, Usage) {
		return shares
	}
	type level struct {
		share         *rpc.Share
		user, account string
		inGroup       bool
		listed        bool
	}
	var path []level
	for _, share := range shares {
		path = path[:len(share.Path)]
		at := level{share: share}
		if len(path) > 0 {
			above, name := path[len(path)-1], share.Path[len(path)-1]
			at.user, at.account, at.inGroup = above.user, above.account, above.inGroup || share.Kind == "group"
			switch share.Kind {
			case "user":
				at.user = name
			case "account":
				at.account = name
			}
		}
		path = append(path, at)
		if at.user+at.account == "" && at.inGroup && r.Hides(Usage) || at.user+at.account != "" && !r.SeesUsage(at.user, at.account) {
			continue
		}
		for i := range path[:len(path)-1] {
			if above := &path[i]; !above.listed {
				above.listed, shown = true, append(shown, &rpc.Share{Path: above.share.Path, Kind: above.share.Kind})
			}
		}
		path[len(path)-1].listed, shown = true, append(shown, share)
	}
	return shown
}

// VisibleConfig returns the cluster document less the keys that name what the caller may not see, and whether there
// can be any such.
func (r *Rights) VisibleConfig(config *rpc.Config) (shown *rpc.Config, partial bool) {
	if !r.Hides(Accounts, Users, Nodes, Partitions) {
		return config, false
	}
	shown = table.Edit(config)
	shown.SubmitRules, shown.Partitions = nil, nil // A rule may name anything.
	if !r.Hides(Partitions) {
		for _, partition := range config.Partitions {
			shown.Partitions = append(shown.Partitions, r.visiblePartition(partition))
		}
	}
	if r.Hides(Nodes) {
		shown.Nodes, shown.Topology, shown.Power = nil, nil, nil
	}
	if r.Hides(Users) {
		shown.Administrators = keep(config.Administrators, func(user string) bool { return user == r.caller.Name })
	}
	shown.Fairshare = slices.Clone(config.Fairshare)
	for i, tree := range shown.Fairshare {
		shown.Fairshare[i] = table.Edit(tree)
		shown.Fairshare[i].Shares = nil
	}
	return shown, true
}

// hiddenName stands for a hidden name where to leave it out would mislead.
const hiddenName = "(hidden)"

func (r *Rights) visiblePartition(partition *rpc.PartitionConfig) *rpc.PartitionConfig {
	shown := table.Edit(partition)
	shown.AllowAccounts, shown.DenyAccounts = keep(partition.AllowAccounts, r.SeesAccount), keep(partition.DenyAccounts, r.SeesAccount)
	if len(shown.AllowAccounts) < len(partition.AllowAccounts) {
		shown.AllowAccounts = append(shown.AllowAccounts, hiddenName)
	}
	if r.Hides(Nodes) {
		shown.Nodes = ""
	}
	return shown
}
