package keeper

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/quorate/quorate/agent/durable"
	"github.com/quorate/quorate/agent/wire"
)

const (
	journalName  = "journal"
	frameHeader  = 8       // a record's length and its checksum
	journalSlack = 1 << 20 // how much is appended before forgotten records are dropped
	journalRetry = time.Second
)

// journal keeps the latest record of each attempt on disk. Records that arrive together share one
// sync, and those that cannot be written wait in memory until they can.
type journal struct {
	path string
	log  *slog.Logger
	wake chan struct{}

	mu      sync.Mutex
	records map[wire.Key]*wire.Record
	unsaved map[wire.Key]bool
	waiters []chan<- error
	clean   chan struct{} // nil while nothing waits to be synced

	// Only the goroutine in write uses these.
	file       *os.File // nil while it must be rewritten whole
	size, base int64    // its length, now and when it was last rewritten whole
}

func openJournal(dir directory, log *slog.Logger) (*journal, error) {
	j := &journal{
		path: dir.file(journalName), log: log, wake: make(chan struct{}, 1),
		records: map[wire.Key]*wire.Record{}, unsaved: map[wire.Key]bool{},
	}
	if err := j.rewrite(nil); err != nil {
		return nil, err
	}
	go j.write()
	return j, nil
}

// put records something. The channel yields the outcome of the first try at syncing it.
func (j *journal) put(record *wire.Record) <-chan error {
	key, outcome := wire.KeyOf(record.GetReport().GetId()), make(chan error, 1)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.records[key], j.unsaved[key] = record, true
	j.waiters = append(j.waiters, outcome)
	if j.clean == nil {
		j.clean = make(chan struct{})
	}
	select {
	case j.wake <- struct{}{}:
	default:
	}
	return outcome
}

// synced returns a channel that is closed once everything that was put is synced or forgotten.
func (j *journal) synced() <-chan struct{} {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.clean != nil {
		return j.clean
	}
	closed := make(chan struct{})
	close(closed)
	return closed
}

// forget drops an attempt. Its records may stay on disk for a while, where they do no harm.
func (j *journal) forget(key wire.Key) {
	j.mu.Lock()
	defer j.mu.Unlock()
	delete(j.records, key)
	delete(j.unsaved, key)
}

func (j *journal) write() {
	var retry <-chan time.Time
	for {
		select {
		case <-j.wake:
		case <-retry:
		}
		j.mu.Lock()
		keys, waiters := j.unsaved, j.waiters
		j.unsaved, j.waiters = map[wire.Key]bool{}, nil
		j.mu.Unlock()

		err := j.save(keys)
		if err != nil && retry == nil {
			j.log.Error("cannot write the journal; results wait in memory", "error", err)
		}
		retry = nil
		j.mu.Lock()
		if err != nil {
			retry = time.After(journalRetry)
			maps.Copy(j.unsaved, keys)
			maps.DeleteFunc(j.unsaved, func(key wire.Key, _ bool) bool { return j.records[key] == nil })
		}
		if len(j.unsaved) == 0 && j.clean != nil {
			close(j.clean)
			j.clean = nil
		}
		j.mu.Unlock()
		for _, waiter := range waiters {
			waiter <- err
		}
	}
}

func (j *journal) save(keys map[wire.Key]bool) error {
	if len(keys) == 0 {
		return nil
	}
	whole := j.file == nil || j.size > 2*j.base+journalSlack
	frames, err := j.encode(func(key wire.Key) bool { return whole || keys[key] })
	if err != nil {
		return err
	}
	if whole {
		return j.rewrite(frames)
	}
	_, err = j.file.WriteAt(frames, j.size)
	if err == nil {
		err = unix.Fdatasync(int(j.file.Fd()))
	}
	if err != nil {
		return errors.Join(err, j.file.Truncate(j.size))
	}
	j.size += int64(len(frames))
	return nil
}

func (j *journal) rewrite(frames []byte) (err error) {
	if j.file != nil {
		_ = j.file.Close() // All that it holds was synced.
		j.file = nil
	}
	if err := durable.WriteFile(j.path, frames); err != nil {
		return err
	}
	j.size, j.base = int64(len(frames)), int64(len(frames))
	j.file, err = os.OpenFile(j.path, os.O_WRONLY, 0)
	return err
}

func (j *journal) encode(wanted func(wire.Key) bool) ([]byte, error) {
	var records []*wire.Record
	j.mu.Lock()
	for key, record := range j.records {
		if wanted(key) {
			records = append(records, record)
		}
	}
	j.mu.Unlock() // A record with many steps takes long to encode, and the keeper's loop needs the lock.
	var frames []byte
	for _, record := range records {
		body, err := proto.Marshal(record)
		if err != nil {
			return nil, err
		}
		frames = binary.BigEndian.AppendUint32(frames, uint32(len(body)))
		frames = binary.BigEndian.AppendUint32(frames, crc32.ChecksumIEEE(body))
		frames = append(frames, body...)
	}
	return frames, nil
}

// readJournal returns the last record of each attempt in a dead keeper's journal. With an error, it
// returns those that could be read, and the records of other attempts may be missing.
func readJournal(dir directory) ([]*wire.Record, error) {
	rest, err := os.ReadFile(dir.file(journalName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil // The keeper died before it took any work.
	}
	var records []*wire.Record
	places := map[wire.Key]int{}
	for err == nil && len(rest) > 0 {
		var record *wire.Record
		record, rest, err = nextRecord(rest)
		if err != nil {
			break
		}
		key := wire.KeyOf(record.GetReport().GetId())
		if place, ok := places[key]; ok {
			records[place] = record
		} else {
			places[key] = len(records)
			records = append(records, record)
		}
	}
	return records, err
}

func nextRecord(frames []byte) (record *wire.Record, rest []byte, err error) {
	damaged := errors.New("the journal is damaged or cut short")
	if len(frames) < frameHeader {
		return nil, nil, damaged
	}
	length, sum, rest := binary.BigEndian.Uint32(frames), binary.BigEndian.Uint32(frames[4:]), frames[frameHeader:]
	if length == 0 || int64(length) > int64(len(rest)) || crc32.ChecksumIEEE(rest[:length]) != sum {
		return nil, nil, damaged
	}
	record = &wire.Record{}
	return record, rest[length:], proto.Unmarshal(rest[:length], record)
}
