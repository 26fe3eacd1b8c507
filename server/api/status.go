package api

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/quota"
	"github.com/quorate/quorate/server/access"
	"github.com/quorate/quorate/server/members"
)

// GetStatus implements rpc.ClusterServiceServer, on whichever controller is asked.
func (s *Server) GetStatus(ctx context.Context, _ *rpc.GetStatusRequest) (*rpc.GetStatusResponse, error) {
	quota.CallOf(ctx).EndTurn()
	reports := s.group.Survey(ctx)
	if err := quota.CallOf(ctx).ResumeTurn(ctx); err != nil {
		return nil, err
	}
	view, _ := s.replica.State()
	controllers := controllerRows(reports, view.History())
	response := &rpc.GetStatusResponse{
		Cluster: view.Config().GetName(), ClusterVersion: view.ClusterVersion(), Controllers: controllers,
		Nodes: uint32(len(view.Layout().Machines)), Authority: s.tokens.Authority,
	}
	if !callOf(ctx).rights.Hides(access.Nodes) {
		response.AgentVersions = s.agentVersions()
		response.NodesAtRisk = hostlist.Compress(slices.SortedFunc(slices.Values(view.NodesAtRisk()), hostlist.Compare))
	}
	response.PendingJobs, response.RunningJobs = view.JobCounts()
	for node := range view.Nodes() {
		if node.InService() {
			response.NodesInService++
		} else if node.Sleeping() {
			response.NodesAsleep++
		}
	}

	var front uint64
	for _, controller := range controllers {
		front = max(front, controller.AppliedIndex)
	}
	leader := s.leaderAmong(reports)
	for _, controller := range controllers {
		if !controller.Reachable {
			continue
		}
		controller.Lag = front - controller.AppliedIndex
		if controller.Name == leader && !controller.Withdrawn {
			response.Leader = leader
		}
	}
	return response, nil
}

// leaderAmong names the leader as this controller knows it. One that has withdrawn goes by what the others say.
func (s *Server) leaderAmong(reports []members.Report) string {
	leadership, _ := s.replica.Leadership()
	if !leadership.Withdrawn {
		return s.replica.Progress().Leader
	}
	at := slices.IndexFunc(reports, members.Report.GetLeads)
	if at < 0 {
		return ""
	}
	return reports[at].Name
}

func controllerRows(reports []members.Report, past fsm.History) (rows []*rpc.Controller) {
	for _, report := range reports {
		row := cmp.Or(report.GetController(), new(rpc.Controller))
		row.Name, row.Address, row.RemoteAddress, row.Voter = report.Name, report.Address, peer.RemoteAddress(report.Address), report.Voter
		if row.Reachable {
			row.HistoryLag = report.HistoryLacks(past.ID, past.Index)
		}
		rows = append(rows, row)
	}
	return rows
}

// agentVersions returns what the agents that are connected to this controller run.
func (s *Server) agentVersions() (versions []*rpc.AgentVersion) {
	if leadership, _ := s.replica.Leadership(); leadership.Term == nil {
		return nil
	}
	names := map[string][]string{}
	for _, daemon := range s.hosts.Registry().Daemons() {
		if daemon.Role != rpc.HostRole_HOST_ROLE_CONTROLLER {
			names[daemon.Running.Version] = append(names[daemon.Running.Version], daemon.Name)
		}
	}
	for _, version := range slices.Sorted(maps.Keys(names)) {
		versions = append(versions, &rpc.AgentVersion{Version: version, Hosts: hostlist.Compress(slices.Compact(names[version]))})
	}
	return versions
}

// Describe implements peer.ControllerServiceServer.
func (s *Server) Describe(context.Context, *peer.DescribeRequest) (*peer.DescribeResponse, error) {
	return s.group.Describe(), nil
}
