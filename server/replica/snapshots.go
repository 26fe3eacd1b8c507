package replica

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/server/stall"
)

const (
	// syncEvery is how much of a snapshot is written between two syncs. Raft syncs only at the end, and the log's
	// own syncs would then wait while the disk takes in gigabytes.
	syncEvery = 8 << 20
	// Raft writes a snapshot to stateFile, in a directory that has its id and unfinishedSuffix for a name.
	unfinishedSuffix, stateFile = ".tmp", "state.bin"
)

// removeUnfinished deletes the snapshots and the copy of the log that a crash has cut short. Raft leaves them for ever.
func removeUnfinished(dataDir string) error {
	snapshots, err := os.ReadDir(filepath.Join(dataDir, snapshotsDir))
	for _, snapshot := range snapshots {
		if filepath.Ext(snapshot.Name()) == unfinishedSuffix {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dataDir, snapshotsDir, snapshot.Name())))
		}
	}
	return errors.Join(err, os.RemoveAll(filepath.Join(dataDir, logFile+copySuffix)))
}

// watchedSnapshots writes a snapshot in steps, and times each.
type watchedSnapshots struct {
	raft.SnapshotStore
	dir    string
	writes *stall.Watch
}

func (s watchedSnapshots) Create(version raft.SnapshotVersion, index, term uint64, group raft.Configuration, groupIndex uint64, network raft.Transport) (raft.SnapshotSink, error) {
	sink := &watchedSink{writes: s.writes}
	err := s.writes.Do(func() (err error) {
		sink.SnapshotSink, err = s.SnapshotStore.Create(version, index, term, group, groupIndex, network)
		return err
	})
	if err != nil {
		return nil, err
	}
	sink.path = filepath.Join(s.dir, sink.ID()+unfinishedSuffix, stateFile)
	return sink, nil
}

type watchedSink struct {
	raft.SnapshotSink
	path     string
	writes   *stall.Watch
	unsynced int
}

func (s *watchedSink) Write(data []byte) (written int, err error) {
	err = s.writes.Do(func() (err error) {
		written, err = s.SnapshotSink.Write(data)
		s.unsynced += written
		if err != nil || s.unsynced < syncEvery {
			return err
		}
		s.unsynced = 0
		return syncPath(s.path)
	})
	return written, err
}

func (s *watchedSink) Close() error { return s.writes.Do(s.SnapshotSink.Close) }
