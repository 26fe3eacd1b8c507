package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/step/label"
	"github.com/quorate/quorate/agent/variables"
)

// labeller is a process that writes one task's output to a file, with its rank before each line.
type labeller struct {
	tree *proc.Tree
	path string
}

// labelFiles gives a task a pipe to a labeller in place of each of its output files. The caller closes the pipes once the task has
// started, even after an error.
func (s *Step) labelFiles(ctx context.Context, task *process, rank uint32) (pipes []*os.File, err error) {
	all := task.streams
	for n := 1; n < len(all.paths); n++ {
		if all.given[n] != nil || all.paths[n] == os.DevNull {
			continue
		}
		if n == 2 && all.paths[1] == all.paths[2] {
			all.given[2] = all.given[1]
			continue
		}
		reader, writer, err := os.Pipe()
		if err != nil {
			return pipes, fmt.Errorf("cannot make the streams of task %d: %w", rank, err)
		}
		pipes, all.given[n] = append(pipes, reader, writer), writer
		tree, err := s.launcher.start(ctx, &process{
			cgroup: task.cgroup, pinning: task.pinning, owner: task.owner, command: label.Command(rank),
			variables: []variables.List{{[]byte("GOMAXPROCS=1")}},
			workDir:   task.workDir, anyDir: task.container != nil,
			streams: &streams{
				given: [3]*os.File{reader}, paths: [3]string{1: all.paths[n], 2: os.DevNull}, truncate: [3]bool{1: all.truncate[n]}, watched: all.watched,
			},
		})
		if err != nil {
			return pipes, err
		}
		s.labellers = append(s.labellers, labeller{tree, all.paths[n]})
	}
	return pipes, nil
}

// FinishLabels is called when no process of the tasks is left. It waits until their labelled output has been written, or until ctx
// ends, and says which files are incomplete.
func (s *Step) FinishLabels(ctx context.Context) (failures []error) {
	var trees []*proc.Tree
	for _, l := range s.labellers {
		select {
		case <-l.tree.Exited():
		case <-ctx.Done():
		}
		switch status, exited := l.tree.Status(); {
		case !exited || status.Signal != 0:
			failures = append(failures, errors.New("not all output may have been written to "+l.path))
		case status.Code != 0:
			failures = append(failures, fmt.Errorf("cannot write to %s: %w", l.path, syscall.Errno(status.Code)))
		}
		trees = append(trees, l.tree)
	}
	s.launcher.KillAndWait(trees...)
	return failures
}
