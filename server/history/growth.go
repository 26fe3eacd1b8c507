package history

import (
	"sync"
	"time"

	"github.com/quorate/quorate/fsm"
)

// freeBytes is how much of the record of a job that ran does not count as growth. The scheduler limits how many of
// those there are.
const freeBytes = 4 << 10

// dayOf numbers the days, in UTC.
func dayOf(nanos int64) int64 { return nanos / int64(24*time.Hour) }

// tally is the bytes that jobs which ended on one day added to the history, by their owners' uids.
type tally struct {
	day   int64
	bytes map[uint32]uint64
}

func newTally() tally { return tally{dayOf(time.Now().UnixNano()), map[uint32]uint64{}} }

func (t tally) count(job *fsm.Job, bytes int) {
	if len(job.Attempts) > 0 {
		bytes -= freeBytes
	}
	if bytes > 0 && dayOf(job.EndTime) >= t.day {
		t.bytes[job.Owner.Uid] += uint64(bytes)
	}
}

// growth is the latest day's tally. It is kept only in memory.
type growth struct {
	mu     sync.Mutex
	latest tally
}

func (g *growth) add(more tally) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.latest.day != more.day {
		g.latest = more
		return
	}
	for uid, bytes := range more.bytes {
		g.latest.bytes[uid] += bytes
	}
}

// Growth returns how many bytes a user's jobs have added to the history on the day of a time, in UTC, since the store
// was opened. A shared part counts once.
func (s *Store) Growth(uid uint32, now time.Time) uint64 {
	s.growth.mu.Lock()
	defer s.growth.mu.Unlock()
	if s.growth.latest.day != dayOf(now.UnixNano()) {
		return 0
	}
	return s.growth.latest.bytes[uid]
}
