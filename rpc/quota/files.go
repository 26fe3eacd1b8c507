package quota

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"
)

const (
	// lastFiles is how many free descriptors count as none. They let the daemon say what is wrong.
	lastFiles = 8
	// filesCheckTime is the time between the checks of WatchFiles.
	filesCheckTime = 2 * time.Second
)

// FileLimit returns this process's limit of open files. It asks each time, since an operator can change the limit of a running process.
func FileLimit() int {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // It fails only for a bad argument.
	return int(min(limit.Cur, math.MaxInt32))
}

// CheckFiles returns an error if this process can open hardly any more files.
func CheckFiles() error {
	// The kernel gives the lowest free descriptor, so all below it are in use.
	fd, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err == nil {
		_ = unix.Close(fd) // Nothing was written through it.
	}
	if errors.Is(err, unix.ENFILE) {
		return errors.New("the host is out of open files: raise fs.file-max")
	}
	if limit := FileLimit(); errors.Is(err, unix.EMFILE) || fd >= limit-lastFiles {
		return fmt.Errorf("the daemon is out of open files: raise its limit of %d", limit)
	}
	return nil
}

// WatchFiles calls report with each error of CheckFiles, until ctx ends.
func WatchFiles(ctx context.Context, report func(error)) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(filesCheckTime):
		}
		if err := CheckFiles(); err != nil {
			report(err)
		}
	}
}

// LogLackOfFiles logs an error, at most once a minute, while the process is out of files. It returns nil once ctx ends.
func LogLackOfFiles(ctx context.Context, log *slog.Logger) error {
	sometimes := rate.Sometimes{Interval: time.Minute}
	WatchFiles(ctx, func(err error) { sometimes.Do(func() { log.Error("connections fail", "error", err) }) })
	return nil
}
