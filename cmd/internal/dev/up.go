package dev

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/config/hostlist"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/client"
	"github.com/quorate/quorate/rpc/limits"
)

// The sizes of a new cluster.
const (
	DefaultControllers = 3
	DefaultNodes       = 4
)

const (
	upWait = time.Minute
	// askWait bounds one question to a cluster that may not be ready to answer.
	askWait = 3 * time.Second
)

// Options say what Up changes. A field that is nil stays as it was, or has its default in a new cluster.
type Options struct {
	Controllers, Nodes *int
	CPUs, GPUs         *uint32
	MemoryMB           *uint64
	Document           *string // the cluster document
	Warnings           io.Writer

	Sockets, CoresPerSocket, ThreadsPerCore *uint32
}

// Up makes or reopens the cluster in dir, starts the daemons that do not run, and returns once all of
// them have joined. If it fails, nothing that it started is left running.
func Up(ctx context.Context, dir string, options Options) (*Cluster, error) {
	c, err := Open(dir)
	if err != nil && !errors.Is(err, ErrNoCluster) {
		return nil, err
	}
	if _, err := c.resized(options); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(c.dir, 0o755); err != nil {
		return nil, err
	}
	lock, err := c.lock()
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if err := c.prepare(options); err != nil {
		return nil, err
	}

	stopped := slices.DeleteFunc(c.daemons(), func(d daemon) bool { return c.process(d).running() })
	if err := c.launch(ctx, stopped, options.Document); err != nil {
		if len(stopped) == len(c.daemons()) {
			return nil, errors.Join(err, c.down())
		}
		return nil, errors.Join(err, c.stop(stopped...))
	}
	return c, nil
}

// resized returns the cluster's state with the options applied, or why they cannot be.
func (c *Cluster) resized(options Options) (state, error) {
	next := c.state
	if next.Network == "" {
		next.Controllers, next.Nodes = DefaultControllers, DefaultNodes
	}
	override(&next.Controllers, options.Controllers)
	override(&next.Nodes, options.Nodes)
	override(&next.Size.CPUs, options.CPUs)
	override(&next.Size.MemoryMB, options.MemoryMB)
	override(&next.Size.GPUs, options.GPUs)
	override(&next.Size.Sockets, options.Sockets)
	override(&next.Size.CoresPerSocket, options.CoresPerSocket)
	override(&next.Size.ThreadsPerCore, options.ThreadsPerCore)
	switch {
	case !slices.Contains([]int{1, 3, 5}, next.Controllers):
		return next, fmt.Errorf("--controllers takes 1, 3 or 5, not %d", next.Controllers)
	case next.Nodes < 0 || next.Nodes > maxNodes:
		return next, fmt.Errorf("--nodes takes 0 to %d, not %d", maxNodes, next.Nodes)
	case next.Size.GPUs > limits.GPUsPerNode:
		return next, fmt.Errorf("--gpus takes 0 to %d, not %d", limits.GPUsPerNode, next.Size.GPUs)
	case strings.Contains(c.dir, ":"):
		return next, fmt.Errorf("%s has a colon, so it cannot be on the PATH", c.dir)
	case next.Network != "" && next.Controllers != c.state.Controllers:
		return next, fmt.Errorf("the cluster in %s has %d controllers; for %d, use another directory", c.dir, c.state.Controllers, next.Controllers)
	case next.Nodes < c.state.Nodes:
		return next, fmt.Errorf("the cluster in %s has %d nodes; for fewer, use another directory", c.dir, c.state.Nodes)
	}
	return next, next.Size.shape().Check(next.Size.CPUs)
}

func override[T any](value, with *T) {
	if with != nil {
		*value = *with
	}
}

