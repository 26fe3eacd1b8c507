package history

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"slices"

	"github.com/quorate/quorate/fsm"
)

// accountsSchema is added to a database of either format. It sums up the jobs to a position, and is filled after them, so
// it also comes to cover those that a release without it has written.
const accountsSchema = `
CREATE TABLE IF NOT EXISTS accounts (
	name   TEXT PRIMARY KEY,
	finish INTEGER NOT NULL -- the last of its jobs'
) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS accounts_by_finish ON accounts (finish);
CREATE TABLE IF NOT EXISTS accounts_progress (history INTEGER PRIMARY KEY, position INTEGER NOT NULL) STRICT;`

// notedThrough returns the index up to which the table accounts covers a history. If that is 0, its rows are of another.
func (s *Store) notedThrough(ctx context.Context, id uint64) (position uint64, err error) {
	err = s.readers.QueryRowContext(ctx, "SELECT coalesce(max(position), 0) FROM accounts_progress WHERE history = ?", id).Scan(&position)
	return position, err
}

// eachCharged calls a function for each attempt of the jobs among some items, with its account and the end of its job.
func eachCharged(items Items, visit func(account string, end int64)) error {
	parts := map[string][]byte{}
	unpacker := fsm.Unpacker{
		Skip: append(slices.Clone(detailParts), fsm.PartKind_PART_KIND_STEPS),
		Load: func(key []byte) ([]byte, error) { return parts[string(key)], nil },
	}
	for item, err := range items {
		if err != nil {
			return err
		}
		if part := item.GetShared(); part != nil && !slices.Contains(unpacker.Skip, part.Kind) {
			parts[string(part.Key)] = part.Content
		}
		if row := item.GetArchive(); row != nil {
			archive, err := unpacker.Unpack(row)
			if err != nil {
				return err
			}
			for _, attempt := range archive.Job.Attempts {
				visit(*cmp.Or(attempt.Account, &archive.Job.Shape.Account), archive.Job.EndTime)
			}
		}
	}
	return nil
}

// noteAccounts adds the next batch of jobs to the table accounts, once there is a whole one. It reports whether it did.
func (s *Store) noteAccounts(ctx context.Context) (more bool, err error) {
	id := s.ID()
	noted, err := s.notedThrough(ctx, id)
	through := noted + batchJobs
	if err != nil || s.Index() < through {
		return false, err
	}
	ends := map[string]int64{}
	if err := eachCharged(s.between(ctx, id, noted, through), func(account string, end int64) { ends[account] = max(ends[account], end) }); err != nil {
		return false, err
	}
	encoded, err := json.Marshal(ends)
	if err != nil {
		return false, err
	}
	return true, s.inTransaction(ctx, func(tx *sql.Tx) error {
		for _, statement := range []string{
			"DELETE FROM accounts WHERE :noted = 0",
			"DELETE FROM accounts WHERE finish < (SELECT min(finish) FROM jobs)",
			"INSERT INTO accounts SELECT key, value FROM json_each(:ends) WHERE true ON CONFLICT DO UPDATE SET finish = max(finish, excluded.finish)",
			"DELETE FROM accounts_progress",
			"INSERT INTO accounts_progress VALUES (:history, :through)",
		} {
			_, err := tx.Exec(statement, sql.Named("noted", noted), sql.Named("ends", string(encoded)), sql.Named("history", id), sql.Named("through", through))
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// UsedAccounts says of some account names whether a finished job of a state has run under them, even if no such account
// ever existed. The reader is the uid of the user who asks.
func (s *Store) UsedAccounts(ctx context.Context, view *fsm.State, reader uint32, names []string) (map[string]bool, error) {
	past := view.History()
	if !s.Holds(past) {
		return nil, ErrBehind
	}
	end, err := s.turns.take(ctx, reader)
	if err != nil {
		return nil, err
	}
	defer end()
	noted, err := s.notedThrough(ctx, past.ID)
	if err != nil {
		return nil, err
	}
	used := make(map[string]bool, len(names))
	for _, name := range names {
		const isNoted = "SELECT EXISTS (SELECT 1 FROM accounts WHERE name = ? AND finish >= (SELECT min(finish) FROM jobs))"
		var found bool
		if err := s.readers.QueryRowContext(ctx, isNoted, name).Scan(&found); err != nil {
			return nil, err
		}
		used[name] = found && noted > 0
	}
	mark := func(account string, _ int64) {
		if _, asked := used[account]; asked {
			used[account] = true
		}
	}
	stored := s.Index()
	for ; noted < stored; noted += batchJobs { // A batch at a time bounds the parts that are kept.
		if err := eachCharged(s.between(ctx, past.ID, noted, min(noted+batchJobs, stored)), mark); err != nil {
			return nil, err
		}
	}
	return used, eachCharged(outbox(view, stored), mark)
}
