package keeper

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/agent/cgroup"
	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/rpc"
	"github.com/quorate/quorate/rpc/peer"
)

// runScript takes the script from its text to the end of its last process.
func (a *attempt) runScript() error {
	script := a.plan.GetScript()
	as, err := a.persona(script.GetOwner(), script.GetUmask())
	if err != nil {
		return err
	}
	path := filepath.Join(a.keeper.home.scripts(), a.key.String())
	defer func() { _ = os.Remove(path) }() // If it stays, it goes with the keeper's home.
	if err := saveScript(path, script.GetText(), as); err != nil {
		return fmt.Errorf("cannot save the script: %w", err)
	}
	environment, err := a.environment(as)
	if err != nil {
		a.result.FailedPath = a.failedPath(as, err) // A login shell needs its home, which is often the working directory.
		return err
	}
	part, err := a.group.Part("script", 0)
	if err != nil {
		return err
	}
	defer part.Close()
	begun := time.Now()
	a.started.Store(&begun)
	family, err := a.startScript(path, environment, as, part)
	if err != nil {
		a.result.FailedPath = a.failedPath(as, err)
		return err
	}
	a.script.Store(&runningScript{family, part})
	a.result.Ran = true
	a.steps.open()
	a.announce(peer.Phase_PHASE_RUNNING)

	ending, err := a.supervise(family.Exited())
	if ending != peer.Ending_ENDING_UNSPECIFIED {
		// Every process has kill_wait to end, even if the script itself ends sooner.
		a.tell(as, a.cancelledLine(fmt.Sprint("JOB ", a.key.Job), a.outcomeOf(ending)))
		stepsGone := a.steps.terminate(a.outcomeOf(ending))
		proc.Trees{family}.Terminate()
		a.awaitAll(a.plan.GetKillWait().AsDuration(), family.Gone(), stepsGone)
	}
	a.result.RunTime = durationpb.New(time.Since(begun))
	if err == nil {
		awaitLeftovers(a.halted, family)
	}
	stepsGone := a.steps.kill()
	a.finish(family)
	<-stepsGone
	a.script.Store(nil)
	status, exited := family.Status()
	if !exited {
		status.Signal = unix.SIGKILL
	}
	a.result.ExitCode, a.result.ExitSignal = status.Code, uint32(status.Signal)
	a.result.Usage = usageOf(part, family)
	if err != nil {
		return err
	}
	err = a.memoryEnding(part.OOMKill(), status != proc.Status{})
	if err != nil {
		a.tell(as, err.Error())
	}
	return err
}

// runningScript is a script whose processes may live.
type runningScript struct {
	family *proc.Tree
	group  *cgroup.Group
}

// persona returns what the owner's processes run as.
func (a *attempt) persona(owner *rpc.User, umask uint32) (proc.Identity, error) {
	as := proc.Identity{Umask: int(umask & 0o777)}
	switch own := os.Geteuid(); {
	case owner.GetGroup() == nil:
		return as, errors.New("the job has no owner")
	case own == 0:
		as.User = &syscall.Credential{Uid: owner.GetUid(), Gid: owner.GetGroup().GetGid(), Groups: a.gids}
	case own != int(owner.GetUid()):
		return as, rejected("the node's agent runs as uid %d, not as root, so it cannot run a job of %s", own, owner.GetName())
	}
	return as, nil
}

func saveScript(path string, text []byte, as proc.Identity) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o500)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	if as.User != nil {
		err = errors.Join(err, file.Chown(int(as.User.Uid), int(as.User.Gid)))
	}
	return errors.Join(err, file.Chmod(0o500), file.Close())
}

// startScript runs the interpreter itself, as the kernel would, so the data directory may be mounted
// noexec, and a file that another thread's new child still holds open is never "busy".
func (a *attempt) startScript(path string, environment []string, as proc.Identity, part *cgroup.Group) (*proc.Tree, error) {
	script := a.plan.GetScript()
	interpreter := interpreterOf(script.GetText())
	args := append(slices.Clone(interpreter), path)
	for _, argument := range script.GetArguments() {
		args = append(args, string(argument))
	}
	ctx, cancel := context.WithCancel(a.halted)
	defer cancel()
	if limit := a.assignment.Load().GetTimeLimit(); limit != nil {
		ctx, cancel = context.WithTimeoutCause(ctx, limit.AsDuration(),
			&endingError{peer.Ending_ENDING_TIME_LIMIT, "its files were still being opened at its time limit"})
		defer cancel()
	}
	standard := &streams{
		paths:   [3]string{string(script.GetStdin()), string(script.GetStdout()), string(script.GetStderr())},
		emptied: [3]bool{1: script.GetTruncate(), 2: script.GetTruncate()},
	}
	family, err := a.keeper.reaper.Start(ctx, proc.Command{
		Args: args, Env: environment, As: as, Permit: a.permit, Cgroup: birthplace(part), Limits: a.limits(script.GetLimits()),
		Prepare: func() ([]*os.File, error) {
			err := prepareScript(ctx, standard, path, string(script.GetWorkDir()))
			if err == nil {
				err = runnable(interpreter[0])
			}
			return standard.files, err
		},
	})
	if refusal, ok := errors.AsType[*proc.ExecError](err); ok {
		what := fmt.Sprintf("bad interpreter (%q)", interpreter[0])
		switch refusal.Errno {
		case unix.E2BIG, unix.EINVAL, unix.EAGAIN, unix.ENOMEM:
			what = "cannot start the script with its arguments and environment"
		}
		err = blame(refusal.Errno, "%s", what)
		a.tell(as, err.Error())
	}
	return family, err
}

func prepareScript(ctx context.Context, standard *streams, path, workDir string) error {
	if err := unix.Stat(path, new(unix.Stat_t)); err != nil {
		return fmt.Errorf("the job's user cannot reach its script %s, as some directory above it is closed: %w", path, err)
	}
	if err := enter(workDir); err != nil {
		return workDirError{err}
	}
	return standard.open(ctx)
}

// interpreterOf returns the program that a script's #! line names, and its one argument if it has
// one. A script without that line is for the shell.
func interpreterOf(text []byte) []string {
	line, _, _ := bytes.Cut(text, []byte("\n"))
	rest, ok := strings.CutPrefix(string(line), "#!")
	if rest = strings.Trim(rest, " \t"); !ok || rest == "" {
		return []string{"/bin/sh"}
	}
	if gap := strings.IndexAny(rest, " \t"); gap >= 0 {
		return []string{rest[:gap], strings.TrimLeft(rest[gap:], " \t")}
	}
	return []string{rest}
}
