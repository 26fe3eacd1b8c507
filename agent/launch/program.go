package launch

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/proc"
)

// searchPath looks for a program in the environment's PATH, and then in the working directory.
func searchPath(name string, environment []string) (string, error) {
	if len(name) > unix.NAME_MAX {
		return name, &proc.ExecError{Errno: unix.ENAMETOOLONG}
	}
	var dirs []string
	for _, entry := range environment {
		if list, ok := strings.CutPrefix(entry, "PATH="); ok {
			dirs = filepath.SplitList(list)
		}
	}
	var err error
	var forbidden string
	for _, dir := range append(dirs, ".") {
		path := cmp.Or(dir, ".") + "/" + name
		err = runnable(path)
		switch {
		case err != nil:
		case mayRun(path) == nil:
			return path, nil
		case forbidden == "":
			forbidden = path
		}
	}
	if forbidden != "" {
		return forbidden, nil // An ACL may allow it all the same. If none does, the exec says so.
	}
	return name, err
}

// runnable preloads a user's program, and returns a *proc.ExecError if nobody could run it.
func runnable(path string) error {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	switch {
	case err != nil:
	case stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Mode&0o111 == 0:
		err = unix.EACCES
	default:
		err = preload(path)
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return &proc.ExecError{Errno: errno}
	}
	return err
}

// preload looks a program up and reads its first byte. Go's whole runtime stands still while a new process waits to load
// its program. If the file system hangs, it is better that it hangs here, where it holds up only one thread.
func preload(path string) error {
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return err
	}
	if file, err := os.Open(path); err == nil { // It may be executable without being readable.
		defer file.Close()
		_, _ = file.Read(make([]byte, 1))
	}
	return nil
}
