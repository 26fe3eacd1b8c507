package rest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/cmd/internal/view"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/client"
)

// refreshInterval is how often the local daemon is asked whether the controllers are still the same.
const refreshInterval = 30 * time.Second

// controllers is the connection to the controllers' remote addresses. It has no token of its own.
type controllers struct {
	log *slog.Logger
	// local is the connection to this host's daemon. It is nil if the environment names the controllers.
	local     *client.Client
	addresses []string
	current   atomic.Pointer[client.Client]
}

// findControllers takes the controllers from QUORATE_ADDRESSES and QUORATE_CA, or else from this host's daemon.
func findControllers(ctx context.Context, log *slog.Logger) (*controllers, error) {
	c := &controllers{log: log}
	if os.Getenv("QUORATE_ADDRESSES") != "" {
		remote, err := client.RemoteFromEnvironment()
		if err != nil {
			return nil, err
		}
		return c, c.connect(remote.Addresses, remote.Authority)
	}
	local, err := client.New(client.WithSocket(cmp.Or(os.Getenv("QUORATE_SOCKET"), client.DefaultSocket)))
	if err != nil {
		return nil, err
	}
	c.local = local
	if err := c.refresh(ctx); err != nil {
		err = fmt.Errorf("find the controllers: %s; outside the cluster, set QUORATE_ADDRESSES and QUORATE_CA", status.Convert(err).Message())
		return nil, errors.Join(err, local.Close())
	}
	return c, nil
}

func (c *controllers) refresh(ctx context.Context) error {
	cluster, err := c.local.GetStatus(ctx, new(rpc.GetStatusRequest))
	if err != nil {
		return err
	}
	if cluster.GetAuthority() == "" {
		return errors.New("they run a release that does not send its certificate")
	}
	addresses := view.Each(cluster.GetControllers(), (*rpc.Controller).GetRemoteAddress)
	slices.Sort(addresses)
	if slices.Equal(addresses, c.addresses) {
		return nil
	}
	return c.connect(addresses, []byte(cluster.GetAuthority()))
}

func (c *controllers) connect(addresses []string, authority []byte) error {
	notify := func(notice string) { c.log.Warn(notice) }
	cluster, err := client.New(client.WithRemote(client.Remote{Addresses: addresses, Authority: authority}), client.WithNotices(notify))
	if err != nil {
		return err
	}
	c.addresses = addresses
	if earlier := c.current.Swap(cluster); earlier != nil {
		c.log.Info("the controllers have changed", "addresses", addresses)
		time.AfterFunc(callTime, func() { _ = earlier.Close() }) // By then its calls have ended.
	}
	return nil
}

// follow keeps up with controllers that are added and removed, until ctx ends.
func (c *controllers) follow(ctx context.Context) {
	for c.local != nil {
		select {
		case <-ctx.Done():
			return
		case <-time.After(refreshInterval):
		}
		if err := c.refresh(ctx); err != nil && ctx.Err() == nil {
			c.log.Warn("cannot learn whether the controllers have changed", "error", err)
		}
	}
}

func (c *controllers) close() error {
	err := c.current.Load().Close()
	if c.local != nil {
		err = errors.Join(err, c.local.Close())
	}
	return err
}
