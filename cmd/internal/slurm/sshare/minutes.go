package sshare

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

// addBalances gives each row of an account or a user its balance. Of a user's associations with one account, that is the first.
func addBalances(ctx context.Context, cluster *client.Client, rows []row) error {
	response, err := cluster.ListBalances(ctx, new(rpc.ListBalancesRequest))
	if err != nil {
		return err
	}
	type names struct{ account, user string }
	balances := map[names]*rpc.Balance{}
	for _, balance := range slices.Backward(response.Balances) {
		balances[names{balance.Account, balance.User}] = balance
	}
	for i, r := range rows {
		if slices.Contains([]string{"", "account", "user"}, r.GetKind()) {
			rows[i].balance = balances[names{r.account, r.user}]
		}
	}
	return nil
}

func (r row) minuteLimits() string {
	var items []string
	for _, a := range r.balance.GetAllowances() {
		if a.Grant == nil {
			items = append(items, fmt.Sprintf("%s=%d", a.Tres, a.LimitSeconds/60))
		}
	}
	return strings.Join(items, ",")
}

// inMinutes lists resources times seconds as minutes. As in Slurm, the first four are there even when they are zero.
func (r row) inMinutes(seconds []*rpc.Tres) string {
	if r.balance == nil {
		return ""
	}
	names, minutes := []string{rpc.TresCPU, rpc.TresMemory, rpc.TresNode, rpc.TresBilling}, map[string]uint64{}
	for _, tres := range seconds {
		if minutes[tres.Name] = tres.Count / 60; !slices.Contains(names, tres.Name) {
			names = append(names, tres.Name)
		}
	}
	for i, name := range names {
		names[i] = fmt.Sprintf("%s=%d", name, minutes[name])
	}
	return strings.Join(names, ",")
}
