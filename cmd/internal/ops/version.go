package ops

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/rpc/membership"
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
		if encoded := os.Getenv(membership.ArgsVariable); encoded != "" {
			if err := checkSettings(cmd.Root(), encoded); err != nil {
				return err
			}
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), versionReport{release.Version, release.MinClusterVersion, release.MaxClusterVersion})
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), "quorate", release.Version)
		return err
	}
	return cmd
}

// checkSettings loads the settings as a daemon with these arguments would.
func checkSettings(root *cobra.Command, encoded string) error {
	var args []string
	if err := json.Unmarshal([]byte(encoded), &args); err != nil {
		return fmt.Errorf("%s: %w", membership.ArgsVariable, err)
	}
	daemon, flags, err := root.Find(args)
	if err != nil {
		return err
	}
	kind := config.Kind(daemon.Name())
	if kind != config.Server && kind != config.Agent {
		return fmt.Errorf("%s does not start a daemon", membership.ArgsVariable)
	}
	if err := daemon.ParseFlags(flags); err != nil {
		return err
	}
	_, err = kind.Load(daemon.Flags())
	return err
}
