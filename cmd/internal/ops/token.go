package ops

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

type tokenReport struct {
	Token      string    `json:"token"`
	ExpireTime time.Time `json:"expire_time"`
	Addresses  []string  `json:"addresses"`
	Authority  string    `json:"authority"`
}

func tokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "token",
		Short:   "Print a short-lived token, for use from outside the cluster",
		Example: `  eval "$(ssh login quorate token --env)"; squeue --me`,
		Args:    cobra.NoArgs,
	}
	request := new(rpc.IssueTokenRequest)
	cmd.Flags().StringVar(&request.User, "user", "", "act as this `USER`; takes an administrator")
	cmd.Flags().BoolVar(&request.ReadOnly, "read-only", false, "the token changes nothing, and reads no script or environment")
	lifetime := cmd.Flags().String("lifetime", "1h", "how long the token lasts, a `DURATION` of up to 7d")
	asEnv := cmd.Flags().Bool("env", false, "print export lines for QUORATE_TOKEN, QUORATE_ADDRESSES and QUORATE_CA")
	asJSON := cmd.Flags().Bool("json", false, "print JSON, with the addresses and the authority's certificate")
	cmd.MarkFlagsMutuallyExclusive("env", "json")
	cmd.RunE = withClient(func(cmd *cobra.Command, cluster *client.Client, _ []string) error {
		span, err := units.ParseDuration(*lifetime)
		if err != nil {
			return fmt.Errorf("--lifetime: %w", err)
		}
		if err := checkUserFlag(cmd, request.User); err != nil {
			return err
		}
		request.Lifetime = durationpb.New(span)
		issued, err := cluster.IssueToken(cmd.Context(), request)
		out := cmd.OutOrStdout()
		switch {
		case err != nil:
		case *asJSON:
			err = printJSON(out, tokenReport{issued.Token, localTime(issued.ExpireTime), issued.Addresses, issued.Authority})
		case *asEnv: // none of the three can hold a quote
			_, err = fmt.Fprintf(out, "export QUORATE_TOKEN='%s'\nexport QUORATE_ADDRESSES='%s'\nexport QUORATE_CA='%s'\n",
				issued.Token, strings.Join(issued.Addresses, ","), strings.TrimSpace(issued.Authority))
		default:
			_, err = fmt.Fprintln(out, issued.Token)
		}
		return err
	})
	cmd.AddCommand(revokeCommand())
	return cmd
}

func revokeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "revoke", Short: "Void every token that has been issued for a user", Args: cobra.NoArgs}
	user := cmd.Flags().String("user", "", "this `USER`'s rather than your own; takes an administrator")
	cmd.RunE = withClient(func(cmd *cobra.Command, cluster *client.Client, _ []string) error {
		if err := checkUserFlag(cmd, *user); err != nil {
			return err
		}
		_, err := cluster.RevokeTokens(cmd.Context(), &rpc.RevokeTokensRequest{User: *user})
		return err
	})
	return cmd
}

// checkUserFlag refuses an empty --user. Otherwise an unset variable in a script would hand out the administrator's
// own token.
func checkUserFlag(cmd *cobra.Command, user string) error {
	if cmd.Flags().Changed("user") && user == "" {
		return fmt.Errorf("--user is empty; see %s --help", cmd.CommandPath())
	}
	return nil
}
