package ops

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/rpc/release"
)

// upgradePlan is the daemons that an upgrade will restart.
type upgradePlan struct {
	target         *rpc.Program // what every host has on its disk
	clusterVersion uint32
	leader         string
	controllers    []*rpc.Daemon
	agents         []*rpc.Daemon
	absent         []string // nodes that are not connected
}

// planUpgrade asks the named hosts, or all hosts, which program they have on disk. It fails unless all have the same
// one, and that one can take part in the cluster.
func planUpgrade(ctx context.Context, cluster *client.Client, names []string, force bool) (*upgradePlan, error) {
	daemons, err := listDaemons(ctx, cluster, &rpc.ListDaemonsRequest{Inspect: true, Names: names})
	if err != nil {
		return nil, err
	}
	clusterStatus, err := cluster.GetStatus(ctx, new(rpc.GetStatusRequest))
	if err != nil {
		return nil, err
	}
	p := &upgradePlan{clusterVersion: clusterStatus.ClusterVersion, leader: clusterStatus.Leader}
	connected := map[string]bool{}
	for _, daemon := range daemons {
		connected[daemon.Name], p.target = true, daemon.Installed
		switch {
		case !force && proto.Equal(daemon.Running, daemon.Installed):
		case daemon.Role == rpc.HostRole_HOST_ROLE_CONTROLLER:
			p.controllers = append(p.controllers, daemon)
		default:
			p.agents = append(p.agents, daemon)
		}
	}
	if err := checkInstalled(daemons, p.clusterVersion); err != nil {
		return nil, fmt.Errorf("nothing was restarted:\n%w", err)
	}
	if err := checkControllers(clusterStatus.Controllers); err != nil && len(p.controllers) > 0 {
		return nil, fmt.Errorf("nothing was restarted: %w", err)
	}
	if len(names) > 0 {
		if missing := slices.DeleteFunc(names, func(name string) bool { return connected[name] }); len(missing) > 0 {
			return nil, fmt.Errorf("nothing was restarted: %s is not connected", hostlist.Compress(missing))
		}
		return p, nil
	}
	for node, err := range cluster.Nodes(ctx, nil) {
		if err != nil {
			return nil, err
		}
		if !connected[node.Name] {
			p.absent = append(p.absent, node.Name)
		}
	}
	return p, nil
}

// checkControllers says why the controllers cannot restart in turn, if they cannot.
func checkControllers(controllers []*rpc.Controller) error {
	for _, controller := range controllers {
		if !controller.Reachable {
			return fmt.Errorf("controller %s cannot be reached; start it or remove it", controller.Name)
		}
		if len(controller.Stalls) > 0 {
			return fmt.Errorf("controller %s is stalled, and might not come back; see quorate status", controller.Name)
		}
	}
	if len(controllers) == 2 {
		return errors.New("two controllers have no quorum while one restarts; add a third, or restart each by hand and run this again")
	}
	return nil
}

func checkInstalled(daemons []*rpc.Daemon, clusterVersion uint32) error {
	if len(daemons) == 0 {
		return errors.New("  no such daemon is connected")
	}
	faults, versions := map[string][]string{}, map[string][]string{}
	for _, daemon := range daemons {
		fault := daemon.InspectionError
		if err := release.Check(daemon.Installed, clusterVersion); fault == "" && err != nil {
			fault = err.Error()
		}
		if fault != "" {
			faults[fault] = append(faults[fault], daemon.Name)
		} else {
			versions[daemon.Installed.Version] = append(versions[daemon.Installed.Version], daemon.Name)
		}
	}
	if len(versions) > 1 {
		for version, hosts := range versions {
			faults["has "+version+" installed, which not every host has"] = hosts
		}
	}
	var lines []string
	for _, fault := range slices.Sorted(maps.Keys(faults)) {
		lines = append(lines, fmt.Sprintf("  %s: %s", hostlist.Compress(slices.Compact(faults[fault])), console.Printable(fault)))
	}
	if len(lines) > 0 {
		return errors.New(strings.Join(lines, "\n"))
	}
	return nil
}

// nextController returns the index of the controller to restart next. The leader comes last.
func nextController(left []*rpc.Daemon, leader string) int {
	return max(0, slices.IndexFunc(left, func(daemon *rpc.Daemon) bool { return daemon.Name != leader }))
}

func namesOf(daemons []*rpc.Daemon) (names []string) {
	for _, daemon := range daemons {
		names = append(names, daemon.Name)
	}
	return names
}

func (p *upgradePlan) print(out io.Writer, batch int) {
	version := console.Printable(p.target.Version)
	if len(p.controllers)+len(p.agents) == 0 {
		fmt.Fprintf(out, "Every daemon runs %s, as installed, so there is nothing to restart.\n", version)
	} else {
		fmt.Fprintf(out, "The plan, to restart into %s:\n", version)
	}
	for left := slices.Clone(p.controllers); len(left) > 0; {
		at := nextController(left, p.leader)
		role := "follower"
		if left[at].Name == p.leader {
			role = "leader"
		}
		fmt.Fprintf(out, "  %s %s, from %s\n", role, left[at].Name, console.Printable(left[at].Running.Version))
		left = slices.Delete(left, at, at+1)
	}
	for agents := range slices.Chunk(p.agents, batch) {
		fmt.Fprintf(out, "  agents %s\n", hostlist.Compress(namesOf(agents)))
	}
	if len(p.absent) > 0 {
		fmt.Fprintf(out, "Not connected, and so left out: %s\n", hostlist.Compress(p.absent))
	}
}
