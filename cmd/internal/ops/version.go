package ops

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/rpc/release"
)

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print this program's version",
		Args:  cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintln(cmd.OutOrStdout(), "quorate", release.Version)
		},
	}
}
