package replica

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"os"
	"runtime/debug"
	"slices"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/quorate/quorate/server/stall"
)

const repairAdvice = "empty the data directory, and run quorate join --replace"

// errDamaged marks a file that does not hold what was written to it.
var errDamaged = errors.New("it is damaged; " + repairAdvice)

// checkedLog keeps a checksum with each entry, in the field that raft leaves for such things. Bolt has
// none, and an entry that had changed on one disk would make that controller's state differ unnoticed.
type checkedLog struct{ *raftboltdb.BoltStore }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(entry *raft.Log) []byte {
	head := append(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, entry.Index), entry.Term), byte(entry.Type))
	return binary.BigEndian.AppendUint32(nil, crc32.Update(crc32.Checksum(head, castagnoli), castagnoli, entry.Data))
}

func (l checkedLog) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

func (l checkedLog) StoreLogs(entries []*raft.Log) error {
	sealed := make([]*raft.Log, len(entries))
	for i, entry := range entries {
		sealed[i] = new(*entry)
		sealed[i].Extensions = checksum(entry)
	}
	return l.BoltStore.StoreLogs(sealed)
}

func (l checkedLog) GetLog(index uint64, entry *raft.Log) error {
	err := l.BoltStore.GetLog(index, entry)
	if errors.Is(err, raft.ErrLogNotFound) {
		return err
	}
	if err != nil || entry.Index != index || !bytes.Equal(entry.Extensions, checksum(entry)) {
		return fmt.Errorf("entry %d of the log: %w", index, errDamaged)
	}
	entry.Extensions = nil
	return nil
}

// openLog opens a log's file, or makes it. Bolt panics over a damaged one.
func openLog(path string) (store *raftboltdb.BoltStore, err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v: %w", cause, errDamaged)
		}
	}()
	if err := checkPages(path); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	return raftboltdb.New(raftboltdb.Options{
		Path:                    path,
		MsgpackUseNewTimeFormat: true,
		// The free list is rebuilt at each start rather than rewritten at each commit. Data is still synced.
		BoltOptions: &bbolt.Options{Timeout: lockWait, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
	})
}

// checkPages walks a log's file. Opening it for writing does that too, but on a goroutine of bolt's own,
// where the panic over a bad page could not be caught. It also checks the order of the keys: if they are out of order, bolt closes the
// transaction while that goroutine still reads it.
func checkPages(path string) error {
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: lockWait})
	if _, isPath := errors.AsType[*os.PathError](err); isPath || errors.Is(err, errLocked) {
		return err
	} else if err != nil {
		return fmt.Errorf("%w: %w", err, errDamaged)
	}
	defer db.Close()
	return db.View(func(tx *bbolt.Tx) error {
		return tx.ForEach(func(_ []byte, bucket *bbolt.Bucket) error {
			var previous []byte
			return bucket.ForEach(func(key, _ []byte) error {
				if bytes.Compare(previous, key) >= 0 {
					return fmt.Errorf("its keys are out of order: %w", errDamaged)
				}
				previous = key
				return nil
			})
		})
	})
}

// strictDisk ends the process at the first thing that it cannot write or read back. Given such an error,
// raft would panic, or stay in the group as a member that can never catch up. Ending at once is as safe as
// any crash.
type strictDisk struct {
	*disk
	writes *stall.Watch
	log    *slog.Logger
}

func (d strictDisk) must(err error, what string) error {
	if err != nil {
		d.log.Error("this controller stops, since it cannot "+what, "file", d.path, "error", err)
		os.Exit(1)
	}
	return nil
}

const deleteStep = 2048

const writing = "write its log; make room on that disk or replace it, and start the controller again"

// write does one transaction.
func (d strictDisk) write(transaction func() error) error {
	return d.must(d.writes.Do(transaction), writing)
}

func (d strictDisk) StoreLog(entry *raft.Log) error { return d.StoreLogs([]*raft.Log{entry}) }

func (d strictDisk) StoreLogs(entries []*raft.Log) error {
	if slices.ContainsFunc(entries, func(entry *raft.Log) bool { return entry.Index%unmapEvery == 0 }) {
		defer d.dropMappedPages()
	}
	return d.write(func() error { return d.disk.StoreLogs(entries) })
}

func (d strictDisk) DeleteRange(first, last uint64) error {
	defer d.dropMappedPages()
	// Bolt's cursor passes again over each page that it has emptied, and appends wait meanwhile. So old entries
	// are deleted from the front in small transactions, each of which leaves a log without gaps. A range at the end of
	// the log must be deleted in one.
	oldest, oldestErr := d.FirstIndex()
	newest, newestErr := d.LastIndex()
	err := errors.Join(oldestErr, newestErr)
	for front := first <= oldest && last < newest; err == nil && front && last-first > deleteStep; first += deleteStep {
		err = d.write(func() error { return d.disk.DeleteRange(first, first+deleteStep-1) })
		d.dropMappedPages() // Deleting an entry reads its page.
	}
	if err == nil {
		err = d.write(func() error { return d.disk.DeleteRange(first, last) })
	}
	return d.must(err, writing)
}

func (d strictDisk) Set(key, value []byte) error {
	return d.write(func() error { return d.disk.Set(key, value) })
}

func (d strictDisk) SetUint64(key []byte, value uint64) error {
	return d.write(func() error { return d.disk.SetUint64(key, value) })
}

func (d strictDisk) GetLog(index uint64, entry *raft.Log) error {
	err := d.disk.GetLog(index, entry)
	if errors.Is(err, raft.ErrLogNotFound) {
		return err
	}
	return d.must(err, "read its log")
}
