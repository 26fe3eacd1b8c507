package ops

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

// warnOfUnknownNames warns of what a document names and the cluster lacks, which may be a typing error or may come later.
// What cannot be read is not checked, since no warning stops the change.
func warnOfUnknownNames(cmd *cobra.Command, cluster *client.Client, meaning *rpc.Config) {
	ctx, cancel := context.WithTimeout(cmd.Context(), previewPatience)
	defer cancel()
	for _, warning := range slices.Concat(unknownAccounts(ctx, cluster, meaning), unknownPowerNodes(ctx, cluster, meaning)) {
		fmt.Fprintln(cmd.ErrOrStderr(), "quorate: warning:", console.Printable(warning))
	}
}

func unknownAccounts(ctx context.Context, cluster *client.Client, meaning *rpc.Config) (warnings []string) {
	if !slices.ContainsFunc(meaning.GetPartitions(), func(p *rpc.PartitionConfig) bool { return p.GetQos() != "" || len(p.GetAllowAccounts()) > 0 }) {
		return nil
	}
	known, err := cluster.GetAccounts(ctx, &rpc.GetAccountsRequest{})
	if err != nil || known.GetPartial() {
		return nil
	}
	accounts, qos := nameSet(known.GetAccounts().GetAccounts()), nameSet(known.GetAccounts().GetQos())
	keepsAccounts := meaning.GetEnforceAssociations() || len(accounts) > 1 // With root alone, jobs may name any account.
	for _, p := range meaning.GetPartitions() {
		if name := p.GetQos(); name != "" && !qos[name] {
			warnings = append(warnings, fmt.Sprintf("partition %s: qos: there is no QOS %s, so it limits nothing", p.GetName(), name))
		}
		for _, name := range p.GetAllowAccounts() {
			if keepsAccounts && !accounts[name] {
				warnings = append(warnings, fmt.Sprintf("partition %s: allow_accounts: there is no account %s", p.GetName(), name))
			}
		}
	}
	return warnings
}

func unknownPowerNodes(ctx context.Context, cluster *client.Client, meaning *rpc.Config) []string {
	if meaning.GetPower().GetNodes() == "" {
		return nil
	}
	known := map[string]bool{}
	for node, err := range cluster.Nodes(ctx, &rpc.ListNodesRequest{}) {
		if err != nil {
			return nil
		}
		known[node.GetName()] = node.GetAgent() != nil
	}
	for _, entry := range meaning.GetNodes() {
		names, _ := hostlist.Expand(entry.GetNames()) // The document has been checked.
		for _, name := range names {
			known[name] = true
		}
	}
	unknown, _ := hostlist.Expand(meaning.GetPower().GetNodes())
	unknown = slices.DeleteFunc(unknown, func(name string) bool { return known[name] })
	if len(unknown) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("power.nodes: no node has joined as %s, and no entry of nodes describes one", hostlist.Compress(unknown))}
}
