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

	"github.com/quorate/quorate/agent/launch"
)

// directory is one keeper's directory, DATA_DIR/spool/keepers/ID, which only the agent's user can enter.
type directory string

func keepersDir(dataDir string) string { return filepath.Join(dataDir, "spool", "keepers") }

func directories(dataDir string) ([]directory, error) {
	entries, err := os.ReadDir(keepersDir(dataDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var all []directory
	for _, entry := range entries {
		all = append(all, directory(filepath.Join(keepersDir(dataDir), entry.Name())))
	}
	return all, nil
}

func (dir directory) id() string              { return filepath.Base(string(dir)) }
func (dir directory) file(name string) string { return filepath.Join(string(dir), name) }

// scripts returns where the keeper puts its jobs' scripts, which users must be able to reach.
func (dir directory) scripts() string {
	return filepath.Join(string(dir), "..", "..", "..", "scripts", dir.id())
}

// cpuLocks returns the path of the file by which all of a node's keepers share out its CPUs.
func (dir directory) cpuLocks() string { return filepath.Join(string(dir), "..", "..", "cpus") }

// images returns the store of images and containers, which all of a node's keepers share and users must be able to reach.
func (dir directory) images() string {
	return filepath.Join(string(dir), "..", "..", "..", "containers")
}

// cgroups returns how the keeper's cgroups are recorded and named.
func (dir directory) cgroups() launch.Cgroups {
	return launch.Cgroups{Record: dir.file("cgroups"), Prefix: dir.prefix()}
}

// prefix begins the names of what the keeper makes outside its data directory: its attempts' cgroups and private /tmp.
func (dir directory) prefix() string { return "quorate-" + dir.id() + "-" }

// removeLeftovers removes those, and the files of its containers, once the keeper is dead and its jobs are too.
func (dir directory) removeLeftovers() error {
	return errors.Join(dir.cgroups().RemoveAll(), launch.RemovePrivateTmp(dir.prefix()), launch.RemoveDeadContainers(dir.images()))
}

// A role is one of the two processes that use a directory, and the name of the file that it keeps locked there. The
// kernel drops such a lock when its holder dies, and tells the holder's id, which unlike a pid file's is never stale.
type role string

const (
	keeperRole   role = "keeper"
	watchdogRole role = "watchdog"
)

// lock takes the role's lock for the rest of this process's life.
func (dir directory) lock(r role) error {
	fd, err := unix.Open(dir.file(string(r)), unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
	if err == nil {
		err = unix.FcntlFlock(uintptr(fd), unix.F_SETLKW, &unix.Flock_t{Type: unix.F_WRLCK})
	}
	if err != nil {
		return fmt.Errorf("lock %s: %w", dir.file(string(r)), err)
	}
	return nil
}

// lockHolder returns the id of the process in that role, or zero if there is none. That process itself
// must not ask, as closing the file would drop its lock.
func (dir directory) lockHolder(r role) (int, error) {
	file, err := os.Open(dir.file(string(r)))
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
func (dir directory) kill(r role) (bool, error) {
	pid, err := dir.lockHolder(r)
	if pid == 0 {
		return false, err
	}
	// FindProcess opens a descriptor of the process. If that id still holds the lock afterwards, the descriptor is the right
	// process's, and the signal cannot hit another that has reused the id.
	process, err := os.FindProcess(pid)
	if err != nil {
		return true, err
	}
	if again, _ := dir.lockHolder(r); again == pid {
		err = process.Kill()
		if errors.Is(err, os.ErrProcessDone) {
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

// withSocket calls use with an address of a keeper's socket that is short, however long the directory's path.
func (dir directory) withSocket(name string, use func(*net.UnixAddr) error) error {
	opened, err := os.Open(string(dir))
	if err != nil {
		return err
	}
	defer opened.Close()
	return use(&net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/%s", opened.Fd(), name)})
}

func (dir directory) dial(name string) (conn *net.UnixConn, err error) {
	err = dir.withSocket(name, func(address *net.UnixAddr) error {
		conn, err = net.DialUnix("unix", nil, address)
		return err
	})
	return conn, err
}

// listen returns a listening socket as a file, which a process can inherit.
func (dir directory) listen(name string) (socket *os.File, err error) {
	err = dir.withSocket(name, func(address *net.UnixAddr) error {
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
