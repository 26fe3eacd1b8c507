package dev

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/quorate/quorate/agent"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/client"
)

const leaderWait = 10 * time.Second

// Start starts one daemon, unless it runs, and returns once it serves its socket.
func (c *Cluster) Start(ctx context.Context, name string) error {
	d, err := c.daemon(name)
	if err != nil {
		return err
	}
	lock, err := c.lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	if c.process(d).running() {
		return nil
	}
	// The daemon may have been wiped, or the whole cluster taken down.
	if err := errors.Join(c.issueKeys(), c.chooseSocketDir(), c.save()); err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	if err := c.spawn(ctx, d, fail); err != nil {
		return err
	}
	return await(ctx, upWait, func(context.Context) error {
		conn, err := net.Dial("unix", c.socket(name))
		if err != nil {
			return fmt.Errorf("%s runs but does not serve: %w", name, err)
		}
		return conn.Close()
	})
}

// Kill signals the daemon of this name, or with "leader" the one that leads, and returns its name.
// After a signal that ends a daemon, it waits for the end.
func (c *Cluster) Kill(ctx context.Context, name string, signal syscall.Signal) (string, error) {
	if name == "leader" {
		err := await(ctx, leaderWait, func(ctx context.Context) (err error) {
			name, err = c.leader(ctx)
			return err
		})
		if err != nil {
			return "", err
		}
	}
	d, err := c.daemon(name)
	if err != nil {
		return "", err
	}
	target := c.process(d)
	if err := target.signal(signal); errors.Is(err, os.ErrProcessDone) {
		return "", fmt.Errorf("%s is not running", name)
	} else if err != nil {
		return "", fmt.Errorf("signal %s: %w", name, err)
	}
	if signal == syscall.SIGKILL || signal == syscall.SIGTERM || signal == syscall.SIGINT {
		return name, target.awaitExit()
	}
	return name, nil
}

// leader asks the first running daemon which controller leads. It tries agents first, because tests freeze them less
// often.
func (c *Cluster) leader(ctx context.Context) (string, error) {
	all := c.daemons()
	all = slices.Concat(all[c.state.Controllers:], all[:c.state.Controllers])
	via := slices.IndexFunc(all, func(d daemon) bool { return c.process(d).running() })
	if via < 0 {
		return "", errors.New("the cluster is down")
	}
	cluster, err := client.New(client.WithSocket(c.socket(all[via].Name)), client.WithPatience(leaderWait))
	if err != nil {
		return "", err
	}
	defer cluster.Close()
	// A failed call is treated as having no leader.
	clusterStatus, _ := cluster.GetStatus(ctx, &rpc.GetStatusRequest{})
	for _, controller := range clusterStatus.GetControllers() {
		if controller.Name == clusterStatus.Leader && controller.Reachable {
			return controller.Name, nil
		}
	}
	return "", errors.New("there is no leader")
}

// Crash kills a node's agent, keepers and jobs, so that none of them can report anything.
func (c *Cluster) Crash(name string) error {
	d, err := c.daemon(name)
	if err != nil {
		return err
	}
	if d.Role != auth.RoleNode {
		return fmt.Errorf("%s is not a node; use kill for it", name)
	}
	if err := c.stop(d); err != nil {
		return err
	}
	return agent.PowerCut(c.path(name))
}

// Down kills every daemon and every job. The state stays, and is as safe as after any power cut.
func (c *Cluster) Down() error {
	lock, err := c.lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	// Load the state again, because an up that held the lock may have added nodes.
	return errors.Join(c.load(), c.down())
}

func (c *Cluster) down() error {
	err := c.stop(c.daemons()...)
	for _, node := range c.nodes() {
		err = errors.Join(err, agent.PowerCut(c.path(node.Name)))
	}
	if err != nil {
		return err
	}
	for _, d := range c.daemons() {
		err = errors.Join(err, removeIfThere(c.path(d.Name+".pid")))
		if c.state.SocketDir == "" {
			err = errors.Join(err, removeIfThere(c.socket(d.Name)))
		}
	}
	if c.ownsSocketDir() {
		err = errors.Join(err, os.RemoveAll(c.state.SocketDir))
	}
	return err
}

// stop kills those of these daemons that run, and waits for their end.
func (c *Cluster) stop(daemons ...daemon) error {
	var failures error
	var dying []process
	for _, d := range daemons {
		target := c.process(d)
		if err := target.signal(syscall.SIGKILL); err == nil {
			dying = append(dying, target)
		} else if !errors.Is(err, os.ErrProcessDone) {
			failures = errors.Join(failures, fmt.Errorf("kill %s: %w", d.Name, err))
		}
	}
	for _, target := range dying {
		failures = errors.Join(failures, target.awaitExit())
	}
	return failures
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
