package api

import (
	"context"
	"slices"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/release"
)

// RestartDaemons implements rpc.AdminServiceServer.
func (s *Server) RestartDaemons(ctx context.Context, request *rpc.RestartDaemonsRequest) (*rpc.RestartDaemonsResponse, error) {
	registry := s.hosts.Registry()
	named := slices.Sorted(slices.Values(request.Instances))
	var instances, names, controllers []string
	for _, daemon := range registry.Daemons() {
		if _, wanted := slices.BinarySearch(named, daemon.Instance); !wanted {
			continue
		}
		instances, names = append(instances, daemon.Instance), append(names, daemon.Name)
		if daemon.Role == rpc.HostRole_HOST_ROLE_CONTROLLER {
			controllers = append(controllers, daemon.Name)
		}
	}
	switch {
	case len(instances) == 0:
		return new(rpc.RestartDaemonsResponse), nil
	case len(controllers) > 1:
		return nil, invalid.Refuse("instances", "controllers restart one at a time").Err()
	case len(controllers) == 1:
		if err := s.group.CheckPause(ctx, controllers[0]); err != nil {
			return nil, err
		}
	}
	c := callOf(ctx)
	c.request = &rpc.ListDaemonsRequest{Names: []string{hostlist.Compress(slices.Compact(names))}} // an instance tells the record's reader nothing
	if err := c.auditOnly(ctx, request.RequestId); err != nil {
		return nil, err
	}
	registry.Restart(instances)
	return new(rpc.RestartDaemonsResponse), nil
}

// FinalizeUpgrade implements rpc.AdminServiceServer.
func (s *Server) FinalizeUpgrade(ctx context.Context, request *rpc.FinalizeUpgradeRequest) (*rpc.FinalizeUpgradeResponse, error) {
	c, response := callOf(ctx), &rpc.FinalizeUpgradeResponse{ClusterVersion: fsm.Version}
	if c.view().ClusterVersion() == fsm.Version {
		return response, nil
	}
	registry := s.hosts.Registry()
	registry.AwaitReconnects(ctx)
	var behind []string
	var cause error
	connected := map[string]bool{}
	for _, daemon := range registry.Daemons() {
		connected[daemon.Name] = connected[daemon.Name] || daemon.Role == rpc.HostRole_HOST_ROLE_CONTROLLER
		if err := release.Check(daemon.Running, fsm.Version); err != nil {
			behind, cause = append(behind, daemon.Name), err
		}
	}
	if cause != nil {
		return nil, notReady.Refuse("", "run quorate upgrade first, or %s would be turned away: %v", hostlist.Compress(slices.Compact(behind)), cause).Err()
	}
	for _, member := range s.replica.Members() {
		if !connected[member.Name] {
			return nil, notReady.Refuse("", "controller %s cannot be reached, so its version is not known; start it or remove it", member.Name).Err()
		}
	}
	_, err := c.propose(ctx, request.RequestId, &fsm.Command{Op: &fsm.Command_RaiseVersion{RaiseVersion: &fsm.RaiseVersion{ClusterVersion: fsm.Version}}})
	return response, err
}
