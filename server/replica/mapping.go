package replica

import (
	"errors"
	"reflect"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

// Bolt reads its file through a memory mapping, and a page that it has read once stays in the controller's resident
// memory. Left alone, that grows to the size of the log, which is several times that of the jobs in it. So the
// controller drops those pages from its mapping now and then. They stay in the kernel's page cache.

// The pages are dropped once entries of mostMapped bytes have been read or written. Each counts as at least leastMapped.
const mostMapped, leastMapped = 8 << 20, 4 << 10

func boltOf(store *raftboltdb.BoltStore) (*bbolt.DB, error) {
	field := reflect.ValueOf(store).Elem().FieldByName("conn")
	if !field.IsValid() || field.Type() != reflect.TypeFor[*bbolt.DB]() {
		return nil, errors.New("this release of raft-boltdb keeps its database elsewhere")
	}
	return (*bbolt.DB)(field.UnsafePointer()), nil
}

// dropMappedPages takes a file's pages out of the resident memory. Bolt maps those that it needs again as it reads them.
// It does not move its mapping while a transaction is open. The mapping is shared and read-only, so no data is lost.
func dropMappedPages(tx *bbolt.Tx) error {
	if _, _, errno := unix.Syscall(unix.SYS_MADVISE, tx.DB().Info().Data, uintptr(tx.Size()), unix.MADV_DONTNEED); errno != 0 {
		return errno
	}
	return nil
}

func (d *strictDisk) noteMapped(entries ...*raft.Log) {
	var size int64
	for _, entry := range entries {
		size += max(int64(len(entry.Data)), leastMapped)
	}
	if d.mapped.Add(size) >= mostMapped {
		d.dropMappedPages()
	}
}

func (d *strictDisk) dropMappedPages() {
	d.mapped.Store(0)
	if err := d.view(dropMappedPages); err != nil {
		d.log.Warn("cannot drop the log's pages from memory", "error", err)
	}
}
