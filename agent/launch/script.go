package launch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/quorate/quorate/agent/cgroup"
	"github.com/quorate/quorate/agent/container"
	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/variables"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/rpc/containerspec"
	"github.com/quorate/quorate/rpc/peer"
)

// Script is an attempt's script, from before its start until after its last process.
type Script struct {
	Cgroup *cgroup.Group // nil if the attempt is not confined
	Tree   *proc.Tree    // set by Start
	// Output is nil unless the job has a stall_timeout. If Start succeeds, the caller must Watch it.
	Output *OutputFiles

	launcher *Launcher
	plan     *wire.Script
	owner    proc.Identity
	path     string
	login    variables.List // the owner's login environment, if the job asks for it
	printing chan struct{}  // is full while PrintMessage writes

	container *containerUse // nil if it runs on the node itself
	stopWatch func() bool   // ends the wait for the container to fill the disk
}

// PrepareScript saves the script at a path that its owner can reach, gets the login environment if the job asks for that,
// and makes the script's cgroup. The caller must Close the script.
func (l *Launcher) PrepareScript(path string) (*Script, error) {
	owner, err := l.owner(l.Plan.GetScript().GetUmask())
	if err != nil {
		return nil, err
	}
	s := &Script{Output: l.newOutputFiles(owner), launcher: l, plan: l.Plan.GetScript(), owner: owner, path: path, printing: make(chan struct{}, 1)}
	if err := s.prepare(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Script) prepare() (err error) {
	if err := s.save(); err != nil {
		return fmt.Errorf("cannot save the script: %w", err)
	}
	if s.plan.GetLoginEnvironment() {
		s.login, err = s.launcher.loginEnvironment(s.owner)
		if err != nil {
			return s.withFailedPath(err) // A login shell needs its home, which is often the working directory.
		}
	}
	s.Cgroup, err = s.launcher.cgroup.Subgroup("script", 0)
	return err
}

func (s *Script) save() error {
	file, err := os.OpenFile(s.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o500)
	if err != nil {
		return err
	}
	_, err = file.Write(s.plan.GetText())
	if user := s.owner.User; user != nil {
		err = errors.Join(err, file.Chown(int(user.Uid), int(user.Gid)))
	}
	return errors.Join(err, file.Chmod(0o500), file.Close())
}

// Start starts the script. It gives up if the attempt is halted, or if its files and its container take longer than the time
// limit, which is nil for none.
func (s *Script) Start(timeLimit *durationpb.Duration) (err error) {
	ctx, cancel := context.WithCancel(s.launcher.Halted)
	defer cancel()
	inContainer := containerspec.Wanted(s.launcher.Plan.GetLaunch().GetSpec().GetContainer())
	if timeLimit != nil {
		detail := "its files were still being opened at its time limit"
		if inContainer {
			detail = "its files and its container were not ready at its time limit"
		}
		ctx, cancel = context.WithTimeoutCause(ctx, timeLimit.AsDuration(), &EndingError{Ending: peer.Ending_ENDING_TIME_LIMIT, Detail: detail})
		defer cancel()
	}
	defer func() {
		if err != nil {
			s.Output.Close()
		}
	}()
	p := s.process()
	if inContainer {
		return s.startInContainer(ctx, p)
	}
	s.Tree, err = s.launcher.start(ctx, p)
	if refusal, ok := errors.AsType[*proc.ExecError](err); ok {
		err = p.badInterpreter(refusal)
		s.PrintError(err.Error())
	}
	return s.withFailedPath(err)
}

// startInContainer opens the script's files first, so that a mistake in them costs no fetch, and so that they can say why the
// container failed.
func (s *Script) startInContainer(ctx context.Context, p *process) (err error) {
	if err := p.openEarly(ctx); err != nil {
		return s.withFailedPath(err)
	}
	// The keeper must not hold them during a fetch, for the reason given at OutputFiles.
	if err := s.owner.Do(ctx, p.streams.closeRegular); err != nil {
		return err
	}
	p.streams.watched = s.Output // They may be other files when they are opened again.
	defer func() {
		if err != nil && ctx.Err() == nil {
			s.PrintError(err.Error())
		}
	}()
	p.variables = append(p.variables, variables.List{[]byte(containerspec.WorkDirVariable + "=" + p.workDir)})
	s.container, err = s.launcher.openContainer(ctx, &opening{
		options: s.launcher.Plan.GetLaunch().GetSpec().GetContainer(), owner: s.owner, script: s.path,
		environment: s.launcher.environment(p.variables...), tell: func(text string) { s.printLine(s.launcher.InfoLine(wire.Detail(text))) },
	})
	if err != nil {
		p.streams.close()
		return err
	}
	p.container = s.container
	p.command[slices.Index(p.command[1:], s.path)+1] = container.ScriptPath
	s.Tree, err = s.launcher.start(ctx, p)
	if refusal, ok := errors.AsType[*proc.ExecError](err); ok {
		return p.badInterpreter(refusal)
	}
	if err != nil {
		return err
	}
	s.stopWatch = s.container.onOverfull(func(cause error) {
		s.PrintError(cause.Error())
		s.launcher.KillAndWait(s.Tree)
	})
	return nil
}

func (p *process) badInterpreter(refusal *proc.ExecError) error {
	switch refusal.Errno {
	case unix.E2BIG, unix.EINVAL, unix.EAGAIN, unix.ENOMEM:
		return classify(refusal.Errno, "cannot start the script with its arguments and environment")
	}
	if p.container != nil {
		return classify(refusal.Errno, "bad interpreter (%q) in the container", p.command[0])
	}
	return classify(refusal.Errno, "bad interpreter (%q)", p.command[0])
}

// process describes the script to the pipeline. The command is the interpreter and not the script itself. So the data
// directory may be mounted noexec, and the exec cannot fail with ETXTBSY because some other new child still holds the
// script open for writing.
func (s *Script) process() *process {
	command := append(interpreterOf(s.plan.GetText()), s.path)
	for _, argument := range s.plan.GetArguments() {
		command = append(command, string(argument))
	}
	return &process{
		hooks:     &taskHooks{subject: new(s.launcher.subject())},
		cgroup:    s.Cgroup,
		pinning:   s.launcher.scriptPinning(),
		limits:    s.plan.GetLimits(),
		variables: []variables.List{s.login, s.plan.GetEnvironment()},
		workDir:   string(s.plan.GetWorkDir()),
		streams: &streams{
			paths:    [3]string{string(s.plan.GetStdin()), string(s.plan.GetStdout()), string(s.plan.GetStderr())},
			truncate: [3]bool{1: s.plan.GetTruncate(), 2: s.plan.GetTruncate()},
			watched:  s.Output, mustWatch: true,
		},
		command:    command,
		scriptPath: s.path,
		owner:      s.owner,
		awaitLease: s.launcher.AwaitLease,
	}
}

// interpreterOf returns the program that a script's #! line names, and its one argument if it has
// one. A script without that line is for the shell.
func interpreterOf(text []byte) []string {
	line, _, _ := bytes.Cut(text, []byte("\n"))
	rest, ok := strings.CutPrefix(string(line), "#!")
	rest = strings.Trim(rest, " \t")
	if !ok || rest == "" {
		return []string{"/bin/sh"}
	}
	if gap := strings.IndexAny(rest, " \t"); gap >= 0 {
		return []string{rest[:gap], strings.TrimLeft(rest[gap:], " \t")}
	}
	return []string{rest}
}

// PrintError adds a line to the script's standard error. It gives up after a second, since the file may hang.
func (s *Script) PrintError(text string) { s.printLine(s.launcher.ErrorLine(text)) }

func (s *Script) printLine(line string) {
	ctx, cancel := context.WithTimeout(s.launcher.Aborted, time.Second)
	defer cancel()
	_ = s.appendLine(ctx, line) // Nobody may be listening.
}

// messageWait is how long a message waits for the script's standard error.
const messageWait = 10 * time.Second

// PrintMessage is PrintError for what a user may send at any rate. It writes one message at a time, since a write that hangs keeps
// one of the keeper's threads.
func (s *Script) PrintMessage(text string) error {
	overdue := time.After(messageWait)
	select {
	case s.printing <- struct{}{}:
	case <-overdue:
		return errors.New("it has not taken an earlier message")
	}
	written := make(chan error, 1)
	go func() {
		written <- s.appendLine(context.Background(), s.launcher.ErrorLine(text))
		<-s.printing
	}()
	select {
	case err := <-written:
		return err
	case <-overdue:
		return errors.New("its file system does not answer")
	}
}

func (s *Script) appendLine(ctx context.Context, line string) error {
	return s.owner.Do(ctx, func() error {
		file, err := openForUser(string(s.plan.GetStderr()), unix.O_WRONLY|unix.O_APPEND)
		if errors.Is(err, proc.ErrNotReady) {
			return unix.EAGAIN // Do would try again.
		}
		if err != nil {
			return err
		}
		defer file.Close()
		fd := int(file.Fd())
		if err := unix.SetNonblock(fd, true); err != nil {
			return err
		}
		_, err = unix.Write(fd, []byte(line+"\n"))
		return err
	})
}

// Close removes the script's file, and frees its container and what its cgroup holds open.
func (s *Script) Close() {
	if s.stopWatch != nil {
		s.stopWatch()
	}
	s.container.close()
	s.Cgroup.Close()
	_ = os.Remove(s.path) // If it stays, it is removed with the keeper's directory.
}
