package replica

import (
	"errors"
	"reflect"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

// Bolt reads its file through a memory mapping, and a page that it has read once stays in the controller's resident
// memory. Left alone, that grows to the size of the log, which is several times that of the jobs in it. So the
// controller drops those pages from its mapping now and then. They stay in the kernel's page cache.

// unmapEvery is how many entries are appended between two such drops.
const unmapEvery = 2048

// dropMappedPages takes the log's pages out of the resident memory. Bolt maps those that it needs again as it reads them.
func dropMappedPages(store *raftboltdb.BoltStore) error {
	field := reflect.ValueOf(store).Elem().FieldByName("conn")
	if !field.IsValid() || field.Type() != reflect.TypeFor[*bbolt.DB]() {
		return errors.New("this release of raft-boltdb keeps its database elsewhere")
	}
	db := (*bbolt.DB)(field.UnsafePointer())
	// Bolt does not move its mapping while a transaction is open. The mapping is shared and read-only, so no data is lost.
	return db.View(func(tx *bbolt.Tx) error {
		if _, _, errno := unix.Syscall(unix.SYS_MADVISE, db.Info().Data, uintptr(tx.Size()), unix.MADV_DONTNEED); errno != 0 {
			return errno
		}
		return nil
	})
}

func (d strictDisk) dropMappedPages() {
	if err := dropMappedPages(d.BoltStore); err != nil {
		d.log.Warn("cannot drop the log's pages from memory", "error", err)
	}
}
