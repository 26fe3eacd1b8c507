package container

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// diskPoll is how often a guard looks at the disk. The reserve must outlast that much writing.
const diskPoll = 250 * time.Millisecond

// space is how full a disk is.
type space struct {
	reserve uint64 // the bytes that containers must leave free
	short   bool   // less than that is free, or under a hundredth of the inodes
}

func spaceOf(dir string) space {
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) != nil {
		return space{}
	}
	reserve := min(disk.Blocks*uint64(disk.Bsize)/20, 2<<30)
	return space{reserve, disk.Bavail*uint64(disk.Bsize) < reserve || disk.Ffree < disk.Files/100}
}

// Guard keeps an entry that grows from filling the disk, on which other jobs and the node's own records depend. When the reserve
// is touched, it removes every unused image. If that is not enough, and this entry is the largest of those that grow, it returns
// an error, and the caller must stop whatever writes to the entry, and release it. It returns nil when ctx ends.
func (e *Entry) Guard(ctx context.Context) error {
	path := e.path
	for pause := diskPoll; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
		begun := time.Now()
		if err := e.store.checkRoom(path); err != nil {
			return err
		}
		pause = max(diskPoll, 4*time.Since(begun))
	}
}

func (s *Store) checkRoom(path string) error {
	if !s.free(s.dir).short {
		return nil
	}
	_ = s.Trim(0) // What it could not remove counts below.
	disk := s.free(s.dir)
	if !disk.short {
		return nil
	}
	own := diskUsage(path)
	if own < disk.reserve/8 { // Something else has filled the disk.
		return nil
	}
	others, _ := s.lastUsedFirst()
	for _, other := range others {
		if _, err := os.Stat(filepath.Join(other, sizeFile)); err != nil && other != path && diskUsage(other) > own {
			return nil
		}
	}
	return fmt.Errorf("it has taken %d MiB, and the disk of %s is nearly full", own>>20, s.dir)
}

// diskUsage returns the bytes that a tree takes, as far as it can be read. It follows no link, and an empty file counts as a block.
func diskUsage(dir string) (bytes uint64) {
	const leastFile = 4096
	linked := map[uint64]bool{}
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error { // The function returns no error.
		if err != nil {
			return nil
		}
		info, err := entry.Info()
		if err != nil {
			return nil
		}
		stat := info.Sys().(*syscall.Stat_t)
		if !linked[stat.Ino] {
			bytes += max(uint64(stat.Blocks)*512, leastFile)
		}
		if stat.Nlink > 1 && !info.IsDir() {
			linked[stat.Ino] = true
		}
		return nil
	})
	return bytes
}
