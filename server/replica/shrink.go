package replica

import (
	"encoding/binary"
	"errors"
	"math"
	"os"
	"path/filepath"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
)

// copySuffix ends the name of a copy of the log's file until it takes that file's place.
const copySuffix = ".new"

// boltGrowth is the step by which bolt lengthens a file.
const boltGrowth = 16 << 20

// shrink replaces the log's file with a copy, since bolt reuses the space of deleted entries but never gives it back.
// Entries up to a committed index cannot change, so raft waits only while the later ones are copied. Nothing may delete
// from the front of the log meanwhile. After an error the file is as it was.
func (d *strictDisk) shrink(committed uint64) error {
	path := d.file.path + copySuffix
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	spare, err := openLog(path)
	if err != nil {
		return err
	}
	// Only this function replaces the file, so it may read it without the lock.
	err = copyEntries(spare, d.file.BoltStore, 0, committed)
	if err == nil {
		err = d.writes.Do(func() (err error) {
			spare, err = d.replaceFile(spare, committed+1)
			return err
		})
	}
	return errors.Join(err, spare.Close(), os.RemoveAll(path))
}

// replaceFile completes a copy from an index on, and puts it in the file's place. It returns the one that is not in use.
func (d *strictDisk) replaceFile(fresh *raftboltdb.BoltStore, from uint64) (spare *raftboltdb.BoltStore, err error) {
	d.inUse.Lock()
	defer d.inUse.Unlock()
	old := d.file.BoltStore
	if err := copyEntries(fresh, old, from, math.MaxUint64); err != nil {
		return fresh, err
	}
	err = copyOnce(fresh, old, keysBucket, func(to, from *bbolt.Bucket) error { return from.ForEach(to.Put) })
	if err != nil {
		return fresh, err
	}
	if err := os.Rename(d.file.path+copySuffix, d.file.path); err != nil {
		return fresh, err
	}
	d.file.BoltStore = fresh
	return old, d.must(syncPath(filepath.Dir(d.file.path)), writing)
}

// copyEntries copies a range of entries as they are stored, in transactions of about batchBytes.
func copyEntries(to, from *raftboltdb.BoltStore, first, last uint64) (err error) {
	for more := true; more && err == nil; {
		more = false
		err = copyOnce(to, from, entriesBucket, func(to, from *bbolt.Bucket) error {
			to.FillPercent = 1 // Nothing is ever put between two entries.
			cursor, size := from.Cursor(), 0
			key, value := cursor.Seek(binary.BigEndian.AppendUint64(nil, first))
			for ; key != nil && binary.BigEndian.Uint64(key) <= last; key, value = cursor.Next() {
				if size >= batchBytes {
					first, more = binary.BigEndian.Uint64(key), true
					break
				}
				if err := to.Put(key, value); err != nil {
					return err
				}
				size += len(value)
			}
			return nil
		})
	}
	return err
}

// copyOnce runs one transaction that reads a bucket of one file and writes that of another.
func copyOnce(to, from *raftboltdb.BoltStore, bucket []byte, transaction func(to, from *bbolt.Bucket) error) error {
	target, targetErr := boltOf(to)
	source, sourceErr := boltOf(from)
	if err := errors.Join(targetErr, sourceErr); err != nil {
		return err
	}
	return source.View(func(reading *bbolt.Tx) error {
		err := target.Update(func(writing *bbolt.Tx) error { return transaction(writing.Bucket(bucket), reading.Bucket(bucket)) })
		return errors.Join(err, dropMappedPages(reading), target.View(dropMappedPages))
	})
}

// syncPath puts a file or a directory on the disk.
func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
