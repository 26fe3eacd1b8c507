package ops

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/server"
	"github.com/quorate/quorate/server/replica"
)

func recoverCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Make this stopped controller the only one of a cluster that has lost its quorum for good",
		Long: `Make this stopped controller the only one of a cluster that has lost its quorum for good.

It reads the same settings as quorate server. What the other controllers committed without this one is
lost, and they are shut out: each must be erased, and join again.`,
		Args: cobra.NoArgs,
	}
	yes := cmd.Flags().Bool("yes", false, "do not ask")
	daemonFlags := config.Server.Flags()
	daemonFlags.VisitAll(func(flag *pflag.Flag) { flag.Hidden = flag.Name != "settings" && flag.Name != "data-dir" })
	cmd.Flags().AddFlagSet(daemonFlags)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		settings, err := config.Server.Load(cmd.Flags())
		if err != nil {
			return err
		}
		state, err := server.Recover(cmd.Context(), settings, func(survivor replica.Survivor) error {
			if len(survivor.Lost) == 0 {
				return fmt.Errorf("%s is the only controller already, so it needs only to be started", settings.Name)
			}
			return confirm(cmd, *yes, fmt.Sprintf("%s goes on without %s, and without whatever it had yet to hear from them.\n"+
				"Its log ends in term %d, at entry %d. Of several survivors, take the one with the latest term, and then the highest entry.\n"+
				"The others must stay off: if they can still form a quorum, there will be two clusters.",
				settings.Name, strings.Join(survivor.LostNames(), " and "), survivor.LastTerm, survivor.LastIndex))
		})
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s is now the only controller. Start it, and join new ones. The next job is %d.\n%s\n", settings.Name, state.NextJobID(), heldAdvice)
		return err
	}
	return cmd
}
