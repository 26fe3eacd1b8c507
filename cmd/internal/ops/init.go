package ops

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/server"
)

func initCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Make this host the first controller of a new cluster, and print join tokens",
		Args:  cobra.NoArgs,
	}
	addEnrolmentFlags(cmd.Flags())
	asJSON := cmd.Flags().Bool("json", false, "print the tokens as JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		e, err := newEnrolment(config.Server, cmd.Flags())
		if err != nil {
			return err
		}
		if err := e.prepareFirstController(); err != nil {
			return err
		}
		authority, err := auth.NewAuthority()
		if err != nil {
			return err
		}
		// Write the settings before the keys. If this fails, the settings can be written again, whereas a directory
		// that holds keys would be refused.
		if err := errors.Join(e.save(authority.ClusterID(), e.Name+"="+e.Listen), e.makeDataDir()); err != nil {
			return err
		}
		if err := server.Bootstrap(e.Daemon, authority); err != nil {
			return err
		}
		tokens, err := firstTokens(authority, e.Listen)
		if err != nil {
			return err
		}
		out := cmd.OutOrStdout()
		if *asJSON {
			return printJSON(out, tokens)
		}
		fmt.Fprintf(out, "%s, at %s, is the first controller of a new cluster.\n", e.Name, e.Listen)
		e.printNextStep(out)
		fmt.Fprintf(out, "\nThen, until %s, other hosts can join. Keep these secret; quorate hosts invite prints more.\n", tokens.ExpireTime.Format(time.DateTime))
		for _, row := range [][2]string{{"controller", tokens.Controller}, {"node", tokens.Node}, {"login host", tokens.Login}} {
			fmt.Fprintf(out, "\nAs a %s:\n  quorate join %s\n", row[0], row[1])
		}
		return nil
	}
	return cmd
}
