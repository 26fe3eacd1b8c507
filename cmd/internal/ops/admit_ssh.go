package ops

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

func admitSSHCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "admit-ssh",
		Short: "For pam_exec: succeed only if the user has a job running on this node",
		Long: `Succeed if the user that PAM_USER names is root, or has a job running on this node. It fails if
the cluster cannot be asked. It is meant for /etc/pam.d/sshd on compute nodes.

It reads no QUORATE_* variable, since a user may have a say in PAM's environment.`,
		Example: "  account required pam_exec.so quiet stdout /usr/bin/quorate admit-ssh",
		Args:    cobra.NoArgs,
	}
	node := cmd.Flags().String("node", "", "this node's `NAME` (default: the short host name)")
	socket := cmd.Flags().String("socket", client.DefaultSocket, "the `PATH` of the agent's socket")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		user := os.Getenv("PAM_USER")
		switch user {
		case "":
			return errors.New("PAM_USER is not set; this command is for pam_exec")
		case "root":
			return nil
		}
		if *node == "" {
			hostname, err := os.Hostname()
			if err != nil {
				return err
			}
			*node, _, _ = strings.Cut(hostname, ".")
		}
		cluster, err := client.New(client.WithSocket(*socket), client.WithPatience(client.DefaultPatience))
		if err != nil {
			return err
		}
		defer cluster.Close()
		isNumber := strings.Trim(user, "+- 0123456789") == ""
		running := &rpc.JobFilter{Users: []string{user}, Nodes: *node, States: []rpc.JobState{rpc.JobState_JOB_STATE_RUNNING}}
		for job, err := range cluster.Jobs(cmd.Context(), &rpc.ListJobsRequest{Filter: running}) {
			if err != nil {
				return fmt.Errorf("access denied: the cluster cannot say whether you have a job here: %s", status.Convert(err).Message())
			}
			// The cluster resolves a name in a filter to a uid, and finds that uid's jobs under whatever name they
			// were submitted. It reads digits as a uid.
			if !isNumber || job.GetOwner().GetName() == user {
				return nil
			}
		}
		return fmt.Errorf("access denied: user %q has no job running on %s", user, *node)
	}
	return cmd
}
