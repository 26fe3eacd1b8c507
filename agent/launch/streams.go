package launch

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/outdir"
	"github.com/quorate/quorate/agent/proc"
)

// streams are a process's standard input, output and error while they are being opened. All methods but chown and close run with the
// user's rights.
type streams struct {
	paths    [3]string
	given    [3]*os.File // pipes or a terminal, in place of paths; the process gets copies
	truncate [3]bool     // the file is emptied once it is open
	files    []*os.File  // the process's descriptors, each nil while it is not open

	watched   *OutputFiles // if set, it gets the output files
	mustWatch bool         // output that cannot be watched is refused, unless it is thrown away
}

// chown gives the user the pipes or the terminal, so that the process can open its own streams again, as /dev/stdout does.
func (s *streams) chown(as proc.Identity) error {
	for _, file := range s.given {
		if file == nil || as.User == nil {
			continue
		}
		if err := file.Chown(int(as.User.Uid), -1); err != nil {
			return err
		}
	}
	return nil
}

// addCopy makes a copy of an open file the process's next descriptor.
func (s *streams) addCopy(file *os.File) error {
	copies, err := proc.Duplicate(file)
	s.files = append(s.files, copies...)
	return err
}

// open opens those that are not open yet. It returns proc.ErrNotReady while a FIFO has no other end.
func (s *streams) open(ctx context.Context, workDir string) error {
	paths := s.paths
	for len(s.files) < len(paths) {
		s.files = append(s.files, nil)
	}
	for n := range paths {
		if s.files[n] != nil {
			continue
		}
		original := s.given[n]
		if original == nil && n == 2 && paths[1] == paths[2] {
			original = s.files[1]
		}
		if original != nil {
			copies, err := proc.Duplicate(original)
			if err != nil {
				return err
			}
			s.files[n] = copies[0]
			continue
		}
		file, err := s.openFile(n, workDir)
		if err != nil {
			return classify(err, "cannot open the %s file %s", [...]string{"input", "output", "error"}[n], paths[n])
		}
		s.files[n] = file
	}
	if s.given[0] == nil && silentFIFO(s.files[0]) {
		return proc.ErrNotReady
	}
	if err := s.truncateAll(ctx); err != nil {
		return err
	}
	return s.watch()
}

// openFile opens one stream's path, and makes the missing directories of an output file.
func (s *streams) openFile(n int, workDir string) (*os.File, error) {
	if n == 0 {
		return openForUser(s.paths[n], unix.O_RDONLY)
	}
	const flags = unix.O_WRONLY | unix.O_CREAT | unix.O_APPEND
	file, err := openForUser(s.paths[n], flags)
	if !errors.Is(err, unix.ENOENT) {
		return file, err
	}
	if err := outdir.Make(s.paths[n], workDir, openPath); err != nil {
		return nil, err
	}
	return openForUser(s.paths[n], flags)
}

// watch has the output files watched for the job's stall_timeout.
func (s *streams) watch() error {
	if s.watched == nil {
		return nil
	}
	for n := 1; n < len(s.paths); n++ {
		if s.given[n] != nil || n == 2 && s.paths[1] == s.paths[2] {
			continue
		}
		regular, err := s.watched.add(s.files[n])
		if err != nil {
			return classify(err, "cannot watch %s for --stall-timeout", s.paths[n])
		}
		if s.mustWatch && !regular && s.paths[n] != os.DevNull {
			return rejected("--stall-timeout cannot tell whether %s grows, since that is not a regular file", s.paths[n])
		}
	}
	s.watched = nil // open is called again for files that were opened early.
	return nil
}

// closeRegular closes the regular files, which open will open again without emptying them. A FIFO stays open, or its reader would
// see its end.
func (s *streams) closeRegular() error {
	s.truncate = [3]bool{}
	for n, file := range s.files {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			_ = file.Close() // Nothing was written through it.
			s.files[n] = nil
		}
	}
	return nil
}

// close closes the files of a process that will not be started.
func (s *streams) close() {
	for _, file := range s.files {
		_ = file.Close() // Nothing was written through it.
	}
}

// truncateAll empties files after they have been opened, in place of O_TRUNC. An open can hang until its attempt has been
// given up and a later one writes to the file. It must not empty that file when it finally returns.
func (s *streams) truncateAll(ctx context.Context) error {
	for n, file := range s.files {
		if !s.truncate[n] || ctx.Err() != nil {
			continue
		}
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
			if err := file.Truncate(0); err != nil {
				return classify(errors.Unwrap(err), "cannot empty %s", file.Name())
			}
		}
	}
	return nil
}

// openForUser opens a file that a process is to inherit. It returns proc.ErrNotReady for a FIFO that has no reader.
func openForUser(path string, flags int) (*os.File, error) {
	fd, err := openPath(path, flags|unix.O_NOCTTY|unix.O_NONBLOCK)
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
	fd, err := openPath(path, unix.O_PATH|unix.O_DIRECTORY)
	if err == nil {
		err = errors.Join(unix.Fchdir(fd), unix.Close(fd))
	}
	return classify(err, "cannot enter the working directory %s", path)
}
