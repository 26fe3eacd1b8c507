package view

import (
	"context"
	"slices"

	"github.com/quorate/quorate/rpc"
)

// Share is one node of a fairshare tree.
type Share struct {
	*rpc.Share
	// Account is the nearest name of its path that is not a user's, and User the nearest that is. Parent is the name above its own.
	Account, User, Parent string
	// Balance is that of its account or association, once AddBalances has found one.
	Balance *rpc.Balance

	totalUsage float64
}

// Shares returns a fairshare tree from the top down. An empty name means the default tree.
func Shares(ctx context.Context, source Source, tree string) ([]Share, error) {
	cluster, err := source.Client(ctx)
	if err != nil {
		return nil, err
	}
	var shares, above []Share
	for node, err := range cluster.Shares(ctx, &rpc.ListSharesRequest{Tree: tree}) {
		if err != nil {
			return nil, err
		}
		depth := len(node.GetPath())
		share := Share{Account: "root", totalUsage: node.GetUsage()}
		above = above[:min(depth, len(above))]
		if len(above) > 0 {
			share = above[len(above)-1]
		}
		share.Share = node
		if depth > 0 {
			share.Parent = append([]string{"root"}, node.GetPath()...)[depth-1]
		}
		if node.GetKind() == "user" {
			share.User = node.GetPath()[depth-1]
		} else if depth > 0 {
			share.Account = node.GetPath()[depth-1]
		}
		above, shares = append(above, share), append(shares, share)
	}
	return shares, nil
}

// AddBalances gives each share of an account or a user its balance. Of a user's associations with one account, that is the first.
func AddBalances(ctx context.Context, source Source, shares []Share) error {
	cluster, err := source.Client(ctx)
	if err != nil {
		return err
	}
	response, err := cluster.ListBalances(ctx, new(rpc.ListBalancesRequest))
	if err != nil {
		return err
	}
	type names struct{ account, user string }
	balances := map[names]*rpc.Balance{}
	for _, balance := range slices.Backward(response.Balances) {
		balances[names{balance.Account, balance.User}] = balance
	}
	for i, share := range shares {
		if slices.Contains([]string{"", "account", "user"}, share.GetKind()) {
			shares[i].Balance = balances[names{share.Account, share.User}]
		}
	}
	return nil
}

// NormalizedUsage returns its part of the whole tree's usage.
func (s Share) NormalizedUsage() float64 { return s.GetUsage() / max(s.totalUsage, 1e-9) }

// Level returns its part of its siblings' shares divided by its part of their usage, which is Slurm's LevelFS.
func (s Share) Level() (level float64, finite bool) {
	switch {
	case s.GetShares() == 0 && !s.GetSharesOfParent():
		return 0, true
	case s.GetUsageFraction() == 0:
		return 0, false
	}
	return s.GetShareFraction() / s.GetUsageFraction(), true
}
