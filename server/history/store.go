package history

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"sync/atomic"
	"time"

	_ "modernc.org/sqlite" // the driver

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc/peer"
	"github.com/quorate/quorate/server/stall"
)

// format is the version of the schema, kept in SQLite's user_version.
const format = 1

// A row's archive is the whole truth. The other columns repeat parts of it, to be searched by.
const schema = `
CREATE TABLE jobs (
	id       INTEGER PRIMARY KEY,
	position INTEGER NOT NULL, -- its history index
	array    INTEGER,
	uid      INTEGER NOT NULL,
	user     TEXT NOT NULL,
	name     TEXT NOT NULL,
	submit   INTEGER NOT NULL, -- nanoseconds since 1970
	finish   INTEGER NOT NULL,
	archive  BLOB NOT NULL     -- quorate.fsm.v1.ArchiveRecord
) STRICT;
CREATE INDEX by_position ON jobs (position);
CREATE INDEX by_array ON jobs (array) WHERE array IS NOT NULL;
CREATE INDEX by_uid ON jobs (uid, finish);
CREATE INDEX by_user ON jobs (user, finish);
CREATE INDEX by_name ON jobs (name, finish);
CREATE INDEX by_finish ON jobs (finish);
CREATE TABLE progress (history INTEGER NOT NULL, position INTEGER NOT NULL) STRICT;
INSERT INTO progress VALUES (0, 0);
PRAGMA user_version = 1;`

const (
	// A batch, written or sent, ends at this many jobs or bytes.
	batchJobs, batchBytes = 2000, 4 << 20
	// connections bounds the queries under way, each of which has a page cache of 2 MB.
	connections = 8
	// writeLimit is how long writes may hang, or keep failing, before that is a stall.
	writeLimit = 10 * time.Second
)

// Store is the database. One goroutine may write to it while any number read.
type Store struct {
	// Writes have a connection of their own. One that waited for queries would be taken for a stall.
	readers, writer *sql.DB
	searches        map[string]*sql.Stmt // by the clause that narrows them

	path      string
	id, index atomic.Uint64
	writes    stall.Watch
}

// Open opens the database at a path, or makes it.
func Open(ctx context.Context, path string) (*Store, error) {
	pragmas := url.Values{"_pragma": {"busy_timeout(10000)", "journal_mode(WAL)", "synchronous(FULL)"}}
	source := (&url.URL{Scheme: "file", OmitHost: true, Path: path, RawQuery: pragmas.Encode()}).String()
	readers, err := sql.Open("sqlite", source)
	if err != nil {
		return nil, err
	}
	writer, err := sql.Open("sqlite", source)
	if err != nil {
		return nil, errors.Join(err, readers.Close())
	}
	readers.SetMaxOpenConns(connections)
	s := &Store{readers: readers, writer: writer, path: path}
	err = s.inTransaction(ctx, s.prepare)
	if err == nil {
		err = s.prepareSearches(ctx)
	}
	if err != nil {
		if !errors.Is(err, fsm.ErrTooNew) {
			err = fmt.Errorf("%w; if it is damaged, delete it, and it is copied from the other controllers", err)
		}
		return nil, errors.Join(fmt.Errorf("open the history in %s: %w", path, err), s.Close())
	}
	return s, nil
}

func (s *Store) prepare(tx *sql.Tx) error {
	var version, id, index uint64
	if err := tx.QueryRow("PRAGMA user_version").Scan(&version); err != nil {
		return err
	}
	switch {
	case version > format:
		return fmt.Errorf("%w: its format is %d, and this binary knows up to %d", fsm.ErrTooNew, version, format)
	case version == 0:
		_, err := tx.Exec(schema)
		return err
	}
	err := tx.QueryRow("SELECT history, position FROM progress").Scan(&id, &index)
	s.id.Store(id)
	s.index.Store(index)
	return err
}

func (s *Store) inTransaction(ctx context.Context, work func(*sql.Tx) error) error {
	return s.writes.Do(func() error { return s.transact(ctx, work) })
}

func (s *Store) transact(ctx context.Context, work func(*sql.Tx) error) error {
	tx, err := s.writer.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := work(tx); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}

