package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/rpc/peer"
)

// adoptionWait is how long a login waits for its job's prolog.
const adoptionWait = time.Minute

func admitSSHCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "admit-ssh",
		Short: "For pam_exec: let a user in only as part of a job that runs on this node",
		Long: `Succeed if the user that PAM_USER names is root, or has a job running on this node. The session
then joins the job that started last: it shares the job's CPUs, memory and GPUs, and ends with it.
It fails if the cluster cannot be asked.

It is meant for /etc/pam.d/sshd on compute nodes, as the last account line and again as the last
session line, after pam_systemd.

It reads no QUORATE_* variable, since a user may have a say in PAM's environment.`,
		Example: `  account required pam_exec.so quiet stdout /usr/bin/quorate admit-ssh
  session required pam_exec.so quiet stdout /usr/bin/quorate admit-ssh`,
		Args: cobra.NoArgs,
	}
	node := cmd.Flags().String("node", "", "this node's `NAME` (default: the short host name)")
	socket := cmd.Flags().String("socket", client.DefaultSocket, "the `PATH` of the agent's socket")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		sshd := os.Getppid()
		user, stage, err := pamItems()
		switch {
		case err != nil:
			return err
		case user == "":
			return errors.New("PAM_USER is not set; this command is for pam_exec")
		case user == "root", stage == "close_session":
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
		jobs, err := jobsOnNode(cmd.Context(), cluster, user, *node)
		if err != nil {
			return fmt.Errorf("access denied: the cluster cannot say whether you have a job here: %s", status.Convert(err).Message())
		}
		for _, job := range jobs {
			if stage == "" { // Someone is trying the command by hand, and their shell is no ssh session.
				return nil
			}
			switch err := adopt(cmd.Context(), cluster, *node, job.GetId(), sshd); {
			case err == nil, startedByVersion1(err):
				return nil
			case status.Code(err) != codes.NotFound:
				return fmt.Errorf("access denied: the session cannot join job %d: %s", job.GetId(), status.Convert(err).Message())
			}
		}
		return fmt.Errorf("access denied: user %q has no job running on %s", user, *node)
	}
	return cmd
}

// pamItems returns PAM_USER and PAM_TYPE. pam_exec puts them after PAM's environment, where a user may have set the same names.
// Go keeps only the first value of a name, so they are read from the kernel's copy.
func pamItems() (user, stage string, err error) {
	environment, err := os.ReadFile("/proc/self/environ")
	for entry := range strings.SplitSeq(string(environment), "\x00") {
		switch name, value, _ := strings.Cut(entry, "="); name {
		case "PAM_USER":
			user = value
		case "PAM_TYPE":
			stage = value
		}
	}
	return user, stage, err
}

// jobsOnNode returns a user's running jobs on a node, the one that started last first.
func jobsOnNode(ctx context.Context, cluster *client.Client, user, node string) (jobs []*rpc.Job, err error) {
	isNumber := strings.Trim(user, "+- 0123456789") == ""
	running := &rpc.JobFilter{Users: []string{user}, Nodes: node, States: []rpc.JobState{rpc.JobState_JOB_STATE_RUNNING}}
	for job, err := range cluster.Jobs(ctx, &rpc.ListJobsRequest{Filter: running}) {
		if err != nil {
			return nil, err
		}
		// The cluster resolves a name in a filter to a uid, and finds that uid's jobs under whatever name they
		// were submitted. It reads digits as a uid.
		if !isNumber || job.GetOwner().GetName() == user {
			jobs = append(jobs, job)
		}
	}
	started := func(job *rpc.Job) time.Time {
		return job.GetAttempts()[len(job.GetAttempts())-1].GetStartTime().AsTime()
	}
	slices.SortFunc(jobs, func(a, b *rpc.Job) int {
		return cmp.Or(started(b).Compare(started(a)), cmp.Compare(b.GetId(), a.GetId()))
	})
	return jobs, nil
}

// adopt asks this node's keeper to take a process into a job.
func adopt(ctx context.Context, cluster *client.Client, name string, job uint64, pid int) error {
	ctx, cancel := context.WithTimeout(ctx, adoptionWait)
	defer cancel()
	for node, err := range cluster.Nodes(ctx, &rpc.ListNodesRequest{Nodes: name}) {
		if err != nil {
			return err
		}
		ctx := peer.ToNode(ctx, peer.Node{Name: node.GetName(), Address: node.GetAgent().GetAddress()}, job)
		_, err = peer.NewStepServiceClient(cluster.Connection()).Adopt(ctx, &peer.AdoptRequest{Pid: uint32(pid)})
		return err
	}
	return fmt.Errorf("the cluster has no node %s", name)
}
