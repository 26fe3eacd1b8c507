package proc

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Duplicate returns blocking copies of open files, for a Command's Prepare to return. With an error, it returns those that
// it has made.
func Duplicate(files ...*os.File) ([]*os.File, error) {
	var copies []*os.File
	for _, file := range files {
		raw, err := file.SyscallConn()
		if err != nil {
			return copies, err
		}
		var fd int
		var dupErr error
		err = raw.Control(func(original uintptr) { fd, dupErr = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) })
		if err := errors.Join(err, dupErr); err != nil {
			return copies, err
		}
		err = syscall.SetNonblock(fd, false)
		copies = append(copies, os.NewFile(uintptr(fd), file.Name()))
		if err != nil {
			return copies, err
		}
	}
	return copies, nil
}
