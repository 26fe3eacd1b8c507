package srun

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/quorate/quorate/rpc/peer"
)

// checkLocalPrograms finds a mistake in a program's path before any time is spent in the queue.
func (s *command) checkLocalPrograms() error {
	for _, hook := range [][2]string{{"--prolog", s.prolog}, {"--epilog", s.epilog}} {
		if hook[1] == "" {
			continue
		}
		if _, err := exec.LookPath(localPath(hook[1])); err != nil {
			return fmt.Errorf("%s: %s cannot be run: %w", hook[0], hook[1], causeOf(err))
		}
	}
	if _, asked := s.LookupEnv("SLURM_TEST_EXEC"); !asked || s.multiProg || s.testOnly {
		return nil
	}
	name, workDir := s.program[0], s.Reachable(string(s.request.Spec.GetWorkDir()))
	_, err := exec.LookPath(name)
	if !filepath.IsAbs(name) && (err != nil || strings.Contains(name, "/")) {
		_, err = exec.LookPath(workDir + "/" + name)
	}
	if err != nil {
		return fmt.Errorf("SLURM_TEST_EXEC is set, and %s cannot be run on this host: %w", name, causeOf(err))
	}
	return nil
}

// causeOf returns an error without the names that package exec adds.
func causeOf(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// localPath keeps a path from being looked for in the PATH.
func localPath(path string) string {
	if strings.Contains(path, "/") {
		return path
	}
	return "./" + path
}

// runLocalHook runs srun's own "prolog" or "epilog", unless its path is empty. It gets the step's command as its arguments. The
// prolog also gets the signals that ask srun to end.
func (s *command) runLocalHook(kind, path string, layout *peer.Layout) error {
	if path == "" {
		return nil
	}
	hook := exec.Command(localPath(path), s.program...)
	hook.Stdout, hook.Stderr = os.Stdout, os.Stderr
	hook.Env = slices.Concat(s.Environment, variablesOf(layout), []string{
		"SLURM_SCRIPT_CONTEXT=" + kind + "_srun",
		fmt.Sprint("SLURM_STEP_ID=", layout.GetStep()), fmt.Sprint("SLURM_STEPID=", layout.GetStep()),
		fmt.Sprint("SLURM_STEP_NUM_NODES=", len(layout.GetNodes())), fmt.Sprint("SLURM_STEP_NUM_TASKS=", sizeOf(layout)),
	})
	err := hook.Start()
	if errors.Is(err, os.ErrNotExist) { // checkLocalPrograms has found the file itself.
		err = errors.New("the interpreter of its #! line is missing, or that line ends in CRLF")
	}
	if err != nil {
		return fmt.Errorf("the %s %s cannot be run: %w", kind, path, causeOf(err))
	}
	ended := make(chan error, 1)
	go func() { ended <- hook.Wait() }()
	for {
		select {
		case received := <-s.signals:
			_ = hook.Process.Signal(received) // It fails only if the hook has just ended.
		case err := <-ended:
			if err != nil {
				return fmt.Errorf("the %s %s has failed: %w", kind, path, err)
			}
			return nil
		}
	}
}
