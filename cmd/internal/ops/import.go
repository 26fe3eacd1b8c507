package ops

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/config/slurmconf"
)

func importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import SLURM.CONF",
		Short: "Print a cluster document made from a Slurm site's configuration",
		Long: `Print a cluster document made from slurm.conf, the files that it includes, and the gres.conf
and topology.conf or topology.yaml beside it. It needs no cluster.

Standard error lists each setting that is not carried over, and each whose meaning changes.`,
		Example: "  quorate import /etc/slurm/slurm.conf --first-job-id 5000000 > cluster.yaml",
		Args:    cobra.ExactArgs(1),
	}
	firstJobID := cmd.Flags().Uint64("first-job-id", 0, "give no job an id below `N`, so that ids go on from Slurm's")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		site, err := slurmconf.Import(args[0], *firstJobID)
		if err != nil {
			return err
		}
		if _, err := cmd.OutOrStdout().Write(site.Document); err != nil {
			return err
		}
		site.Report.Print(cmd.ErrOrStderr())
		fmt.Fprintf(cmd.ErrOrStderr(), "Imported: nodes %d, CPUs %d, partitions %d, fabrics %d\n",
			site.Nodes, site.CPUs, len(site.Meaning.Partitions), len(config.Fabrics(site.Meaning)))
		return nil
	}
	return cmd
}
