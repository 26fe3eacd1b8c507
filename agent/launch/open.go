package launch

import (
	"cmp"
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	mostLinks     = 40 // that the kernel follows in one path
	procRootInode = 1
	noSymFollow   = 0x2000 // ST_NOSYMFOLLOW
)

// procLinkError is the ELOOP for one of /proc's links.
type procLinkError struct{}

func (procLinkError) Error() string {
	return "it leads through /proc to what some process has open, and the job has nothing open yet; name a file"
}

func (procLinkError) Unwrap() error { return unix.ELOOP }

// openPath opens a user's path as open(2) would, but follows none of /proc's links to open files and directories. The calling
// thread is the keeper's, so those would lead to the keeper's own files, and through them to other jobs'. Linux can do this
// itself only from 5.6 on, so the path is walked here, a name at a time.
func openPath(path string, flags int) (int, error) {
	switch {
	case path == "":
		return -1, unix.ENOENT
	case len(path) >= unix.PathMax:
		return -1, unix.ENAMETOOLONG
	}
	dir := unix.AT_FDCWD
	defer func() { _ = unix.Close(dir) }() // AT_FDCWD is no descriptor, so closing it does nothing.
	for links := 0; ; {
		name, rest, last := firstName(path)
		how := flags
		if !last {
			how = unix.O_PATH | unix.O_DIRECTORY
		}
		fd, err := unix.Openat(dir, name, how|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o666)
		if err == nil && last {
			return fd, nil
		}
		if err == nil {
			_ = unix.Close(dir)
			dir, path = fd, rest
			continue
		}
		if !errors.Is(err, unix.ELOOP) && !errors.Is(err, unix.ENOTDIR) {
			return -1, err
		}
		target, linkErr := readLink(dir, name, last || rest == ".")
		if target == "" {
			return -1, cmp.Or(linkErr, err)
		}
		links++
		if links > mostLinks {
			return -1, unix.ELOOP
		}
		path = target
		if !last {
			path += "/" + rest
		}
	}
}

// firstName splits a path after its first name, which may be "/". The rest of a path that ends in a slash is ".".
func firstName(path string) (name, rest string, last bool) {
	name, rest, found := strings.Cut(path, "/")
	return cmp.Or(name, "/"), cmp.Or(strings.TrimLeft(rest, "/"), "."), !found
}

// readLink returns the target of a link that may be followed, and "" for any other file. It applies the kernel's rules for the
// mount option nosymfollow and, to a link that ends a path, for fs.protected_symlinks, whether or not that is set.
func readLink(dir int, name string, endsPath bool) (string, error) {
	fd, err := unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer func() { _ = unix.Close(fd) }()
	var link, parent unix.Stat_t
	var fs unix.Statfs_t
	if err := cmp.Or(unix.Fstat(fd, &link), unix.Fstatat(dir, "", &parent, unix.AT_EMPTY_PATH), unix.Fstatfs(fd, &fs)); err != nil {
		return "", err
	}
	const shared = unix.S_ISVTX | unix.S_IWOTH
	switch {
	case link.Mode&unix.S_IFMT != unix.S_IFLNK:
		return "", nil
	case fs.Type == unix.PROC_SUPER_MAGIC && parent.Ino != procRootInode:
		return "", procLinkError{}
	case fs.Flags&noSymFollow != 0:
		return "", unix.ELOOP
	case endsPath && parent.Mode&shared == shared && link.Uid != parent.Uid && int(link.Uid) != os.Geteuid():
		return "", unix.EACCES
	}
	target := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(fd, "", target)
	return string(target[:max(n, 0)]), err
}

// The functions below test the calling thread's rights. Before Linux 5.8, access(2) can test only those of the real user, who is
// root, and Faccessat goes by a file's mode, which ignores ACLs and read-only mounts. So they try what can be tried without harm.

// mayOpen opens only a regular file, since opening would disturb a FIFO or a device.
func mayOpen(path string, flags int) error {
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT == unix.S_IFREG {
		if err := tryOpen(path, flags|unix.O_NONBLOCK); !errors.Is(err, unix.EAGAIN) { // It is leased, as by a file server.
			return err
		}
		return nil
	}
	// The slash makes a link in /proc fail with ELOOP, as it does for the job. Whatever else is no directory gives ENOTDIR.
	if err := tryOpen(path+"/", unix.O_PATH|unix.O_DIRECTORY); errors.Is(err, unix.ELOOP) {
		return err
	}
	mode := uint32(unix.R_OK)
	if flags&unix.O_ACCMODE == unix.O_WRONLY {
		mode = unix.W_OK
	}
	return unix.Faccessat(unix.AT_FDCWD, path, mode, unix.AT_EACCESS)
}

// mayCreateIn makes a file that has no name. The kernel checks the rights and the mount before it finds that a file
// system, such as NFS, has no such files.
func mayCreateIn(dir string) error {
	if err := tryOpen(dir+"/", unix.O_TMPFILE|unix.O_WRONLY); !errors.Is(err, unix.EOPNOTSUPP) {
		return err
	}
	return nil
}

// mayRun can be wrong, before Linux 5.8, about a program that has an ACL.
func mayRun(path string) error {
	if err := runnable(path); err != nil {
		return err
	}
	var fs unix.Statfs_t
	if unix.Statfs(path, &fs) == nil && fs.Flags&unix.ST_NOEXEC != 0 {
		return unix.EACCES
	}
	return unix.Faccessat(unix.AT_FDCWD, path, unix.X_OK, unix.AT_EACCESS)
}

func tryOpen(path string, flags int) error {
	fd, err := openPath(path, flags)
	if err != nil {
		return err
	}
	return unix.Close(fd)
}
