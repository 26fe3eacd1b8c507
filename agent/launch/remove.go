package launch

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const (
	// deepestOpen is how many directories removeTree has open at most.
	deepestOpen = 32
	// namesAtOnce is how many names of one directory it has in memory.
	namesAtOnce = 1024
)

// removeTree is os.RemoveAll for a tree that a user has made. That holds a file open for each level, so a deep tree would leave
// the keeper none for other jobs. This moves what is too deep to the top of the tree, and removes it from there. It follows no link.
func removeTree(path string) error {
	var r removal
	if err := r.remove(unix.AT_FDCWD, path, 0); err != nil {
		return fmt.Errorf("remove %s: %w", path, err)
	}
	return nil
}

type removal struct {
	top     int // the descriptor of the tree's own directory
	changes int // how many entries have been removed or moved
}

// remove removes one entry of a directory, with all that is below it. It goes on past an error, and returns the first.
func (r *removal) remove(parent int, name string, depth int) error {
	err := unix.Unlinkat(parent, name, 0)
	switch {
	case errors.Is(err, unix.EISDIR) && depth == deepestOpen:
		err = unix.Renameat(parent, name, r.top, rand.Text())
	case err != nil && !errors.Is(err, unix.ENOENT): // A directory gives EPERM or EACCES first, if its parent may not be changed.
		err = r.removeDir(parent, name, depth)
	}
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	if err == nil {
		r.changes++
	}
	return err
}

// removeDir reads a directory again for as long as that achieves something, since a listing can miss entries while others go.
func (r *removal) removeDir(parent int, name string, depth int) error {
	for depth < deepestOpen {
		before := r.changes
		emptyErr := r.empty(parent, name, depth)
		err := unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)
		if !errors.Is(err, unix.ENOTEMPTY) || r.changes == before {
			if err != nil {
				return cmp.Or(emptyErr, err)
			}
			return nil
		}
	}
	return unix.EPERM
}

func (r *removal) empty(parent int, name string, depth int) (first error) {
	if os.Geteuid() != 0 { // Only root can empty a directory whatever its mode, such as the one that an overlay works in.
		_ = unix.Fchmodat(parent, name, 0o700, 0)
	}
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	dir := os.NewFile(uintptr(fd), name)
	defer dir.Close()
	if depth == 0 {
		r.top = fd
	}
	for {
		names, err := dir.Readdirnames(namesAtOnce)
		if errors.Is(err, io.EOF) {
			return first
		} else if err != nil {
			return err
		}
		for _, entry := range names {
			first = cmp.Or(first, r.remove(fd, entry, depth+1))
		}
	}
}
