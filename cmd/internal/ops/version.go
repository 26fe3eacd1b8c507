package ops

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/rpc/release"
)

// versionReport is read by daemons of other releases, as a quorate.v1.Program, before an upgrade.
type versionReport struct {
	Version           string `json:"version"`
	MinClusterVersion uint32 `json:"min_cluster_version"`
	MaxClusterVersion uint32 `json:"max_cluster_version"`
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print this program's version", Args: cobra.NoArgs}
	asJSON := cmd.Flags().Bool("json", false, "print JSON, with the cluster versions that it can take part in")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), versionReport{release.Version, release.MinClusterVersion, release.MaxClusterVersion})
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), "quorate", release.Version)
		return err
	}
	return cmd
}
