package replica

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"runtime/debug"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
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
