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
	scopes := cmd.Flags().StringSlice("scope", nil, "the token manages only this `LIST` of accounts, jobs, nodes and reservations, and can be renewed")
	cmd.Flags().StringSliceVar(&request.Accounts, "accounts", nil, "with --scope, it is at most a coordinator of this `LIST` of accounts")
	printToken := tokenFormatFlags(cmd)
	cmd.RunE = withClient(func(cmd *cobra.Command, cluster *client.Client, _ []string) error {
		span, err := units.ParseDuration(*lifetime)
		if err != nil {
			return fmt.Errorf("--lifetime: %w", err)
		}
		if err := checkNotEmpty(cmd, "user", "scope", "accounts"); err != nil {
			return err
		}
		request.Scopes, err = parseScopes(*scopes)
		if err != nil {
			return err
		}
		request.Lifetime = durationpb.New(span)
		issued, err := cluster.IssueToken(cmd.Context(), request)
		if err != nil {
			return err
		}
		return printToken(issued)
	})
	cmd.AddCommand(renewCommand(), revokeCommand())
	return cmd
}

func parseScopes(words []string) (scopes []rpc.TokenScope, err error) {
	for _, word := range words {
		number := rpc.TokenScope_value["TOKEN_SCOPE_"+strings.ToUpper(strings.TrimSpace(word))]
		if number == 0 {
			return nil, fmt.Errorf("--scope: %.40q is not one of accounts, jobs, nodes, reservations", word)
		}
		scopes = append(scopes, rpc.TokenScope(number))
	}
	return scopes, nil
}

// tokenFormatFlags adds --env and --json to a command, and returns the function that prints a token as they say.
func tokenFormatFlags(cmd *cobra.Command) func(*rpc.IssueTokenResponse) error {
	asEnv := cmd.Flags().Bool("env", false, "print export lines for QUORATE_TOKEN, QUORATE_ADDRESSES and QUORATE_CA")
	asJSON := cmd.Flags().Bool("json", false, "print JSON, with the addresses and the authority's certificate")
	cmd.MarkFlagsMutuallyExclusive("env", "json")
	return func(issued *rpc.IssueTokenResponse) (err error) {
		switch out := cmd.OutOrStdout(); {
		case *asJSON:
			err = printJSON(out, tokenReport{issued.Token, localTime(issued.ExpireTime), issued.Addresses, issued.Authority})
		case *asEnv: // none of the three can hold a quote
			_, err = fmt.Fprintf(out, "export QUORATE_TOKEN='%s'\nexport QUORATE_ADDRESSES='%s'\nexport QUORATE_CA='%s'\n",
				issued.Token, strings.Join(issued.Addresses, ","), strings.TrimSpace(issued.Authority))
		default:
			_, err = fmt.Fprintln(out, issued.Token)
		}
		return err
	}
}

func renewCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "renew",
		Short:   "Print a fresh token like the one in QUORATE_TOKEN, which must have a scope",
		Example: `  . ./quorate.env && quorate token renew --env > quorate.new && mv quorate.new quorate.env`,
		Args:    cobra.NoArgs,
	}
	printToken := tokenFormatFlags(cmd)
	cmd.RunE = withClient(func(cmd *cobra.Command, cluster *client.Client, _ []string) error {
		renewed, err := cluster.RenewToken(cmd.Context(), new(rpc.RenewTokenRequest))
		if err != nil {
			return err
		}
		return printToken(renewed.Issued)
	})
	return cmd
}

func revokeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "revoke", Short: "Void every token that has been issued for a user", Args: cobra.NoArgs}
	user := cmd.Flags().String("user", "", "this `USER`'s rather than your own; takes an administrator")
	cmd.RunE = withClient(func(cmd *cobra.Command, cluster *client.Client, _ []string) error {
		if err := checkNotEmpty(cmd, "user"); err != nil {
			return err
		}
		_, err := cluster.RevokeTokens(cmd.Context(), &rpc.RevokeTokensRequest{User: *user})
		return err
	})
	return cmd
}

// checkNotEmpty refuses an empty value of some flags. Otherwise an unset variable in a script would hand out the
// administrator's own token, or one without its limits.
func checkNotEmpty(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := cmd.Flags().Lookup(name); flag.Changed && (flag.Value.String() == "" || flag.Value.String() == "[]") {
			return fmt.Errorf("--%s is empty; see %s --help", name, cmd.CommandPath())
		}
	}
	return nil
}
