package ops

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

func controllersCommand() *cobra.Command {
	return group("controllers", "Remove a controller, or change the leader",
		&cobra.Command{
			Use:   "remove NAME",
			Short: "Take a controller out of the cluster for good, unless that would lose the quorum",
			Args:  cobra.ExactArgs(1),
			RunE: withClient(func(cmd *cobra.Command, cluster *client.Client, args []string) error {
				_, err := cluster.RemoveController(cmd.Context(), &rpc.RemoveControllerRequest{Name: args[0]})
				if err == nil {
					_, err = fmt.Fprintf(cmd.OutOrStdout(), "Removed %s. Erase its data directory, which holds the cluster's keys.\n", args[0])
				}
				return err
			}),
		},
		&cobra.Command{
			Use:   "lead [NAME]",
			Short: "Make a controller the leader; with no name, any but the present one",
			Args:  cobra.MaximumNArgs(1),
			RunE: withClient(func(cmd *cobra.Command, cluster *client.Client, args []string) error {
				request := new(rpc.TransferLeadershipRequest)
				if len(args) > 0 {
					request.Name = args[0]
				}
				response, err := cluster.TransferLeadership(cmd.Context(), request)
				if err == nil {
					_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s leads.\n", response.Leader)
				}
				return err
			}),
		})
}
