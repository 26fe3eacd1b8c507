package launch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/outdir"
	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/rpc/peer"
)

// A node cannot tell a job's wrong path from its own missing mount. So it names the path in its report,
// and the leader has other nodes look at it. All of them look in the same way, by checkPath, so that a
// path which is wrong everywhere gets the same verdict everywhere.

// pathWait bounds a keeper's check of a job's paths. A path that hangs is not reported.
const pathWait = 5 * time.Second

// checkUmask is the umask during a check. A check creates nothing, but in some containers a thread cannot have a umask of
// its own, and the whole process then has this one meanwhile.
const checkUmask = 0o022

// workDirError is a failure to enter the working directory.
type workDirError struct{ error }

func (e workDirError) Unwrap() error { return e.error }

// withFailedPath adds to a rejection of the script the first of its paths that fails checkPath, if any does. It returns any
// other error, or nil, as it is.
func (s *Script) withFailedPath(err error) error {
	rejection, ok := errors.AsType[*EndingError](err)
	if !ok || rejection.Ending != peer.Ending_ENDING_REJECTED {
		return err
	}
	workDir := &peer.JobPath{Use: peer.PathUse_PATH_USE_WORK_DIR, Path: s.plan.GetWorkDir()}
	if _, checked := errors.AsType[workDirError](err); checked {
		rejection.FailedPath = s.launcher.describe(workDir, s.owner)
		return err
	}
	rejection.FailedPath, _ = s.launcher.firstUnusable(s.owner,
		workDir,
		&peer.JobPath{Use: peer.PathUse_PATH_USE_INPUT, Path: s.plan.GetStdin()},
		&peer.JobPath{Use: peer.PathUse_PATH_USE_OUTPUT, Path: s.plan.GetStdout()},
		&peer.JobPath{Use: peer.PathUse_PATH_USE_OUTPUT, Path: s.plan.GetStderr()},
		&peer.JobPath{Use: peer.PathUse_PATH_USE_INTERPRETER, Path: absolute(s.plan.GetWorkDir(), interpreterOf(s.plan.GetText())[0])},
	)
	return err
}

// CheckWorkDir returns the job's working directory, and why, if its owner could not enter it on this node. Otherwise, or if
// that cannot be told, it returns nil.
func (l *Launcher) CheckWorkDir() (*peer.JobPath, error) {
	owner, err := l.owner(checkUmask)
	if err != nil {
		return nil, nil
	}
	return l.firstUnusable(owner, &peer.JobPath{Use: peer.PathUse_PATH_USE_WORK_DIR, Path: l.Plan.GetLaunch().GetSpec().GetWorkDir()})
}

// firstUnusable returns the first path that fails checkPath, and why. It returns nil if none does within pathWait.
func (l *Launcher) firstUnusable(as proc.Identity, paths ...*peer.JobPath) (*peer.JobPath, error) {
	ctx, cancel := context.WithTimeout(l.Halted, pathWait)
	defer cancel()
	for _, path := range paths {
		if len(path.Path) == 0 || len(path.Path) >= unix.PathMax { // It is wrong on every node.
			continue
		}
		err := as.Do(ctx, func() error { return checkPath(path) })
		if ctx.Err() != nil {
			break
		}
		if err != nil {
			return l.describe(path, as), err
		}
	}
	return nil, nil
}

// describe adds to a failed path the job's groups and the path's mount, which other nodes need in order to compare.
func (l *Launcher) describe(path *peer.JobPath, as proc.Identity) *peer.JobPath {
	if as.User != nil {
		path.Gids = as.User.Groups
	}
	ctx, cancel := context.WithTimeout(l.Halted, pathWait)
	defer cancel()
	var mount []byte
	name := string(path.GetPath())
	err := as.Do(ctx, func() error {
		mount = mountOf(name)
		return nil
	})
	if err == nil {
		path.Mount = mount
	}
	return path
}

// mountOf describes the mount that holds a path, or the nearest directory above it that can be reached. It
// leaves out the device, so that the /tmp of two nodes compares equal. It returns nil if it cannot tell.
func mountOf(path string) []byte {
	resolved, err := filepath.EvalSymlinks(path)
	for err != nil && path != filepath.Dir(path) {
		path = filepath.Dir(path)
		resolved, err = filepath.EvalSymlinks(path)
	}
	mounts, err := mountinfo.GetMounts(func(mount *mountinfo.Info) (skip, stop bool) {
		return !strings.HasPrefix(resolved+"/", strings.TrimSuffix(mount.Mountpoint, "/")+"/"), false
	})
	if err != nil {
		return nil
	}
	var description []byte
	for _, mount := range mounts { // A mount may hide one below it, so all on the way count.
		readOnly := strings.HasPrefix(mount.Options, "ro") || strings.HasPrefix(mount.VFSOptions, "ro")
		description = fmt.Appendf(description, "%q %s %t\n", mount.Mountpoint, mount.FSType, readOnly)
	}
	return description
}

func absolute(dir []byte, path string) []byte {
	if filepath.IsAbs(path) {
		return []byte(path)
	}
	return fmt.Appendf(nil, "%s/%s", dir, path)
}

// AnswerPathQuery says whether a user's job could use a path on this node. It hangs if the path does.
func AnswerPathQuery(query *peer.PathQuery) *peer.PathAnswer {
	user, path := query.GetUser(), query.GetPath()
	answer := &peer.PathAnswer{Nonce: query.GetNonce()}
	as := proc.Identity{Umask: checkUmask}
	switch own := os.Geteuid(); {
	case own == 0:
		as.User = &syscall.Credential{Uid: user.GetUid(), Gid: user.GetGroup().GetGid(), Groups: path.GetGids()}
	case own != int(user.GetUid()): // This node could not run the job at all.
		return answer
	}
	err := as.Do(context.Background(), func() error {
		if err := checkPath(path); err != nil {
			return err
		}
		answer.SameMount = len(path.GetMount()) > 0 && bytes.Equal(path.GetMount(), mountOf(string(path.GetPath())))
		return nil
	})
	answer.Usable = err == nil
	return answer
}

// checkPath runs with the user's rights. It opens no FIFO and creates none of a job's files, since that would
// disturb the FIFO, or leave a file behind on a node that never runs the job.
func checkPath(path *peer.JobPath) error {
	name := string(path.GetPath())
	switch path.GetUse() {
	case peer.PathUse_PATH_USE_WORK_DIR:
		return enter(name)
	case peer.PathUse_PATH_USE_INPUT:
		return mayOpen(name, unix.O_RDONLY)
	case peer.PathUse_PATH_USE_OUTPUT:
		err := mayOpen(name, unix.O_WRONLY|unix.O_APPEND)
		if !errors.Is(err, unix.ENOENT) {
			return err
		}
		dir, err := outdir.Check(name, openPath)
		if err != nil {
			return err
		}
		return mayCreateIn(dir)
	case peer.PathUse_PATH_USE_INTERPRETER:
		return mayRun(name)
	default:
		return unix.EINVAL
	}
}
