package history

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strings"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/server/backup"
)

// ErrBehind means that a store does not hold a state's history yet.
var ErrBehind = errors.New("this controller is still copying the history")

// Holds reports whether the store has every job that has left a state with this history.
func (s *Store) Holds(past fsm.History) bool { return s.ID() == past.ID && s.Index() >= past.Purged }

// Items is a run of archives and periods in order of history index, each archive after those of its shared parts that have
// not come before. An error is the last thing that it yields.
type Items = iter.Seq2[*fsm.BackupPart, error]

func noItems(func(*fsm.BackupPart, error) bool) {}

// outbox returns what a state holds for the history after an index.
func outbox(view *fsm.State, after uint64) Items {
	return func(yield func(*fsm.BackupPart, error) bool) {
		for item := range view.HistoryItems(after) {
			if !yield(item, nil) {
				return
			}
		}
	}
}

// Export returns every job that had finished in a state, for a backup.
func (s *Store) Export(ctx context.Context, view *fsm.State) Items {
	return func(yield func(*fsm.BackupPart, error) bool) {
		past := view.History()
		if !s.Holds(past) {
			yield(nil, ErrBehind)
			return
		}
		for item, err := range s.between(ctx, past.ID, 0, past.Purged) {
			if !yield(item, err) || err != nil {
				return
			}
		}
		// A job that has finished again since the state was taken may have lost its row, but is in the state.
		outbox(view, 0)(yield)
	}
}

// between returns the rows after one index of a history, up to another.
func (s *Store) between(ctx context.Context, id, after, through uint64) Items {
	return func(yield func(*fsm.BackupPart, error) bool) {
		given := map[string]bool{}
		for at := after; at < through; {
			batch, reached, err := s.readBatch(ctx, at, through, given)
			if err == nil && s.ID() != id {
				err = ErrBehind
			}
			if err != nil {
				yield(nil, err)
				return
			}
			for _, item := range batch {
				if !yield(item, nil) {
					return
				}
			}
			at = reached
			if len(given) > rememberedParts {
				clear(given)
			}
		}
	}
}

// rememberedParts bounds the memory with which a transfer avoids giving a part twice.
const rememberedParts = 100_000

// readBatch returns the next rows after a history index, with those of their parts that have not been given, and the
// index that they reach.
func (s *Store) readBatch(ctx context.Context, after, through uint64, given map[string]bool) (batch []*fsm.BackupPart, reached uint64, err error) {
	const next = `SELECT position, archive, coalesce((SELECT group_concat(part, ' ') FROM uses WHERE job = id), ''), false
		FROM jobs WHERE position > ?1 AND position <= ?2
		UNION ALL SELECT position, record, '', true FROM periods WHERE position > ?1 AND position <= ?2 ORDER BY position`
	reached = through
	err = s.inSnapshot(ctx, func(tx *sql.Tx) error {
		rows, err := tx.QueryContext(ctx, next, after, through)
		if err != nil {
			return err
		}
		defer rows.Close()
		for jobs, size := 1, 0; rows.Next(); jobs++ {
			var position uint64
			var record []byte
			var parts string
			var isPeriod bool
			if err := rows.Scan(&position, &record, &parts, &isPeriod); err != nil {
				return err
			}
			for id := range strings.FieldsSeq(parts) {
				if given[id] {
					continue
				}
				part := new(fsm.SharedPart)
				if err := tx.QueryRowContext(ctx, "SELECT kind, key, content FROM parts WHERE id = ?", id).Scan(&part.Kind, &part.Key, &part.Content); err != nil {
					return err
				}
				given[id], size = true, size+len(part.Content)
				batch = append(batch, &fsm.BackupPart{Item: &fsm.BackupPart_Shared{Shared: part}})
			}
			item := &fsm.BackupPart{Item: &fsm.BackupPart_Archive{Archive: record}}
			if isPeriod {
				item, err = periodItem(position, record)
			}
			if err != nil {
				return err
			}
			batch, size = append(batch, item), size+len(record)
			if size >= batchBytes || jobs == batchJobs {
				reached = position
				break
			}
		}
		return rows.Err()
	})
	return batch, reached, err
}

// SeedPath returns where a backup must lie for this store to take its history from it, once the state
// has the history with this id. Other controllers copy it from there.
func (s *Store) SeedPath(id uint64) string { return fmt.Sprintf("%s.seed-%d", s.path, id) }

// HasSeed reports whether a backup lies at SeedPath.
func (s *Store) HasSeed(id uint64) bool {
	_, err := os.Stat(s.SeedPath(id))
	return err == nil
}

// RemoveSeeds deletes what restores have left beside the store.
func (s *Store) RemoveSeeds() error {
	entries, err := os.ReadDir(filepath.Dir(s.path))
	for _, entry := range entries {
		if seed, _ := filepath.Match(filepath.Base(s.path)+".seed-*", entry.Name()); seed {
			err = errors.Join(err, os.Remove(filepath.Join(filepath.Dir(s.path), entry.Name())))
		}
	}
	return err
}

// begin replaces the store's history with a state's: with its seed if that is here, or else with nothing.
func (s *Store) begin(ctx context.Context, past fsm.History) error {
	id := past.ID
	seed, err := backup.Open(s.SeedPath(id))
	if errors.Is(err, fs.ErrNotExist) {
		return s.Replace(ctx, id, noItems)
	} else if err != nil {
		return fmt.Errorf("%s: %w", s.SeedPath(id), err)
	}
	defer seed.Close()
	if err := s.Replace(ctx, id, seed.History()); err != nil {
		return err
	}
	if s.Index() < past.Purged {
		// The backup's last jobs had expired, or were requeued. No other controller need be asked for them.
		saved, err := seed.State()
		if err != nil {
			return err
		}
		if err := s.Add(ctx, noItems, max(s.Index(), saved.History().Purged)); err != nil {
			return err
		}
	}
	return s.RemoveSeeds()
}
