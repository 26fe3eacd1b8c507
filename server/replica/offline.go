package replica

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// The functions here prepare a data directory while no controller runs on it.

// indexJump puts a rebuilt log past every index that the cluster may have reached since the backup. A token holds
// the index at which it was issued, and only a revocation at a higher index voids it.
const indexJump = 1 << 32

// Bootstrap prepares one of the controllers that begin a group. Each must be given the same list.
func Bootstrap(settings config.Daemon, clusterID string) (err error) {
	d, err := createDisk(settings.DataDir, clusterID, settings.Name)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	var group raft.Configuration
	for _, c := range settings.Controllers {
		group.Servers = append(group.Servers, voter(raft.ServerID(c.Name), c.Address))
	}
	return raft.BootstrapCluster(d.options(), d, d, d.snapshots, offlineTransport(), group)
}

// PrepareJoined prepares a controller that the leader has added under this id.
func PrepareJoined(settings config.Daemon, clusterID, memberID string) error {
	d, err := createDisk(settings.DataDir, clusterID, memberID)
	if err != nil {
		return err
	}
	return d.Close()
}

// Rebuild prepares the first controller of a group that goes on from a backup's state, which it changes.
func Rebuild(settings config.Daemon, clusterID string, state *fsm.State) (err error) {
	d, err := createDisk(settings.DataDir, clusterID, settings.Name)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	const term = 1
	index := state.Index() + indexJump
	cmd := recovery("Restore", nil)
	if _, err := state.Encode(cmd); err != nil { // which gives it its version
		return err
	}
	if result, _ := state.Apply(index, term, cmd); result.Failure != nil {
		return result.Failure.Err()
	}
	group := raft.Configuration{Servers: []raft.Server{voter(d.id, settings.Address())}}
	sink, err := d.snapshots.Create(raft.SnapshotVersionMax, index, term, group, index, offlineTransport())
	if err != nil {
		return err
	}
	if err := state.Snapshot(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return errors.Join(sink.Close(), d.SetUint64([]byte("CurrentTerm"), term))
}

// Survivor is what a stopped controller's log says of its group.
type Survivor struct {
	Lost []Member // the other members
	// Of two survivors, the one whose log ends in the later term, or else at the higher index, has more.
	LastTerm, LastIndex uint64
}

// LostNames returns the names of the other members.
func (s Survivor) LostNames() (names []string) {
	for _, member := range s.Lost {
		names = append(names, member.Name)
	}
	return names
}

// Recover makes a controller the only member of its group, with all that its log holds, committed or
// not. It first asks confirm. It returns the state that the cluster goes on from.
func Recover(settings config.Daemon, clusterID string, confirm func(Survivor) error) (state *fsm.State, err error) {
	d, err := openDisk(settings.DataDir, clusterID, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	trial := newMachine(func(fsm.Effects) {})
	group, err := raft.GetConfiguration(d.options(), trial, d, d, d.snapshots, offlineTransport())
	if err != nil || len(group.Servers) == 0 {
		return nil, errors.Join(errors.New("this controller's log holds no cluster"), trial.err(), err)
	}
	if err := d.replay(trial); err != nil {
		return nil, err
	}
	last, err := d.end()
	if err != nil {
		return nil, err
	}
	others := slices.DeleteFunc(membersOf(group), func(member Member) bool { return member.ID == string(d.id) })
	survivor := Survivor{Lost: others, LastTerm: last.Term, LastIndex: last.Index}
	if err := confirm(survivor); err != nil {
		return nil, err
	}
	replayed, _ := trial.published.get()
	entry, err := replayed.Encode(recovery("Recover", survivor.LostNames()))
	if err != nil {
		return nil, err
	}
	// The entry has the time of the one before it, so that a recovery which is run again finds the same age.
	err = d.StoreLog(&raft.Log{Index: last.Index + 1, Term: last.Term, Type: raft.LogCommand, Data: entry, AppendedAt: last.AppendedAt})
	if err != nil {
		return nil, err
	}
	machine := idSkippingMachine{newMachine(func(fsm.Effects) {}), last.AppendedAt}
	alone := raft.Configuration{Servers: []raft.Server{voter(d.id, settings.Address())}}
	if err := raft.RecoverCluster(d.options(), machine, d, d, d.snapshots, offlineTransport(), alone); err != nil {
		return nil, err
	}
	state, _ = machine.published.get()
	return state, nil
}

// idSkippingMachine skips the job ids that the lost controllers may have given out since the log's last entry. Raft's
// recovery replays the log, and keeps only the snapshot that it then takes.
type idSkippingMachine struct {
	*machine
	lastAppend time.Time // zero if that is not known
}

func (m idSkippingMachine) Snapshot() (raft.FSMSnapshot, error) {
	if !m.lastAppend.IsZero() {
		replayed, _ := m.published.get()
		state := replayed.Fork()
		state.SkipJobIDs(time.Since(m.lastAppend))
		m.published.set(state)
	}
	return m.machine.Snapshot()
}

func recovery(call string, lost []string) *fsm.Command {
	return &fsm.Command{
		Time: time.Now().UnixNano(), Audit: &rpc.Act{Call: call},
		Op: &fsm.Command_Recover{Recover: &fsm.Recover{LostControllers: lost}},
	}
}

// latestSnapshot returns the index and the term at which the newest snapshot was taken, or zeros.
func (d *disk) latestSnapshot() (index, term uint64, err error) {
	snapshots, err := d.snapshots.List()
	if len(snapshots) == 0 {
		return 0, 0, err
	}
	return snapshots[0].Index, snapshots[0].Term, nil
}

// replay applies the rest of the log to a machine that has loaded a snapshot, if there is one. So nothing is
// changed before an entry is found that this binary cannot apply.
func (d *disk) replay(m *machine) error {
	snapshots, snapshotErr := d.snapshots.List()
	last, lastErr := d.LastIndex()
	if err := errors.Join(snapshotErr, lastErr); err != nil {
		return err
	}
	// They are listed newest first, and raft falls back on an older one if it cannot load that.
	loaded, _ := m.published.get()
	var index uint64
	for _, snapshot := range snapshots {
		if snapshot.Index >= loaded.Index() {
			index = snapshot.Index
		}
	}
	for index++; index <= last; index++ {
		var entry raft.Log
		if err := d.GetLog(index, &entry); err != nil {
			return fmt.Errorf("log entry %d: %w", index, err)
		}
		m.Apply(&entry)
	}
	return m.err()
}

// end returns the index and the term of the last entry, which a snapshot may stand for, and when a leader
// appended the last entry that the log still holds. That time is zero if it holds none.
func (d *disk) end() (end raft.Log, err error) {
	index, term, snapshotErr := d.latestSnapshot()
	last, err := d.LastIndex()
	if err == nil && last > 0 {
		err = d.GetLog(last, &end)
	}
	if last <= index {
		end.Index, end.Term = index, term
	}
	return end, errors.Join(snapshotErr, err)
}

func voter(id raft.ServerID, address string) raft.Server {
	return raft.Server{ID: id, Address: raft.ServerAddress(peer.RaftAddress(address))}
}

// offlineTransport serves raft's functions that want a transport only to encode addresses.
func offlineTransport() raft.Transport {
	_, transport := raft.NewInmemTransport("")
	return transport
}
