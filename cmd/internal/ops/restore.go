package ops

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/server"
	"github.com/quorate/quorate/server/backup"
)

const heldAdvice = "Unfinished jobs that no node still runs are held, since they may have run meanwhile; scontrol release lets each go on.\n" +
	"To list them: squeue -t PD -O JobID,Reason,SystemComment"

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Replace a running cluster's state and history with a backup",
		Long: `Replace a running cluster's state and history with a backup. The cluster keeps its keys and its hosts.

With --keys no cluster need run: in place of quorate init, it makes this host the only controller of the
cluster that the backup is of. The flags of init apply only then.`,
		Args: cobra.ExactArgs(1),
	}
	yes := cmd.Flags().Bool("yes", false, "do not ask")
	keys := cmd.Flags().Bool("keys", false, "rebuild the cluster on this host, with the backup's keys")
	addEnrolmentFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		checked, err := checkBackup(args[0])
		if err != nil {
			return err
		}
		defer checked.Close()
		fmt.Fprintf(cmd.OutOrStdout(), "%s holds %s.\n", args[0], checked)
		if *keys {
			return rebuild(cmd, checked)
		}
		for _, name := range []string{"name", "listen", "data-dir", "settings", "socket"} {
			if cmd.Flags().Changed(name) {
				return fmt.Errorf("--%s is for --keys; without that, the cluster is found through QUORATE_SOCKET", name)
			}
		}
		return withClient(func(cmd *cobra.Command, cluster *client.Client, args []string) error {
			return restore(cmd, cluster, args[0], *yes)
		})(cmd, args)
	}
	return cmd
}

// confirm asks before a step that cannot be undone.
func confirm(cmd *cobra.Command, yes bool, warning string) error {
	if yes {
		return nil
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "%s\nType yes to go on: ", warning)
	answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // a failed read counts as no
	if !strings.EqualFold(strings.TrimSpace(answer), "yes") {
		return errors.New("nothing was changed; --yes skips the question")
	}
	return nil
}

func restore(cmd *cobra.Command, cluster *client.Client, path string, yes bool) error {
	ctx := cmd.Context()
	clusterStatus, err := cluster.GetStatus(ctx, new(rpc.GetStatusRequest))
	if err != nil {
		return err
	}
	err = confirm(cmd, yes, fmt.Sprintf("It replaces the configuration, the accounts, the history and the jobs of cluster %s, which has %d pending and %d running.\n"+
		"A running job that the backup does not have as running is killed.", clusterStatus.Cluster, clusterStatus.PendingJobs, clusterStatus.RunningJobs))
	if err != nil {
		return err
	}
	var response *rpc.RestoreResponse
	requestID := rand.Text()
	err = cluster.RepeatChange(ctx, func(ctx context.Context, options ...grpc.CallOption) (err error) {
		response, err = upload(ctx, cluster, requestID, path, options)
		return err
	})
	if err == nil {
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Restored. The next job is %d.\n%s\n", response.NextJobId, heldAdvice)
	}
	return err
}

func upload(ctx context.Context, cluster *client.Client, requestID, path string, options []grpc.CallOption) (*rpc.RestoreResponse, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := cluster.Restore(ctx, options...)
	for err == nil {
		piece := make([]byte, backup.PieceSize)
		var n int
		n, err = file.Read(piece)
		if err == nil {
			err = stream.Send(&rpc.RestoreRequest{RequestId: requestID, Data: piece[:n]})
		}
	}
	if !errors.Is(err, io.EOF) { // EOF is the end of the file, or means that the cluster has answered
		return nil, err
	}
	return stream.CloseAndRecv()
}

func rebuild(cmd *cobra.Command, checked *checkedBackup) error {
	if checked.Manifest.Keys == nil {
		return errors.New("the backup was taken without --keys; make a new cluster with quorate init, and restore into that")
	}
	authority, err := auth.ImportAuthority(checked.Manifest.Keys)
	if err != nil {
		return err
	}
	e, err := newEnrolment(config.Server, cmd.Flags())
	if err != nil {
		return err
	}
	if err := e.prepareFirstController(); err != nil {
		return err
	}
	if err := errors.Join(e.save(authority.ClusterID(), e.Name+"="+e.Listen), e.makeDataDir()); err != nil {
		return err
	}
	if err := server.Rebuild(cmd.Context(), e.Daemon, checked.File, checked.state, authority); err != nil {
		return err
	}
	out := cmd.OutOrStdout()
	fmt.Fprintf(out, "%s, at %s, is now its only controller. The next job is %d.\n%s\n", e.Name, e.Listen, checked.state.NextJobID(), heldAdvice)
	e.printNextStep(out)
	return nil
}
