package scrontab

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/rpc"
)

// example is what the editor shows a user who has no table.
const example = `# Each entry is a schedule and a command, which runs as a batch job in your home directory.
# Lines that begin with #SCRON give sbatch's options to the next entry alone.
# NAME=VALUE defines a variable for the commands below it.
#
# minute (0-59)  hour (0-23)  day of month (1-31)  month (1-12)  day of week (0-7)  command
#
# This would run at 02:30 from Monday to Friday, for at most ten minutes:
#
# #SCRON --time=10 --output=nightly.log --open-mode=append
# 30 2 * * mon-fri $HOME/bin/nightly
`

// editUntilAccepted has the user edit a copy of the table. The copy stays if it holds changes that were not installed.
func (s *command) editUntilAccepted(ctx context.Context) error {
	table, err := s.cluster.GetCrontab(ctx, &rpc.GetCrontabRequest{User: s.user})
	if err != nil {
		return err
	}
	before := table.GetText()
	if len(before) == 0 {
		before = []byte(example)
	}
	path, err := s.writeCopy(before)
	if err != nil {
		return err
	}
	for {
		editorErr := s.runEditor(ctx, path)
		if after, err := os.ReadFile(path); err == nil && bytes.Equal(after, before) {
			s.Notef("no changes were made")
			return errors.Join(editorErr, os.Remove(path))
		}
		if editorErr != nil {
			return s.Fail(1, editorErr.Error(), "your edits are in "+path)
		}
		err = s.installFile(ctx, path, &table.Revision)
		if err == nil {
			return os.Remove(path)
		}
		s.Report(console.Command{CallFailed: callFailed}, err)
		if rpc.FailureOf(err).GetProblem() == rpc.Problem_PROBLEM_CONFLICT {
			s.Notef("scrontab -l shows it as it is now; another try replaces that")
			if now, err := s.cluster.GetCrontab(ctx, &rpc.GetCrontabRequest{User: s.user}); err == nil {
				table = now
			}
		}
		if again, _ := s.Confirm("Do you want to retry the edit? (y/n) "); !again {
			return s.Fail(1, "your edits are not installed, and are in "+path)
		}
	}
}

func (s *command) writeCopy(text []byte) (path string, err error) {
	file, err := os.CreateTemp(cmp.Or(s.Getenv("TMPDIR"), "/tmp"), "scrontab-")
	if err != nil {
		return "", fmt.Errorf("no copy can be made to edit; TMPDIR says where: %w", err)
	}
	_, err = file.Write(text)
	return file.Name(), errors.Join(err, file.Close())
}

// runEditor goes through the shell, since the variable may hold options too.
func (s *command) runEditor(ctx context.Context, path string) error {
	editor := cmp.Or(s.Getenv("VISUAL"), s.Getenv("EDITOR"), "vi")
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", `trap : INT QUIT; `+editor+` "$1"`, "sh", path)
	cmd.Env, cmd.Stdout, cmd.Stderr = s.Environment, os.Stdout, os.Stderr
	if file, isFile := s.In.(*os.File); isFile {
		cmd.Stdin = file
	}
	// Keys that interrupt are meant for the editor.
	keys := make(chan os.Signal, 1)
	signal.Notify(keys, syscall.SIGINT, syscall.SIGQUIT)
	defer signal.Stop(keys)
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("the editor %s has failed, so nothing is installed: %w", editor, err)
	}
	return nil
}
