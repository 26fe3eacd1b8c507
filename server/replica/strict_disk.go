package replica

import (
	"encoding/binary"
	"errors"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"
	"go.etcd.io/bbolt"

	"github.com/quorate/quorate/server/stall"
)

// These are raft-boltdb's buckets. The keys of the first are indexes, in big-endian order.
var entriesBucket, keysBucket = []byte("logs"), []byte("conf")

// strictDisk is the log's file while raft runs. It ends the process at the first thing that it cannot write or read back.
// Given such an error, raft would panic, or stay in the group as a member that can never catch up. Ending at once is as
// safe as any crash.
type strictDisk struct {
	writes *stall.Watch
	log    *slog.Logger
	mapped atomic.Int64 // about how many bytes have been used since the mapped pages were dropped

	inUse sync.RWMutex // held for reading to use the file, and for writing to replace it
	file  *disk
}

var _ raft.StableStore = (*strictDisk)(nil)

func (d *strictDisk) must(err error, what string) error {
	if err != nil {
		d.log.Error("this controller stops, since it cannot "+what, "file", d.file.path, "error", err)
		os.Exit(1)
	}
	return nil
}

const writing = "write its log; make room on that disk or replace it, and start the controller again"

func (d *strictDisk) use(call func() error) error {
	d.inUse.RLock()
	defer d.inUse.RUnlock()
	return call()
}

// write does one transaction.
func (d *strictDisk) write(transaction func() error) error {
	return d.must(d.writes.Do(func() error { return d.use(transaction) }), writing)
}

func (d *strictDisk) StoreLogs(entries []*raft.Log) error {
	defer d.noteMapped(entries...) // The next write reads their page.
	return d.write(func() error { return d.file.StoreLogs(entries) })
}

func (d *strictDisk) DeleteRange(first, last uint64) error {
	defer d.dropMappedPages() // Deleting an entry reads its page.
	return d.write(func() error { return d.file.DeleteRange(first, last) })
}

func (d *strictDisk) GetLog(index uint64, entry *raft.Log) error {
	err := d.use(func() error { return d.file.GetLog(index, entry) })
	if errors.Is(err, raft.ErrLogNotFound) {
		return err
	}
	defer d.noteMapped(entry)
	return d.must(err, "read its log")
}

// eachSize passes on the index and the size of each entry, in order. It does not read the commands.
func (d *strictDisk) eachSize(visit func(index uint64, size int64)) error {
	defer d.dropMappedPages()
	return d.view(func(tx *bbolt.Tx) error {
		return tx.Bucket(entriesBucket).ForEach(func(key, value []byte) error {
			if len(key) != 8 {
				return errDamaged
			}
			visit(binary.BigEndian.Uint64(key), int64(len(value)))
			return nil
		})
	})
}

func (d *strictDisk) view(transaction func(*bbolt.Tx) error) error {
	return d.use(func() error {
		db, err := boltOf(d.file.BoltStore)
		if err != nil {
			return err
		}
		return db.View(transaction)
	})
}

func (d *strictDisk) Set(key, value []byte) error {
	return d.write(func() error { return d.file.Set(key, value) })
}

func (d *strictDisk) SetUint64(key []byte, value uint64) error {
	return d.write(func() error { return d.file.SetUint64(key, value) })
}

func (d *strictDisk) Get(key []byte) ([]byte, error) {
	d.inUse.RLock()
	defer d.inUse.RUnlock()
	return d.file.Get(key)
}

func (d *strictDisk) GetUint64(key []byte) (uint64, error) {
	d.inUse.RLock()
	defer d.inUse.RUnlock()
	return d.file.GetUint64(key)
}
