package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/config/units"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

// nodeListWait bounds the listing of nodes. That call needs a leader, and the rest of the status must still be printed
// promptly when there is none.
const nodeListWait = 3 * time.Second

// statusReport is what status prints. Unlike the JSON of a protobuf message, it has numbers for its
// 64-bit counts.
type statusReport struct {
	Cluster        string             `json:"cluster"`
	ClusterVersion uint32             `json:"cluster_version"`
	Leader         string             `json:"leader"`
	Controllers    []controllerReport `json:"controllers"`
	AgentVersions  []agentsReport     `json:"agent_versions"`
	Nodes          uint32             `json:"nodes"`
	NodesInService uint32             `json:"nodes_in_service"`
	NotResponding  string             `json:"nodes_not_responding"`
	Down           string             `json:"nodes_down"`
	Drained        string             `json:"nodes_drained"`
	Asleep         string             `json:"nodes_asleep,omitempty"`
	AtRisk         string             `json:"nodes_at_risk"`
	PendingJobs    uint64             `json:"pending_jobs"`
	RunningJobs    uint64             `json:"running_jobs"`
}

type agentsReport struct {
	Version string `json:"version"`
	Hosts   string `json:"hosts"`
}

type controllerReport struct {
	Name          string        `json:"name"`
	Address       string        `json:"address"`
	Voter         bool          `json:"voter"`
	Reachable     bool          `json:"reachable"`
	Version       string        `json:"version"`
	Term          uint64        `json:"term"`
	AppliedIndex  uint64        `json:"applied_index"`
	Lag           uint64        `json:"lag"`
	SnapshotIndex uint64        `json:"snapshot_index"`
	UptimeSeconds int64         `json:"uptime_seconds"`
	HistoryLag    uint64        `json:"history_lag"`
	Withdrawn     bool          `json:"withdrawn"`
	Stalls        []stallReport `json:"stalls"`
}

type stallReport struct {
	Work    string `json:"work"`
	Seconds int64  `json:"seconds"`
}

// stalledWork says in words what a controller cannot do.
var stalledWork = map[string]string{
	"log": "write its log", "apply": "apply its log", "snapshot": "write a snapshot", "history": "write its history",
	"history_copy": "finish copying the history",
}

func (c controllerReport) role(leader string) string {
	switch {
	case c.Withdrawn:
		return "stalled"
	case c.Name == leader:
		return "leader"
	case !c.Voter:
		return "learner"
	default:
		return "follower"
	}
}

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the controllers, the leader and the nodes; fail if there is no leader",
		Args:  cobra.NoArgs,
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = withClient(func(cmd *cobra.Command, cluster *client.Client, _ []string) error {
		status, err := cluster.GetStatus(cmd.Context(), &rpc.GetStatusRequest{})
		if err != nil {
			return err
		}
		report := newStatusReport(status)
		fault := errors.New("there is no leader, so the counts may be out of date")
		if report.Leader != "" {
			fault = report.nameNodes(cmd.Context(), cluster)
		}
		if *asJSON {
			return errors.Join(printJSON(cmd.OutOrStdout(), report), fault)
		}
		return errors.Join(report.print(cmd.OutOrStdout()), fault)
	})
	return cmd
}

func newStatusReport(status *rpc.GetStatusResponse) *statusReport {
	report := &statusReport{
		Cluster: status.Cluster, ClusterVersion: status.ClusterVersion, Leader: status.Leader,
		Nodes: status.Nodes, NodesInService: status.NodesInService, AtRisk: status.NodesAtRisk,
		PendingJobs: status.PendingJobs, RunningJobs: status.RunningJobs, AgentVersions: []agentsReport{},
	}
	for _, agents := range status.AgentVersions {
		report.AgentVersions = append(report.AgentVersions, agentsReport{agents.Version, agents.Hosts})
	}
	for _, c := range status.Controllers {
		stalls := []stallReport{}
		for _, stall := range c.Stalls {
			stalls = append(stalls, stallReport{stall.Work, stall.Duration.GetSeconds()})
		}
		report.Controllers = append(report.Controllers, controllerReport{
			Name: c.Name, Address: c.Address, Voter: c.Voter, Reachable: c.Reachable, Version: c.Version, Term: c.Term,
			AppliedIndex: c.AppliedIndex, Lag: c.Lag, SnapshotIndex: c.SnapshotIndex, UptimeSeconds: c.Uptime.GetSeconds(),
			HistoryLag: c.HistoryLag, Withdrawn: c.Withdrawn, Stalls: stalls,
		})
	}
	return report
}

