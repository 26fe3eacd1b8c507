package keeper

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/step"
	"github.com/quorate/quorate/rpc/peer"
)

// pmiDescriptor follows the standard three.
const pmiDescriptor = 3

// task is one of a step's processes, with the keeper's ends of its streams.
type task struct {
	step.Task
	family   *proc.Tree // nil if it was not started
	input    *os.File   // nil unless it reads from the client
	terminal bool       // input is the master of its terminal
	pumps    []*pump
}

// startTasks starts each task, or tells the client why not. The reporters end when all that the tasks
// have to say has been posted.
func (r *stepRun) startTasks(reporters *sync.WaitGroup) {
	a, here := r.attempt, r.placement()
	as, personaErr := a.persona(a.plan.GetLaunch().GetOwner(), r.spec.GetUmask())
	group, groupErr := a.group.Part(fmt.Sprint("step", r.number()), here.GetMemoryMb())
	r.mu.Lock()
	r.group = group
	r.mu.Unlock()
	if r.spec.GetPmi() {
		r.servePMI()
	}
	described := step.Task{Job: a.key.Job, Launch: a.plan.GetLaunch(), Node: a.plan.GetNode(), Layout: r.spec.GetLayout(), NodeIndex: r.node}
	inherited := step.Inherited(r.spec.GetEnvironment(), step.Superseded(a.plan.GetGpus())...)
	environment := slices.Concat(a.plan.GetDefaultEnvironment(), inherited,
		r.spec.GetLayout().GetEnvironment(), a.plan.GetNodeEnvironment(), described.StepVariables())
	opened := map[string]bool{}
	for described.Local = range here.GetRanks() {
		t := &task{Task: described}
		err := cmp.Or(personaErr, groupErr, r.halted.Err())
		if err == nil {
			err = r.start(t, as, environment, opened)
		}
		r.mu.Lock()
		r.tasks = append(r.tasks, t)
		r.mu.Unlock()
		var failure *peer.Exit
		if err != nil {
			failure = r.explain(err)
		}
		reporters.Go(func() { r.report(t, failure) })
	}
}

// explain returns the exit of a task that could not be started.
func (r *stepRun) explain(err error) *peer.Exit {
	if r.killed.Err() != nil {
		return &peer.Exit{Signal: uint32(unix.SIGKILL)}
	}
	if r.halted.Err() != nil {
		return &peer.Exit{Signal: uint32(unix.SIGTERM)}
	}
	if refusal, ok := errors.AsType[*proc.ExecError](err); ok {
		text := refusal.Error()
		r.notify(fmt.Sprintf("execve(): %s: %s", r.spec.GetCommand()[0], strings.ToUpper(text[:1])+text[1:]))
		return &peer.Exit{Code: uint32(refusal.Errno)}
	}
	r.notify(err.Error())
	return &peer.Exit{Code: 1}
}

// report posts a task's exit after what it wrote, and then what the processes that it left write.
func (r *stepRun) report(t *task, exit *peer.Exit) {
	if t.family != nil {
		select {
		case <-t.family.Exited():
		case <-r.gone: // It cannot be killed.
		}
		status, exited := t.family.Status()
		if !exited {
			status.Signal = unix.SIGKILL
		}
		exit = &peer.Exit{Code: status.Code, Signal: uint32(status.Signal)}
	}
	if t.input != nil {
		_ = t.input.Close() // The end of the input may have done so already.
	}
	for _, p := range t.pumps {
		p.catchUp()
	}
	r.conduit.post(&peer.RunResponse{Rank: t.Rank(), Exit: exit})
	<-r.gone
	for _, p := range t.pumps {
		p.close()
	}
}

