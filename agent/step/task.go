package step

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/quorate/quorate/agent/launch"
	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/rpc/peer"
)

// task is one of a step's processes, with the keeper's ends of its streams.
type task struct {
	rank     uint32
	tree     *proc.Tree // nil if it was not started
	input    *os.File   // nil unless it reads from the client
	terminal bool       // input is the master of its terminal
	outputs  []*outputReader
}

// startTasks starts each task, or tells the client why it could not. Each task gets a reporter, which ends when the task's
// exit and all its output have been posted.
func (r *run) startTasks(reporters *sync.WaitGroup) {
	step, prepareErr := r.attempt.PrepareStep(r.spec, r.node, r.placed, r.programs, r.origin)
	if prepareErr == nil {
		if step.Output != nil {
			r.finishWrites = r.reportWrites(step.Output)
		}
		r.mu.Lock()
		r.cgroup = step.Cgroup
		r.mu.Unlock()
		r.step = step
		prepareErr = step.OpenContainer(r.halted, r.inform, r.relay.postActive, func(cause error) {
			r.notify(cause.Error())
			r.kill()
		})
		r.abortWithoutContainer(prepareErr)
	}
	if prepareErr == nil {
		prepareErr = r.servePMIx(step)
	}
	if r.spec.GetPmi() {
		r.pmi = r.newPMIServer()
	}
	for local, rank := range r.placement().GetRanks() {
		t := &task{rank: rank}
		err := prepareErr
		if err == nil {
			err = r.startTask(step, t, local)
		}
		r.mu.Lock()
		r.tasks = append(r.tasks, t)
		r.mu.Unlock()
		var failure *peer.Exit
		if err != nil {
			failure = r.failedStart(rank, err)
		} else if step.HasEpilogs() {
			r.epilogs.Go(func() { r.runEpilogs(t, local) })
		}
		if local == len(r.placed)-1 && r.spec.GetReportStart() {
			r.relay.post(&peer.RunResponse{Started: new(uint32(len(r.trees())))})
		}
		reporters.Go(func() { r.report(t, failure) })
	}
}

// abortWithoutContainer ends the step on every node if this one could not open its container, since the other nodes' tasks would
// wait for this one's.
func (r *run) abortWithoutContainer(err error) {
	if err != nil && r.halted.Err() == nil {
		r.notify(err.Error())
		r.abort(int(r.placement().GetRanks()[0]), 1, "")
		r.kill()
	}
}

func (r *run) startTask(step *launch.Step, t *task, local int) error {
	if err := r.halted.Err(); err != nil {
		return err
	}
	streams, err := r.connect(t)
	defer closeAll(streams[:]...)
	if err != nil {
		return fmt.Errorf("cannot make the streams of task %d: %w", t.rank, err)
	}
	own := launch.Task{Local: local, Streams: streams, Terminal: t.terminal}
	own.PMI, err = r.connectPMI(t.rank)
	if err != nil {
		return err
	}
	defer closeAll(own.PMI.Socket)
	t.tree, err = step.Start(r.halted, own)
	if err == nil {
		r.reportBindings(t, local, r.placed[local])
	}
	return err
}

// connect makes the pipes or the terminal between a task and the client, and returns the task's ends of them. A stream
// that goes to a file or to /dev/null gets none. With an error, it returns the ends that it has made.
func (r *run) connect(t *task) (streams [3]*os.File, err error) {
	postOutput := func(data []byte) { r.relay.post(&peer.RunResponse{Rank: t.rank, Output: data}) }
	postErrors := func(data []byte) { r.relay.post(&peer.RunResponse{Rank: t.rank, ErrorOutput: data}) }
	if size := r.spec.GetTerminal(); size != nil {
		if t.rank != 0 {
			return streams, nil
		}
		return t.connectTerminal(size, postOutput)
	}
	if len(r.spec.GetStdin()) == 0 && (r.spec.StdinRank == nil || r.spec.GetStdinRank() == t.rank) {
		streams[0], t.input, err = os.Pipe()
	}
	if err == nil && len(r.spec.GetStdout()) == 0 {
		streams[1], err = t.connectOutput(postOutput)
	}
	if err == nil && len(r.spec.GetStderr()) == 0 {
		streams[2], err = t.connectOutput(postErrors)
	}
	return streams, err
}

// connectOutput returns the task's end of a pipe, whose contents go to deliver.
func (t *task) connectOutput(deliver func([]byte)) (*os.File, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	t.outputs = append(t.outputs, startOutputReader(reader, deliver))
	return writer, nil
}

// failedStart tells the client why a task could not be started, and returns the exit to report for it.
func (r *run) failedStart(rank uint32, err error) *peer.Exit {
	if r.killed.Err() != nil {
		return &peer.Exit{Signal: uint32(unix.SIGKILL)}
	}
	if r.halted.Err() != nil {
		return &peer.Exit{Signal: uint32(unix.SIGTERM)}
	}
	if refusal, ok := errors.AsType[*proc.ExecError](err); ok {
		text := refusal.Error()
		r.notify(fmt.Sprintf("execve(): %s: %s", r.programs.Command(rank)[0], strings.ToUpper(text[:1])+text[1:]))
		return &peer.Exit{Code: uint32(refusal.Errno)}
	}
	r.notify(err.Error())
	return &peer.Exit{Code: 1}
}

// report posts all that a task wrote, then its exit, and then whatever the processes that it left behind write. The exit
// that it is given is for a task that was not started.
func (r *run) report(t *task, exit *peer.Exit) {
	if t.tree != nil {
		select {
		case <-t.tree.Exited():
		case <-r.gone: // The task has proved unkillable.
		}
		exit = launch.Exit(t.tree)
	}
	if t.input != nil {
		_ = t.input.Close() // It is closed already if the input has ended.
	}
	for _, output := range t.outputs {
		output.catchUp()
	}
	r.relay.post(&peer.RunResponse{Rank: t.rank, Exit: exit})
	r.abortIfAwaited(t.rank, exit)
	<-r.gone
	for _, output := range t.outputs {
		output.close()
	}
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		if file != nil {
			_ = file.Close() // Nothing was written through it, and it may be in the list twice.
		}
	}
}
