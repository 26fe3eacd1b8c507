package container

import (
	"context"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// leastFile is what even an empty file counts as, since it takes an inode.
	leastFile = 4096
	// deepest is how many directories a walk has open at most, and namesAtOnce how many names of each it has in memory.
	deepest     = 100
	namesAtOnce = 256
)

// walks bounds how many trees are measured at once, and so the files that are open for it.
var walks = make(chan struct{}, 4)

// usage is what a tree takes of its disk.
type usage struct {
	bytes   uint64
	tooDeep bool // some of it was not measured
}

// measure walks a tree that its user may be changing, as far as it can be read. It follows no link.
func measure(dir string) (u usage) {
	walks <- struct{}{}
	defer func() { <-walks }()
	u.add(unix.AT_FDCWD, dir, 0)
	return u
}

func (u *usage) add(parent int, name string, depth int) {
	var stat unix.Stat_t
	if unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return
	}
	bytes := uint64(stat.Blocks) * 512
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		u.bytes += max(bytes/max(uint64(stat.Nlink), 1), leastFile) //nolint:unconvert // Its type depends on the architecture.
		return
	}
	u.bytes += max(bytes, leastFile)
	if depth == deepest {
		u.tooDeep = true
		return
	}
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	dir := os.NewFile(uintptr(fd), name)
	defer dir.Close()
	for err == nil {
		var names []string
		names, err = dir.Readdirnames(namesAtOnce)
		for _, entry := range names {
			u.add(fd, entry, depth+1)
		}
	}
}

// WatchFetch calls grew whenever an owner's unfinished image has changed its size, whoever fetches it. It looks at most once in
// an interval, and returns when ctx ends.
func (s *Store) WatchFetch(ctx context.Context, owner *syscall.Credential, id string, interval time.Duration, grew func()) {
	name, err := imageName(owner, id)
	if err != nil { // Image reports that.
		return
	}
	var last usage
	poll(ctx, interval, func() bool {
		if now := measure(filepath.Join(s.dir, name)); now != last && ctx.Err() == nil {
			last = now
			grew()
		}
		return false
	})
}

// poll calls done after each interval until that returns true, or ctx ends. It spends at most a fifth of its time in those calls.
func poll(ctx context.Context, interval time.Duration, done func() bool) {
	for pause := interval; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		begun := time.Now()
		if done() {
			return
		}
		pause = max(interval, 4*time.Since(begun))
	}
}
