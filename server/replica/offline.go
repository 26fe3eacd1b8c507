package replica

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/config"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// The functions here prepare a data directory while no controller runs on it.

// indexJump passes over every index that a cluster may have reached since a backup, so that a token
// issued from one of those can still be revoked.
const indexJump = 1 << 32

// Found prepares one of the controllers that begin a group. Each must be given the same list.
func Found(settings config.Daemon, clusterID string) (err error) {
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

// Enlist prepares a controller that the leader has added under this id.
func Enlist(settings config.Daemon, clusterID, memberID string) error {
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
	state.Apply(index, term, recovery("Restore", nil))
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
	if err := d.checkLog(); err != nil {
		return nil, err
	}
	survivor := Survivor{Lost: slices.DeleteFunc(membersOf(group), func(member Member) bool { return member.ID == string(d.id) })}
	if survivor.LastIndex, survivor.LastTerm, err = d.end(); err != nil {
		return nil, err
	}
	if err := confirm(survivor); err != nil {
		return nil, err
	}
	entry, err := proto.Marshal(recovery("Recover", survivor.LostNames()))
	if err != nil {
		return nil, err
	}
	if err := d.StoreLog(&raft.Log{Index: survivor.LastIndex + 1, Term: survivor.LastTerm, Type: raft.LogCommand, Data: entry}); err != nil {
		return nil, err
	}
	machine := newMachine(func(fsm.Effects) {})
	alone := raft.Configuration{Servers: []raft.Server{voter(d.id, settings.Address())}}
	if err := raft.RecoverCluster(d.options(), machine, d, d, d.snapshots, offlineTransport(), alone); err != nil {
		return nil, err
	}
	state, _ = machine.published.get()
	return state, nil
}

func recovery(call string, lost []string) *fsm.Command {
	return &fsm.Command{
		Version: 1, Time: time.Now().UnixNano(), Act: &rpc.Act{Call: call},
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

// checkLog reads every entry after the newest snapshot, so that nothing is changed before one is found
// that this binary cannot apply.
func (d *disk) checkLog() error {
	index, _, snapshotErr := d.latestSnapshot()
	last, err := d.LastIndex()
	for err = errors.Join(err, snapshotErr); err == nil && index < last; {
		index++
		var entry raft.Log
		if err = d.GetLog(index, &entry); err == nil && entry.Type == raft.LogCommand {
			_, err = fsm.Decode(entry.Data)
		}
	}
	if err != nil {
		return fmt.Errorf("log entry %d: %w", index, err)
	}
	return nil
}

// end returns the index and the term of the last entry, which a snapshot may stand for.
func (d *disk) end() (index, term uint64, err error) {
	index, term, snapshotErr := d.latestSnapshot()
	last, err := d.LastIndex()
	if err == nil && last > index {
		var entry raft.Log
		err = d.GetLog(last, &entry)
		index, term = last, entry.Term
	}
	return index, term, errors.Join(snapshotErr, err)
}

func voter(id raft.ServerID, address string) raft.Server {
	return raft.Server{ID: id, Address: raft.ServerAddress(peer.RaftAddress(address))}
}

// offlineTransport serves raft's functions that want a transport only to encode addresses.
func offlineTransport() raft.Transport {
	_, transport := raft.NewInmemTransport("")
	return transport
}
