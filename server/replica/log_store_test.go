package replica

import (
	"bytes"
	"errors"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/quorate/quorate/server/stall"
)

type testLog struct {
	*logStore
	t    *testing.T
	term uint64
}

func newTestLog(t *testing.T) *testLog {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	file, err := createDisk(dir, "cluster", "member")
	must(t, err)
	l := &testLog{t: t, term: 1}
	l.use(file)
	t.Cleanup(func() { must(t, l.disk.file.Close()) })
	return l
}

func (l *testLog) use(file *disk) {
	var err error
	l.logStore, err = newLogStore(&strictDisk{file: file, writes: new(stall.Watch), log: slog.New(slog.DiscardHandler)})
	must(l.t, err)
}

func (l *testLog) restart() {
	must(l.t, l.disk.file.Close())
	file, err := openDisk(filepath.Dir(l.disk.file.path), "cluster", l.disk.log)
	must(l.t, err)
	l.use(file)
}

func commandAt(index uint64, size int) []byte { return bytes.Repeat([]byte{byte(index)}, size) }

func (l *testLog) add(first uint64, count, size int) {
	var entries []*raft.Log
	for index := first; index < first+uint64(count); index++ {
		entries = append(entries, &raft.Log{Index: index, Term: l.term, Data: commandAt(index, size)})
	}
	must(l.t, l.StoreLogs(entries))
}

// get reads entries as raft does.
func (l *testLog) get(first, last uint64) (entries []*raft.Log) {
	for index := first; index <= last; index++ {
		entry := new(raft.Log)
		must(l.t, l.GetLog(index, entry))
		entries = append(entries, entry)
	}
	return entries
}

func commandBytes(entries []*raft.Log) (size int) {
	for _, entry := range entries {
		size += len(entry.Data)
	}
	return size
}

func TestLargeCommandsAreLoadedOneBatchAtATime(t *testing.T) {
	log := newTestLog(t)
	log.add(1, 20, 1<<20)
	log.add(21, 1, batchBytes+1)
	log.add(22, 3, largestInline)
	if size := commandBytes(log.cache); size > cachedBytes || size < cachedBytes/2 {
		t.Errorf("the cache holds %d bytes", size)
	}
	for range 2 {
		if size := commandBytes(log.get(1, 24)); size != 3*largestInline {
			t.Errorf("raft is given %d bytes", size)
		}
		for next := uint64(1); next <= 24; {
			request := &raft.AppendEntriesRequest{Entries: log.get(next, 24), LeaderCommitIndex: 24}
			must(t, log.fill(request))
			for _, entry := range request.Entries {
				if entry.Index != next || entry.Term != 1 || len(entry.Extensions) > 0 || !bytes.HasPrefix(entry.Data, commandAt(next, largestInline)) {
					t.Fatalf("entry %d is not sent as it was written", next)
				}
				next++
			}
			if size := commandBytes(request.Entries); size > batchBytes && len(request.Entries) > 1 || request.LeaderCommitIndex != next-1 {
				t.Errorf("a call up to entry %d has %d bytes, and commits %d", next-1, size, request.LeaderCommitIndex)
			}
		}
		log.restart()
	}
}

func TestAPlaceholderDoesNotStandForTheEntryOfALaterLeader(t *testing.T) {
	log := newTestLog(t)
	log.add(1, 3, 10<<10)
	old := log.get(3, 3)[0]
	must(t, log.DeleteRange(2, 3))
	log.term++
	log.add(2, 2, 20<<10)
	if _, err := log.load(old); !errors.Is(err, raft.ErrLogNotFound) {
		t.Errorf("loading it gave %v", err)
	}
	if entry, err := log.load(log.get(3, 3)[0]); err != nil || len(entry.Data) != 20<<10 {
		t.Errorf("the new entry cannot be loaded: %v", err)
	}
	if size := log.size(0, math.MaxUint64); size != 50<<10+3*entryOverhead {
		t.Errorf("the log counts %d bytes", size)
	}
}

func TestShrinkingKeepsEveryEntryAndKeyThatIsWrittenMeanwhile(t *testing.T) {
	log := newTestLog(t)
	log.add(1, 40, 1<<20)
	log.deleteThrough(t.Context(), 34)
	shrunk := make(chan error)
	go func() { shrunk <- log.disk.shrink(39) }()
	for index := uint64(41); index <= 60; index++ {
		log.add(index, 1, 100)
		must(t, log.disk.SetUint64([]byte("CurrentTerm"), index))
	}
	must(t, <-shrunk)
	log.restart()

	if file, err := os.Stat(log.disk.file.path); err != nil || file.Size() > 16<<20 {
		t.Errorf("the file has %d bytes: %v", file.Size(), err)
	}
	for _, entry := range log.get(35, 60) {
		if whole, err := log.load(entry); err != nil || !bytes.HasPrefix(whole.Data, commandAt(entry.Index, 100)) {
			t.Errorf("entry %d has changed: %v", entry.Index, err)
		}
	}
	first, _ := log.FirstIndex()
	if term, err := log.disk.GetUint64([]byte("CurrentTerm")); term != 60 || first != 35 {
		t.Errorf("the term is %d (%v), and the first entry %d", term, err, first)
	}
}

func TestWhatACrashLeftUnfinishedIsRemoved(t *testing.T) {
	log := newTestLog(t)
	sink, err := watchedSnapshots{log.disk.file.snapshots, filepath.Join(filepath.Dir(log.disk.file.path), snapshotsDir), new(stall.Watch)}.
		Create(raft.SnapshotVersionMax, 1, 1, raft.Configuration{}, 1, offlineTransport())
	must(t, err)
	_, err = sink.Write(make([]byte, syncEvery)) // which syncs the file by its path
	must(t, err)
	must(t, os.WriteFile(log.disk.file.path+copySuffix, nil, 0o600))
	log.restart()
	for _, path := range []string{sink.(*watchedSink).path, log.disk.file.path + copySuffix} {
		if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestLargeEntriesCountForTheTimeToWriteAndForAFollowersLag(t *testing.T) {
	log := newTestLog(t)
	log.add(1, 6, 1<<20)
	if count := (&Replica{entries: log.logStore}).EntriesWithin(1000, 3<<20); count != 2 {
		t.Errorf("%d entries are within 3 MiB", count)
	}
	log.disk.inUse.Lock()
	written := make(chan error)
	go func() { written <- log.StoreLog(&raft.Log{Index: 7, Term: 1}) }()
	await(t, "the time for a page of large entries", func() bool { return log.timeToWrite() == writeLimit+pageEntries*writeLimitPerMiB })
	log.disk.inUse.Unlock()
	must(t, <-written)
	if allowed := log.timeToWrite(); allowed != writeLimit {
		t.Errorf("a small write may take %v", allowed)
	}
}
