package ops

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/cmd/internal/dev"
	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/rpc/release"
)

// Main runs quorate with these arguments, and returns its exit status.
func Main(args []string, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:           "quorate",
		Short:         "A replicated batch scheduler that speaks Slurm's commands",
		Version:       release.Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(
		daemonCommand(config.Server),
		daemonCommand(config.Agent),
		initCommand(),
		joinCommand(),
		hostsCommand(),
		controllersCommand(),
		upgradeCommand(),
		backupCommand(),
		restoreCommand(),
		recoverCommand(),
		verifyCommand(),
		auditCommand(),
		hardwareCommand(),
		statusCommand(),
		whyCommand(),
		balanceCommand(),
		refundCommand(),
		eventsCommand(),
		tokenCommand(),
		uiCommand(),
		restCommand(),
		configCommand(),
		withHistoryImport(importCommand()),
		admitSSHCommand(),
		linksCommand(),
		manualsCommand(),
		simulateCommand(),
		devCommand(),
		versionCommand(),
	)
	root.SetVersionTemplate("quorate {{.Version}}\n")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)

	err := root.Execute()
	if err == nil {
		return 0
	}
	if exit, ok := errors.AsType[dev.ExitError](err); ok {
		return int(exit)
	}
	fmt.Fprintln(stderr, "quorate:", status.Convert(err).Message())
	return 1
}

// group returns a command that only holds others. Without a RunE, cobra would answer a misspelt
// subcommand with help and success.
func group(use, short string, members ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(members...)
	return cmd
}

// withClient returns the RunE of a command that talks to the cluster.
func withClient(run func(cmd *cobra.Command, cluster *client.Client, args []string) error, options ...client.Option) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		cluster, err := client.New(options...)
		if err != nil {
			return err
		}
		defer cluster.Close()
		return run(cmd, cluster, args)
	}
}

func printJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// newTable returns a writer that lines up tab-separated columns once it is flushed.
func newTable(out io.Writer) *tabwriter.Writer {
	return tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
}
