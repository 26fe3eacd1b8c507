package replica

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/quorate/quorate/fsm"
)

const (
	logFile       = "raft.db"
	snapshotsDir  = "snapshots" // raft's name for it
	snapshotsKept = 2
	// format is the version of the data directory's layout.
	format   = 1
	lockWait = 2 * time.Second
)

var errLocked = bolterrors.ErrTimeout

// These keys are stored in the log's file, beside raft's own. A member that loses its log loses its id with it, so
// a controller that has forgotten how it voted can never vote under the old id.
var formatKey, clusterKey, memberKey = []byte("quorate.format"), []byte("quorate.cluster"), []byte("quorate.member")

// disk is a controller's log and snapshots.
type disk struct {
	checkedLog
	path      string
	snapshots *raft.FileSnapshotStore
	id        raft.ServerID
	logger    hclog.Logger
}

func openFiles(dir string, log *slog.Logger) (*disk, error) {
	path := filepath.Join(dir, logFile)
	store, err := openLog(path)
	switch {
	case errors.Is(err, errLocked):
		return nil, fmt.Errorf("%s is locked by another controller", path)
	case err != nil:
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	d := &disk{checkedLog: checkedLog{store}, path: path, logger: raftLogger(log)}
	// Snapshots hold every user's scripts, and raft makes them readable by all.
	err = os.MkdirAll(filepath.Join(dir, snapshotsDir), 0o700)
	if err == nil {
		err = removeUnfinished(dir)
	}
	if err == nil {
		d.snapshots, err = raft.NewFileSnapshotStoreWithLogger(dir, snapshotsKept, d.logger)
	}
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return d, nil
}

// createDisk makes the empty log of a new member.
func createDisk(dir, clusterID, memberID string) (*disk, error) {
	if _, err := os.Stat(filepath.Join(dir, logFile)); !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s holds a controller's log already", dir)
	}
	d, err := openFiles(dir, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	d.id = raft.ServerID(memberID)
	if err := errors.Join(d.Set(clusterKey, []byte(clusterID)), d.Set(memberKey, []byte(memberID)), d.SetUint64(formatKey, format)); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// openDisk opens the log of a member of the given cluster.
func openDisk(dir, clusterID string, log *slog.Logger) (*disk, error) {
	lost := fmt.Errorf("the log %s is missing, so this controller has forgotten how it voted; %s", filepath.Join(dir, logFile), repairAdvice)
	if _, err := os.Stat(filepath.Join(dir, logFile)); errors.Is(err, fs.ErrNotExist) {
		return nil, lost
	}
	d, err := openFiles(dir, log)
	if err != nil {
		return nil, err
	}
	version, versionErr := d.GetUint64(formatKey)
	cluster, clusterErr := d.Get(clusterKey)
	member, memberErr := d.Get(memberKey)
	d.id = raft.ServerID(member)
	err = errors.Join(versionErr, clusterErr, memberErr)
	switch {
	case version > format:
		err = fmt.Errorf("the data directory %s was %w: its format is %d, and this binary knows up to %d", dir, fsm.ErrTooNew, version, format)
	case errors.Is(err, raftboltdb.ErrKeyNotFound):
		err = lost
	case err == nil && string(cluster) != clusterID:
		err = fmt.Errorf("the log in %s belongs to another cluster: %s, where the keys beside it are of %s", dir, cluster, clusterID)
	case err == nil:
		return d, nil
	}
	return nil, errors.Join(err, d.Close())
}

func (d *disk) options() *raft.Config {
	options := raft.DefaultConfig()
	options.LocalID, options.Logger = d.id, d.logger
	return options
}
