package launch

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
)

func TestADeepAndFullTreeIsRemovedWithFewFiles(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	outside, tree := t.TempDir(), filepath.Join(t.TempDir(), "tree")
	kept := filepath.Join(outside, "kept")
	must(errors.Join(os.WriteFile(kept, nil, 0o600), os.Mkdir(tree, 0o700)))
	for n := range 2 * namesAtOnce {
		must(os.Symlink(outside, filepath.Join(tree, strconv.Itoa(n))))
	}
	dir, err := unix.Open(tree, unix.O_DIRECTORY, 0)
	must(err)
	for range 1000 {
		must(errors.Join(unix.Mkdirat(dir, "d", 0o700), unix.Symlinkat(outside, dir, "link")))
		below, err := unix.Openat(dir, "d", unix.O_DIRECTORY, 0)
		must(errors.Join(err, unix.Close(dir)))
		dir = below
	}
	must(unix.Close(dir))

	var limit unix.Rlimit
	must(unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	must(unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: uint64(dir + 2*deepestOpen), Max: limit.Max}))
	err = removeTree(tree)
	must(errors.Join(err, unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)))

	if _, err := os.Lstat(tree); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the tree is left: %v", err)
	}
	if _, err := os.Stat(kept); err != nil {
		t.Errorf("a link was followed: %v", err)
	}
	must(removeTree(tree))
}