// Close closes the database.
func (s *Store) Close() error { return errors.Join(s.readers.Close(), s.writer.Close()) }

// Index returns the history index up to which every job is on disk.
func (s *Store) Index() uint64 { return s.index.Load() }

// ID returns which history the store holds. It changes with a restore.
func (s *Store) ID() uint64 { return s.id.Load() }

// Stalls returns a stall if the store cannot write.
func (s *Store) Stalls() []stall.Stall { return s.writes.Overdue(stall.History, writeLimit) }

// Add stores the next jobs, and that this brings the store up to an index. A job that finished before,
// and was requeued, replaces its old row.
func (s *Store) Add(ctx context.Context, archives []*fsm.Archive, through uint64) error {
	err := s.inTransaction(ctx, func(tx *sql.Tx) error {
		if _, err := tx.Exec("UPDATE progress SET position = ?", through); err != nil {
			return err
		}
		_, err := s.insert(tx, func(yield func(*fsm.Archive, error) bool) {
			for _, archive := range archives {
				if !yield(archive, nil) {
					return
				}
			}
		})
		return err
	})
	if err == nil {
		s.index.Store(through)
	}
	return err
}

// Replace swaps all that the store holds for another history, in one step.
func (s *Store) Replace(ctx context.Context, id uint64, archives iter.Seq2[*fsm.Archive, error]) error {
	var through uint64
	err := s.inTransaction(ctx, func(tx *sql.Tx) (err error) {
		_, err = tx.Exec("DELETE FROM jobs")
		if err != nil {
			return err
		}
		through, err = s.insert(tx, archives)
		if err != nil {
			return err
		}
		_, err = tx.Exec("UPDATE progress SET history = ?, position = ?", id, through)
		return err
	})
	if err == nil {
		s.index.Store(through)
		s.id.Store(id)
	}
	return err
}

// insert stores jobs, and returns the highest history index among them.
func (s *Store) insert(tx *sql.Tx, archives iter.Seq2[*fsm.Archive, error]) (highest uint64, err error) {
	statement, err := tx.Prepare("INSERT OR REPLACE INTO jobs VALUES (?, ?, nullif(?, 0), ?, ?, ?, ?, ?, ?)")
	if err != nil {
		return 0, err
	}
	defer statement.Close()
	for archive, err := range archives {
		if err != nil {
			return 0, err
		}
		job := archive.Job
		_, err = statement.Exec(job.Id, job.HistoryIndex, job.ArrayId, job.Owner.Uid, job.Owner.Name, job.Name, job.SubmitTime, job.EndTime, archive.Encode())
		if err != nil {
			return 0, err
		}
		s.writes.Progress()
		highest = max(highest, job.HistoryIndex)
	}
	return highest, nil
}

// Since returns the next batch of jobs after a history index, for another controller.
func (s *Store) Since(ctx context.Context, after uint64) (*peer.ReadHistoryResponse, error) {
	return s.between(ctx, after, max(after, s.Index()))
}

func (s *Store) between(ctx context.Context, after, through uint64) (*peer.ReadHistoryResponse, error) {
	batch := &peer.ReadHistoryResponse{Through: through}
	rows, err := s.readers.QueryContext(ctx, "SELECT position, archive FROM jobs WHERE position > ? AND position <= ? ORDER BY position", after, batch.Through)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for size := 0; rows.Next(); {
		var position uint64
		var encoded []byte
		if err := rows.Scan(&position, &encoded); err != nil {
			return nil, err
		}
		batch.Archives = append(batch.Archives, encoded)
		size += len(encoded)
		if size >= batchBytes || len(batch.Archives) == batchJobs {
			batch.Through = position
			break
		}
	}
	return batch, rows.Err()
}

// expire deletes a batch of the jobs that ended before a time, and reports whether there may be more.
func (s *Store) expire(ctx context.Context, before int64) (bool, error) {
	var result sql.Result
	err := s.writes.Do(func() (err error) {
		result, err = s.writer.ExecContext(ctx, "DELETE FROM jobs WHERE id IN (SELECT id FROM jobs WHERE finish < ? LIMIT ?)", before, batchJobs)
		return err
	})
	if err != nil {
		return false, err
	}
	deleted, err := result.RowsAffected()
	return deleted == batchJobs, err
}