// nameNodes fills in the host lists of the nodes that are out of service.
func (r *statusReport) nameNodes(ctx context.Context, cluster *client.Client) error {
	if r.NodesInService == r.Nodes {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, nodeListWait)
	defer cancel()
	var notResponding, down, drained, asleep []string
	for node, err := range cluster.Nodes(ctx, nil) {
		if err != nil {
			return fmt.Errorf("list the nodes that are out of service: %w", err)
		}
		if node.Power.GetStage() != rpc.PowerStage_POWER_STAGE_UNSPECIFIED {
			asleep = append(asleep, node.Name)
		} else if !node.Responding {
			notResponding = append(notResponding, node.Name)
		}
		if node.Down != nil {
			down = append(down, node.Name)
		}
		if node.Drain != nil {
			drained = append(drained, node.Name)
		}
	}
	r.NotResponding, r.Down, r.Drained = hostlist.Compress(notResponding), hostlist.Compress(down), hostlist.Compress(drained)
	r.Asleep = hostlist.Compress(asleep)
	return nil
}

func (r *statusReport) print(out io.Writer) error {
	leader := "no leader"
	if r.Leader != "" {
		leader = "leader " + r.Leader
	}
	if r.ClusterVersion == 0 {
		fmt.Fprintf(out, "This controller applies its log only once a leader tells it to, so the counts are empty; %s\n\n", leader)
	} else {
		fmt.Fprintf(out, "Cluster %s, version %d, %s\n\n", r.Cluster, r.ClusterVersion, leader)
	}

	table := newTable(out)
	fmt.Fprintln(table, "CONTROLLER\tADDRESS\tROLE\tVERSION\tTERM\tAPPLIED\tLAG\tSNAPSHOT\tUPTIME\tHISTORY-LAG")
	for _, c := range r.Controllers {
		if !c.Reachable {
			fmt.Fprintf(table, "%s\t%s\tunreachable\t-\t-\t-\t-\t-\t-\t-\n", c.Name, c.Address)
			continue
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d\t%d\t%d\t%d\t%s\t%d\n", c.Name, c.Address, c.role(r.Leader), c.Version,
			c.Term, c.AppliedIndex, c.Lag, c.SnapshotIndex, units.FormatDuration(time.Duration(c.UptimeSeconds)*time.Second), c.HistoryLag)
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for _, c := range r.Controllers {
		for _, stall := range c.Stalls {
			fmt.Fprintf(out, "%s is stalled: it has been unable to %s for %s\n", c.Name,
				cmp.Or(stalledWork[stall.Work], stall.Work), units.FormatDuration(time.Duration(stall.Seconds)*time.Second))
		}
	}

	fmt.Fprintf(out, "\nNodes: %d of %d in service\n", r.NodesInService, r.Nodes)
	for _, row := range [][2]string{{"not responding", r.NotResponding}, {"down", r.Down}, {"drained", r.Drained}, {"asleep", r.Asleep}} {
		if row[1] != "" {
			fmt.Fprintf(out, "  %s: %s\n", row[0], row[1])
		}
	}
	if r.AtRisk != "" {
		fmt.Fprintf(out, "Warning: jobs on %s would not survive an outage of the controllers, since too few witnesses answer\n", r.AtRisk)
	}
	for _, agents := range r.AgentVersions {
		fmt.Fprintf(out, "Agents at %s: %s\n", console.Printable(agents.Version), agents.Hosts)
	}
	_, err := fmt.Fprintf(out, "Jobs: %d running, %d pending\n", r.RunningJobs, r.PendingJobs)
	return err
}
