package replica

import (
	"context"
	"math"
	"os"
	"time"

	"github.com/quorate/quorate/config"
)

// Raft takes a snapshot after snapshot_entries. Here one is also taken for the bytes that it would save. Raft deletes no
// old entries: it would count only them, and would not wait for a follower that is catching up.

const (
	// compactionInterval is the longest time between two looks at the log.
	compactionInterval = time.Second
	// failurePause follows a snapshot or a copy of the log that has failed, which may be for lack of room.
	failurePause = 10 * time.Second
	// Bolt's cursor passes again over each page that it has emptied, and appends wait meanwhile. So one transaction
	// deletes no more than this.
	deleteEntries, deleteBytes = 2048, 64 << 20
)

// compact keeps the log and its file small until ctx ends.
func (r *Replica) compact(ctx context.Context, settings config.Daemon) {
	mayShrink := true // false from a look at the file until the next deletion
	for {
		pause := min(settings.SnapshotInterval, compactionInterval)
		if err := r.snapshotIfDue(settings); err != nil {
			r.log.Warn("cannot take a snapshot", "error", err)
			pause = failurePause
		}
		last := r.entries.lastToDelete(settings, r.Progress().SnapshotIndex, r.machine.lastSnapshot().bytes, r.followers.matched(r.leads))
		mayShrink = r.entries.deleteThrough(ctx, last) || mayShrink
		state, _ := r.State()
		// Raft waits while the entries that may yet change are copied, so they must be few.
		if committed := max(state.Index(), r.Progress().SnapshotIndex); mayShrink && r.entries.size(committed, math.MaxUint64) <= batchBytes {
			err := r.shrinkIfDue(settings, committed)
			mayShrink = err != nil
			if err != nil {
				r.log.Warn("cannot make the log's file smaller", "error", err)
				pause = failurePause
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (r *Replica) snapshotIfDue(settings config.Daemon) error {
	last := r.machine.lastSnapshot()
	state, _ := r.State()
	logged := r.entries.size(max(last.index, r.Progress().SnapshotIndex), state.Index())
	if !last.outgrown(logged, state.BlobBytes(), settings.SnapshotBytes) {
		return nil
	}
	return r.raft.Load().Snapshot().Error()
}

// outgrown reports whether a new snapshot would save at least its own size, and at least some bytes, given the size of
// the log since this one and that of the state's blobs. A snapshot thus writes no more than has become obsolete, so
// all of them together cost no more than the log. Of the state's size only the blobs are known exactly. The rest is
// taken to be as it was, so a snapshot may write twice that.
func (s snapshotSize) outgrown(logged, blobBytes, least int64) bool {
	next := s.bytes - s.blobBytes + blobBytes
	return s.bytes+logged-next >= max(next, least)
}

// lastToDelete returns the last entry that is of no more use after a snapshot, given how far each follower has come.
func (l *logStore) lastToDelete(settings config.Daemon, snapshot uint64, snapshotBytes int64, followers []uint64) uint64 {
	// The snapshot's own entry stays, since a follower that has installed it is sent that entry's term.
	last := snapshot - min(snapshot, max(settings.TrailingEntries, 1))
	last = max(last, min(l.lastBeyond(snapshot, settings.TrailingBytes), max(snapshot, 1)-1))
	for _, matched := range followers {
		// A follower that is further behind is served sooner by the snapshot.
		if _, kept := l.position(matched); kept && l.size(matched, snapshot) <= snapshotBytes+settings.TrailingBytes {
			last = min(last, matched-1)
		}
	}
	return last
}

// deleteThrough deletes the oldest entries in steps, each of which leaves a log that raft can use.
// It reports whether there were any.
func (l *logStore) deleteThrough(ctx context.Context, last uint64) (deleted bool) {
	for ctx.Err() == nil {
		first, through := l.front(deleteEntries, deleteBytes)
		if first == 0 || first > last {
			break
		}
		_ = l.DeleteRange(first, min(through, last)) // A strictDisk exits instead of failing.
		deleted = true
	}
	return deleted
}

// shrinkIfDue leaves the file room for its entries in half-filled pages, and for those that come between two snapshots.
func (r *Replica) shrinkIfDue(settings config.Daemon, committed uint64) error {
	file, err := os.Stat(r.disk.path)
	if err != nil || file.Size() <= 2*(r.entries.size(0, math.MaxUint64)+settings.SnapshotBytes)+boltGrowth {
		return err
	}
	return r.entries.disk.shrink(committed)
}
