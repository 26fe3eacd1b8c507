package launch

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/proc"
)

// OutputFiles tells when the regular files that some processes write their output to have changed. It follows the files
// themselves and not their names, so one that is renamed is still seen.
//
// It holds them with O_PATH. A descriptor that could write would be flushed at every exec of the keeper's, and so one job's hung
// file system would hold up the start of all others.
type OutputFiles struct {
	owner proc.Identity

	mu     sync.Mutex
	files  []*outputFile
	closed bool
}

type outputFile struct {
	fd   int
	seen fileState // only Watch uses it
}

// fileState changes with each write, even one that follows a truncation.
type fileState struct {
	size     uint64
	modified unix.StatxTimestamp
}

// ActivityInterval returns how often the attempt's output is looked at, or zero if it has no stall_timeout.
func (l *Launcher) ActivityInterval() time.Duration {
	timeout := l.Plan.GetLaunch().GetSpec().GetStallTimeout()
	if timeout == nil {
		return 0
	}
	return min(max(timeout.AsDuration()/20, 100*time.Millisecond), 10*time.Second)
}

// newOutputFiles returns nil if the attempt's output is not watched.
func (l *Launcher) newOutputFiles(owner proc.Identity) *OutputFiles {
	if l.ActivityInterval() == 0 {
		return nil
	}
	return &OutputFiles{owner: owner}
}

// add follows an open file if it is a regular one, and reports whether it is.
func (o *OutputFiles) add(file *os.File) (regular bool, err error) {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return false, err
	}
	fd, err := unix.Open(fmt.Sprint("/proc/self/fd/", file.Fd()), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return true, err
	}
	followed := &outputFile{fd: fd}
	followed.changed()
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return true, unix.Close(fd)
	}
	o.files = append(o.files, followed)
	return true, nil
}

// Watch looks at the files once in each interval, and calls looked with whether any has changed. A look may hang, with the
// file system. When ctx has ended, Watch takes a last look, lets go of the files and returns.
func (o *OutputFiles) Watch(ctx context.Context, interval time.Duration, looked func(changed bool)) {
	defer o.Close()
	for last := false; !last; {
		select {
		case <-ctx.Done():
			last = true
		case <-time.After(interval):
		}
		o.mu.Lock()
		files := slices.Clone(o.files)
		o.mu.Unlock()
		changed := false
		// Only the owner may have the right to ask. This waits for a look that hangs, so that threads do not pile up.
		_ = o.owner.Do(context.WithoutCancel(ctx), func() error {
			for _, file := range files {
				changed = file.changed() || changed
			}
			return nil
		})
		looked(changed)
	}
}

// Close lets go of files that will not be watched. The receiver may be nil.
func (o *OutputFiles) Close() {
	if o == nil {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, file := range o.files {
		_ = unix.Close(file.fd) // Nothing can be written through it.
	}
	o.files, o.closed = nil, true
}

// changed asks a network file system's server, since its client's cache may be a minute behind what other hosts write.
func (f *outputFile) changed() bool {
	var stat unix.Statx_t
	if unix.Statx(f.fd, "", unix.AT_EMPTY_PATH|unix.AT_STATX_FORCE_SYNC, unix.STATX_SIZE|unix.STATX_MTIME, &stat) != nil {
		return false
	}
	before := f.seen
	f.seen = fileState{stat.Size, stat.Mtime}
	return f.seen != before
}
