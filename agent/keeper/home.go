package keeper

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// home is one keeper's directory, DATA_DIR/spool/keepers/ID, which only the agent's user can enter.
type home string

func homesDir(dataDir string) string { return filepath.Join(dataDir, "spool", "keepers") }

func homes(dataDir string) ([]home, error) {
	entries, err := os.ReadDir(homesDir(dataDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var all []home
	for _, entry := range entries {
		all = append(all, home(filepath.Join(homesDir(dataDir), entry.Name())))
	}
	return all, nil
}

func (h home) id() string              { return filepath.Base(string(h)) }
func (h home) file(name string) string { return filepath.Join(string(h), name) }

// scripts returns where the keeper puts its jobs' scripts, which users must be able to reach.
func (h home) scripts() string { return filepath.Join(string(h), "..", "..", "..", "scripts", h.id()) }

// A role is a process that lives in a home, and the name of the file that it keeps locked. The
// kernel drops such a lock with its holder and tells who that is, so no id is ever stale.
type role string

const (
	keeperRole   role = "keeper"
	watchdogRole role = "watchdog"
)

// occupy takes the role's lock for the rest of this process's life.
func (h home) occupy(r role) error {
	fd, err := unix.Open(h.file(string(r)), unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
	if err == nil {
		err = unix.FcntlFlock(uintptr(fd), unix.F_SETLKW, &unix.Flock_t{Type: unix.F_WRLCK})
	}
	if err != nil {
		return fmt.Errorf("lock %s: %w", h.file(string(r)), err)
	}
	return nil
}

// occupant returns the id of the process in that role, or zero if there is none. That process itself
// must not ask, as closing the file would drop its lock.
func (h home) occupant(r role) (int, error) {
	file, err := os.Open(h.file(string(r)))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK, Whence: io.SeekStart}
	switch err := unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock); {
	case err != nil:
		return 0, fmt.Errorf("test the lock on %s: %w", file.Name(), err)
	case lock.Type == unix.F_UNLCK:
		return 0, nil
	case lock.Pid <= 0:
		return 0, fmt.Errorf("%s is locked by a process in another PID namespace", file.Name())
	}
	return int(lock.Pid), nil
}

// kill sends SIGKILL to the process in that role, and reports whether there was one.
func (h home) kill(r role) (bool, error) {
	pid, err := h.occupant(r)
	if pid == 0 {
		return false, err
	}
	// This holds a descriptor, so if the lock is still that id's, the signal cannot go astray.
	process, err := os.FindProcess(pid)
	if err != nil {
		return true, err
	}
	if again, _ := h.occupant(r); again == pid {
		if err = process.Kill(); errors.Is(err, os.ErrProcessDone) {
			err = nil
		}
	}
	return true, errors.Join(err, process.Release())
}

// A keeper's sockets: for its agent's orders, and for the calls to StepService that the agent passes on.
const (
	orderSocket = "socket"
	stepSocket  = "steps"
)

// withSocket calls use with an address of a keeper's socket that is short, however long the home's path.
func (h home) withSocket(name string, use func(*net.UnixAddr) error) error {
	dir, err := os.Open(string(h))
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(&net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), name)})
}

func (h home) dial(name string) (conn *net.UnixConn, err error) {
	err = h.withSocket(name, func(address *net.UnixAddr) error {
		conn, err = net.DialUnix("unix", nil, address)
		return err
	})
	return conn, err
}

// listen returns a listening socket as a file, which a process can inherit.
func (h home) listen(name string) (socket *os.File, err error) {
	err = h.withSocket(name, func(address *net.UnixAddr) error {
		listener, err := net.ListenUnix("unix", address)
		if err != nil {
			return err
		}
		defer listener.Close()
		listener.SetUnlinkOnClose(false)
		socket, err = listener.File()
		return err
	})
	return socket, err
}
