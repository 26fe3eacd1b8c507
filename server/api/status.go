package api

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// GetStatus implements rpc.ClusterServiceServer, on whichever controller is asked.
func (s *Server) GetStatus(ctx context.Context, _ *rpc.GetStatusRequest) (*rpc.GetStatusResponse, error) {
	controllers := s.describeAll(ctx)
	view, _ := s.replica.State()
	response := &rpc.GetStatusResponse{
		Cluster: view.Config().GetName(), ClusterVersion: view.ClusterVersion(), Controllers: controllers,
		Nodes: uint32(len(view.Layout().Machines)), AgentVersions: s.agentVersions(),
	}
	response.PendingJobs, response.RunningJobs = view.JobCounts()
	for node := range view.Nodes() {
		if node.InService() {
			response.NodesInService++
		}
	}

	var front uint64
	for _, controller := range controllers {
		front = max(front, controller.AppliedIndex)
	}
	leader := s.replica.Progress().Leader
	for _, controller := range controllers {
		if !controller.Reachable {
			continue
		}
		controller.Lag = front - controller.AppliedIndex
		if controller.Name == leader {
			response.Leader = leader
		}
	}
	return response, nil
}

func (s *Server) describeAll(ctx context.Context) (rows []*rpc.Controller) {
	for _, report := range s.group.Survey(ctx) {
		row := cmp.Or(report.GetController(), new(rpc.Controller))
		row.Name, row.Address, row.RemoteAddress, row.Voter = report.Name, report.Address, peer.RemoteAddress(report.Address), report.Voter
		rows = append(rows, row)
	}
	return rows
}

// agentVersions returns what the agents that attend this controller run.
func (s *Server) agentVersions() (versions []*rpc.AgentVersion) {
	if standing, _ := s.replica.Standing(); standing.Term == nil {
		return nil
	}
	names := map[string][]string{}
	for _, daemon := range s.hosts.Register().Daemons() {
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
