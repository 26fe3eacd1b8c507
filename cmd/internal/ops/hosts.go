package ops

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/client"
)

// adminPatience is the time-out for calls that wait for other hosts, such as inspecting their programs or hashing a
// large state.
const adminPatience = 90 * time.Second

const rolePrefix = "HOST_ROLE_"

func roleName(role rpc.HostRole) string {
	return strings.ToLower(strings.TrimPrefix(role.String(), rolePrefix))
}

func hostsCommand() *cobra.Command {
	return group("hosts", "List, invite and revoke the cluster's hosts", hostsListCommand(), inviteCommand(), revokeHostCommand(), rotateCommand())
}

func listDaemons(ctx context.Context, cluster *client.Client, request *rpc.ListDaemonsRequest) (daemons []*rpc.Daemon, err error) {
	for request = proto.CloneOf(request); ; {
		page, err := cluster.ListDaemons(ctx, request)
		daemons = append(daemons, page.GetDaemons()...)
		request.PageToken = page.GetNextPageToken()
		if request.PageToken == "" {
			return daemons, err
		}
	}
}

type hostReport struct {
	Name                  string    `json:"name"`
	Role                  string    `json:"role"`
	Version               string    `json:"version"`
	StartTime             time.Time `json:"start_time"`
	CertificateExpireTime time.Time `json:"certificate_expire_time"`
}

func hostsListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the daemons that are connected to the leader", Args: cobra.NoArgs}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = withClient(func(cmd *cobra.Command, cluster *client.Client, _ []string) error {
		daemons, err := listDaemons(cmd.Context(), cluster, new(rpc.ListDaemonsRequest))
		if err != nil {
			return err
		}
		reports := make([]hostReport, len(daemons))
		for i, d := range daemons {
			reports[i] = hostReport{d.Name, roleName(d.Role), d.Running.Version, d.StartTime.AsTime(), d.CertificateExpireTime.AsTime()}
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), reports)
		}
		table := newTable(cmd.OutOrStdout())
		fmt.Fprintln(table, "HOST\tROLE\tVERSION\tSTARTED\tCERTIFICATE UNTIL")
		for _, r := range reports {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", r.Name, r.Role, console.Printable(r.Version),
				r.StartTime.Local().Format(time.DateTime), r.CertificateExpireTime.Local().Format(time.DateTime))
		}
		return table.Flush()
	})
	return cmd
}

func inviteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:       "invite controller|node|login",
		Short:     "Print a token with which any number of hosts can join in that role",
		ValidArgs: []string{"controller", "node", "login"},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
	}
	lifetime := cmd.Flags().String("lifetime", "1d", "how long the token lasts, as a `DURATION`")
	hosts := cmd.Flags().String("hosts", "", "admit only the names in this `HOSTLIST`")
	cmd.RunE = withClient(func(cmd *cobra.Command, cluster *client.Client, args []string) error {
		duration, err := units.ParseDuration(*lifetime)
		if err != nil {
			return fmt.Errorf("--lifetime: %w", err)
		}
		if cmd.Flags().Changed("hosts") && *hosts == "" {
			return errors.New("--hosts: the list is empty; for any name, leave the option out")
		}
		role := rpc.HostRole(rpc.HostRole_value[rolePrefix+strings.ToUpper(args[0])])
		response, err := cluster.CreateJoinToken(cmd.Context(), &rpc.CreateJoinTokenRequest{Role: role, Lifetime: durationpb.New(duration), Hosts: *hosts})
		if err != nil {
			return err
		}
		if invitation, err := auth.ReadInvitation(response.Token); err == nil && invitation.Hosts != *hosts {
			return errors.New("--hosts: the leader's release cannot limit a token to some hosts")
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), response.Token)
		return err
	})
	return cmd
}

func revokeHostCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke HOST",
		Short: "Void a host's certificates, limit the join tokens that it may hold, and replace the gossip key",
		Args:  cobra.ExactArgs(1),
	}
	voidTokens := cmd.Flags().Bool("void-tokens", false, "void every join token, as after a break-in")
	cmd.RunE = withClient(func(cmd *cobra.Command, cluster *client.Client, args []string) error {
		response, err := cluster.RevokeHost(cmd.Context(), &rpc.RevokeHostRequest{Name: args[0], VoidJoinTokens: *voidTokens})
		if err != nil {
			return err
		}
		if !response.Known {
			fmt.Fprintf(cmd.ErrOrStderr(), "quorate: warning: %s is no node and is not connected; check the spelling\n", args[0])
		}
		if response.JoinTokensVoid {
			fmt.Fprintf(cmd.OutOrStdout(), "Revoked %s, and every join token.\n", args[0])
		} else {
			fmt.Fprintf(cmd.OutOrStdout(), "Revoked %s. Other nodes can still join with their tokens; if it was broken into, run this again with --void-tokens.\n", args[0])
		}
		return awaitRotation(cmd, cluster)
	})
	return cmd
}

func rotateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rotate-gossip-key",
		Short: "Replace the key that gossip is encrypted with, while the cluster runs",
		Args:  cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, cluster *client.Client, _ []string) error {
			if _, err := cluster.RotateGossipKey(cmd.Context(), new(rpc.RotateGossipKeyRequest)); err != nil {
				return err
			}
			return awaitRotation(cmd, cluster)
		}),
	}
}

func awaitRotation(cmd *cobra.Command, cluster *client.Client) error {
	err := poll(cmd.Context(), adminPatience, func() error {
		page, err := cluster.ListDaemons(cmd.Context(), new(rpc.ListDaemonsRequest))
		if page.GetGossipKeyRotating() {
			return errors.New("a connected daemon has yet to take the new gossip key; the leader keeps trying")
		}
		return err
	})
	if err == nil {
		_, err = fmt.Fprintln(cmd.OutOrStdout(), "Every connected daemon uses the new gossip key, and has forgotten the old.")
	}
	return err
}

// poll repeats a check until it passes. If patience runs out first, it returns the check's last error.
func poll(ctx context.Context, patience time.Duration, check func() error) error {
	for giveUp, pause := time.Now().Add(patience), 20*time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		err := check()
		if err == nil || time.Now().After(giveUp) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}