// start starts one task. Of the step's output files, those in opened have been emptied already.
func (r *stepRun) start(t *task, as proc.Identity, environment step.Variables, opened map[string]bool) error {
	standard, err := r.connect(t, as)
	defer closeAll(standard.given[:]...)
	if err != nil {
		return fmt.Errorf("cannot make the streams of task %d: %w", t.Rank(), err)
	}
	for n := 1; n <= 2; n++ {
		standard.emptied[n] = standard.given[n] == nil && !r.spec.GetAppend() && !opened[standard.paths[n]]
		opened[standard.paths[n]] = true
	}
	command := proc.Command{As: as, Terminal: t.terminal, Cgroup: birthplace(r.group), Limits: r.attempt.limits(r.spec.GetLimits())}
	command.Env = slices.Concat(environment, t.OwnVariables(r.attempt.plan.GetGpus())).Strings()
	var extra []*os.File
	if r.pmi != nil {
		socket, err := r.pmi.Connect(int(t.Rank()))
		if err != nil {
			return err
		}
		defer socket.Close()
		command.Env = slices.DeleteFunc(command.Env, func(entry string) bool { return strings.HasPrefix(entry, "PMI_") })
		command.Env, extra = append(command.Env, r.pmi.Environment(int(t.Rank()), pmiDescriptor)...), []*os.File{socket}
	}
	for _, word := range r.spec.GetCommand() {
		command.Args = append(command.Args, string(word))
	}
	command.Prepare = func() (files []*os.File, err error) {
		if err := enter(string(r.spec.GetWorkDir())); err != nil {
			return nil, err
		}
		if err := standard.open(r.halted); err != nil {
			return standard.files, err
		}
		if command.Args[0], err = findProgram(command.Args[0], command.Env); err == nil {
			files, err = duplicate(extra...)
		}
		return append(standard.files, files...), err
	}
	t.family, err = r.attempt.keeper.reaper.Start(r.halted, command)
	return err
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		if file != nil {
			_ = file.Close() // Nothing was written through it, and it may be there twice.
		}
	}
}

// findProgram looks for a name without a slash in the PATH, and then in the working directory.
func findProgram(name string, environment []string) (string, error) {
	if name == "" || strings.Contains(name, "/") {
		return name, runnable(name)
	}
	var dirs []string
	for _, entry := range environment {
		if list, ok := strings.CutPrefix(entry, "PATH="); ok {
			dirs = filepath.SplitList(list)
		}
	}
	var err error
	for _, dir := range append(dirs, ".") {
		path := cmp.Or(dir, ".") + "/" + name
		if err = runnable(path); err == nil {
			return path, nil
		}
	}
	return name, err
}

// connect makes the pipes or the terminal that a task needs, and names its files.
func (r *stepRun) connect(t *task, as proc.Identity) (*streams, error) {
	s, rank := &streams{paths: [3]string{os.DevNull, os.DevNull, os.DevNull}}, t.Rank()
	output := func(n int, from *os.File) {
		t.pumps = append(t.pumps, startPump(from, func(data []byte) {
			if n == 1 {
				r.conduit.post(&peer.RunResponse{Rank: rank, Output: data})
			} else {
				r.conduit.post(&peer.RunResponse{Rank: rank, ErrorOutput: data})
			}
		}))
	}
	if size := r.spec.GetTerminal(); size != nil {
		if rank != 0 {
			return s, nil
		}
		masters, slave, err := openTerminal()
		if err != nil {
			return s, err
		}
		t.input, t.terminal, s.given = masters[0], true, [3]*os.File{slave, slave, slave}
		t.resize(size)
		output(1, masters[1])
		return s, handOver(slave, as)
	}
	for n, pattern := range [][]byte{r.spec.GetStdin(), r.spec.GetStdout(), r.spec.GetStderr()} {
		if len(pattern) > 0 {
			s.paths[n] = t.Path(r.spec.GetWorkDir(), string(pattern))
			continue
		}
		if n == 0 && r.spec.StdinRank != nil && r.spec.GetStdinRank() != rank {
			continue
		}
		reader, writer, err := os.Pipe()
		if err != nil {
			return s, err
		}
		if s.paths[n] = ""; n == 0 {
			s.given[n], t.input = reader, writer
		} else {
			s.given[n] = writer
			output(n, reader)
		}
		if err := handOver(s.given[n], as); err != nil {
			return s, err
		}
	}
	return s, nil
}

// handOver lets a task open its own stream again, as /dev/stdout does.
func handOver(file *os.File, as proc.Identity) error {
	if as.User == nil {
		return nil
	}
	return file.Chown(int(as.User.Uid), -1)
}

// openTerminal returns two copies of a master that does not block, so that each can be closed alone.
func openTerminal() (masters [2]*os.File, slave *os.File, err error) {
	master, slave, err := pty.Open()
	if err != nil {
		return masters, nil, err
	}
	defer master.Close()
	fd := master.Fd()
	err = unix.SetNonblock(int(fd), true)
	for i := 0; i < len(masters) && err == nil; i++ {
		var copied int
		if copied, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0); err == nil {
			masters[i] = os.NewFile(uintptr(copied), master.Name())
		}
	}
	if err != nil {
		closeAll(masters[0], slave)
	}
	return masters, slave, err
}

// resize does nothing for a task that has no terminal, or none any more.
func (t *task) resize(size *peer.Terminal) {
	if !t.terminal {
		return
	}
	if raw, err := t.input.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: uint16(size.GetRows()), Col: uint16(size.GetColumns())})
		})
	}
}
