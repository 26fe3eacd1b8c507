package proc

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// NewMounts makes a mount namespace for a Command's Mounts, and calls arrange within it. That takes root. What the host mounts
// later appears there too, and nothing that is mounted there appears on the host. If ctx ends, NewMounts does not wait for arrange.
func NewMounts(ctx context.Context, arrange func() error) (*os.File, error) {
	var namespace *os.File
	result := make(chan error, 1)
	onThread(func(thread) {
		err := unix.Unshare(unix.CLONE_NEWNS)
		if err == nil {
			err = unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "")
		}
		if err != nil {
			result <- fmt.Errorf("no mount namespace can be made: %w", err)
			return
		}
		if err := arrange(); err != nil {
			result <- err
			return
		}
		namespace, err = os.Open("/proc/thread-self/ns/mnt")
		result <- err
	})
	select {
	case err := <-result:
		return namespace, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// enterMounts moves the calling thread into a mount namespace, unless that is nil.
func enterMounts(namespace *os.File) error {
	if namespace == nil {
		return nil
	}
	raw, err := namespace.SyscallConn()
	if err != nil {
		return err
	}
	var enterErr error
	err = raw.Control(func(fd uintptr) { enterErr = unix.Setns(int(fd), unix.CLONE_NEWNS) })
	if err := errors.Join(err, enterErr); err != nil {
		return fmt.Errorf("cannot enter the job's mount namespace: %w", err)
	}
	return nil
}
