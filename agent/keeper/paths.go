package keeper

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

	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc/peer"
)

// A node cannot tell a job's wrong path from its own missing mount. So it names the path in its report,
// and the leader has other nodes look at it. All of them look in the same way, by checkPath, so that a
// path which is wrong everywhere gets the same verdict everywhere.

// pathWait bounds a keeper's look at a job's paths. One that hangs is not reported.
const pathWait = 5 * time.Second

// checkUmask is for checks, which create nothing. In some containers the whole process has it meanwhile.
const checkUmask = 0o022

// workDirError is a failure to enter the working directory.
type workDirError struct{ error }

func (e workDirError) Unwrap() error { return e.error }

// failedPath returns the first of a rejected script's paths that checkPath finds fault with, or nil.
func (a *attempt) failedPath(as proc.Identity, cause error) *peer.JobPath {
	ending, known := errors.AsType[*endingError](cause)
	if !known || ending.ending != peer.Ending_ENDING_REJECTED {
		return nil
	}
	script := a.plan.GetScript()
	workDir := &peer.JobPath{Use: peer.PathUse_PATH_USE_WORK_DIR, Path: script.GetWorkDir()}
	if _, checked := errors.AsType[workDirError](cause); checked {
		return a.describe(workDir, as)
	}
	path, _ := a.firstUnusable(as,
		workDir,
		&peer.JobPath{Use: peer.PathUse_PATH_USE_INPUT, Path: script.GetStdin()},
		&peer.JobPath{Use: peer.PathUse_PATH_USE_OUTPUT, Path: script.GetStdout()},
		&peer.JobPath{Use: peer.PathUse_PATH_USE_OUTPUT, Path: script.GetStderr()},
		&peer.JobPath{Use: peer.PathUse_PATH_USE_INTERPRETER, Path: absolute(script.GetWorkDir(), interpreterOf(script.GetText())[0])},
	)
	return path
}

// announceReady says that a node other than the first is ready, and whether its tasks would lack their working
// directory. The job may not need that here, so the leader decides.
func (a *attempt) announceReady() {
	report, launch := &peer.Report{Id: a.result.GetId(), Phase: peer.Phase_PHASE_READY}, a.plan.GetLaunch()
	if as, err := a.persona(launch.GetOwner(), checkUmask); err == nil {
		workDir := &peer.JobPath{Use: peer.PathUse_PATH_USE_WORK_DIR, Path: launch.GetSpec().GetWorkDir()}
		if path, why := a.firstUnusable(as, workDir); path != nil {
			report.FailedPath, report.Detail = path, wire.Detail(why.Error())
		}
	}
	a.keeper.news.Put(&wire.Update{Reports: []*peer.Report{report}})
}

// firstUnusable returns the first path that fails checkPath, and why. It returns nil if none does within pathWait.
func (a *attempt) firstUnusable(as proc.Identity, paths ...*peer.JobPath) (*peer.JobPath, error) {
	ctx, cancel := context.WithTimeout(a.halted, pathWait)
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
			return a.describe(path, as), err
		}
	}
	return nil, nil
}

// describe adds to a failed path what other nodes need to compare theirs.
func (a *attempt) describe(path *peer.JobPath, as proc.Identity) *peer.JobPath {
	if as.User != nil {
		path.Gids = as.User.Groups
	}
	ctx, cancel := context.WithTimeout(a.halted, pathWait)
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

// checkPath runs with the user's rights. It neither opens nor creates a job's files, since that would
// disturb a FIFO, or leave a file behind on a node that never runs the job.
func checkPath(path *peer.JobPath) error {
	name := string(path.GetPath())
	switch path.GetUse() {
	case peer.PathUse_PATH_USE_WORK_DIR:
		return enter(name)
	case peer.PathUse_PATH_USE_INPUT:
		return access(name, unix.R_OK)
	case peer.PathUse_PATH_USE_OUTPUT:
		err := access(name, unix.W_OK)
		if errors.Is(err, unix.ENOENT) {
			dir, _ := filepath.Split(name)
			return access(dir, unix.W_OK|unix.X_OK)
		}
		return err
	case peer.PathUse_PATH_USE_INTERPRETER:
		return runnable(name)
	default:
		return unix.EINVAL
	}
}

// access refuses the links in /proc that openForUser does. They lead to different files in each process.
func access(path string, mode uint32) error {
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_MAGICLINKS})
	if err != nil {
		return err
	}
	return errors.Join(unix.Close(fd), unix.Faccessat(unix.AT_FDCWD, path, mode, unix.AT_EACCESS))
}
