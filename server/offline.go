package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/server/backup"
	"github.com/quorate/quorate/server/history"
	"github.com/quorate/quorate/server/hosts"
	"github.com/quorate/quorate/server/replica"
)

// answerWait is how long Recover tries to reach each controller that is said to be lost.
const answerWait = 2 * time.Second

// The functions here prepare a controller's data directory while no controller runs on it.

// Bootstrap prepares one of the controllers that begin a cluster. Each must have the same list of them.
func Bootstrap(settings config.Daemon, authority *auth.Authority) error {
	if err := authority.Issue(settings.KeysDir(), auth.Host{Name: settings.Name, Role: auth.RoleController}); err != nil {
		return err
	}
	return replica.Bootstrap(settings, authority.ClusterID())
}

// PrepareJoined prepares a controller that has joined, and so has its keys and this id in the group.
func PrepareJoined(settings config.Daemon, memberID string) error {
	creds, _, err := loadKeys(settings)
	if err != nil {
		return err
	}
	return replica.PrepareJoined(settings, creds.ClusterID, memberID)
}

// Rebuild prepares the only controller of a cluster that goes on from a backup. The state and the authority
// are the backup's, and Rebuild changes the state.
func Rebuild(ctx context.Context, settings config.Daemon, file *backup.File, state *fsm.State, authority *auth.Authority) error {
	if err := authority.Issue(settings.KeysDir(), auth.Host{Name: settings.Name, Role: auth.RoleController}); err != nil {
		return err
	}
	creds, _, err := loadKeys(settings)
	if err != nil {
		return err
	}
	if err := creds.SetTrustBundle(hosts.TrustBundleOf(state, authority)); err != nil {
		return err
	}
	past, err := history.Open(ctx, historyPath(settings))
	if err != nil {
		return err
	}
	if err := errors.Join(past.Replace(ctx, state.History().ID, file.History()), past.Close()); err != nil {
		return fmt.Errorf("load the history: %w", err)
	}
	state.SkipJobIDs(time.Since(time.Unix(0, file.Manifest.Time)))
	return replica.Rebuild(settings, creds.ClusterID, state)
}

// Recover makes a stopped controller the only one of its cluster, if no other answers and confirm agrees
// to leave them behind. It returns the state that the cluster goes on from.
func Recover(ctx context.Context, settings config.Daemon, confirm func(replica.Survivor) error) (*fsm.State, error) {
	creds, authority, err := loadKeys(settings)
	if err != nil {
		return nil, err
	}
	state, err := replica.Recover(settings, creds.ClusterID, func(survivor replica.Survivor) error {
		dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: answerWait}, Config: creds.ClientTLS()}
		for _, other := range survivor.Lost {
			if conn, err := dialer.DialContext(ctx, "tcp", other.Address); err == nil {
				_ = conn.Close() // the handshake was all that was wanted
				return fmt.Errorf("nothing was changed: controller %s is running at %s. If a majority can run, start this one instead; "+
					"if not, stop every controller first", other.Name, other.Address)
			}
		}
		return confirm(survivor)
	})
	if err != nil {
		return nil, err
	}
	// The lost controllers must be revoked before this one starts, or one that returned would overwrite its log.
	return state, creds.SetTrustBundle(hosts.TrustBundleOf(state, authority))
}
