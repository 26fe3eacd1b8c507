package ops

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/limits"
	"github.com/quorate/quorate/rpc/membership"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server"
)

func joinCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "join TOKEN",
		Short: "Make this host a controller, a node or a login host, as the token says",
		Long: `Make this host a controller, a node or a login host, as the token says.

A TOKEN of - is read from standard input, where this host's other users cannot see it.`,
		Args: cobra.ExactArgs(1),
	}
	addEnrolmentFlags(cmd.Flags())
	replace := cmd.Flags().Bool("replace", false, "take the place of a stopped host of the same name and role, and void its certificate")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		token := args[0]
		if token == "-" {
			text, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), limits.Spec))
			if err != nil {
				return err
			}
			token = string(text)
		}
		token = strings.Trim(token, "\ufeff \t\r\n")
		invitation, err := auth.ReadInvitation(token)
		if err != nil {
			return err
		}
		kind := config.Agent
		if invitation.Role == auth.RoleController {
			kind = config.Server
		}
		e, err := newEnrolment(kind, cmd.Flags())
		if err != nil {
			return err
		}
		if err := e.prepareToJoin(invitation, *replace); err != nil {
			return err
		}
		if err := e.join(cmd.Context(), &peer.JoinRequest{Token: token, Name: e.Name, Address: e.Listen, Replace: *replace}); err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s, at %s, has joined in the role %s.\n", e.Name, e.Listen, invitation.Role)
		e.printNextStep(cmd.OutOrStdout())
		return nil
	}
	return cmd
}

func (e *enrolment) prepareToJoin(invitation *auth.Invitation, replace bool) error {
	var err error
	if e.kind == config.Server {
		err = e.requireEmptyDataDir()
	} else {
		err = e.requireAgentDataDir(replace)
		if err == nil {
			err = e.requireAgentSettings()
		}
		if err == nil {
			err = e.flags.Set("login", strconv.FormatBool(invitation.Role == auth.RoleLogin))
		}
	}
	if err := errors.Join(err, e.findAddress(invitation.Controllers)); err != nil {
		return err
	}
	if err := e.requireOwnAddress(); err != nil {
		return err
	}
	return e.makeDataDir()
}

func (e *enrolment) join(ctx context.Context, request *peer.JoinRequest) error {
	joined, err := membership.Join(ctx, request, e.KeysDir())
	if err != nil {
		return err
	}
	creds, err := auth.Load(e.KeysDir())
	if err != nil {
		return err
	}
	e.ClusterID = creds.ClusterID
	if e.kind == config.Server {
		if err := server.PrepareJoined(e.Daemon, joined.MemberId); err != nil {
			return err
		}
	}
	return e.save(creds.ClusterID, joined.Controllers...)
}
