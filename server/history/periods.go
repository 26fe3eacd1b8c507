package history

import (
	"cmp"
	"context"
	"database/sql"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/rpc"
)

// periodsSchema is added to a database of either format. No cluster of version 1 fills it.
const periodsSchema = `
CREATE TABLE IF NOT EXISTS periods (
	number   INTEGER PRIMARY KEY,
	position INTEGER NOT NULL, -- its history index
	kind     INTEGER NOT NULL, -- quorate.v1.PeriodKind
	start    INTEGER NOT NULL, -- nanoseconds since 1970
	finish   INTEGER NOT NULL,
	record   BLOB NOT NULL     -- quorate.v1.Period
) STRICT;
CREATE INDEX IF NOT EXISTS periods_by_position ON periods (position);
CREATE INDEX IF NOT EXISTS periods_by_finish ON periods (finish);`

const (
	// keptPeriods is how many of the latest periods set the horizon. Those that ended before these began are deleted, whatever the retention.
	keptPeriods = 10_000_000
	// A page of periods ends at this many, or at this many bytes.
	pagePeriods, pagePeriodBytes = 5000, 2 << 20
)

func (w *rowWriter) writePeriod(ended *fsm.EndedPeriod) error {
	period := ended.Period
	record, err := proto.MarshalOptions{Deterministic: true}.Marshal(period)
	if err != nil {
		return err
	}
	_, err = w.tx.Exec("INSERT OR REPLACE INTO periods VALUES (?, ?, ?, ?, ?, ?)",
		period.Number, ended.HistoryIndex, int32(period.Kind()), fsm.Nanos(period.StartTime), fsm.Nanos(period.EndTime), record)
	w.highest = max(w.highest, ended.HistoryIndex)
	return err
}

func periodItem(position uint64, record []byte) (*fsm.BackupPart, error) {
	ended := &fsm.EndedPeriod{HistoryIndex: position, Period: new(rpc.Period)}
	return &fsm.BackupPart{Item: &fsm.BackupPart_Period{Period: ended}}, proto.Unmarshal(record, ended.Period)
}

// expirePeriods deletes a batch of the periods that ended before a time, or before the latest keptPeriods began. It
// reports whether there may be more.
func (s *Store) expirePeriods(ctx context.Context, before int64, latest uint64) (more bool, err error) {
	const old = `SELECT number FROM periods WHERE finish <
		max(:before, coalesce((SELECT start FROM periods WHERE number <= :horizon ORDER BY number DESC LIMIT 1), 0)) LIMIT :most`
	args := []any{sql.Named("before", before), sql.Named("horizon", int64(latest)-keptPeriods), sql.Named("most", batchJobs)}
	var due bool
	if err := s.writer.QueryRowContext(ctx, "SELECT EXISTS ("+old+")", args...).Scan(&due); err != nil || !due {
		return false, s.writes.Do(func() error { return err })
	}
	return true, s.inTransaction(ctx, func(tx *sql.Tx) error {
		_, err := tx.Exec("DELETE FROM periods WHERE number IN ("+old+")", args...)
		return err
	})
}

// PeriodQuery picks periods.
type PeriodQuery struct {
	// Reader is the uid of the user who asks.
	Reader     uint32
	Kinds      []rpc.PeriodKind // empty means all
	FromNumber uint64
	// The window, in nanoseconds since 1970. Zero leaves an end of it open.
	EndedAfter, BegunBefore int64
}

// kindMask has a bit for each kind that the query picks.
func (q PeriodQuery) kindMask() (mask int64) {
	for _, kind := range q.Kinds {
		mask |= 1 << kind
	}
	return cmp.Or(mask, -1)
}

func (q PeriodQuery) picks(period *rpc.Period) bool {
	return period.Number >= q.FromNumber && q.kindMask()>>period.Kind()&1 != 0 &&
		cmp.Or(fsm.Nanos(period.EndTime), fsm.Never) >= q.EndedAfter && fsm.Nanos(period.StartTime) <= cmp.Or(q.BegunBefore, fsm.Never)
}

// Periods returns a page of the periods of a state, present and past, in order of number. It also returns the number at which
// the next page begins, or zero. The store must hold the state's history.
func (s *Store) Periods(ctx context.Context, view *fsm.State, q PeriodQuery) (page []*rpc.Period, next uint64, err error) {
	for period := range view.PresentPeriods() {
		if q.picks(period) {
			page = append(page, period)
		}
	}
	for ended := range view.EndedPeriods() {
		if q.picks(ended.Period) {
			page = append(page, ended.Period)
		}
	}
	stored, next, err := s.storedPeriods(ctx, q, view.History().Index)
	if err != nil {
		return nil, 0, err
	}
	page = append(page, stored...)
	slices.SortFunc(page, func(a, b *rpc.Period) int { return cmp.Compare(a.Number, b.Number) })
	page = slices.CompactFunc(page, func(a, b *rpc.Period) bool { return a.Number == b.Number })
	size := 0
	for i, period := range page {
		if next != 0 && period.Number >= next {
			return page[:i], next, nil
		}
		if i == pagePeriods || size >= pagePeriodBytes {
			return page[:i], period.Number, nil
		}
		size += proto.Size(period)
	}
	return page, next, nil
}

// storedPeriods is Periods for the rows up to a history index.
func (s *Store) storedPeriods(ctx context.Context, q PeriodQuery, through uint64) (page []*rpc.Period, next uint64, err error) {
	end, err := s.turns.take(ctx, q.Reader)
	if err != nil {
		return nil, 0, err
	}
	defer end()
	// Only the first page goes by the index of the ends. A plus sign keeps SQLite from using a column's index.
	from := ":from"
	if q.FromNumber == 0 {
		from = "(SELECT min(+number) FROM periods INDEXED BY periods_by_finish WHERE finish >= :after)"
	}
	rows, err := s.readers.QueryContext(ctx, "SELECT record FROM periods WHERE number >= "+from+
		" AND +finish >= :after AND start <= :before AND +position <= :through AND :kinds >> kind & 1 ORDER BY number",
		sql.Named("from", int64(q.FromNumber)), sql.Named("after", q.EndedAfter), sql.Named("before", cmp.Or(q.BegunBefore, fsm.Never)),
		sql.Named("through", int64(through)), sql.Named("kinds", q.kindMask()))
	if err != nil {
		return nil, 0, err
	}
	defer rows.Close()
	for size := 0; rows.Next(); {
		var record sql.RawBytes
		if err := rows.Scan(&record); err != nil {
			return nil, 0, err
		}
		period := new(rpc.Period)
		if err := proto.Unmarshal(record, period); err != nil {
			return nil, 0, err
		}
		if len(page) == pagePeriods || size >= pagePeriodBytes {
			return page, period.Number, nil
		}
		page, size = append(page, period), size+len(record)
	}
	return page, 0, rows.Err()
}
