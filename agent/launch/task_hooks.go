package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/proc/prolog"
	"github.com/quorate/quorate/agent/variables"
	"github.com/quorate/quorate/agent/wire"
	"github.com/quorate/quorate/config/units"
)

// userEpilogTimeout is short because a job that is being ended waits for it, and so may another job.
const userEpilogTimeout = 10 * time.Second

// taskHooks are what sets a script or a task apart from the other programs that run as a job's owner.
type taskHooks struct {
	subject        *variables.Subject
	prolog, epilog string // the user's, if any
}

// subject describes the attempt, without a task.
func (l *Launcher) subject() variables.Subject {
	return variables.Subject{Key: l.Key, Launch: l.Plan.GetLaunch(), Node: l.Plan.GetNode(), GPUs: l.Plan.GetGpus()}
}

// addHooks has a script or a task told its process id, and run the site's task prolog and then the user's.
func (l *Launcher) addHooks(command *proc.Command, hooks *taskHooks) {
	command.PIDVariable = hooks.subject.PIDVariable()
	paths := slices.DeleteFunc([]string{l.Plan.GetTaskSettings().GetProlog(), hooks.prolog}, func(path string) bool { return path == "" })
	if len(paths) > 0 {
		command.Prologs = &proc.Prologs{Paths: paths, Env: hooks.subject.OfTaskHook("prolog").Strings(), Complaint: l.ErrorLine("")}
	}
}

// checkSiteProlog runs with the owner's rights. A node that lacks the site's task prolog is at fault, and must not fail one job
// after another.
func (l *Launcher) checkSiteProlog() error {
	path := l.Plan.GetTaskSettings().GetProlog()
	if path == "" {
		return nil
	}
	if err := runnable(path); err != nil {
		return errors.New("the site's task_prolog " + path + " cannot be run: " + err.Error()) // An ExecError would blame the job's program.
	}
	return nil
}

// runEpilogs runs the user's task epilog and then the site's, for a process that has ended. It says which have failed.
func (l *Launcher) runEpilogs(ended *process, pid int) (failures []error) {
	site := l.Plan.GetTaskSettings()
	for _, epilog := range []struct {
		path    string
		timeout time.Duration
	}{{ended.hooks.epilog, userEpilogTimeout}, {site.GetEpilog(), site.GetEpilogTimeout().AsDuration()}} {
		if epilog.path == "" || l.Aborted.Err() != nil {
			continue
		}
		var output wire.Tail
		if err := l.runEpilog(epilog.path, epilog.timeout, ended, pid, &output); err != nil && l.Aborted.Err() == nil {
			failures = append(failures, fmt.Errorf("the task epilog %s %w%s", epilog.path, err, output.Suffix()))
		}
	}
	return failures
}

// epilogContext bounds an epilog by its timeout, and by kill_wait from when its job is told to stop. Even the site's runs as the job's
// owner, who can make it hang while another job waits for the node.
func (a *Attempt) epilogContext(timeout time.Duration) (context.Context, context.CancelFunc) {
	timed, cancelTimed := context.WithTimeoutCause(a.Aborted, timeout, fmt.Errorf("timed out after %s", units.FormatDuration(timeout)))
	ctx, cancel := context.WithCancelCause(timed)
	grace := max(a.Plan.GetKillWait().AsDuration(), userEpilogTimeout)
	stop := context.AfterFunc(a.Halted, func() {
		select {
		case <-ctx.Done():
		case <-time.After(grace):
			cancel(fmt.Errorf("was killed after %s, since its job is being ended", units.FormatDuration(grace)))
		}
	})
	return ctx, func() {
		stop()
		cancelTimed()
	}
}

// runEpilog returns an error that reads as the rest of a sentence about the program.
func (l *Launcher) runEpilog(path string, timeout time.Duration, ended *process, pid int, output *wire.Tail) error {
	ctx, cancel := l.epilogContext(timeout)
	defer cancel()
	writer, outputEnded, err := pipeTo(output)
	if err != nil {
		return fmt.Errorf("cannot be run: %w", err)
	}
	defer outputEnded()
	subject := ended.hooks.subject
	own := append(subject.OfTaskHook("epilog"), []byte(subject.PIDVariable()+"="+strconv.Itoa(pid)))
	tree, err := l.start(ctx, &process{
		cgroup: ended.cgroup, pinning: ended.pinning, limits: ended.limits, owner: ended.owner, command: []string{path},
		variables: append(slices.Clip(ended.variables), own),
		workDir:   ended.workDir, anyDir: true,
		streams: &streams{paths: [3]string{os.DevNull}, given: [3]*os.File{1: writer, 2: writer}},
	})
	refusal, refused := errors.AsType[*proc.ExecError](err)
	if refused && refusal.Errno == unix.ENOENT && ended.owner.Do(ctx, func() error { return runnable(path) }) == nil {
		err = prolog.ErrNoInterpreter
	}
	if err != nil {
		return fmt.Errorf("cannot be run: %w", err)
	}
	defer l.KillAndWait(tree)
	return awaitExit(ctx, tree, true)
}

// RunEpilog runs the site's task epilog, if there is one, once the script has ended.
func (s *Script) RunEpilog() {
	for _, failure := range s.launcher.runEpilogs(s.process(), s.Tree.PID()) {
		s.PrintError(wire.Detail(failure.Error()))
	}
}

// HasEpilogs reports whether RunEpilogs has anything to do.
func (s *Step) HasEpilogs() bool {
	return len(s.spec.GetTaskEpilog()) > 0 || s.launcher.Plan.GetTaskSettings().GetEpilog() != ""
}

// RunEpilogs runs the task epilogs of a task that has ended, and says which have failed. Unlike the other methods, it may be
// called at any time.
func (s *Step) RunEpilogs(local int, task *proc.Tree) []error {
	return s.launcher.runEpilogs(s.process(local), task.PID())
}
