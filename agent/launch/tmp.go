package launch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/proc"
)

// tmpDirs are the directories of which an attempt can have its own.
var tmpDirs = []string{"/tmp", "/dev/shm"}

// privateDir is an attempt's own directory in place of one of tmpDirs.
type privateDir struct {
	// nodeDir is the one that it stands in for.
	nodeDir string
	// holder is in nodeDir, and only root may enter it. Its lock keeps systemd-tmpfiles from removing a long job's old files.
	holder *os.File
}

func (d privateDir) content() string { return filepath.Join(d.holder.Name(), "tmp") }

// MakeTmpPrivate gives the attempt a /tmp and a /dev/shm of its own, if its plan says so. Their files are in the node's, in
// directories whose names begin with the prefix. It is called after SetUp, and remove once no process is left.
//
// The job still reaches its working directory, its script, the agent's socket and the commands. If one of those is below the node's
// /tmp, then the entry of /tmp that holds it is mounted in the job's own. That gives the job no right that its owner lacks.
func (l *Launcher) MakeTmpPrivate(prefix, scripts string) (remove func(), err error) {
	if l.Plan.GetPrivateTmp() == nil {
		return func() {}, nil
	}
	var dirs []privateDir
	remove = func() {
		_ = l.mounts.Close() // It is nil after a failure.
		for _, dir := range dirs {
			if err := errors.Join(removeTree(dir.holder.Name()), dir.holder.Close()); err != nil {
				l.host.log.Error("cannot remove a job's temporary files", "error", err)
			}
		}
	}
	dirs, err = makePrivateDirs(prefix + l.Key.String() + "-")
	if err == nil {
		shared := l.sharedPaths(scripts)
		l.mounts, err = proc.NewMounts(l.Halted, func() (err error) {
			for _, dir := range dirs {
				err = errors.Join(err, dir.mount(shared))
			}
			return err
		})
	}
	if err != nil {
		remove()
		if IsEnding(err) {
			return nil, err
		}
		return nil, fmt.Errorf("cannot give the job its own /tmp, as private_tmp asks: %w", err)
	}
	return remove, nil
}

// makePrivateDirs returns, with an error, those that it has made.
func makePrivateDirs(prefix string) (dirs []privateDir, err error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("the agent does not run as root")
	}
	for _, name := range tmpDirs {
		nodeDir, err := filepath.EvalSymlinks(name)
		if err != nil {
			return dirs, err
		}
		path, err := os.MkdirTemp(nodeDir, prefix) // Any user could take a name that can be foreseen.
		if err != nil {
			return dirs, err
		}
		holder, err := os.Open(path)
		if err != nil {
			return dirs, errors.Join(err, os.Remove(path))
		}
		dir := privateDir{nodeDir, holder}
		dirs = append(dirs, dir)
		_ = unix.Flock(int(holder.Fd()), unix.LOCK_SH) // Some file systems have no locks.
		if err := errors.Join(os.Mkdir(dir.content(), 0o700), os.Chmod(dir.content(), 0o777|fs.ModeSticky)); err != nil {
			return dirs, err
		}
	}
	return dirs, nil
}

// sharedPaths returns the paths that the job must reach, each also with its links resolved, where the owner can do that.
func (l *Launcher) sharedPaths(scripts string) []string {
	program, _ := os.Executable() // The empty path is below no directory.
	paths := slices.Concat(l.Plan.GetPrivateTmp().GetSharedPaths(), []string{scripts, program, string(l.Plan.GetLaunch().GetSpec().GetWorkDir())})
	owner, err := l.owner(checkUmask)
	if err != nil {
		return paths
	}
	ctx, cancel := context.WithTimeout(l.Halted, pathWait)
	defer cancel()
	var resolved []string
	err = owner.Do(ctx, func() error {
		for _, path := range paths {
			if target, err := filepath.EvalSymlinks(path); err == nil {
				resolved = append(resolved, target)
			}
		}
		return nil
	})
	if err != nil {
		return paths
	}
	return slices.Concat(paths, resolved)
}

// mount runs in the attempt's mount namespace, before any user can reach the directory.
func (d privateDir) mount(sharedPaths []string) error {
	var entries []string
	for _, path := range sharedPaths {
		if below, isBelow := strings.CutPrefix(filepath.Clean(path), d.nodeDir+"/"); isBelow {
			entry, _, _ := strings.Cut(below, "/")
			entries = append(entries, entry)
		}
	}
	slices.Sort(entries)
	for _, entry := range slices.Compact(entries) {
		if err := share(filepath.Join(d.nodeDir, entry), filepath.Join(d.content(), entry)); err != nil {
			return fmt.Errorf("%s: %w", filepath.Join(d.nodeDir, entry), err)
		}
	}
	return unix.Mount(d.content(), d.nodeDir, "", unix.MS_BIND|unix.MS_REC, "")
}

// share makes a file or a directory appear at a second path. A user may own the source, so a link is copied and never followed.
// A source that is missing or closed is left out, and the job then fails for its own path.
func share(source, target string) error {
	fd, err := unix.Open(source, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	file := os.NewFile(uintptr(fd), source)
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil, info.IsDir(): // Root may not look at a user's FUSE mount.
		err = os.Mkdir(target, 0o700)
	case info.Mode().Type() == fs.ModeSymlink:
		if link, err := os.Readlink(source); err == nil {
			return os.Symlink(link, target)
		}
		return nil
	default:
		err = os.WriteFile(target, nil, 0o600)
	}
	if err != nil {
		return err
	}
	return unix.Mount(fmt.Sprint("/proc/self/fd/", fd), target, "", unix.MS_BIND|unix.MS_REC, "")
}

// RemovePrivateTmp removes the temporary files of a dead keeper's attempts, given the prefix of their names.
func RemovePrivateTmp(prefix string) (err error) {
	for _, dir := range tmpDirs {
		holders, _ := filepath.Glob(filepath.Join(dir, prefix+"*"))
		for _, holder := range holders {
			if info, statErr := os.Lstat(holder); statErr == nil && info.Sys().(*syscall.Stat_t).Uid == 0 && os.Geteuid() == 0 {
				err = errors.Join(err, removeTree(holder))
			}
		}
	}
	return err
}

// openOutside opens a process's standard streams as the node sees them, so that output to /tmp outlasts the job. It does that for
// a script, and for the tasks of a job that has none. The steps of a script see what the script sees.
func (l *Launcher) openOutside(ctx context.Context, p *process) error {
	if l.mounts == nil || p.scriptPath == "" && !l.Plan.GetLaunch().GetSpec().GetAllocation() {
		return nil
	}
	return p.openEarly(ctx)
}

// openEarly opens a process's standard streams ahead of its start, as the node sees them.
func (p *process) openEarly(ctx context.Context) error {
	err := p.owner.Do(ctx, func() error {
		if p.scriptPath != "" {
			return p.openFiles(ctx) // A missing working directory is reported first, as the cause.
		}
		return p.streams.open(ctx, p.workDir)
	})
	if err != nil && ctx.Err() == nil { // Otherwise an open may still hang, and the files are closed as garbage.
		p.streams.close()
	}
	return err
}