// prepare brings the directory up to date. The caller holds the lock.
func (c *Cluster) prepare(options Options) error {
	// Another up may have changed the cluster while this one waited for the lock.
	if err := c.load(); err != nil && !errors.Is(err, ErrNoCluster) {
		return err
	}
	next, err := c.resized(options)
	if err != nil {
		return err
	}
	if err := errors.Join(c.installPrograms(), c.admitUsers(options.Warnings)); err != nil {
		return err
	}
	if next.Size != c.state.Size {
		// An agent claims its size when it starts, so a new size takes a restart. Its jobs keep running meanwhile.
		if err := c.stop(c.nodes()...); err != nil {
			return err
		}
	}
	c.state = next
	c.state.Tuning = slices.DeleteFunc(os.Environ(), func(variable string) bool { return !isTuning(variable) })
	if c.state.Network == "" {
		if err := c.chooseNetwork(); err != nil {
			return err
		}
	}
	return errors.Join(c.issueKeys(), c.chooseSocketDir(), c.save())
}

func (c *Cluster) nodes() []daemon {
	return slices.DeleteFunc(c.daemons(), func(d daemon) bool { return d.Role != auth.RoleNode })
}

// launch starts daemons, waits for the whole cluster, and applies the document if there is one.
func (c *Cluster) launch(ctx context.Context, daemons []daemon, document *string) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	wiped := slices.DeleteFunc(slices.Clone(daemons), func(d daemon) bool { return !c.wiped(d) }) // these can rejoin only once the others run
	for _, d := range slices.Concat(slices.DeleteFunc(slices.Clone(daemons), c.wiped), wiped) {
		if err := c.spawn(ctx, d, fail); err != nil {
			return err
		}
	}
	cluster, err := client.New(client.WithSocket(c.socket(loginName)), client.WithPatience(upWait))
	if err != nil {
		return err
	}
	defer cluster.Close()
	if err := await(ctx, upWait, func(ctx context.Context) error { return c.ready(ctx, cluster) }); err != nil {
		return fmt.Errorf("the cluster did not come up (its logs are in %s): %w", c.dir, err)
	}
	if document == nil {
		return nil
	}
	current, err := cluster.GetConfig(ctx, &rpc.GetConfigRequest{})
	if err == nil && current.Document != *document {
		_, err = cluster.ApplyConfig(ctx, &rpc.ApplyConfigRequest{Document: *document})
	}
	if err != nil {
		return fmt.Errorf("apply the cluster document: %s", status.Convert(err).Message())
	}
	return nil
}

// ready returns nil once the cluster takes jobs, or else an error that says what is missing.
func (c *Cluster) ready(ctx context.Context, cluster *client.Client) error {
	clusterStatus, err := cluster.GetStatus(ctx, &rpc.GetStatusRequest{})
	if err != nil {
		return fmt.Errorf("no controller answers: %s", status.Convert(err).Message())
	}
	if clusterStatus.Leader == "" {
		return errors.New("there is no leader")
	}
	present := map[string]bool{loginName: true}
	for _, controller := range clusterStatus.Controllers {
		present[controller.Name] = controller.Reachable
	}
	for node, err := range cluster.Nodes(ctx, nil) {
		if err != nil {
			return fmt.Errorf("the leader does not answer: %s", status.Convert(err).Message())
		}
		present[node.Name] = node.Responding || node.Power.GetStage() != rpc.PowerStage_POWER_STAGE_UNSPECIFIED
	}
	var absent []string
	for _, d := range c.daemons() {
		if !present[d.Name] {
			absent = append(absent, d.Name)
		}
	}
	if len(absent) > 0 {
		return fmt.Errorf("%s did not join", hostlist.Compress(absent))
	}
	return nil
}

// await repeats a check until it passes. It returns the check's last error if time runs out, or the
// cause if ctx ends.
func await(ctx context.Context, patience time.Duration, check func(context.Context) error) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(4 * pollInterval) {
		attempt, cancel := context.WithTimeout(ctx, askWait)
		err := check(attempt)
		cancel()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err == nil || time.Now().After(deadline) {
			return err
		}
	}
}
