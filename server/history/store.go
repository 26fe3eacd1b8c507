package history

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	_ "modernc.org/sqlite" // the driver

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/server/stall"
)

// format is the highest version of the schema, which is kept in SQLite's user_version. A database has format 1, which
// releases of cluster version 1 can open, until it stores its first shared part. No cluster of that version makes one.
const format = 2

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

// partsSchema is added to a database of either format. It means nothing while there are no parts.
const partsSchema = `
CREATE TABLE IF NOT EXISTS parts (
	id      INTEGER PRIMARY KEY AUTOINCREMENT,
	key     BLOB NOT NULL UNIQUE, -- these three are a quorate.fsm.v1.SharedPart
	kind    INTEGER NOT NULL,
	content BLOB NOT NULL
) STRICT;
CREATE TABLE IF NOT EXISTS uses (job INTEGER NOT NULL, part INTEGER NOT NULL, PRIMARY KEY (job, part)) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_part ON uses (part);
CREATE TABLE IF NOT EXISTS released (part INTEGER PRIMARY KEY) STRICT; -- those that have lost a use since the last sweep
CREATE TRIGGER IF NOT EXISTS job_replaced AFTER INSERT ON jobs BEGIN DELETE FROM uses WHERE job = new.id; END;
CREATE TRIGGER IF NOT EXISTS job_deleted AFTER DELETE ON jobs BEGIN DELETE FROM uses WHERE job = old.id; END;
CREATE TRIGGER IF NOT EXISTS use_deleted AFTER DELETE ON uses BEGIN INSERT OR IGNORE INTO released VALUES (old.part); END;`

const (
	// A batch, written or sent, ends at this many jobs or bytes.
	batchJobs, batchBytes = 2000, 4 << 20
	// connections bounds the queries under way, each of which has a page cache of 2 MB.
	connections = 8
	// searchesPerUser is how many of those one user may have.
	searchesPerUser = 3
	// writeLimit is how long writes may hang, or keep failing, before that is a stall.
	writeLimit = 10 * time.Second
	// copyLimit is how long the store may lack jobs that have left the state before that is a stall.
	copyLimit = 3 * time.Second
)

// Store is the database. One goroutine may write to it while any number read.
type Store struct {
	// Writes have a connection of their own. One that waited for queries would be taken for a stall.
	readers, writer *sql.DB
	statements      map[string]*sql.Stmt // of the readers, by their text
	turns           turns

	path            string
	id, index       atomic.Uint64
	writes, copying stall.Watch
	growth          growth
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
	readers.SetMaxIdleConns(connections)
	s := &Store{readers: readers, writer: writer, path: path}
	err = s.inTransaction(ctx, s.prepare)
	if err == nil {
		err = s.prepareReads(ctx)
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
		if _, err := tx.Exec(schema); err != nil {
			return err
		}
	}
	if _, err := tx.Exec(partsSchema + periodsSchema + accountsSchema); err != nil {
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

// Stalls returns a stall if the store cannot write, and one if it has yet to copy jobs that have left the state.
func (s *Store) Stalls() []stall.Stall {
	return slices.Concat(s.writes.Overdue(stall.History, writeLimit), s.copying.Overdue(stall.HistoryCopy, copyLimit))
}

// expire deletes a batch of the jobs that ended before a time, and of the parts that no job has any more. It reports
// whether there may be more. It must not run during an Add, whose later jobs may need a part that an earlier one let go.
func (s *Store) expire(ctx context.Context, before int64) (more bool, err error) {
	const (
		// A batch ends with the row that takes it past its bytes. SQLite finds the length of a blob without reading it.
		batch = `(SELECT id FROM (SELECT id, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS earlier FROM (%s LIMIT :jobs)) WHERE earlier < :bytes)`
		old   = "SELECT id, length(archive) AS size FROM jobs WHERE finish < :before"
		loose = "SELECT part AS id, (SELECT length(content) FROM parts WHERE id = part) AS size FROM released"
	)
	var due bool
	err = s.writer.QueryRowContext(ctx, "SELECT EXISTS (SELECT 1 FROM jobs WHERE finish < ?) OR EXISTS (SELECT 1 FROM released)", before).Scan(&due)
	if err != nil || !due {
		return false, s.writes.Do(func() error { return err })
	}
	return true, s.inTransaction(ctx, func(tx *sql.Tx) error {
		for _, statement := range []string{
			"DELETE FROM jobs WHERE id IN " + fmt.Sprintf(batch, old),
			"DELETE FROM released WHERE EXISTS (SELECT 1 FROM uses WHERE uses.part = released.part)",
			"DELETE FROM parts WHERE id IN " + fmt.Sprintf(batch, loose),
			"DELETE FROM released WHERE NOT EXISTS (SELECT 1 FROM parts WHERE id = part)",
		} {
			if _, err := tx.Exec(statement, sql.Named("before", before), sql.Named("jobs", batchJobs), sql.Named("bytes", batchBytes)); err != nil {
				return err
			}
		}
		return nil
	})
}
