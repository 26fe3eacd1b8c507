package replica

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/peer"
)

const (
	snapshotsKept = 2
	cachedEntries = 1024
	// batchEntries bounds one disk write, one call to a follower and one batch of the state machine.
	batchEntries = 256
)

// Replica is one member of the Raft group.
type Replica struct {
	raft    atomic.Pointer[raft.Raft]
	machine *machine
	store   *raftboltdb.BoltStore
	log     *slog.Logger

	mu       sync.Mutex // held to replace standing
	standing latest[Standing]
}

// Standing is a controller's part in the group.
type Standing struct {
	Term      *Term // set while it leads and is ready to
	Following bool  // it knows of another that leads
}

// HasLeader reports whether a call would reach a leader.
func (s Standing) HasLeader() bool { return s.Term != nil || s.Following }

// Open reads the log and the latest snapshot from the data directory and joins the group. In an empty
// directory it founds the group of the settings' controllers. It calls notify, which must not block,
// after each change of the state.
func Open(settings config.Daemon, creds *auth.Credentials, notify func(fsm.Effects), log *slog.Logger) (*Replica, error) {
	self := slices.IndexFunc(settings.Controllers, func(c config.Controller) bool { return c.Name == settings.Name })
	if self < 0 {
		return nil, fmt.Errorf("%s is not one of the controllers", settings.Name)
	}
	store, err := openStore(settings.DataDir)
	if err != nil {
		return nil, err
	}
	listener, err := tls.Listen("tcp", peer.RaftAddress(settings.Listen), creds.ServerTLS(auth.RoleController))
	if err != nil {
		return nil, errors.Join(fmt.Errorf("listen for Raft: %w", err), store.Close())
	}

	r := &Replica{machine: newMachine(notify), store: store, log: log}
	r.standing.set(Standing{})
	layer := streams{listener, address(peer.RaftAddress(settings.Controllers[self].Address)), creds.ClientTLS()}
	if err := r.start(settings, layer); err != nil {
		_ = listener.Close() // it has accepted nothing worth reporting on
		return nil, errors.Join(cmp.Or(r.machine.err(), err), store.Close())
	}
	return r, nil
}

func openStore(dir string) (*raftboltdb.BoltStore, error) {
	path := filepath.Join(dir, "raft.db")
	store, err := raftboltdb.New(raftboltdb.Options{
		Path:                    path,
		MsgpackUseNewTimeFormat: true,
		// The free list is rebuilt at each start rather than rewritten at each commit. Data is still synced.
		BoltOptions: &bbolt.Options{Timeout: 2 * time.Second, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
	})
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, fmt.Errorf("%s is locked by another controller", path)
	case err != nil:
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return store, nil
}

func (r *Replica) start(settings config.Daemon, layer raft.StreamLayer) error {
	options := raft.DefaultConfig()
	options.LocalID = raft.ServerID(settings.Name)
	options.Logger = raftLogger(r.log)
	options.HeartbeatTimeout = settings.ElectionTimeout
	options.ElectionTimeout = settings.ElectionTimeout
	options.LeaderLeaseTimeout = settings.ElectionTimeout
	options.SnapshotInterval = settings.SnapshotInterval
	options.SnapshotThreshold = settings.SnapshotEntries
	options.TrailingLogs = settings.TrailingEntries
	options.BatchApplyCh = true
	options.MaxAppendEntries = batchEntries

	snapshots, err := raft.NewFileSnapshotStoreWithLogger(settings.DataDir, snapshotsKept, options.Logger)
	if err != nil {
		return err
	}
	logs, err := raft.NewLogCache(cachedEntries, r.store)
	if err != nil {
		return err
	}
	network := transport{leads: r.leads, NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: layer, MaxPool: 3, Timeout: ioTimeout, Logger: options.Logger, MsgpackUseNewTimeFormat: true,
	})}

	err = raft.BootstrapCluster(options, logs, r.store, snapshots, network, founders(settings.Controllers))
	if err != nil && !errors.Is(err, raft.ErrCantBootstrap) {
		return errors.Join(fmt.Errorf("found the Raft group: %w", err), network.Close())
	}
	started, err := raft.NewRaft(options, r.machine, logs, r.store, snapshots, network)
	if err != nil {
		return errors.Join(fmt.Errorf("start Raft: %w", err), network.Close())
	}
	r.raft.Store(started)
	return nil
}

// founders returns the first membership, which must be the same on every controller.
func founders(controllers []config.Controller) raft.Configuration {
	var group raft.Configuration
	for _, c := range controllers {
		group.Servers = append(group.Servers, raft.Server{ID: raft.ServerID(c.Name), Address: raft.ServerAddress(peer.RaftAddress(c.Address))})
	}
	slices.SortFunc(group.Servers, func(a, b raft.Server) int { return cmp.Compare(a.ID, b.ID) })
	return group
}

func (r *Replica) leads(term uint64) bool {
	started := r.raft.Load()
	return started != nil && started.State() == raft.Leader && started.CurrentTerm() == term
}

// Close leaves the group and closes the log.
func (r *Replica) Close() error {
	return errors.Join(r.raft.Load().Shutdown().Error(), r.store.Close())
}

// State returns the latest state that this controller has applied, and a channel that is closed when
// there is a newer one.
func (r *Replica) State() (*fsm.State, <-chan struct{}) { return r.machine.published.get() }

// Standing returns this controller's part, and a channel that is closed when that may have changed.
func (r *Replica) Standing() (Standing, <-chan struct{}) { return r.standing.get() }

// Progress is what raft says of one controller.
type Progress struct {
	Leader        string // the leader's name, if one is known
	Term          uint64
	SnapshotIndex uint64
}

// Progress returns where raft stands.
func (r *Replica) Progress() Progress {
	started := r.raft.Load()
	_, leader := started.LeaderWithID()
	snapshot, _ := strconv.ParseUint(started.Stats()["last_snapshot_index"], 10, 64) // raft formats it so
	return Progress{Leader: string(leader), Term: started.CurrentTerm(), SnapshotIndex: snapshot}
}
