package history

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"slices"

	"github.com/quorate/quorate/fsm"
)

const (
	readRows = "SELECT id, archive FROM jobs WHERE id IN (SELECT value FROM json_each(?)) ORDER BY id"
	readPart = "SELECT content FROM parts WHERE key = ?"

	// readJobs is the most rows that are read at a time. A search gives up its connection after each such read.
	readJobs = 256
	// denseIDs is how many of idSpan rows must match for a walk to go on. A seek for each page would cost a listing the
	// square of its length.
	denseIDs = idSpan / 20
	// keptBytes is how much a search reads before it forgets the parts that it has decoded.
	keptBytes = 64 << 20
)

// prepareReads compiles the statements of a search. Compiling takes as long as a small search. The statements close with
// the database.
func (s *Store) prepareReads(ctx context.Context) error {
	texts := []string{readRows, readPart}
	for _, n := range []narrowing{byJobs, byUsers, byNames, byWindow, byID} {
		texts = append(texts, n.seek, cmp.Or(n.walk, n.seek))
	}
	s.statements = map[string]*sql.Stmt{}
	for _, text := range slices.Compact(texts) {
		statement, err := s.readers.PrepareContext(ctx, text)
		if err != nil {
			return err
		}
		s.statements[text] = statement
	}
	return nil
}

// inSnapshot has a function read the database as it is at one moment.
func (s *Store) inSnapshot(ctx context.Context, read func(*sql.Tx) error) error {
	tx, err := s.readers.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	return errors.Join(read(tx), tx.Commit())
}

// Search is one run of a query.
type Search struct {
	Query
	// Rows and Bytes count what has been read so far, and Seeks the passes over an index.
	Rows, Bytes, Seeks int

	store    *Store
	unpacker fsm.Unpacker
	forgotAt int // Bytes, when the unpacker was last emptied
}

// Search prepares to run a query.
func (s *Store) Search(q Query) *Search {
	search := &Search{Query: q, store: s}
	if !q.Details {
		search.unpacker.Skip = slices.Clone(detailParts)
	}
	if !q.Steps {
		search.unpacker.Skip = append(search.unpacker.Skip, fsm.PartKind_PART_KIND_STEPS)
	}
	return search
}

// Each calls a function, until it returns false, for jobs in the query's window in order of id. They include all that match
// its filter, and maybe others, which the caller must weed out. The archive is nil for a job that the query skips.
func (s *Search) Each(ctx context.Context, visit func(id uint64, archive *fsm.Archive) bool) error {
	end, err := s.store.turns.take(ctx, s.Reader)
	if err != nil {
		return err
	}
	defer end()
	for dense, more := s.FromID != 0, true; more; {
		var ids []uint64
		ids, dense, more, err = s.nextIDs(ctx, dense)
		for len(ids) > 0 && err == nil {
			var archives []*fsm.Archive
			archives, err = s.read(ctx, ids[:min(len(ids), readJobs)])
			for i, archive := range archives {
				if !visit(ids[i], archive) {
					return nil
				}
			}
			ids = ids[len(archives):]
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// nextIDs returns the next ids that may match, and moves FromID past them. It walks if it can and the matches have been
// dense. It reports whether they still are, and whether there may be more.
func (s *Search) nextIDs(ctx context.Context, dense bool) (ids []uint64, stillDense, more bool, err error) {
	n, list, uids, err := s.narrowing()
	if err != nil || s.FromID > uint64(fsm.Never)-idSpan {
		return nil, false, false, err
	}
	walks, statement, most := dense && n.walk != "", n.walk, walkIDs
	if !walks {
		statement, most = n.seek, idSpan
		s.Seeks++
	}
	rows, err := s.store.statements[statement].QueryContext(ctx,
		sql.Named("list", string(list)), sql.Named("uids", string(uids)), sql.Named("from", int64(s.FromID)), sql.Named("span", idSpan),
		sql.Named("after", s.EndedAfter), sql.Named("before", cmp.Or(s.SubmittedBefore, fsm.Never)), sql.Named("most", most))
	if err != nil {
		return nil, false, false, err
	}
	defer rows.Close()
	for rows.Next() {
		var id int64
		if err := rows.Scan(&id); err != nil {
			return nil, false, false, err
		}
		ids = append(ids, uint64(id))
	}
	if walks && len(ids) < most {
		s.FromID += idSpan
	} else if len(ids) > 0 {
		s.FromID = ids[len(ids)-1] + 1
	}
	return ids, len(ids) >= denseIDs, walks || len(ids) == most, rows.Err()
}

// read returns the archive of each of the first ids, for at least one and for about batchBytes at most. It is nil for a job
// that is skipped, or that has just expired.
func (s *Search) read(ctx context.Context, ids []uint64) ([]*fsm.Archive, error) {
	archives, wanted := make([]*fsm.Archive, len(ids)), ids
	if s.Skip != nil {
		wanted = slices.DeleteFunc(slices.Clone(ids), s.Skip)
	}
	list, err := json.Marshal(wanted)
	if err != nil || len(wanted) == 0 {
		return archives, err
	}
	if s.Bytes-s.forgotAt > keptBytes {
		s.unpacker.Forget()
		s.forgotAt = s.Bytes
	}
	err = s.store.inSnapshot(ctx, func(tx *sql.Tx) error {
		s.unpacker.Load = func(key []byte) (content []byte, err error) {
			err = tx.StmtContext(ctx, s.store.statements[readPart]).QueryRowContext(ctx, key).Scan(&content)
			s.Bytes += len(content)
			return content, err
		}
		rows, err := tx.StmtContext(ctx, s.store.statements[readRows]).QueryContext(ctx, string(list))
		if err != nil {
			return err
		}
		defer rows.Close()
		for limit := s.Bytes + batchBytes; rows.Next(); {
			var id int64
			var encoded sql.RawBytes
			if err := rows.Scan(&id, &encoded); err != nil {
				return err
			}
			at, _ := slices.BinarySearch(ids, uint64(id))
			s.Rows, s.Bytes = s.Rows+1, s.Bytes+len(encoded)
			archives[at], err = s.unpacker.Unpack(encoded)
			if err != nil || s.Bytes >= limit {
				archives = archives[:at+1]
				return err
			}
		}
		return rows.Err()
	})
	if err != nil {
		return nil, err
	}
	return archives, nil
}
