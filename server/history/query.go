package history

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"math"
	"strconv"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// Query picks jobs from the history.
type Query struct {
	Filter *rpc.JobFilter
	FromID uint64
	// The window, in nanoseconds since 1970. Zero leaves an end of it open.
	EndedAfter, SubmittedBefore int64
}

// Overlaps reports whether a job, finished or not, existed during the window.
func (q Query) Overlaps(job *fsm.Job) bool {
	return cmp.Or(job.EndTime, fsm.Never) >= q.EndedAfter && job.SubmitTime <= cmp.Or(q.SubmittedBefore, fsm.Never)
}

// Each of these narrows the search by an index. Values arrive only as parameters, lists as JSON. A
// plus sign keeps SQLite from walking the whole table in order of id instead.
const (
	byJobs = `id IN (
		SELECT value FROM json_each(:list) UNION ALL
		SELECT id FROM jobs INDEXED BY by_array WHERE array IS NOT NULL AND array IN (SELECT value FROM json_each(:list)) AND id >= :from)`
	byUsers = `id IN (
		SELECT id FROM jobs INDEXED BY by_user WHERE user IN (SELECT value FROM json_each(:list)) AND finish >= :after AND +id >= :from UNION ALL
		SELECT id FROM jobs INDEXED BY by_uid WHERE uid IN (SELECT value FROM json_each(:uids)) AND finish >= :after AND +id >= :from)`
	byNames = `id IN (
		SELECT id FROM jobs INDEXED BY by_name WHERE name IN (SELECT value FROM json_each(:list)) AND finish >= :after AND +id >= :from)`
	byWindow = `id >= (SELECT min(+id) FROM jobs INDEXED BY by_finish WHERE finish >= :after)`
	byID     = `id >= :from`
)

// prepareSearches compiles the statement for each way to narrow a search. Compiling takes as long as a small search.
// The statements close with the database.
func (s *Store) prepareSearches(ctx context.Context) error {
	const form = "SELECT archive FROM jobs WHERE %s AND +id >= :from AND +finish >= :after AND submit <= :before ORDER BY id"
	s.searches = map[string]*sql.Stmt{}
	for _, narrowing := range []string{byJobs, byUsers, byNames, byWindow, byID} {
		statement, err := s.readers.PrepareContext(ctx, fmt.Sprintf(form, narrowing))
		if err != nil {
			return err
		}
		s.searches[narrowing] = statement
	}
	return nil
}

// Find calls a function, until it returns false, for jobs in the query's window in order of id. They
// include all that match its filter, and maybe others, which the caller must weed out.
func (s *Store) Find(ctx context.Context, q Query, visit func(*fsm.Archive) bool) error {
	narrowing, list, uids, err := q.narrowing()
	if err != nil {
		return err
	}
	rows, err := s.searches[narrowing].QueryContext(ctx,
		sql.Named("list", string(list)), sql.Named("uids", string(uids)), sql.Named("from", int64(q.FromID)),
		sql.Named("after", q.EndedAfter), sql.Named("before", cmp.Or(q.SubmittedBefore, fsm.Never)))
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var encoded sql.RawBytes
		if err := rows.Scan(&encoded); err != nil {
			return err
		}
		archive, err := fsm.DecodeArchive(encoded)
		if err != nil {
			return err
		}
		if !visit(archive) {
			break
		}
	}
	return rows.Err()
}

// narrowing picks the index for the most telling part of the query.
func (q Query) narrowing() (clause string, list, uids []byte, err error) {
	switch filter := q.Filter; {
	case len(filter.GetJobs()) > 0:
		ids := make([]uint64, len(filter.Jobs))
		for i, ref := range filter.Jobs {
			ids[i] = min(ref.Id, math.MaxInt64)
		}
		list, err = json.Marshal(ids)
		return byJobs, list, nil, err
	case len(filter.GetNames()) > 0:
		list, err = json.Marshal(filter.Names)
		return byNames, list, nil, err
	case len(filter.GetUsers()) > 0:
		numbers := []uint64{}
		for _, user := range filter.Users {
			if uid, err := strconv.ParseUint(user, 10, 32); err == nil {
				numbers = append(numbers, uid)
			}
		}
		list, err = json.Marshal(filter.Users)
		if err == nil {
			uids, err = json.Marshal(numbers)
		}
		return byUsers, list, uids, err
	case q.FromID == 0 && q.EndedAfter != 0:
		return byWindow, nil, nil, nil
	default:
		return byID, nil, nil, nil
	}
}
