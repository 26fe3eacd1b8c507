package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/keeper"
	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/membership"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/quota"
)

// Run runs an agent until ctx ends, and then returns nil. Jobs run on without it.
func Run(ctx context.Context, settings config.Daemon, log *slog.Logger) (err error) {
	settings.DataDir, err = filepath.Abs(settings.DataDir)
	if err != nil {
		return err
	}
	creds, err := credentials(settings)
	if err != nil {
		return err
	}
	lock, err := lockDataDir(settings.DataDir)
	if err != nil {
		return err
	}
	defer unlockDataDir(lock)
	adoptKeepers(settings.DataDir)
	link, err := peer.NewLink(creds, settings.ControllerAddresses(), log)
	if err != nil {
		return err
	}
	defer link.Close()

	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return membership.Sync(running, creds, link, log) })
	group.Go(func() error { return quota.LogLackOfFiles(running, log) })
	quotas := quota.NewUsers(settings.Quotas())
	if settings.Socket != "" {
		var own peer.Node
		if !settings.Login {
			own = peer.Node{Name: creds.Host.Name, Address: settings.Listen}
		}
		group.Go(func() error { return peer.ServeSocket(running, settings.Socket, own, link, quotas) })
	}
	if !settings.Login {
		group.Go(func() error { return runNode(running, settings, creds, link, quotas, log) })
	}
	return group.Wait()
}

func credentials(settings config.Daemon) (*auth.Credentials, error) {
	creds, err := auth.Load(settings.KeysDir())
	switch {
	case err != nil:
		return nil, err
	case settings.Login && settings.Socket == "":
		return nil, errors.New("a login agent only serves the local socket, and none is named")
	case !settings.Login && creds.Host.Role != auth.RoleNode:
		return nil, fmt.Errorf("the keys in %s are those of a %s, and running jobs takes a node's", settings.KeysDir(), creds.Host.Role)
	case settings.Name != "" && settings.Name != creds.Host.Name:
		return nil, fmt.Errorf("the keys in %s are for %s, not %s", settings.KeysDir(), creds.Host.Name, settings.Name)
	}
	return creds, settings.CheckCluster(creds.ClusterID)
}

func lockDataDir(dir string) (*os.File, error) {
	lock, err := os.OpenFile(filepath.Join(dir, "agent.lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		if errors.Is(err, unix.EWOULDBLOCK) {
			err = errors.New("another agent is using it")
		}
		return nil, errors.Join(fmt.Errorf("lock the data directory %s: %w", dir, err), lock.Close())
	}
	return lock, nil
}

// unlockDataDir frees the directory for the next agent. Closing the file is not enough, since a child shares the lock
// from its fork to its exec.
func unlockDataDir(lock *os.File) {
	_ = unix.Flock(int(lock.Fd()), unix.LOCK_UN) // At worst it lasts until that exec.
	_ = lock.Close()                             // Nothing was written.
}

// adoptKeepers reaps the keepers that this process started before it restarted into a new program.
func adoptKeepers(dataDir string) {
	pids, _ := keeper.PIDs(dataDir) // runNode reports a spool that cannot be read
	for _, pid := range pids {
		if process, err := os.FindProcess(pid); err == nil {
			go func() { _, _ = process.Wait() }() // it fails at once for one that is no child of ours
		}
	}
}

// Intercept runs a keeper or a watchdog and exits, if this process was started as one. A program that
// calls Run must call it first thing in main.
func Intercept() { keeper.Intercept() }

// PowerCut kills the keepers, watchdogs and jobs of a data directory at once, so that none of them
// records a result. The agent must be dead already, and the next one reports a new boot.
func PowerCut(dataDir string) error { return errors.Join(keeper.KillAll(dataDir), fakeReboot(dataDir)) }

// KeeperPIDs returns the process ids of the live keepers of a data directory.
func KeeperPIDs(dataDir string) ([]int, error) { return keeper.PIDs(dataDir) }
