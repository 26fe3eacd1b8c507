package proc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Identity is the credentials and umask with which a file is opened or a process is started.
type Identity struct {
	// User is nil for this process's own user. Any other takes root.
	User  *syscall.Credential
	Umask int
}

// OwnIdentity is this process's own user, with the usual umask.
func OwnIdentity() Identity { return Identity{Umask: 0o022} }

// ErrNotReady is returned by a function that wants to be called again in a moment, such as one that
// waits for the other end of a FIFO. Unlike a blocked system call, such a wait can be given up.
var ErrNotReady = errors.New("not ready")

// Do calls a function on a throwaway thread that has the identity's rights and no others. The function
// may change directory, and may hang: if ctx ends, Do returns its cause without waiting.
func (p Identity) Do(ctx context.Context, do func() error) error { return p.DoIn(ctx, nil, do) }

// DoIn is Do in a mount namespace from NewMounts, unless that is nil.
func (p Identity) DoIn(ctx context.Context, mounts *os.File, do func() error) error {
	result := make(chan error, 1)
	onThread(func(t thread) {
		if err := enterMounts(mounts); err != nil {
			result <- err
			return
		}
		result <- t.as(ctx, p, do, func() error { return nil })
	})
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (p Identity) uid() int {
	if p.User == nil {
		return os.Getuid()
	}
	return int(p.User.Uid)
}

// thread is an OS thread that ends with its goroutine.
type thread struct {
	// Some containers forbid a thread its own directory and umask. Threads then take turns with the
	// process's, and one hung file system holds up every start.
	sharesDirectory bool
}

var sharedDirectory sync.Mutex

func onThread(run func(thread)) {
	go func() {
		runtime.LockOSThread()
		run(thread{sharesDirectory: unix.Unshare(unix.CLONE_FS) != nil})
	}()
}

// as calls prepare with the identity's rights until it is ready, and then finish with the process's
// own, in the same directory and with the same umask.
func (t thread) as(ctx context.Context, p Identity, prepare, finish func() error) error {
	for {
		if err := t.try(p, prepare, finish); !errors.Is(err, ErrNotReady) {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (t thread) try(p Identity, prepare, finish func() error) error {
	if t.sharesDirectory {
		sharedDirectory.Lock()
		defer sharedDirectory.Unlock()
	}
	defer unix.Umask(unix.Umask(p.Umask))
	defer func() { _ = unix.Chdir("/") }() // A directory in use cannot be unmounted.
	if p.User == nil {
		if err := prepare(); err != nil {
			return err
		}
		return finish()
	}
	if err := become(p.User); err != nil {
		return fmt.Errorf("become user %d: %w", p.User.Uid, err)
	}
	if err := errors.Join(prepare(), setEffective(unix.SYS_SETRESUID, 0)); err != nil {
		return err
	}
	return finish()
}

// become changes the calling thread alone. It sets the effective ids, and not merely the file system ids,
// because /proc/sys and several devices check the effective ids or capabilities.
func become(user *syscall.Credential) error {
	groups := make([]int, len(user.Groups))
	for i, gid := range user.Groups {
		groups[i] = int(gid)
	}
	if err := unix.Setgroups(groups); err != nil {
		return err
	}
	if err := setEffective(unix.SYS_SETRESGID, user.Gid); err != nil {
		return err
	}
	return setEffective(unix.SYS_SETRESUID, user.Uid)
}

// setEffective makes the call itself, since Go's wrappers apply it to every thread.
func setEffective(call uintptr, id uint32) error {
	const unchanged = ^uint32(0)
	if id == unchanged {
		return unix.EINVAL
	}
	if _, _, errno := unix.RawSyscall(call, uintptr(unchanged), uintptr(id), uintptr(unchanged)); errno != 0 {
		return errno
	}
	return nil
}
