package replica

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc/auth"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/rpc/quota"
	"github.com/quorate/quorate/server/stall"
)

// Replica is one member of the Raft group.
type Replica struct {
	raft     atomic.Pointer[raft.Raft]
	machine  *machine
	disk     *disk
	entries  *logStore
	streams  *streams
	settings config.Daemon
	log      *slog.Logger

	followers                 followers
	logWrites, snapshotWrites stall.Watch
	withdrawn                 latest[bool]
	calling                   sync.RWMutex // held for reading by each call of a Term into raft

	changingMembers sync.Mutex // held to remove or promote a member

	mu         sync.Mutex // held to replace leadership
	leadership latest[Leadership]
}

// Leadership says whether a controller leads, follows or does neither.
type Leadership struct {
	Term      *Term // set while it leads and is ready to
	Following bool  // it knows of another that leads
	Withdrawn bool  // it is stalled, and so neither leads nor follows
}

// HasLeader reports whether a call would reach a leader.
func (s Leadership) HasLeader() bool { return s.Term != nil || s.Following }

// Open reads the log and the latest snapshot from the data directory and takes its place in the group.
// It calls notify, which must not block, after each change of the state.
func Open(settings config.Daemon, creds *auth.Credentials, notify func(fsm.Effects), log *slog.Logger) (*Replica, error) {
	disk, err := openDisk(settings.DataDir, creds.ClusterID, log)
	if err != nil {
		return nil, err
	}
	listener, err := quota.ListenTLS(peer.RaftAddress(settings.Listen), creds.ServerTLS(auth.RoleController))
	if err != nil {
		return nil, errors.Join(fmt.Errorf("listen for Raft: %w", err), disk.Close())
	}

	r := &Replica{machine: newMachine(notify), disk: disk, log: log, settings: settings}
	r.withdrawn.set(false)
	r.leadership.set(Leadership{})
	r.streams = &streams{Listener: listener, advertised: address(peer.RaftAddress(settings.Address())), client: creds.ClientTLS(), open: map[*stream]bool{}}
	if err := r.start(settings); err != nil {
		_ = listener.Close() // it has accepted nothing worth reporting on
		if cause := r.machine.err(); cause != nil {
			err = cause // it says why raft could not load the state
		}
		return nil, errors.Join(err, disk.Close())
	}
	return r, nil
}

func (r *Replica) start(settings config.Daemon) error {
	options := r.disk.options()
	options.HeartbeatTimeout = settings.ElectionTimeout
	options.ElectionTimeout = settings.ElectionTimeout
	options.LeaderLeaseTimeout = settings.ElectionTimeout
	options.SnapshotInterval = settings.SnapshotInterval
	options.SnapshotThreshold = settings.SnapshotEntries
	options.TrailingLogs = math.MaxUint64 // compact deletes the old entries
	options.BatchApplyCh = true
	options.MaxAppendEntries = batchEntries

	store := &strictDisk{file: r.disk, writes: &r.logWrites, log: r.log}
	entries, err := newLogStore(store)
	if err != nil {
		return fmt.Errorf("read %s: %w", r.disk.path, err)
	}
	r.entries, r.machine.load = entries, entries.load
	network := transport{entries: entries, followers: &r.followers, leads: r.leads, campaigns: r.campaigns}
	network.NetworkTransport = raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: r.streams, MaxPool: 3, Timeout: ioTimeout, Logger: options.Logger, MsgpackUseNewTimeFormat: true,
	})
	snapshots := watchedSnapshots{r.disk.snapshots, filepath.Join(settings.DataDir, snapshotsDir), &r.snapshotWrites}

	started, err := newRaft(options, r.machine, entries, store, snapshots, network)
	if err != nil {
		return errors.Join(fmt.Errorf("the log and the snapshots in %s cannot be loaded (%w); %s", settings.DataDir, err, repairAdvice), network.Close())
	}
	r.raft.Store(started)
	return nil
}

// newRaft starts raft, which panics if it has to fall back on a snapshot that the log does not reach.
func newRaft(options *raft.Config, state raft.FSM, logs raft.LogStore, store raft.StableStore, snapshots raft.SnapshotStore, network raft.Transport) (started *raft.Raft, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	return raft.NewRaft(options, state, logs, store, snapshots, network)
}

func (r *Replica) leads(term uint64) bool {
	started := r.raft.Load()
	return started != nil && started.State() == raft.Leader && started.CurrentTerm() == term
}

func (r *Replica) campaigns(term uint64) bool {
	started := r.raft.Load()
	return started != nil && started.State() == raft.Candidate && started.CurrentTerm() == term
}

// Close leaves the group and closes the log.
func (r *Replica) Close() error {
	return errors.Join(r.raft.Load().Shutdown().Error(), r.disk.Close())
}

// State returns the latest state that this controller has applied, and a channel that is closed when
// there is a newer one.
func (r *Replica) State() (*fsm.State, <-chan struct{}) { return r.machine.published.get() }

// Leadership returns whether this controller leads or follows, and a channel that is closed when that may have changed.
func (r *Replica) Leadership() (Leadership, <-chan struct{}) { return r.leadership.get() }

// Progress is what raft says of one controller.
type Progress struct {
	Leader              string // the leader's name, if one is known
	Term, SnapshotIndex uint64
	LastIndex, LastTerm uint64    // of the last entry in its log
	LastContact         time.Time // when it heard from a leader: now if it leads, and zero if it never has
}

// Progress returns raft's view of this controller's log and of the leader.
func (r *Replica) Progress() Progress {
	started := r.raft.Load()
	_, leader := started.LeaderWithID()
	stats := started.Stats()
	number := func(key string) uint64 {
		value, _ := strconv.ParseUint(stats[key], 10, 64) // raft formats it so
		return value
	}
	progress := Progress{
		Leader: nameOf(leader), Term: started.CurrentTerm(), SnapshotIndex: number("last_snapshot_index"),
		LastIndex: started.LastIndex(), LastTerm: max(number("last_log_term"), number("last_snapshot_term")), LastContact: started.LastContact(),
	}
	leadership, _ := r.Leadership()
	switch {
	case leadership.Withdrawn:
		progress.Leader = "" // raft may be blocked on the disk, and go on naming a leader that is gone
	case started.State() == raft.Leader:
		progress.LastContact = time.Now()
	}
	return progress
}
