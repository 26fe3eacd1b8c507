package keeper

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/proc"
)

// streams are a process's standard input, output and error while they are being opened. Its methods
// run with the user's rights.
type streams struct {
	paths   [3]string
	given   [3]*os.File // stand in for paths, and are left open
	emptied [3]bool
	files   []*os.File
}

// open opens those that are not open yet. It returns proc.ErrNotReady while a FIFO has no other end.
func (s *streams) open(ctx context.Context) error {
	paths := s.paths
	for n := len(s.files); n < len(paths); n++ {
		original := s.given[n]
		if original == nil && n == 2 && paths[1] == paths[2] {
			original = s.files[1]
		}
		if original != nil {
			same, err := duplicate(original)
			s.files = append(s.files, same...)
			if err != nil {
				return err
			}
			continue
		}
		flags := unix.O_WRONLY | unix.O_CREAT | unix.O_APPEND
		if n == 0 {
			flags = unix.O_RDONLY
		}
		file, err := openForUser(paths[n], flags)
		if err != nil {
			return blame(err, "cannot open the %s file %s", [...]string{"input", "output", "error"}[n], paths[n])
		}
		s.files = append(s.files, file)
	}
	if s.given[0] == nil && silentFIFO(s.files[0]) {
		return proc.ErrNotReady
	}
	return s.truncate(ctx)
}

// truncate is a step of its own, so that an attempt that was given up while it hung in open does not
// wake to empty the file of a later one.
func (s *streams) truncate(ctx context.Context) error {
	for n, file := range s.files {
		if !s.emptied[n] || ctx.Err() != nil {
			continue
		}
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
			if err := file.Truncate(0); err != nil {
				return blame(errors.Unwrap(err), "cannot empty %s", file.Name())
			}
		}
	}
	return nil
}

// openForUser follows none of /proc's links to open files and directories, which would lead to the
// keeper's own, and through them to other jobs'.
func openForUser(path string, flags int) (*os.File, error) {
	how := &unix.OpenHow{
		Flags:   uint64(flags | unix.O_CLOEXEC | unix.O_NOCTTY | unix.O_NONBLOCK),
		Resolve: unix.RESOLVE_NO_MAGICLINKS,
	}
	if flags&unix.O_CREAT != 0 {
		how.Mode = 0o666
	}
	fd, err := unix.Openat2(unix.AT_FDCWD, path, how)
	if errors.Is(err, unix.EINTR) || errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.ENXIO) && isFIFO(os.Stat(path)) {
		return nil, proc.ErrNotReady
	}
	if err != nil {
		return nil, err
	}
	err = unix.SetNonblock(fd, false)
	file := os.NewFile(uintptr(fd), path)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func isFIFO(info os.FileInfo, err error) bool {
	return err == nil && info.Mode().Type() == os.ModeNamedPipe
}

// silentFIFO reports whether a file is a FIFO that no writer has yet written to or closed.
func silentFIFO(file *os.File) bool {
	if !isFIFO(file.Stat()) {
		return false
	}
	ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(file.Fd()), Events: unix.POLLIN}}, 0)
	return ready <= 0
}

// enter makes a directory the thread's own.
func enter(path string) error {
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_MAGICLINKS}
	fd, err := unix.Openat2(unix.AT_FDCWD, path, how)
	if err == nil {
		err = errors.Join(unix.Fchdir(fd), unix.Close(fd))
	}
	return blame(err, "cannot enter the working directory %s", path)
}

// blame puts a failure down to the job, unless it is of a kind that another node may not have.
func blame(err error, format string, args ...any) error {
	if err == nil || errors.Is(err, proc.ErrNotReady) {
		return err
	}
	what := fmt.Sprintf(format, args...)
	switch errno, _ := errors.AsType[unix.Errno](err); errno {
	case unix.ENOSYS:
		return fmt.Errorf("%s: the node needs Linux 5.6 or later", what)
	case unix.EIO, unix.ESTALE, unix.ENOTCONN, unix.ETIMEDOUT, unix.EMFILE, unix.ENFILE, unix.ENOMEM, unix.EAGAIN:
		return fmt.Errorf("%s: %w", what, err)
	default:
		return rejected("%s: %v", what, err)
	}
}

// tell adds a line to the job's standard error. It gives up quickly, as the file may hang.
func (a *attempt) tell(as proc.Identity, line string) {
	ctx, cancel := context.WithTimeout(a.aborted, time.Second)
	defer cancel()
	_ = as.Do(ctx, func() error {
		file, err := openForUser(string(a.plan.GetScript().GetStderr()), unix.O_WRONLY|unix.O_APPEND)
		if err != nil {
			return nil // Nobody is listening.
		}
		defer file.Close()
		fd := int(file.Fd())
		if err := unix.SetNonblock(fd, true); err != nil {
			return err
		}
		_, err = unix.Write(fd, fmt.Appendf(nil, "quorate-%s: error: %s\n", a.plan.GetNode(), line))
		return err
	})
}
