package proc

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAMappedFileIsNotMemoryUsed(t *testing.T) {
	const size = 64 << 20
	file, err := os.Create(filepath.Join(t.TempDir(), "data"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var fs unix.Statfs_t
	if unix.Fstatfs(int(file.Fd()), &fs) == nil && fs.Type == unix.TMPFS_MAGIC {
		// Its pages are memory, and no cache.
		t.Skip("the temporary directory is in memory")
	}
	if err := file.Truncate(size); err != nil {
		t.Fatal(err)
	}
	data, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ, unix.MAP_SHARED|unix.MAP_POPULATE)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Munmap(data) }()
	own, err := readMemory(os.Getpid())
	if err != nil || own.resident < size || own.resident-own.mappedData > size/2 {
		t.Errorf("got %+v, %v", own, err)
	}
	if together := heldTogether([]memory{own}); together == 0 || together > size/2 {
		t.Errorf("its share is %d", together)
	}
}

func TestAChildOfVforkHoldsNothing(t *testing.T) {
	held := withoutBorrowers([]memory{
		{pid: 2, parent: 1, resident: 50, virtual: 90},
		{pid: 3, parent: 2, resident: 50, virtual: 90},
		{pid: 4, parent: 2, resident: 45, virtual: 90},
	})
	if len(held) != 2 || held[0].pid != 2 || held[1].pid != 4 {
		t.Errorf("got %+v", held)
	}
}
