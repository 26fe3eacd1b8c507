package dev

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/status"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/membership"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server"
)

// settings returns what a daemon's data directory is prepared with.
func (c *Cluster) settings(d daemon) config.Daemon {
	settings := config.Daemon{Name: d.Name, DataDir: c.path(d.Name)}
	for _, controller := range c.daemons()[:c.state.Controllers] {
		settings.Controllers = append(settings.Controllers, config.Controller{Name: controller.Name, Address: controller.address})
	}
	return settings
}

func (c *Cluster) hasKeys(d daemon) bool {
	_, err := auth.Load(c.settings(d).KeysDir())
	return err == nil
}

// authority returns the cluster's authority. If no daemon has keys, it founds the cluster.
func (c *Cluster) authority() (*auth.Authority, error) {
	for _, d := range c.daemons() {
		if authority, err := auth.LoadAuthority(c.settings(d).KeysDir()); err == nil {
			return authority, authority.RenewIfExpired(c.settings(d).KeysDir())
		} else if c.hasKeys(d) { // the controllers come first
			return nil, fmt.Errorf("no controller has its keys; remove %s to start afresh: %w", c.dir, err)
		}
	}
	authority, err := auth.NewAuthority()
	for _, d := range c.daemons()[:c.state.Controllers] {
		if err == nil {
			err = server.Bootstrap(c.settings(d), authority)
		}
	}
	return authority, err
}

// issueKeys gives keys to each agent that has none.
func (c *Cluster) issueKeys() error {
	authority, err := c.authority()
	for _, d := range c.daemons()[c.state.Controllers:] {
		if err == nil && !c.hasKeys(d) {
			// Jobs read their scripts from below a node's directory.
			err = errors.Join(makePublicDir(c.path(d.Name)), authority.Issue(c.settings(d).KeysDir(), d.Host))
		}
	}
	return err
}

// wiped reports whether a daemon is a controller whose directory has been emptied.
func (c *Cluster) wiped(d daemon) bool {
	_, err := auth.LoadAuthority(c.settings(d).KeysDir())
	return d.Role == auth.RoleController && err != nil
}

// rejoin makes a wiped controller replace its own former membership, as quorate join --replace would. The other
// controllers must be running.
func (c *Cluster) rejoin(ctx context.Context, d daemon) error {
	authority, err := c.authority()
	if err != nil {
		return err
	}
	settings, now := c.settings(d), time.Now()
	token, err := authority.Invite(auth.Invitation{Role: d.Role, Controllers: settings.ControllerAddresses(), Enrolment: uint64(now.UnixNano())}, now.Add(upWait))
	if err != nil {
		return err
	}
	joined, err := membership.Join(ctx, &peer.JoinRequest{Token: token, Name: d.Name, Address: d.address, Replace: true}, settings.KeysDir())
	if err != nil {
		return fmt.Errorf("%s has been wiped, and cannot join again: %s", d.Name, status.Convert(err).Message())
	}
	return server.PrepareJoined(settings, joined.MemberId)
}
