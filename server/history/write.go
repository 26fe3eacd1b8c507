package history

import (
	"context"
	"database/sql"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
)

// Add stores the next jobs, and that they bring the store up to an index. It commits them in batches, each with the index
// that it has reached. A job that finished before, and was requeued, replaces its old row.
func (s *Store) Add(ctx context.Context, items Items, through uint64) error {
	var batch []*fsm.BackupPart
	var jobs, size int
	for item, err := range items {
		if err != nil {
			return err
		}
		batch, size = append(batch, item), size+proto.Size(item)
		if item.GetShared() != nil {
			continue // a part is committed with its first job, or it might never get one
		}
		jobs++
		if jobs == batchJobs || size >= batchBytes {
			if err := s.commit(ctx, batch, 0); err != nil {
				return err
			}
			batch, jobs, size = nil, 0, 0
		}
	}
	return s.commit(ctx, batch, through)
}

// commit stores a batch, which brings the store to its last job's index or to a higher one.
func (s *Store) commit(ctx context.Context, batch []*fsm.BackupPart, through uint64) error {
	var w *rowWriter
	err := s.inTransaction(ctx, func(tx *sql.Tx) (err error) {
		// A write comes first, since only that waits for a lock.
		if _, err := tx.Exec("UPDATE progress SET position = position"); err != nil {
			return err
		}
		w, err = s.newRowWriter(tx)
		for i := 0; i < len(batch) && err == nil; i++ {
			err = w.write(batch[i])
		}
		if err != nil {
			return err
		}
		through = max(through, w.highest, s.Index())
		_, err = tx.Exec("UPDATE progress SET position = ?", through)
		return err
	})
	if err == nil {
		s.growth.add(w.added)
		s.index.Store(through)
	}
	return err
}

// Replace swaps all that the store holds for another history, in one step.
func (s *Store) Replace(ctx context.Context, id uint64, items Items) error {
	var w *rowWriter
	err := s.inTransaction(ctx, func(tx *sql.Tx) (err error) {
		// Without its trigger, SQLite empties a table at once rather than row by row.
		_, err = tx.Exec("DELETE FROM parts; DROP TABLE uses; DELETE FROM released; DROP TRIGGER job_deleted; DELETE FROM jobs; DELETE FROM periods;" + partsSchema)
		if err != nil {
			return err
		}
		w, err = s.newRowWriter(tx)
		if err != nil {
			return err
		}
		for item, err := range items {
			if err == nil {
				err = w.write(item)
			}
			if err != nil {
				return err
			}
		}
		_, err = tx.Exec("UPDATE progress SET history = ?, position = ?", id, w.highest)
		return err
	})
	if err == nil {
		s.index.Store(w.highest)
		s.id.Store(id)
	}
	return err
}

// rowWriter writes items within one transaction, which closes its statements.
type rowWriter struct {
	store          *Store
	tx             *sql.Tx
	addJob, addUse *sql.Stmt
	unpacker       fsm.Unpacker

	newBytes int // of the parts that the next job is the first to have
	added    tally
	highest  uint64 // among the history indexes
}

func (s *Store) newRowWriter(tx *sql.Tx) (w *rowWriter, err error) {
	w = &rowWriter{store: s, tx: tx, added: newTally()}
	w.unpacker.Skip = append([]fsm.PartKind{fsm.PartKind_PART_KIND_SHAPE, fsm.PartKind_PART_KIND_STEPS}, detailParts...)
	w.unpacker.Load = func(key []byte) (content []byte, err error) {
		err = tx.QueryRow(readPart, key).Scan(&content)
		return content, err
	}
	w.addJob, err = tx.Prepare("INSERT OR REPLACE INTO jobs VALUES (?, ?, nullif(?, 0), ?, ?, ?, ?, ?, ?)")
	if err != nil {
		return nil, err
	}
	w.addUse, err = tx.Prepare("INSERT INTO uses VALUES (?, (SELECT id FROM parts WHERE key = ?))")
	return w, err
}

func (w *rowWriter) write(item *fsm.BackupPart) error {
	defer w.store.writes.Progress()
	if part := item.GetShared(); part != nil {
		return w.writePart(part)
	}
	if ended := item.GetPeriod(); ended != nil {
		return w.writePeriod(ended)
	}
	row := item.GetArchive()
	archive, err := w.unpacker.Unpack(row)
	if err != nil {
		return err
	}
	job := archive.Job
	if _, err := w.addJob.Exec(job.Id, job.HistoryIndex, job.ArrayId, job.Owner.Uid, job.Owner.Name, job.Name, job.SubmitTime, job.EndTime, row); err != nil {
		return err
	}
	for _, part := range archive.Shared {
		if _, err := w.addUse.Exec(job.Id, part.Key); err != nil {
			return fmt.Errorf("store a part of job %d: %w", job.Id, err)
		}
	}
	w.added.count(job, len(row)+w.newBytes)
	w.newBytes, w.highest = 0, max(w.highest, job.HistoryIndex)
	return nil
}

func (w *rowWriter) writePart(part *fsm.SharedPart) error {
	var known bool
	if err := w.tx.QueryRow("SELECT EXISTS (SELECT 1 FROM parts WHERE key = ?)", part.Key).Scan(&known); err != nil || known {
		return err
	}
	if _, err := w.tx.Exec("INSERT INTO parts (key, kind, content) VALUES (?, ?, ?)", part.Key, int32(part.Kind), part.Content); err != nil {
		return err
	}
	w.newBytes += len(part.Content)
	_, err := w.tx.Exec(fmt.Sprint("PRAGMA user_version = ", format))
	return err
}
