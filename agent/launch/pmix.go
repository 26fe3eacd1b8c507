package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/quorate/quorate/agent/proc"
	"github.com/quorate/quorate/agent/step/pmix"
	"github.com/quorate/quorate/agent/variables"
	"github.com/quorate/quorate/agent/wire"
)

const (
	pmixCheckTimeout = 3 * time.Second
	// pmixCheckLife is how long one check serves a user's steps.
	pmixCheckLife = time.Minute
)

// pmixChecks remembers for which users PMIx could be served. A user can tamper with their own check, so none is shared.
type pmixChecks struct {
	byUID sync.Map // of pmixCheck
}

type pmixCheck struct {
	err     error
	expires time.Time
}

// pmixProgram returns the path of the helper, which is beside this program.
func pmixProgram() (string, error) {
	own, err := os.Executable()
	if err != nil {
		return "", err
	}
	path := filepath.Join(filepath.Dir(own), pmix.Program)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("%s is missing; install it from Quorate's package or tarball", path)
	}
	return path, nil
}

// pmixFailure adds the helper's output to the cause of its failure, and says what it needs.
func pmixFailure(cause error, output *wire.Tail) error {
	return fmt.Errorf("%s %w%s; it needs libpmix 4 or later, from the package libpmix2 or pmix", pmix.Program, cause, output.Suffix())
}

// CheckPMIx says why the node cannot serve PMIx to the step, if it finds that quickly. Unless fresh is set, the answer may be
// that of an earlier step.
func (s *Step) CheckPMIx(ctx context.Context, fresh bool) error {
	checks, uid := &s.launcher.host.pmix.byUID, s.launcher.user().GetUid()
	if last, found := checks.Load(uid); found && !fresh && time.Now().Before(last.(pmixCheck).expires) {
		return last.(pmixCheck).err
	}
	path, err := pmixProgram()
	if err != nil {
		return err
	}
	var output wire.Tail
	begun := time.Now()
	err = s.launcher.capture(ctx, proc.Command{Args: []string{path, pmix.CheckCommand}, Env: s.pmixEnvironment().Strings(), As: s.owner},
		pmixCheckTimeout, &output, false)
	switch {
	case ctx.Err() != nil:
		return nil
	case time.Since(begun) >= pmixCheckTimeout: // A slow node may serve it all the same.
		err = nil
	case err != nil:
		err = pmixFailure(err, &output)
	}
	checks.Store(uid, pmixCheck{err, time.Now().Add(pmixCheckLife)})
	return err
}

// RunPMIx runs the helper as the job's owner in the step's cgroup, with these files after the standard three, and closes them.
// It returns why the helper has ended, once it is gone and its directory too. If ctx ends, the helper is killed.
func (s *Step) RunPMIx(ctx context.Context, files []*os.File, directory string) error {
	var output wire.Tail
	tree, outputEnded, err := s.startPMIx(ctx, files, &output)
	if err != nil {
		return err
	}
	select {
	case <-tree.Exited():
		status, _ := tree.Status()
		err = cmp.Or(errorOfExit(status), errors.New("has ended"))
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	s.launcher.KillAndWait(tree)
	outputEnded()

	// The helper has removed it already, unless it was killed.
	ctx, cancel := context.WithTimeout(context.Background(), leftoverWait)
	defer cancel()
	_ = s.owner.Do(ctx, func() error { return removeTree(directory) })
	return pmixFailure(err, &output)
}

// startPMIx starts the helper. The output may be read once outputEnded has returned.
func (s *Step) startPMIx(ctx context.Context, files []*os.File, output io.Writer) (tree *proc.Tree, outputEnded func(), err error) {
	defer func() {
		for _, file := range files {
			_ = file.Close() // Nothing was written through it.
		}
	}()
	path, err := pmixProgram()
	if err != nil {
		return nil, nil, err
	}
	writer, outputEnded, err := pipeTo(output)
	if err != nil {
		return nil, nil, fmt.Errorf("%s could not be started: %w", path, err)
	}
	tree, err = s.launcher.start(ctx, &process{
		cgroup:    s.Cgroup,
		variables: []variables.List{s.pmixEnvironment()},
		workDir:   "/",
		streams:   &streams{paths: [3]string{os.DevNull}, given: [3]*os.File{1: writer, 2: writer}},
		inherited: files,
		command:   []string{path, pmix.ServeCommand},
		owner:     s.owner,
	})
	if err != nil {
		outputEnded()
		return nil, nil, fmt.Errorf("%s could not be started: %w", path, err)
	}
	return tree, outputEnded, nil
}

// pmixEnvironment has nothing of the job's, whose LD_LIBRARY_PATH might lead to a libpmix that cannot serve.
func (s *Step) pmixEnvironment() variables.List {
	return variables.List{
		[]byte("PATH=/usr/local/bin:/usr/bin:/bin"),
		[]byte("SLURMD_NODENAME=" + s.launcher.Plan.GetNode()),
		[]byte("PMIX_MCA_gds=" + pmix.DataStore),
		// The helper does little, and its threads count against the job's limits.
		[]byte("GOMAXPROCS=2"),
	}
}
