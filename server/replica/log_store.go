package replica

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

// Raft counts entries. It reads batchEntries of them for one call to a follower, and queues 128 such batches for the state
// machine, whatever their size. So for a large command it is given a placeholder, which has all that raft itself looks at.
// The transport and the machine load the command when they come to it.

const (
	// largestInline is the size of the largest command that raft is given whole.
	largestInline = 4 << 10
	// batchEntries and batchBytes bound one write of the log and one call to a follower. An entry that is larger goes alone.
	batchEntries, batchBytes = 256, 4 << 20
	// The newest entries stay in memory, up to both of these.
	cachedEntries, cachedBytes = 1024, 16 << 20
	// entryOverhead is about what an entry takes in the file beside its command.
	entryOverhead = 80
	// pageEntries is how many large entries bolt may keep in one page, which it writes whole when it changes.
	pageEntries = 4
)

// logStore is the log as a running raft has it. It knows the size of every entry.
type logStore struct {
	disk    *strictDisk
	writing atomic.Int64 // about how many bytes the transactions that are under way may write
	largest largestEntry

	mu        sync.Mutex
	positions []position  // of all entries, in order. Installing a snapshot leaves a gap
	cache     []*raft.Log // the newest entries, in order
	cacheSize int64
}

// position is where an entry is among the bytes of the log.
type position struct {
	index      uint64
	start, end int64
	largeTerm  uint64 // the entry's term, once it is known to be a large command
}

var _ raft.LogStore = (*logStore)(nil)

func newLogStore(disk *strictDisk) (*logStore, error) {
	l := &logStore{disk: disk}
	return l, disk.eachSize(func(index uint64, size int64) { l.addPosition(index, size, 0) })
}

func isLarge(entry *raft.Log) bool {
	return entry.Type == raft.LogCommand && len(entry.Data) > largestInline
}

// A placeholder has the entry's size in Extensions, which no other entry has outside the file.
func (p position) placeholder() raft.Log {
	size := binary.BigEndian.AppendUint64(nil, uint64(p.end-p.start))
	return raft.Log{Index: p.index, Term: p.largeTerm, Type: raft.LogCommand, Extensions: size}
}

func isPlaceholder(entry *raft.Log) bool { return len(entry.Extensions) > 0 }

// sizeOf returns the size of an entry, or of the one that a placeholder stands for.
func sizeOf(entry *raft.Log) int64 {
	if isPlaceholder(entry) {
		return int64(binary.BigEndian.Uint64(entry.Extensions))
	}
	return int64(len(entry.Data)) + entryOverhead
}

// firstBatch returns as many of the first entries as have batchBytes together, and at least one if there is any.
func firstBatch(entries []*raft.Log) []*raft.Log {
	var size int64
	for i, entry := range entries {
		size += sizeOf(entry)
		if size > batchBytes && i > 0 {
			return entries[:i]
		}
	}
	return entries
}

func (l *logStore) FirstIndex() (uint64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.positions) == 0 {
		return 0, nil
	}
	return l.positions[0].index, nil
}

func (l *logStore) LastIndex() (uint64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.positions) == 0 {
		return 0, nil
	}
	return l.positions[len(l.positions)-1].index, nil
}

// GetLog gives a placeholder for a large command.
func (l *logStore) GetLog(index uint64, entry *raft.Log) error {
	known, found := l.position(index)
	if !found {
		return raft.ErrLogNotFound
	}
	if known.largeTerm == 0 {
		whole, err := l.read(index)
		if err != nil {
			return err
		}
		if !isLarge(whole) {
			*entry = *whole
			return nil
		}
		known.largeTerm = whole.Term
		l.noteLarge(known)
	}
	*entry = known.placeholder()
	return nil
}

func (l *logStore) position(index uint64) (position, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if at := l.after(index) - 1; at >= 0 && l.positions[at].index == index {
		return l.positions[at], true
	}
	return position{}, false
}

// noteLarge keeps the term of a large command from before this start, unless the entry has been replaced meanwhile.
func (l *logStore) noteLarge(known position) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if at := l.after(known.index) - 1; at >= 0 && l.positions[at] == (position{known.index, known.start, known.end, 0}) {
		l.positions[at] = known
	}
}

// load returns the entry that a placeholder stands for, and any other as it is. The caller must not change it.
func (l *logStore) load(entry *raft.Log) (*raft.Log, error) {
	if !isPlaceholder(entry) {
		return entry, nil
	}
	whole, err := l.read(entry.Index)
	if err == nil && whole.Term != entry.Term {
		return nil, raft.ErrLogNotFound // A later leader has replaced it.
	}
	return whole, err
}

