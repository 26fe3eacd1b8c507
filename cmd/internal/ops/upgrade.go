package ops

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

func upgradeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "upgrade",
		Short: "Restart every daemon into the program on its own disk, while jobs run",
		Long: `Restart every daemon into the program on its own disk, while jobs run.

Install the new package on each host first. The followers restart one at a time, then the leader, then
the agents in batches. After a stop, run it again. Until "quorate upgrade finalize", installing the old
package and running this command rolls back.`,
		Args: cobra.NoArgs,
	}
	dryRun := cmd.Flags().Bool("dry-run", false, "check every host and print the plan, but restart nothing")
	force := cmd.Flags().Bool("force", false, "also restart daemons whose version is unchanged")
	batch := cmd.Flags().Int("batch", 50, "restart `N` agents at a time")
	timeout := cmd.Flags().String("timeout", "2m", "stop if a daemon is not back after this `DURATION`")
	only := cmd.Flags().String("hosts", "", "only the daemons of this `HOSTLIST`")
	cmd.RunE = withClient(func(cmd *cobra.Command, cluster *client.Client, _ []string) error {
		patience, err := units.ParseDuration(*timeout)
		if err != nil {
			return fmt.Errorf("--timeout: %w", err)
		}
		names, err := hostlist.Expand(*only)
		if err != nil {
			return fmt.Errorf("--hosts: %w", err)
		}
		if *batch < 1 {
			return fmt.Errorf("--batch takes 1 or more, not %d", *batch)
		}
		plan, err := planUpgrade(cmd.Context(), cluster, names, *force)
		if err != nil {
			return err
		}
		plan.print(cmd.OutOrStdout(), *batch)
		if *dryRun {
			return nil
		}
		r := rollout{cluster: cluster, out: cmd.OutOrStdout(), patience: patience, batch: *batch, began: time.Now()}
		if err := r.run(cmd.Context(), plan); err != nil {
			return err
		}
		plan.printNextStep(cmd.OutOrStdout())
		return nil
	}, client.WithPatience(adminPatience))
	cmd.AddCommand(finalizeCommand())
	return cmd
}

func (p *upgradePlan) printNextStep(out io.Writer) {
	if p.target.MaxClusterVersion > p.clusterVersion {
		fmt.Fprintf(out, "The cluster is still at version %d, so it can be rolled back. \"quorate upgrade finalize\" raises it to %d.\n",
			p.clusterVersion, p.target.MaxClusterVersion)
	}
}

func finalizeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "finalize",
		Short: "Raise the cluster version, which turns on what is new and ends the way back",
		Args:  cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, cluster *client.Client, _ []string) error {
			response, err := cluster.FinalizeUpgrade(cmd.Context(), new(rpc.FinalizeUpgradeRequest))
			if err == nil {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "The cluster is at version %d.\n", response.ClusterVersion)
			}
			return err
		}),
	}
}
