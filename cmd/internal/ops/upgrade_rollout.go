package ops

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

// repeatRestartAfter is how long to wait before a daemon that has not restarted is told again. The first request is
// lost if the leader changes.
const repeatRestartAfter = 3 * time.Second

// rollout carries out an upgrade's plan.
type rollout struct {
	cluster  *client.Client
	out      io.Writer
	patience time.Duration
	batch    int
	began    time.Time
}

func (r rollout) run(ctx context.Context, plan *upgradePlan) error {
	done, total := 0, len(plan.controllers)+len(plan.agents)
	step := func(daemons []*rpc.Daemon, restart func(context.Context, []*rpc.Daemon) error) error {
		if err := restart(ctx, daemons); err != nil {
			return fmt.Errorf("stopped after %d of %d daemons: %s; mend that, and run quorate upgrade again", done, total, status.Convert(err).Message())
		}
		done += len(daemons)
		fmt.Fprintf(r.out, "[%d/%d] %s restarted, after %v\n", done, total, hostlist.Compress(namesOf(daemons)), time.Since(r.began).Round(100*time.Millisecond))
		return nil
	}
	for left := slices.Clone(plan.controllers); len(left) > 0; {
		clusterStatus, err := r.cluster.GetStatus(ctx, new(rpc.GetStatusRequest))
		if err != nil {
			return err
		}
		at := nextController(left, clusterStatus.Leader)
		if err := step(left[at:at+1], r.restartController); err != nil {
			return err
		}
		left = slices.Delete(left, at, at+1)
	}
	for agents := range slices.Chunk(plan.agents, r.batch) {
		if err := step(agents, r.restartAgents); err != nil {
			return err
		}
	}
	return nil
}

// restartController restarts a controller, and waits until it has applied every entry that the others had when it came
// back. A leader transfers its leadership by itself before it stops.
func (r rollout) restartController(ctx context.Context, one []*rpc.Daemon) error {
	if err := r.restart(ctx, one); err != nil {
		return err
	}
	var goal uint64
	return poll(ctx, r.patience, func() error {
		clusterStatus, err := r.cluster.GetStatus(ctx, new(rpc.GetStatusRequest))
		if err != nil {
			return err
		}
		for _, controller := range clusterStatus.Controllers {
			if controller.Name != one[0].Name || !controller.Reachable || clusterStatus.Leader == "" {
				continue
			}
			if goal == 0 {
				goal = controller.AppliedIndex + controller.Lag
			}
			if controller.AppliedIndex >= goal {
				return nil
			}
		}
		return fmt.Errorf("%s is back, but has not caught up", one[0].Name)
	})
}

// restartAgents restarts agents, and waits until they are back and each node that responded before responds again.
func (r rollout) restartAgents(ctx context.Context, agents []*rpc.Daemon) error {
	before, err := r.silentNodes(ctx, namesOf(agents))
	if err != nil {
		return err
	}
	if err := r.restart(ctx, agents); err != nil {
		return err
	}
	return poll(ctx, r.patience, func() error {
		silent, err := r.silentNodes(ctx, namesOf(agents))
		silent = slices.DeleteFunc(silent, func(name string) bool { return slices.Contains(before, name) })
		if len(silent) > 0 {
			return fmt.Errorf("%s is back, but does not respond as a node", hostlist.Compress(silent))
		}
		return err
	})
}

func (r rollout) silentNodes(ctx context.Context, among []string) (silent []string, err error) {
	for node, err := range r.cluster.Nodes(ctx, nil) {
		if err != nil {
			return nil, err
		}
		if !node.Responding && slices.Contains(among, node.Name) {
			silent = append(silent, node.Name)
		}
	}
	return silent, nil
}

// restart tells daemons to restart, and waits until each has connected to the leader again, as a new instance that
// runs the installed program.
func (r rollout) restart(ctx context.Context, daemons []*rpc.Daemon) error {
	var ordered time.Time
	return poll(ctx, r.patience, func() error {
		now, err := listDaemons(ctx, r.cluster, &rpc.ListDaemonsRequest{Names: namesOf(daemons)})
		if err != nil {
			return err
		}
		var missing, notRestarted []string
		for _, old := range daemons {
			back := slices.ContainsFunc(now, func(d *rpc.Daemon) bool {
				return d.Name == old.Name && d.Role == old.Role && d.Instance != old.Instance && proto.Equal(d.Running, old.Installed)
			})
			if back {
				continue
			}
			missing = append(missing, old.Name)
			if slices.ContainsFunc(now, func(d *rpc.Daemon) bool { return d.Instance == old.Instance }) {
				notRestarted = append(notRestarted, old.Instance)
			}
		}
		if len(missing) == 0 {
			return nil
		}
		if len(notRestarted) > 0 && time.Since(ordered) > repeatRestartAfter {
			if _, err := r.cluster.RestartDaemons(ctx, &rpc.RestartDaemonsRequest{Instances: notRestarted}); err != nil {
				return err
			}
			ordered = time.Now()
		}
		return errors.New(hostlist.Compress(missing) + " did not come back")
	})
}