func (l *logStore) read(index uint64) (*raft.Log, error) {
	if cached := l.cached(index); cached != nil {
		return cached, nil
	}
	entry := new(raft.Log)
	return entry, l.disk.GetLog(index, entry)
}

func (l *logStore) cached(index uint64) *raft.Log {
	l.mu.Lock()
	defer l.mu.Unlock()
	at, found := slices.BinarySearchFunc(l.cache, index, func(entry *raft.Log, index uint64) int { return cmp.Compare(entry.Index, index) })
	if !found {
		return nil
	}
	return l.cache[at]
}

func (l *logStore) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

// StoreLogs appends entries. A crash may leave only the first of them, which is a log that raft could have written too.
func (l *logStore) StoreLogs(entries []*raft.Log) error {
	for len(entries) > 0 {
		batch := firstBatch(entries)
		size := l.size(batch[0].Index-min(batch[0].Index, pageEntries+1), batch[0].Index)
		for _, entry := range batch {
			size += sizeOf(entry)
			l.largest.note(sizeOf(entry))
		}
		if err := l.write(size, func() error { return l.disk.StoreLogs(batch) }); err != nil {
			return err
		}
		l.remember(batch)
		entries = entries[len(batch):]
	}
	return nil
}

func (l *logStore) write(size int64, transaction func() error) error {
	l.writing.Add(size)
	defer l.writing.Add(-size)
	return transaction()
}

func (l *logStore) remember(entries []*raft.Log) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, entry := range entries {
		var largeTerm uint64
		if isLarge(entry) {
			largeTerm = entry.Term
		}
		l.addPosition(entry.Index, sizeOf(entry), largeTerm)
		l.cache = append(l.cache, new(*entry)) // The leader's own entry is part of a future, which holds the result.
		l.cacheSize += sizeOf(entry)
	}
	for len(l.cache) > cachedEntries || l.cacheSize > cachedBytes {
		l.cacheSize -= sizeOf(l.cache[0])
		l.cache[0], l.cache = nil, l.cache[1:]
	}
}

func (l *logStore) addPosition(index uint64, size int64, largeTerm uint64) {
	start := l.offset(len(l.positions))
	l.positions = append(l.positions, position{index, start, start + size, largeTerm})
}

// DeleteRange deletes the first or the last entries of the log, in one transaction.
func (l *logStore) DeleteRange(first, last uint64) error {
	l.forget(first, last)
	beside := l.size(first-min(first, pageEntries+1), last+pageEntries)
	return l.write(beside, func() error { return l.disk.DeleteRange(first, last) })
}

func (l *logStore) forget(first, last uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.positions = slices.Delete(l.positions, l.after(first-1), l.after(last))
	l.cache = slices.DeleteFunc(l.cache, func(entry *raft.Log) bool {
		deleted := first <= entry.Index && entry.Index <= last
		if deleted {
			l.cacheSize -= sizeOf(entry)
		}
		return deleted
	})
}

// size returns the bytes of the entries after one index and up to another.
func (l *logStore) size(after, through uint64) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return max(0, l.offset(l.after(through))-l.offset(l.after(after)))
}

// lastBeyond returns the last entry that must go, for those up to an index to have at most so many bytes. It is 0 if none must.
func (l *logStore) lastBeyond(through uint64, size int64) uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	from := l.offset(l.after(through)) - size
	kept := sort.Search(len(l.positions), func(i int) bool { return l.positions[i].start >= from })
	if kept == 0 {
		return 0
	}
	return l.positions[kept-1].index
}

// front returns the first and the last index of the oldest entries, up to a count and a size, and at least one.
// They are zeros if the log is empty.
func (l *logStore) front(count int, size int64) (first, last uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.positions) == 0 {
		return 0, 0
	}
	fit := sort.Search(min(count, len(l.positions)), func(i int) bool { return l.positions[i].end-l.positions[0].start > size })
	return l.positions[0].index, l.positions[max(fit, 1)-1].index
}

// after returns the number of positions up to an index. The caller holds l.mu.
func (l *logStore) after(index uint64) int {
	return sort.Search(len(l.positions), func(i int) bool { return l.positions[i].index > index })
}

// offset returns where the entry after some number of positions starts. The caller holds l.mu.
func (l *logStore) offset(count int) int64 {
	switch {
	case count > 0:
		return l.positions[count-1].end
	case len(l.positions) > 0:
		return l.positions[0].start
	default:
		return 0
	}
}

// EntriesWithin returns how many of the newest entries have at most some bytes together, up to a count.
func (r *Replica) EntriesWithin(count uint64, size int64) uint64 {
	last, _ := r.entries.LastIndex() // which never fails
	if beyond := r.entries.lastBeyond(last, size); beyond > 0 {
		return min(count, last-min(last, beyond))
	}
	return count
}
